"""A node's onsets and geometry, on the network's timeline."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Ints
from dalas_node.context import Context
from dalas_node.evidence import PATH_STEP_M, Pair, Spectrum
from dalas_node.onsets import onsets_of
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.search import Excerpt
from dalas_protocol.search import FRAME_S, heights_m, nearness

_BLURS_M = 0.006 * 1.6 ** np.arange(7)  # Each cell takes the one nearest its own spread of paths.


def listener_of(context: Context) -> Listener:
    return context.kept(Listener, lambda: Listener(context))


class Listener:
    def __init__(self, context: Context, *, muted: bool = False) -> None:
        self._context, self.muted = context, muted
        self.onsets = onsets_of(context)
        self.pair = Pair(context.mics_m, self.onsets.frequencies_hz, context.settings.sound_speed)
        self._spectra: dict[bytes, Spectrum] = {}

    def scan(self, frames: Ints) -> Iterator[tuple[slice, Complexes, Floats]]:
        """`Onsets.scan` at rising frames of the network. A muted node hears nothing."""
        if (frames[1:] < frames[:-1]).any():
            raise ProtocolError("frames must be in rising order")
        if not self.muted:
            local = self._context.clock.to_local(frames * FRAME_S) / FRAME_S
            yield from self.onsets.scan(np.rint(local).astype(np.int64))

    def histogram(self) -> Floats:
        """(bin, phase) for the E-step, over the round's span."""
        clock, span_s = self._context.clock, self._context.span_s
        first, stop = (math.ceil(clock.to_local(time_s) / FRAME_S) for time_s in span_s)
        return self.onsets.histogram(first, first if self.muted else stop)

    def spectra(self, excerpts: list[Excerpt]) -> list[Spectrum]:
        """Each excerpt pooled, in one pass. Laps in a row often ask for the same ones."""
        keys = [excerpt.frames.tobytes() + excerpt.weights.tobytes() for excerpt in excerpts]
        if not self._spectra.keys() >= set(keys):
            self._spectra = dict(zip(keys, self._pool(excerpts), strict=True))
        return [self._spectra[key] for key in keys]

    def residuals(
        self, excerpts: list[Excerpt], known_m: Floats, owners: Sequence[int]
    ) -> list[Spectrum]:
        """Each excerpt less the known positions, except its owner if `owners` are given."""
        both = itertools.zip_longest(self.spectra(excerpts), owners)
        return [self.pair.without(spectrum, known_m, own) for spectrum, own in both]

    def _pool(self, excerpts: list[Excerpt]) -> Iterator[Spectrum]:
        frames = np.unique(np.concatenate([excerpt.frames for excerpt in excerpts]))
        gates = np.zeros((len(excerpts), len(frames)), np.float32)
        for gate, excerpt in zip(gates, excerpts, strict=True):
            gate[np.searchsorted(frames, excerpt.frames)] = excerpt.weights / 255
        shape = len(excerpts), len(self.onsets.frequencies_hz)
        pooled, (totals, squares) = np.zeros(shape, np.complex64), np.zeros((2, *shape), np.float32)
        for rows, phasors, weights in self.scan(frames):
            pooled += gates[:, rows] @ phasors
            totals += gates[:, rows] @ weights
            squares += gates[:, rows] ** 2 @ weights**2
        return map(Spectrum.pooled, pooled, totals, squares)

    def cell_evidence(self, spectrum: Spectrum) -> Floats:
        """(cell,): the match for a source anywhere in each cell, at any height searched."""
        return self.pair.curves(spectrum, _BLURS_M).ravel()[self._cell_places]

    @cached_property
    def cell_nearness(self) -> Floats:
        return nearness(self._context.grid.points_m, self.pair.mics_m).astype(np.float32)

    @cached_property
    def _cell_places(self) -> Ints:
        """Where each cell is in the flattened (blur, path) curves."""
        grid, axis_m = self._context.grid, self.pair.axis_m
        low_m, high_m = heights_m(grid.room)
        rise_m = np.array([0, 0, 0.35 * (high_m - low_m)])  # Gives the variance of the range.
        paths_m = np.array([self.pair.paths_m(grid.points_m + n * rise_m) for n in (-1, 0, 1)])
        variances = _BLURS_M[0] ** 2 + paths_m.var(axis=0)
        for axis in np.flatnonzero(np.array(grid.shape) > 1):
            variances += np.gradient(paths_m[1].reshape(grid.shape), axis=axis).ravel() ** 2 / 12
        blurs = np.searchsorted(_BLURS_M[1:] * _BLURS_M[:-1], variances)
        places = np.rint((paths_m.mean(axis=0) - axis_m[0]) / PATH_STEP_M).astype(np.intp)
        return np.asarray(blurs * len(axis_m) + places)
