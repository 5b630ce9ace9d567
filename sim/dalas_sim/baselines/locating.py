"""Baselines that locate. Each sees every recording, and is told how many people speak."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from msgspec.structs import replace
from scipy import ndimage

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal, spans
from dalas_node.em import PHASE_BINS, Mixture, band_bins
from dalas_node.prps import analysis_stft, every_bin_histogram
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import ArrayGeometry, Grid, tdoa_s
from dalas_protocol.settings import Settings
from dalas_sim.scene import Scene
from dalas_sim.truth import Account, Talker

_PEAK_RADIUS_M = 0.2  # A peak is the highest cell this near.
_LAG_STEP_S = 1 / (4 * RATE_HZ)
_VOTING_BLOCK = 1024  # 64 ms: short enough for one voice to lead where several overlap.


class Evidence:
    """Every pair's PRP histogram, and every cell's delay at every pair.

    A node with more than two microphones gives the pairs that dalas compares.
    """

    def __init__(self, scene: Scene, settings: Settings) -> None:
        region = scene.network.region
        if region is None or not scene.network.measured:
            raise InputError(
                "this baseline needs the layout, and at least two microphones in every node"
            )
        self.grid = Grid(region, settings.cell_m)
        self.pairs: list[Signal] = []
        self.delays_s, self._settings = [], settings
        for node in scene.network.nodes:
            assert isinstance(node.audio, Signal)
            audio, mics_m = node.audio.at_rate(RATE_HZ), np.array(node.mics_m)
            picks = np.eye(audio.channels)
            if node.channels:
                picks = picks[np.subtract(node.channels, 1)]
            for pair in map(list, ArrayGeometry.of(mics_m).baselines):
                self.pairs.append(audio.mixed(picks[pair]))
                self.delays_s.append(tdoa_s(self.grid.points_m, mics_m[pair], settings.sound_speed))

    @cached_property
    def histograms(self) -> list[Floats]:
        return [every_bin_histogram(pair, (0, pair.length), self._settings) for pair in self.pairs]


class CentralEm:
    """The paper's model with the nodes' own E-step, so that only the order of updates differs."""

    def __init__(self, evidence: Evidence, settings: Settings) -> None:
        self._cells = evidence.grid.size
        self._nodes = [
            (Mixture(delays_s, settings), histogram / np.float32(histogram.sum() or 1))
            for delays_s, histogram in zip(evidence.delays_s, evidence.histograms, strict=True)
        ]

    def laps(self, *, incremental: bool) -> Iterator[Floats]:
        """ψ after the start-up lap, and after each further one. A lap is an E-step per node.

        Batch EM updates ψ after a lap, and incremental EM (Algorithm 1) after every node.
        """
        terms = np.zeros((len(self._nodes), self._cells), np.float32)
        psi: Floats = np.ones(self._cells, np.float32)
        eager = False
        while True:
            for term, (mixture, histogram) in zip(terms, self._nodes, strict=True):
                fresh = mixture.e_step(psi, histogram)[0] / len(terms)
                if eager:
                    psi = psi + fresh - term
                term[:] = fresh
            psi, eager = terms.sum(0), incremental
            yield psi

    def log_likelihood(self, psi: Floats) -> float:
        """The logarithm of (4), in nats per PRP."""
        return float(np.mean([mixture.e_step(psi, own)[1] for mixture, own in self._nodes]))


def batch_em(scene: Scene, settings: Settings) -> Account:
    """Conventional EM: `laps` iterations after the first, then the highest peaks of ψ."""
    return _em(scene, settings, incremental=False)


def incremental_em(scene: Scene, settings: Settings) -> Account:
    """The same with the updates of Algorithm 1."""
    return _em(scene, settings, incremental=True)


def srp_phat(scene: Scene, settings: Settings) -> Account:
    """The highest peaks of the pairs' GCC-PHAT, summed over the grid."""
    evidence = Evidence(scene, settings)
    (power,) = _steered_powers(evidence, settings, [evidence.histograms])
    return Account(_peaks(power, evidence.grid, scene.options.speakers))


def voting_srp_phat(scene: Scene, settings: Settings) -> Account:
    """Each short block votes for its own highest cell, by its height. The most votes win.

    One block's peak is sharp, so the cells are half as wide as the settings say.
    """
    evidence = Evidence(scene, replace(settings, cell_m=settings.cell_m / 2))
    blocks = (
        [every_bin_histogram(pair, span, settings) for pair in evidence.pairs]
        for span in spans(0, max(pair.length for pair in evidence.pairs), _VOTING_BLOCK)
    )
    votes = np.zeros(evidence.grid.size)
    for power in _steered_powers(evidence, settings, blocks):
        votes[power.argmax()] += power.max()
    pooled = ndimage.gaussian_filter(votes.reshape(evidence.grid.shape), 1)
    return Account(_peaks(pooled.ravel(), evidence.grid, scene.options.speakers))


def _steered_powers(
    evidence: Evidence, settings: Settings, blocks: Iterable[list[Floats]]
) -> Iterator[Floats]:
    """The steered response power of each cell, for each block's histograms."""
    omegas = 2 * np.pi * analysis_stft(settings).frequencies_hz(RATE_HZ)[band_bins(settings)]
    phasors = np.exp(2j * np.pi * np.arange(PHASE_BINS) / PHASE_BINS)
    reach_s = max(np.abs(delays_s).max() for delays_s in evidence.delays_s) + _LAG_STEP_S
    lags_s = np.arange(-reach_s, reach_s + _LAG_STEP_S, _LAG_STEP_S)
    steering = np.exp(1j * np.outer(lags_s, omegas))
    for histograms in blocks:
        power = np.zeros(evidence.grid.size)
        for histogram, delays_s in zip(histograms, evidence.delays_s, strict=True):
            power += np.interp(delays_s, lags_s, (steering @ (histogram @ phasors)).real)
        yield power


def _em(scene: Scene, settings: Settings, *, incremental: bool) -> Account:
    evidence = Evidence(scene, settings)
    em = CentralEm(evidence, settings)
    psi = next(islice(em.laps(incremental=incremental), settings.laps, None))
    found = _peaks(psi, evidence.grid, scene.options.speakers)
    return Account(found, figures={"log_likelihood": em.log_likelihood(psi)})


def _peaks(values: Floats, grid: Grid, count: int) -> tuple[Talker, ...]:
    plan = values.reshape(grid.shape)
    width = 2 * max(round(_PEAK_RADIUS_M / grid.cell_m), 1) + 1
    peaks = np.flatnonzero(plan == ndimage.maximum_filter(plan, width))
    highest = peaks[np.argsort(-values[peaks])[:count]]
    points = enumerate(grid.points_m[highest].tolist(), start=1)
    return tuple(Talker(f"s{number}", tuple(point)) for number, point in points)
