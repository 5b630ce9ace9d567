"""The estimator's features: the phase between two microphones in bins where a sound starts.

The start of a sound arrives before its echoes do, and a steady noise has no starts. The phase is
kept as a unit phasor, which the DALAS paper calls the pair-wise relative phase ratio (PRP).
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Ints, Numbers
from dalas_dsp.envelopes import ENVELOPE_S
from dalas_dsp.signals import Signal
from dalas_dsp.stft import Stft, Window

FRAME_S = 0.032  # Frame n of a timeline is centred on n * FRAME_S.
FRAME_SAMPLES = 512
CACHE_BYTES = 60 << 20  # About an hour. Later blocks are computed each time they are needed.
HOP = 128
HOPS = FRAME_SAMPLES // HOP  # Spectra in a frame.

_RATE_HZ = 16_000
_BLOCK_FRAMES = 512
_LEVELS = 127 // HOPS  # A frame's sums are kept in one byte each.
_TO_LEVELS = np.full(HOPS, _LEVELS, np.float32)

_RISE_DB = (1.5, 12.0)  # A bin's weight goes from 0 to 1 as it rises this far over its past.
_PAST_S = 0.02
_GROUP_HOPS = 16  # Power is averaged over 128 ms before the steady level is sought,
_STEADY_GROUPS = 12  # and is steady if it lasts 1.5 s.
_QUIET = 2.5  # Averages up to this many times the steady level are the noise's own.
_STEADY_MARGIN = (0.7, 7.0)  # Times that level, for noise of coherence 0 and 1.
_LEAKAGE = 1e-6  # Of a spectrum's mean power: what the window leaks into an empty band.
_TO_MEAN = np.full(_GROUP_HOPS, 1 / _GROUP_HOPS, np.float32)
_TINY = np.float32(1e-20)


class Onsets:
    """For each (frame, bin) of a recording: the sum of weighted PRPs, and that of the weights.

    `signal` has two channels at 16 kHz. `size` and `window` are the STFT's, and `band` its bins.
    """

    def __init__(self, signal: Signal, size: int, window: Window, band: slice) -> None:
        self._signal, self._band, self._stft = signal, band, Stft(size, HOP, window)
        self.frequencies_hz = self._stft.frequencies_hz(_RATE_HZ)[self._band]
        self.frame_count = signal.length // (HOP * HOPS) + 1
        self._cache: dict[int, Ints] = {}
        self._cached_blocks = CACHE_BYTES // (3 * _BLOCK_FRAMES * len(self.frequencies_hz))
        self._envelopes: dict[int, Floats] = {}

    def levels(self, frames: Ints) -> Ints:
        """The sums as they are kept, at rising frame numbers; zero outside the recording.

        They are int8 (real, imaginary or weight; frame; bin), which `unpacked` turns into numbers.
        """
        levels = np.zeros((3, len(frames), len(self.frequencies_hz)), np.int8)
        inside = frames[(frames >= 0) & (frames < self.frame_count)]
        for index in np.unique(inside // _BLOCK_FRAMES).tolist():
            first, block = index * _BLOCK_FRAMES, self._block(index)
            rows = slice(*np.searchsorted(frames, [first, first + block.shape[1]]))
            levels[:, rows] = block[:, frames[rows] - first]
        return levels

    def read(self, frames: Ints) -> tuple[Complexes, Floats]:
        return unpacked(self.levels(frames))

    def envelope(self) -> Floats:
        """The mean weight of all bins at each `ENVELOPE_S`."""
        blocks = range(math.ceil(self.frame_count / _BLOCK_FRAMES))
        for index in blocks:
            if index not in self._envelopes:
                self._block(index)
        return np.concatenate([self._envelopes[index] for index in blocks])

    def _block(self, index: int) -> Ints:
        """Int8 (real, imaginary or weight; frame; bin)."""
        if index in self._cache:
            return self._cache[index]
        first, stop = index * _BLOCK_FRAMES, min((index + 1) * _BLOCK_FRAMES, self.frame_count)
        parts = self._weighted_prps(first * HOPS - HOPS // 2, stop * HOPS - HOPS // 2)
        per_point = round(ENVELOPE_S * _RATE_HZ / HOP)
        levels = np.roll(np.einsum("sb->s", parts[2]) / parts[2].shape[1], -per_point // 2)
        self._envelopes[index] = levels.reshape(-1, per_point).mean(axis=1)
        block = np.empty((3, stop - first, len(self.frequencies_hz)), np.int8)
        for row, part in zip(block, parts, strict=True):
            row[:] = np.rint(_TO_LEVELS @ part.reshape(stop - first, HOPS, -1))
        if len(self._cache) < self._cached_blocks:
            self._cache[index] = block
        return block

    def _weighted_prps(self, first: int, stop: int) -> list[Floats]:
        """As `weighted_prps`. Spectra that do not lie wholly on the recording are 0."""
        edge, margin = math.ceil(self._stft.size / 2 / HOP), _STEADY_GROUPS * _GROUP_HOPS
        low, high = (
            max(first - margin, edge),
            min(stop + margin, self._signal.length // HOP - edge),
        )
        if min(high, stop) - max(low, first) < 1 or high - low < _GROUP_HOPS:
            return 3 * [np.zeros((stop - first, len(self.frequencies_hz)), np.float32)]
        samples = self._stft.under(self._signal, low, high)
        samples *= 1 / (np.abs(samples).max() or np.float32(1))
        spectra = self._stft.transform(samples)[..., self._band]
        kept = slice(max(first - low, 0), stop - low)
        parts = weighted_prps(spectra, self._stft, kept, _noise_throughout)
        outside = max(low - first, 0), max(stop - high, 0)
        return [np.pad(part, [outside, (0, 0)]) if any(outside) else part for part in parts]


def weighted_prps(
    spectra: Complexes, stft: Stft, kept: slice, noise: Callable[[Floats, Complexes], Floats]
) -> tuple[Floats, Floats, Floats]:
    """The real and imaginary parts and the weights (spectrum, bin) of the `kept` spectra.

    `spectra` are (2, spectrum, bin). `noise` gives the steady noise's power from their own power
    and their cross-spectrum.
    """
    sizes, cross = np.abs(spectra), spectra[0].conj()
    cross *= spectra[1]
    product = sizes[0, kept] * sizes[1, kept]
    power, other = np.square(sizes, out=sizes)
    power += other
    power += _TINY
    expected = _recent_past(power, max(stft.size // 2 // HOP, 1))
    expected += noise(power, cross)
    expected += _LEAKAGE * power.mean(axis=1, keepdims=True)
    # A weight is the rise times (2 · product / power)², which is less where the two levels differ,
    # as they do among echoes. (1) divides the cross-spectrum by its size, which is that product.
    gains, inverse = _rises(power[kept], expected[kept]), np.divide(2, power[kept], other[kept])
    gains *= inverse
    gains *= product
    gains *= inverse
    product *= gains
    return cross.real[kept] * gains, cross.imag[kept] * gains, product


def unpacked(levels: Ints) -> tuple[Complexes, Floats]:
    """PRPs and weights (frame, bin)."""
    phasors = np.empty(levels.shape[1:], np.complex64)
    phasors.real, phasors.imag, weights = levels * np.float32(1 / _LEVELS)
    return phasors, weights


def _rises(power: Floats, expected: Floats) -> Floats:
    """How far each bin rises, from 0 to 1. This overwrites `expected`."""
    low_db, high_db = _RISE_DB
    rises = np.log(np.divide(power, expected, expected), expected)
    rises *= 10 / math.log(10) / (high_db - low_db)
    rises -= low_db / (high_db - low_db)
    return rises.clip(0, 1, out=rises)


def _recent_past(power: Floats, lag: int) -> Floats:
    """An exponential average of the spectra that ended before each one's middle."""
    keep = math.exp(-HOP / _RATE_HZ / _PAST_S)
    # The recording may start in the middle of a sound, which is no onset.
    past = np.concatenate([np.tile(power[:8].max(axis=0), (7 + lag, 1)), power[:-lag]])
    for shift in (1, 2, 4):  # Eight taps.
        past, later = keep**shift * past[:-shift], past[shift:]
        past += later
    past *= (1 - keep) / (1 - keep**8)
    return past


