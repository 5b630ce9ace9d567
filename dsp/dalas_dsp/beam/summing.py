"""Filter-and-sum: align the channels, weight them and overlap-add, a section at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dalas_dsp.ahead import computed_ahead
from dalas_dsp.arrays import Complexes, Floats, Ints
from dalas_dsp.beam.filters import MAX_FILTERED_CHANNELS, Place, Places
from dalas_dsp.beam.recorders import upright
from dalas_dsp.beam.settings import BeamSettings
from dalas_dsp.beam.steering import Steering
from dalas_dsp.beam.weights import adapted, shares_and_gains
from dalas_dsp.fourier import windowed_rfft
from dalas_dsp.signals import Signal, spans
from dalas_dsp.spectral import advances
from dalas_dsp.stft import Stft

_TRANSFORM_S = 0.064  # Long enough to hold the early reflections.
_SECTION_SAMPLES = 1 << 21  # Over all channels.
_RUN_FRAMES = 16
_COMPARED_HZ = (100, 4000)  # Hum and offsets agree between channels whatever the steering.


@dataclass(frozen=True)
class Section:
    samples: Floats  # (1, sample): the beam; or (channel, sample): the terms that sum to it
    shares: Floats  # (frame, channel)
    weights: Floats  # (frame, channel): as applied, 0 where a channel is silent or rejected


@dataclass(frozen=True)
class _Part:
    """All that can be known of a section without the ones before it."""

    first: int  # Its first frame.
    edges: Ints  # (frame + 1,): the transform with which each frame begins.
    runs: list[tuple[int, int]]
    spectra: Complexes  # (channel, transform, bin): aligned, and times the gains
    shares: Floats  # (frame, channel)
    gains: Floats  # (frame, channel)


class Summer:
    """One pass over a recording, giving as many samples, on the reference channel's clock."""

    def __init__(
        self, signal: Signal, steering: Steering, settings: BeamSettings, beam: int = 0
    ) -> None:
        self._signal = upright(signal, steering.reversed)
        self._steering, self._settings = steering, settings
        framing = steering.framing
        size = 1 << min(
            round(math.log2(_TRANSFORM_S * signal.rate_hz)), int(math.log2(2 * framing.hop))
        )
        self._stft = stft = Stft(size, size // 2)
        self._delays = steering.delays[beam].T
        # Each frame of delays steers the short transforms nearest to its centre.
        middles = (np.arange(1, framing.count) - 0.5) * framing.hop + framing.window / 2
        total = stft.frame_count(signal.length)
        self._edges = np.r_[0, np.minimum(np.ceil(middles / stft.hop), total).astype(int), total]
        self._running: Floats | None = None
        # Filters need delays that stay put; and a second beam's would learn the first speaker.
        filtered = (
            settings.weights == "filter"
            and settings.decoder == "recurring"
            and signal.channels <= MAX_FILTERED_CHANNELS
            and beam == 0
        )
        self._places = Places(size // 2 + 1) if filtered else None

    def sections(self, *, by_channel: bool = False) -> Iterator[Section]:
        framing, stft, signal = self._steering.framing, self._stft, self._signal
        step = max(int(_SECTION_SAMPLES / signal.channels / framing.hop), 1)
        carried: list[Complexes] = []  # The last transform overlaps the next section's first.
        done = 0
        for part in computed_ahead(self._part, spans(0, framing.count, step)):
            weights = self._weights(part)
            self._combine(part, weights)
            output = part.spectra if by_channel else part.spectra.sum(0, keepdims=True)
            output = np.concatenate([*carried, output], 1)
            carried = [output[:, -1:].copy()]
            length = min((output.shape[1] - 1) * stft.hop, signal.length - done)
            done += length
            yield Section(stft.synthesise(output, length), part.shares, weights * part.gains)

    def _part(self, first: int, stop: int) -> _Part:
        edges, runs = self._edges[first : stop + 1] - self._edges[first], self._runs(first, stop)
        spectra = self._aligned(first, edges, runs)
        shares, gains = shares_and_gains(self._gram(spectra, edges), self._settings)
        for frame, channel in np.argwhere(gains < 1):
            spectra[channel, edges[frame] : edges[frame + 1]] *= np.float32(gains[frame, channel])
        return _Part(first, edges, runs, spectra, shares, gains)

    def _runs(self, first: int, stop: int) -> list[tuple[int, int]]:
        """Stretches of the section's frames over which the delays do not change."""
        changes = np.flatnonzero(np.diff(self._delays[first:stop], axis=0).any(1)) + 1
        steady = pairwise([0, *changes, stop - first])
        return [run for span in steady for run in spans(*span, _RUN_FRAMES)]

    def _aligned(self, first: int, edges: Ints, runs: list[tuple[int, int]]) -> Complexes:
        """(channel, transform, bin): whole samples are skipped, and fractions turn the phase."""
        stft, skews = self._stft, self._steering.skews
        margin = math.ceil(self._steering.framing.margin)
        lead = margin - skews.min()
        start = self._edges[first] * stft.hop - stft.size // 2
        stop = start + edges[-1] * stft.hop + stft.size + margin + skews.max()
        windows = sliding_window_view(self._signal.read(start - lead, stop), stft.size, axis=1)
        cycles = stft.frequencies_hz(1)  # In a sample.
        spectra = np.empty((len(skews), edges[-1], len(cycles)), np.complex64)
        for begin, end in runs:
            delays = self._delays[first + begin] + skews
            whole, part = np.rint(delays).astype(int), slice(edges[begin], edges[end])
            turns = advances(cycles, delays - whole).T.copy()
            for own, shift, turn, out in zip(windows, whole + lead, turns, spectra, strict=True):
                windowed_rfft(own[shift :: stft.hop][part], stft.taper, out[part])
                out[part] *= turn
        return spectra

    def _gram(self, spectra: Complexes, edges: Ints) -> Floats:
        """(frame, channel, channel): inner products."""
        low, high = (round(hz / self._signal.rate_hz * self._stft.size) for hz in _COMPARED_HZ)
        bands = (spectra[:, a:b, low:high].reshape(len(spectra), -1) for a, b in pairwise(edges))
        reals = (np.ascontiguousarray(band).view(np.float32) for band in bands)
        gram = np.array([real @ real.T for real in reals], np.float64)
        # A channel that ends or drops out within a frame would leave a dip in the sum.
        gaps = np.diff(np.pad(spectra[..., low] == 0, [(0, 0), (1, 0)]).cumsum(1)[:, edges]).T
        whole = gaps == gaps.min(1, keepdims=True)
        gram *= whole[:, :, None] & whole[:, None, :]
        return gram

    def _weights(self, part: _Part) -> Floats:
        """(frame, channel): they sum to 1."""
        first, shares, gains = part.first, part.shares, part.gains
        weights = np.ones_like(shares)
        if self._settings.weights != "equal":
            noise = self._steering.noise[:, first : first + len(shares)].T
            weights = adapted(shares, noise, self._running)
            self._running = weights[-1]
        weights = (weights + 1e-9) * (gains > 0)  # The last channel left is used, however poor.
        return np.asarray(weights / np.maximum(weights.sum(1, keepdims=True), 1e-30))

    def _combine(self, part: _Part, weights: Floats) -> None:
        """Scale the spectra in place, so that their sum over channels is the beam."""
        first, edges, spectra = part.first, part.edges, part.spectra
        visited: dict[Place, list[tuple[int, int]]] = {}
        for begin, end in part.runs:
            if self._places:
                place = self._places.at(self._delays[first + begin] / self._signal.rate_hz)
                place.hear(spectra[:, edges[begin] : edges[end]])
                visited.setdefault(place, []).append((begin, end))
        scalars = weights.astype(np.float32)[..., None]
        if not self._places:
            spectra *= np.repeat(scalars, np.diff(edges), 0).swapaxes(0, 1)
        for place, stretches in visited.items():
            taps, response = place.filter()
            for begin, end in stretches:
                passed = scalars[begin:end, :, 0] @ (taps * response)
                filters = scalars[begin:end] * taps
                filters *= 1 / (passed[:, None] + 1e-20)
                for frame, own in enumerate(filters, begin):
                    spectra[:, edges[frame] : edges[frame + 1]] *= own[:, None]
