"""A node's part of the estimator: its onsets in one section, and the sources supposed in it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Ints
from dalas_dsp.baseline import shared_baseline
from dalas_dsp.elementary import asinh
from dalas_dsp.onsets import FRAME_S, Onsets, unpacked
from dalas_dsp.source_mixture import SourceMixture, observations
from dalas_node.bridges import Bridges
from dalas_node.context import Context
from dalas_node.em import band_bins
from dalas_node.neighbours import Neighbours
from dalas_node.spatial_models import likelihood_ratios
from dalas_protocol.geometry import BRIDGE_M
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.estimator import (
    BLOCK_FRAMES,
    NEARNESS_STEP,
    TDOA_STEP_M,
    Hypothesis,
    Section,
    Wiring,
    wiring_at,
)
from dalas_protocol.settings import Settings

_GAIN_POWER = 0.6  # Onsets saturate, so a source's share of them falls more slowly than its power.
_LINEAR_UP_TO = 2.0  # Standard errors. One baseline's evidence grows only slowly beyond this.
_FULL_WEIGHT = 0.35  # From this value of ψ on, a frame is of full use to its source.
# Plain EM creeps where components overlap. Each node's term overshoots by this factor, and the
# others' older terms damp it.
_OVER_RELAXATION = 4.5
_FEWEST_STEPS = 3  # In a lap. On a shorter ring each node takes several, or ψ would overshoot.


def onsets_of(context: Context) -> list[Onsets]:
    """Of each baseline, or of a lone microphone with itself. They are kept from round to round."""
    settings, signal = context.settings, context.signal
    analysis = settings.frame_samples, settings.window, band_bins(settings)
    picks = np.eye(signal.channels)[context.array.baselines or [(0, 0)]]
    pairs = [signal] if signal.channels == 2 else [signal.mixed(pick) for pick in picks]
    return context.recording.remember(
        ("onsets", str(analysis)), lambda: [Onsets(pair, *analysis) for pair in pairs]
    )


def mixture_of(
    settings: Settings, spacing_m: float, hz: Floats, phasors: Complexes, weights: Floats
) -> SourceMixture:
    """A baseline's mixture over its onsets (frame, bin), whose bins lie at `hz`."""
    wavenumbers = tuple(2 * np.pi * hz / settings.sound_speed)
    baseline = shared_baseline(spacing_m, wavenumbers, settings.blur_m)
    return SourceMixture(baseline, phasors, weights, partial(likelihood_ratios, settings))