def _noise_throughout(power: Floats, cross: Complexes) -> Floats:
    levels = steady_noise(grouped(power), grouped(cross))
    return np.repeat(levels, _GROUP_HOPS, axis=0)[: len(power)]


def grouped(values: Numbers) -> Numbers:
    """Means (group, bin) of (spectrum, bin). What fills no group is left out."""
    groups = len(values) // _GROUP_HOPS
    reals = values[: groups * _GROUP_HOPS].view(np.float32).reshape(groups, _GROUP_HOPS, -1)
    return np.asarray((_TO_MEAN @ reals).view(values.dtype))


def steady_noise(powers: Floats, crosses: Complexes) -> Floats:
    """The power that steady noise may reach in each group, and in the one that comes next.

    A fan has a direction, so its flicker must not pass.
    """
    levels = _steady_levels(powers)
    quiet = powers <= _QUIET * levels[:-1]
    coherence = 2 * np.abs((crosses * quiet).sum(axis=0)) / (powers * quiet).sum(axis=0)
    low, high = _STEADY_MARGIN
    return np.asarray(levels * (low + (high - low) * coherence**2))


def _steady_levels(powers: Floats) -> Floats:
    """(group + 1, bin): the highest level that holds throughout some stretch round each group."""
    groups = len(powers)
    width = min(_STEADY_GROUPS, groups)
    held = np.minimum.reduce([powers[i : i + groups - width + 1] for i in range(width)])
    # One more group on each side, for a noise that starts or stops within one.
    levels = np.zeros((groups + 2, powers.shape[1]), np.float32)
    for shift in range(width + 2):
        np.maximum(levels[shift : shift + len(held)], held, out=levels[shift : shift + len(held)])
    return levels[1:]
