"""numpy's FFT in single precision. SciPy's is no faster, and takes longer to load than numpy."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Numbers

_ODD_SIZES: list[int] = [3**threes * 5**fives for threes in range(8) for fives in range(6)]


def rfft(samples: Floats, size: int | None = None) -> Complexes:
    """Padded to `size`. numpy is at its fastest only if it has to scale, and need not pad."""
    length = samples.shape[-1]
    padded = np.zeros((*samples.shape[:-1], size or length), np.result_type(samples, np.float32))
    np.multiply(samples, padded.shape[-1], padded[..., :length], dtype=padded.dtype)
    return np.fft.rfft(padded, norm="forward")


def windowed_rfft(frames: Floats, taper: Floats, out: Numbers | None = None) -> Complexes:
    """`rfft(frames * taper)`, in one pass fewer."""
    return np.fft.rfft(frames * (taper * len(taper)), norm="forward", out=out)


def fast_size(length: int) -> int:
    """The least size from `length` on that has no prime factor above 5."""
    return min(factor << (-(-length // factor) - 1).bit_length() for factor in _ODD_SIZES)


def correlation(long: Floats, short: Floats) -> Floats:
    """Σ long[n + shift] · short[n] on the last axis, at each shift where `short` lies within."""
    size = fast_size(long.shape[-1])
    products: Floats = np.fft.irfft(rfft(long, size) * rfft(short, size).conj(), size)
    return products[..., : long.shape[-1] - short.shape[-1] + 1]
