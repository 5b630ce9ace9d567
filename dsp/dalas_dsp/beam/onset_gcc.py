"""GCC-PHAT on the time-frequency bins where sound begins, which carry the direct path."""

from __future__ import annotations

import math

import numpy as np

from dalas_dsp.arrays import Bools, Complexes, Floats, Ints
from dalas_dsp.beam.settings import Framing
from dalas_dsp.gcc_phat import Correlations, unit_phasors
from dalas_dsp.signals import Signal
from dalas_dsp.spectral import phasors
from dalas_dsp.stft import Stft

_SHORTEST_S = 0.03  # Shorter transforms resolve no harmonics.
BAND_HZ = 8000  # Speech has little above this, so higher rates cost no more lags.
_OVERSAMPLING = 2  # Keeps the parabola through a peak within a few hundredths of a sample.
LAGS_PER_MS = 4 * BAND_HZ * _OVERSAMPLING / 1000  # Of margin, counting both sides.
_PAST = (4 / 7, 2 / 7, 1 / 7)  # The running average that a bin must rise above.
RISE = 3.5  # About 5 dB.
_LEAST_SHARE = 0.02  # A steady sound has no onsets: its steepest bins are used.
_PRIOR_BINS = 20  # A handful of bins can agree by chance, and must not score near 1.


class OnsetWindows:
    """The onset bins of the frames `first` to `stop`, ready to correlate with any reference."""

    def __init__(self, signal: Signal, framing: Framing, first: int, stop: int) -> None:
        shortest = max(_SHORTEST_S * signal.rate_hz, 2 * framing.margin + 4)
        size = 1 << math.ceil(math.log2(shortest))
        stft = Stft(size, size // 2)
        self._bins = min(size // 2, round(size * BAND_HZ / signal.rate_hz))
        self._lags = _OVERSAMPLING << math.ceil(math.log2(2 * self._bins))
        self._size, self._margin = size, framing.margin

        centres = np.array([framing.centre(frame) for frame in range(first, stop)])
        reach = max(framing.window // 2, stft.hop)
        begin, end = (centres[0] - reach) // stft.hop + 1, (centres[-1] + reach) // stft.hop + 1
        spectra = stft.frames(signal, begin - len(_PAST), end)[..., : self._bins]
        times, bins = np.divmod(np.flatnonzero(_onsets(spectra)), self._bins)
        self._phasors = unit_phasors(np.ascontiguousarray(spectra[:, times + len(_PAST), bins]))

        inside = np.abs(np.arange(begin, end) * stft.hop - centres[:, None]) <= reach
        frames, self._members = np.divmod(np.flatnonzero(inside.take(times, 1)), len(times) or 1)
        self._slots = frames * self._bins + bins[self._members]
        self.counts: Floats = np.bincount(frames, minlength=stop - first) + float(_PRIOR_BINS)

    def against(self, reference: int) -> Correlations:
        """(channel, frame, lag). By chance, values spread by 1 / sqrt(2 * counts)."""
        scale = (self._lags / 2 / self.counts).astype(np.float32)[self._slots // self._bins]
        terms = (self._phasors * self._phasors[reference].conj()).take(self._members, 1) * scale
        cross = _summed(terms, self._slots, len(self.counts) * self._bins)
        return self._inverted(cross.reshape(len(terms), -1, self._bins))

    def against_beam(self, delays: Floats, shares: Floats) -> Correlations:
        """(channel, lag): each channel against the others' aligned sum, over weighted frames."""
        weights = shares[self._slots // self._bins].astype(np.float32)
        (used,) = np.nonzero(weights)
        heard, bins = (
            self._phasors.take(self._members[used], axis=1),
            self._slots[used] % self._bins,
        )
        radians = np.outer(delays, np.arange(self._bins) * 2 * np.pi / self._size)
        aligned = heard * phasors(radians).take(bins, axis=1)
        terms = heard * (aligned.sum(0) - aligned).conj() * weights[used]
        return self._inverted(_summed(terms, bins, self._bins))

    def _inverted(self, cross: Complexes) -> Correlations:
        return Correlations.of(cross, self._lags, self._margin, self._size / self._lags)


def _summed(terms: Complexes, slots: Ints, count: int) -> Complexes:
    """(channel, term) to (channel, slot)."""
    totals = np.zeros((len(terms), count), np.complex64)
    for total, own in zip(totals, terms, strict=True):
        np.add.at(total, slots, own)
    return totals


def rise_of(power: Floats) -> Floats:
    """Power (frame, bin) over that of the frames just before, less the first few frames."""
    now = power[len(_PAST) :]
    past = sum(share * power[len(_PAST) - age :][: len(now)] for age, share in enumerate(_PAST, 1))
    return now / (past + 1e-20)


def _onsets(spectra: Complexes) -> Bools:
    """(frame, bin), less the first frames, which serve as the past. Channels count equally."""
    power = np.zeros(spectra.shape[1:], np.float32)
    for channel in spectra:
        own = np.abs(channel)
        own *= 1 / max(own.mean(), 1e-20)
        power += np.square(own, out=own)
    rise = rise_of(power)
    rise[:, 0] = 0  # An offset has no delay.
    if np.count_nonzero(onsets := rise > RISE) >= _LEAST_SHARE * rise.size:
        return onsets
    return rise > float(np.quantile(rise.ravel()[::7], 1 - _LEAST_SHARE))