class Listener:
    """A mixture for each baseline, over some frames. Arrays run (baseline, source, frame).

    Sources are given for so many `baselines`, of which the mixtures may be only the first.
    """

    def __init__(self, mixtures: list[SourceMixture], frames: int, baselines: int) -> None:
        self.mixtures, self._baselines = mixtures, baselines
        self.sources: Sequence[Hypothesis] = ()
        self.psi: Floats = np.zeros((0, frames), np.float32)
        self.nearness: Floats = np.zeros((len(mixtures), *self.psi.shape), np.float32)
        self._audible = self.nearness.any(axis=0)

    def suppose(self, sources: Sequence[Hypothesis]) -> None:
        """Replace the sources. Those with a known id keep the gains that were learnt for them."""
        frames = np.arange(self.psi.shape[1])
        tdoas, nearness = np.zeros((2, len(self.mixtures), len(sources), len(frames)), np.float32)
        for index, source in enumerate(sources):
            if {len(source.tdoas), len(source.nearness)} != {self._baselines}:
                raise ProtocolError(f"expected the TDOAs of {self._baselines} baseline(s)")
            present = slice(source.first, source.stop)
            for baseline, values in enumerate(
                zip(source.tdoas, source.nearness[: len(tdoas)], strict=False)
            ):
                tdoas[baseline, index] = np.interp(frames, source.knots, values[0])
                nearness[baseline, index, present] = np.interp(
                    frames[present], source.knots, values[1]
                )
        self.nearness = nearness * np.float32(NEARNESS_STEP)
        moving = np.array([len(source.knots) > 1 for source in sources], bool)
        for mixture, own, near in zip(self.mixtures, tdoas, self.nearness, strict=True):
            gains = self.carried(mixture.gains, sources, 1)
            mixture.suppose(own * np.float32(TDOA_STEP_M), near**_GAIN_POWER, gains, moving)
        self.sources, self._audible = sources, self.nearness.any(axis=0)
        self.psi = np.zeros(tdoas.shape[1:], np.float32)

    def carried(self, rows: Floats, sources: Sequence[Hypothesis], new: float) -> Floats:
        """`rows`, of the present sources, rearranged for the next ones. A newcomer's is `new`."""
        known = {source.id: row for source, row in zip(self.sources, rows, strict=True)}
        result = np.empty((len(sources), *rows.shape[1:]), np.float32)
        for index, source in enumerate(sources):
            result[index] = known.get(source.id, new)
        return result

    def e_step(self, psi: Floats) -> Floats:
        """By how much this node would raise ψ (source, frame)."""
        self.psi = psi * self._audible
        return np.asarray(
            sum((m.e_step(self.psi) / len(self.mixtures) for m in self.mixtures), 0 * psi)
        )

    def term(self, psi: Floats, ring_size: int) -> Floats:
        """This node's term of ψ, after the partial E-step."""
        steps, rise = math.ceil(_FEWEST_STEPS / ring_size), np.zeros_like(psi)
        for _ in range(steps):
            rise += _OVER_RELAXATION / steps * self.e_step((psi + rise / ring_size).clip(0, 1))
        return (psi + rise) / ring_size

    def evidence(self) -> Floats:
        """(E9): this node's term (source, frame). Many that agree outweigh one that is sure."""
        scores = np.reshape([mixture.evidence() for mixture in self.mixtures], self.nearness.shape)
        tempered = _LINEAR_UP_TO * asinh(scores / _LINEAR_UP_TO)
        return np.asarray((tempered * self.nearness).sum(axis=0))

    @property
    def gates(self) -> Floats:
        """(source, frame): near 1 where a source is strong and has the frame to itself."""
        share = self.psi / (self.psi.sum(axis=0) + 1e-6)
        return np.asarray(np.minimum(self.psi / _FULL_WEIGHT, 1) * share, np.float32)

    def residual_curves(self, block_frames: int = BLOCK_FRAMES) -> list[Floats]:
        return [mixture.residual_gcc_phat(block_frames) for mixture in self.mixtures]

    def own_curves(self, ids: Sequence[int], *, pooled: bool = False) -> list[Floats]:
        """For each baseline, (knot, coarse lag) of these sources, from each knot's own frames.

        If `pooled`, each source has only one curve, which is that of its mean TDOAs.
        """
        rows = {source.id: row for row, source in enumerate(self.sources)}
        if not ids or not rows.keys() >= set(ids) or len(set(ids)) < len(ids):
            raise ProtocolError("can only correlate sources of the last fit, each once")
        if not self.mixtures:
            return []
        asked, first = [rows[each] for each in ids], 0
        gates, pieces = np.zeros_like(self.psi), np.zeros(self.psi.shape, np.intp)
        gates[asked], frames = self.gates[asked], np.arange(gates.shape[1])
        tables = [np.array([self.sources[row].knots, *self.sources[row].tdoas]) for row in asked]
        tables = [table.mean(axis=1, keepdims=True) if pooled else table for table in tables]
        for row, (knots, *_) in zip(asked, tables, strict=True):
            pieces[row] = first + (knots[1:] + knots[:-1]).searchsorted(2 * frames)
            first += len(knots)
        tdoas = np.hstack(tables)[1:].astype(np.float32)
        return [
            mixture.own_gcc_phat(gates, pieces, own * np.float32(TDOA_STEP_M))
            for mixture, own in zip(self.mixtures, tdoas, strict=True)
        ]


class SectionListener(Listener):
    """Listens to one section of the node's recording."""

    def __init__(self, context: Context, section: Section, *, bridges: bool = False) -> None:
        """With `bridges`, the section's baselines beyond the node's own are to its lenders."""
        spacings_m, settings = context.array.spacings_m, context.settings
        frames = section.first + np.arange(section.frames)
        self.local_frames: Ints = np.rint(
            context.clock.to_local(frames * FRAME_S) / FRAME_S
        ).astype(np.int64)
        self._own = onsets_of(context)
        heard = [
            (onsets.frequencies_hz, onsets.levels(self.local_frames), spacing_m)
            for onsets, spacing_m in zip(self._own, spacings_m, strict=False)
        ]
        if bridges and len(section.wirings) > len(heard):
            lent = context.kept(Bridges, lambda: Bridges(settings))
            levels = lent.levels(range(frames[0], frames[-1] + 1), context.kept(Neighbours))
            heard += [(lent.frequencies_hz, each, BRIDGE_M) for each in levels]
        if len(section.wirings) < len(heard) or (bridges and len(section.wirings) > len(heard)):
            raise ProtocolError(f"expected the wiring of {len(heard)} baseline(s)")
        self._recorded = recorded = context.clock.recorded(frames * FRAME_S)
        self.frequencies_hz: list[Floats] = [hz for hz, _, _ in heard]
        mixtures = []
        for (hz, own, spacing_m), changes in zip(heard, section.wirings, strict=False):
            phasors, weights = unpacked(own)
            wiring = wiring_at(changes, frames)
            phasors.imag[(wiring & Wiring.SWAPPED) > 0] *= -1
            phasors[(wiring & Wiring.REVERSED) > 0] *= -1
            weights[~recorded | (wiring == Wiring.UNFIT)] = 0
            mixtures.append(mixture_of(settings, spacing_m, hz, phasors, weights))
        super().__init__(mixtures, section.frames, len(section.wirings))

    def own_onsets(self) -> tuple[Floats, Floats]:
        """The frequencies (bin,), and how many observations (frame, bin) its own sound holds."""
        phasors, _ = self._own[0].read(self.local_frames)
        return self._own[0].frequencies_hz, observations(phasors) * self._recorded[:, None]
