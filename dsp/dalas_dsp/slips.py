"""How far two recordings slip against each other, from their GCC-PHAT curves at different times.

A curve has a peak for whoever speaks, which moves when they do. Under it lies a pattern that the
room, its steady noises and the two microphones' places fix, and that moves only with the clocks.
So the peaks are clipped, and the curves of one time are correlated with those of another.

Curves are (..., window, lag), and a positive delay means that the other recording is later.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Ints
from dalas_dsp.fourier import rfft
from dalas_dsp.gcc_phat import Correlations, unit_phasors
from dalas_dsp.spectral import phasors
from dalas_dsp.stft import Stft

_RATE_HZ = 16_000
_STFT = Stft(4096, 2048)  # As long as most of a room's echo.
_FRAMES = 8  # In a window.
_BAND_HZ = (80, 3600)
_LAG_S = 1 / 8000
_LEVELS = 6  # A curve is in sixths of its own standard deviation, so that it fits in bytes.
_CLIP = 2.0  # In standard deviations, as is the next.
_SOURCE = 6.0  # A peak this high is a source's.
_MAD_TO_DEVIATION = 1.48
_UPSAMPLING = 2

LAGS = 1024  # They span ±64 ms.
WINDOW_SAMPLES = _FRAMES * _STFT.hop
MARGIN_SAMPLES = _STFT.hop // 2  # A window's frames reach this far beyond each of its ends.
WINDOW_S = WINDOW_SAMPLES / _RATE_HZ
SLIPS_S = np.arange(-LAGS * _UPSAMPLING // 2, LAGS * _UPSAMPLING // 2) * (_LAG_S / _UPSAMPLING)


def curves_of(sounds: Floats) -> Ints:
    """Int8 (other channel, window, lag): each channel of `sounds` against the first.

    `sounds` (channel, sample) are whole windows, with a margin at both ends.
    """
    windows = (sounds.shape[1] - 2 * MARGIN_SAMPLES) // WINDOW_SAMPLES
    size = round(_STFT.size / _RATE_HZ / _LAG_S)
    low, high = (round(hz * _STFT.size / _RATE_HZ) for hz in _BAND_HZ)
    spectra = unit_phasors(_STFT.analyse(sounds)[:, 1 : 1 + windows * _FRAMES, :high])
    spectra[..., :low] = 0
    cross = (spectra[1:] * spectra[0].conj()).reshape(-1, windows, _FRAMES, high).sum(axis=2)
    curves = np.roll(np.fft.irfft(cross, size), LAGS // 2, axis=-1)[..., :LAGS]
    deviations = _MAD_TO_DEVIATION * np.median(np.abs(curves), axis=-1, keepdims=True)
    levels: Floats = np.clip(_LEVELS * curves / (deviations + 1e-12), -127, 127)
    return np.rint(levels).astype(np.int8)


def patterns(curves: Ints, slips_s: Floats) -> Complexes:
    """(window, bin): the spectra of the clipped curves, each with its slip taken out."""
    spectra = rfft(np.tanh(curves * np.float32(1 / (_LEVELS * _CLIP))))
    return np.asarray(
        spectra * phasors(np.outer(slips_s, 2 * np.pi * np.fft.rfftfreq(LAGS, _LAG_S)))
    )


def matches(later: Complexes, earlier: Complexes) -> Floats:
    """(..., slip): how well one pattern is the other, slipped by each of `SLIPS_S`."""
    return np.asarray(np.fft.fftshift(np.fft.irfft(later * earlier.conj(), len(SLIPS_S)), axes=-1))


def best_slips(scores: Floats, reach_s: float) -> tuple[Floats, Floats]:
    """The highest peak of `matches` within ±`reach_s`, and its height in standard deviations."""
    middle, step_s = len(SLIPS_S) // 2, _LAG_S / _UPSAMPLING
    reach = min(round(reach_s / step_s) + 1, middle - 1)
    peaks = Correlations(scores[..., middle - reach : middle + reach + 1], step_s).peaks(1)
    return peaks.delays[..., 0], peaks.values[..., 0] / (scores.std(axis=-1) + 1e-12)


def source_delays_s(curves: Ints, slips_s: Floats) -> Floats:
    """The delay of the strongest source, less the slip, in each window that has a clear one."""
    delays_s = (curves.argmax(axis=-1) - LAGS // 2) * _LAG_S - slips_s
    return np.asarray(delays_s[curves.max(axis=-1) >= _SOURCE * _LEVELS])
