"""The short-time Fourier transform, both ways, in float32."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.fourier import windowed_rfft
from dalas_dsp.signals import Signal, spans
from dalas_dsp.spectral import advances

Window = Literal["hann", "rectangular"]

_CACHED_SAMPLES = 1 << 18  # So many are tapered at a time, and are still in the cache for the FFT.
_LANES = 16  # The FFT is fast on frames in whole groups of up to so many.


@dataclass(frozen=True)
class Stft:
    """Frame t is centred on sample t * hop; bin k is k / size of the rate. `hop` divides `size`."""

    size: int
    hop: int
    window: Window = "hann"

    @cached_property
    def taper(self) -> Floats:
        if self.window == "rectangular":
            return np.ones(self.size, np.float32)
        return np.hanning(self.size + 1)[:-1].astype(np.float32)

    def frequencies_hz(self, rate_hz: float) -> Floats:
        return np.arange(self.size // 2 + 1) * (rate_hz / self.size)

    def frame_count(self, length: int) -> int:
        """How many frames cover `length` samples."""
        return -(-length // self.hop) + 1

    def frames(self, signal: Signal, first: int, stop: int) -> Complexes:
        """Frames `first` to `stop` of a long signal, as (channel, frame, bin)."""
        return self.transform(self.under(signal, first, stop))

    def under(self, signal: Signal, first: int, stop: int) -> Floats:
        """The samples of those frames."""
        half = self.size // 2
        return signal.read(first * self.hop - half, (stop - 1) * self.hop + half)

    def centred_on(self, signal: Signal, centres: Floats) -> Complexes:
        """The shifted STFT, (bin, channel, frame): frames at any rising, fractional samples.

        Whole samples place the window, and the phase ramp exp(jω·fraction) adds the rest. So a
        delay or a drifting clock is followed without resampling.
        """
        whole, half = np.rint(centres).astype(np.int64), self.size // 2
        spectra = np.empty((self.size // 2 + 1, signal.channels, len(whole)), np.complex64)
        gaps = np.flatnonzero(np.diff(whole) > self.size) + 1
        for run in zip([0, *gaps], [*gaps, len(whole)], strict=True):
            samples = signal.read(whole[run[0]] - half, whole[run[1] - 1] + half)
            windows = sliding_window_view(samples, self.size, axis=-1)
            for first, stop in spans(*run, 64):
                block = windowed_rfft(windows[:, whole[first:stop] - whole[run[0]]], self.taper)
                spectra[..., first:stop] = block.transpose(2, 0, 1)
        spectra *= advances(self.frequencies_hz(1), centres - whole)[:, None]
        return spectra

    def analyse(self, samples: Floats) -> Complexes:
        """(..., sample) to (..., frame, bin)."""
        length, half = samples.shape[-1], self.size // 2
        covered = (self.frame_count(length) - 1) * self.hop + self.size
        padded = np.zeros((*samples.shape[:-1], covered), np.float32)
        padded[..., half : half + length] = samples
        return self.transform(padded)

    def transform(self, samples: Floats) -> Complexes:
        """The same, of only the frames that lie wholly within the samples."""
        windows = sliding_window_view(samples, self.size, axis=-1)[..., :: self.hop, :]
        spectra = np.empty((*windows.shape[:-1], self.size // 2 + 1), np.complex64)
        step = _LANES * -(-_CACHED_SAMPLES // (_LANES * windows[..., 0, :].size))
        for first, stop in spans(0, windows.shape[-2], step):
            windowed_rfft(windows[..., first:stop, :], self.taper, spectra[..., first:stop, :])
        return spectra

    def synthesise(self, spectra: Complexes, length: int) -> Floats:
        """(..., frame, bin) to (..., length): the least-squares inverse of `analyse`."""
        summed = self._overlap_add(np.fft.irfft(spectra, self.size) * self.taper)
        weight = self._overlap_add(np.broadcast_to(self.taper**2, (spectra.shape[-2], self.size)))
        kept = slice(self.size // 2, self.size // 2 + length)
        return summed[..., kept] / weight[kept]

    def _overlap_add(self, frames: Floats) -> Floats:
        *lead, count, _ = frames.shape
        overlap = self.size // self.hop
        total = np.zeros((*lead, count + overlap - 1, self.hop), np.float32)
        for part in range(overlap):
            total[..., part : part + count, :] += frames[..., part * self.hop :][..., : self.hop]
        return total.reshape(*lead, (count + overlap - 1) * self.hop)
