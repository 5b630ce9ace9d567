"""The nodes as the estimator sees them: they fit ψ to sources, and say what is left over."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dalas_coordinator.cluster.exchange import NodesLost
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.scene.fits import fitted
from dalas_coordinator.scene.layouts.free_layout import FreeLayout
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.speech import Traits
from dalas_coordinator.scene.turns import within
from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.baseline import COARSE_LAGS, at_every_lag, lag_reach, own_reach
from dalas_dsp.onsets import FRAME_S, FRAME_SAMPLES
from dalas_protocol.messages.estimator import (
    BLOCK_CURVE_STEP,
    BLOCK_FRAMES,
    NEARNESS_STEP,
    POOLED_CURVE_STEP,
    TDOA_STEP_M,
    Attend,
    Changes,
    Correlate,
    Curves,
    Describe,
    Description,
    Fit,
    Hypothesis,
    Section,
    Wiring,
    wiring_at,
)

_MARGIN_FRAMES = 16  # Onsets are judged against the sound round them.
_TRAIT_STEP = 0.05
LEAST_PRESENT = 0.4  # Evidence is made up for absent nodes, down to this share of the nearness.


def hypotheses(
    sources: Sequence[Source], layout: Layout, frames: range, node_ids: Sequence[str]
) -> dict[str, list[Hypothesis]]:
    """Each of these nodes' part of the sources' signatures, for a section."""
    parts: dict[str, list[Hypothesis]] = {node_id: [] for node_id in node_ids}
    for source in sources:
        nearness = layout.nearness(source.positions_m) * (len(layout) ** 0.5 / NEARNESS_STEP)
        knots, tdoas, near = (
            np.rint(values).astype(int).T.tolist()
            for values in (source.knots - frames.start, source.tdoas_m / TDOA_STEP_M, nearness)
        )
        first, stop = (
            max(end - frames.start, 0) for end in (source.frames.start, source.frames.stop)
        )
        for node_id, own in parts.items():
            rows = layout.baselines_of[node_id]
            own.append(Hypothesis(source.id, first, stop, knots, tdoas[rows], near[rows]))
    return parts


class Ring:
    """Works on one section at a time, which `attend` sets."""

    def __init__(self, session: Session, layout: Layout) -> None:
        self._session, self._layout, self._fits = session, layout, itertools.count()
        self.frames = range(0)
        self._relayed: set[range] = set()  # The nodes keep what their bridges heard of these.
        self._present: Bools = np.zeros((0, len(layout)), bool)  # (frame, baseline)
        self._recorders: Ints = np.zeros(0, int)  # (frame,): how many nodes recorded it.

    def attend(self, frames: range, wirings: Sequence[Changes]) -> None:
        """`wirings` has an entry for each baseline."""
        session, numbers = self._session, np.array(frames)
        self.frames = frames
        bridged = isinstance(self._layout, FreeLayout) and any(session.lenders.values())
        if bridged and frames not in self._relayed:
            self._relayed.add(frames)
            first, stop = frames.start - _MARGIN_FRAMES, frames.stop + _MARGIN_FRAMES
            session.relay(first * FRAME_SAMPLES, stop * FRAME_SAMPLES)
        self._present = np.transpose([wiring_at(each, numbers) != Wiring.UNFIT for each in wirings])
        times_s = numbers * FRAME_S
        recorded = {n.id: within(session.recorded_spans_s(n.id), times_s) for n in session.nodes}
        self._recorders = np.sum([*recorded.values()], axis=0)
        for node_id, rows in self._layout.baselines_of.items():
            self._present[~recorded[node_id], rows] = False
            for row, lender in enumerate(session.lenders[node_id][::-1] * bridged, start=1):
                self._present[~recorded[lender], rows.stop - row] = False
            section = Section(frames.start, len(frames), list(wirings[rows]))
            session.exchange.tell(node_id, Attend(section))

    def fit(
        self, sources: Sequence[Source], trace: Floats | None = None, *, warm: bool = False
    ) -> list[Source]:
        """Have the nodes fit ψ, and return the sources with their new ψ and evidence.

        Each node's log-likelihood at each hop is added to `trace` (hop,), if that is given.
        A `warm` fit starts near its end, and takes a lap less.
        """
        session, frames, number = self._session, self.frames, next(self._fits)
        psi = np.reshape([s.during(s.psi, frames) for s in sources], (len(sources), len(frames)))
        parts = hypotheses(sources, self._layout, frames, list(self._layout.baselines_of))
        traced, laps = trace is not None, session.settings.laps - warm
        fits = {node_id: Fit(number, part, None, traced, laps) for node_id, part in parts.items()}
        result = fitted(session, fits, psi, trace)
        return [
            replace(
                s,
                psi=weights[s.frames.start - frames.start :][: len(s.frames)],
                evidence=self._evidence(s, total),
            )
            for s, weights, total in zip(sources, *result, strict=True)
        ]

    def residual_curves(self) -> Floats:
        """GCC-PHAT (block, baseline, coarse lag) of what the last fit leaves unexplained."""
        blocks = -(-len(self.frames) // BLOCK_FRAMES)
        return self._curves(Correlate(None), blocks, lag_reach) * np.float32(BLOCK_CURVE_STEP)

    def own_curves(self, sources: Sequence[Source]) -> list[Floats]:
        """For each of these sources of the last fit, its own GCC-PHAT (knot, baseline, lag).

        Lag 0 is at the TDOA that `Layout.origins_m` gives for the source.
        """
        stops = np.cumsum([len(source.knots) for source in sources])
        curves = self._curves(Correlate([source.id for source in sources]), stops[-1], own_reach)
        return np.split(at_every_lag(curves * np.float32(POOLED_CURVE_STEP)), stops[:-1])

    def describe(self, sources: Sequence[Source]) -> tuple[dict[int, Traits], Floats]:
        """The traits of the last fit's sources, and a node's harmonic onsets in each frame."""
        form = Description.empty(len(sources), len(self.frames))
        total = self._session.sum(Describe(step=_TRAIT_STEP), len(form.flat()))
        sums, count = form.filled(total), len(set(self._layout.owners))
        traits = zip(sums.textures / count, sums.voices / count, strict=True)
        by_id = dict(zip((source.id for source in sources), traits, strict=True))
        return by_id, sums.harmonics / np.maximum(self._recorders, 1)

    def _evidence(self, source: Source, total: Floats) -> Floats:
        """Over a source's own frames, from the sum of the nodes' terms (frame,) of the section."""
        own = slice(source.frames.start - self.frames.start, source.frames.stop - self.frames.start)
        near = self._layout.nearness(source.positions_m).mean(axis=0) ** 2
        present = np.maximum(self._present[own] @ near / near.sum(), LEAST_PRESENT)
        return np.asarray(total[own] / np.sqrt(present * len(self._layout)), np.float32)

    def _curves(self, request: Correlate, rows: int, reach: Callable[[float], int]) -> Floats:
        reaches = [reach(each) // COARSE_LAGS for each in self._layout.spacings_m]
        middle = max(reaches)
        curves = np.zeros((rows, len(reaches), 2 * middle + 1), np.float32)
        for node_id, reply in self._session.ask_all(request, Curves).items():
            own = range(len(reaches))[self._layout.baselines_of[node_id]]
            if [each.shape for each in reply.values] != [(rows, 2 * reaches[b] + 1) for b in own]:
                raise NodesLost({node_id: "sent correlations that are not of this round"})
            for baseline, values in zip(own, reply.values, strict=True):
                curves[:, baseline, middle - reaches[baseline] :][:, : values.shape[1]] = values
        return curves
