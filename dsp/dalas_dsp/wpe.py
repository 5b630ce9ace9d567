"""Weighted prediction error (WPE): what earlier frames predict of this one is echo.

After Nakatani, Yoshioka and others (2010). In each bin, z = x - Gᴴ x̄, where x̄ stacks earlier frames
of all channels. G minimises Σₜ |z|² / λ, where λ is the variance of the sound to keep.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.spectral import loaded

_LOADING_PER_CHANNEL = 1e-3  # Keeps the filter from fitting noise.
_FRAMES_PER_WEIGHT = 6  # With fewer, a filter learns the speech itself and cancels it.


def wpe(spectra: Complexes, variance: Floats, lags: range, stride: int = 1) -> Complexes:
    """(S1): `spectra` (bin, channel, frame) less their prediction from `lags` frames earlier.

    The filter is fitted to every `stride`-th frame, whose `variance` (bin, frame) is given.
    """
    bins, channels, frames = spectra.shape
    lags = lags[: variance.shape[1] // (_FRAMES_PER_WEIGHT * channels)]
    if not lags:
        return spectra
    padded = np.zeros((bins, channels, lags[-1] + frames), np.complex64)
    padded[..., lags[-1] :] = spectra
    rows = [padded[..., lags[-1] - lag :][..., :frames] for lag in (0, *lags)]
    stacked = np.concatenate(rows, axis=1)  # x, and then x̄.
    fitted = np.ascontiguousarray(stacked[..., ::stride])
    weighted = fitted[:, channels:].conj()
    weighted *= (1 / variance).astype(np.complex64)[:, None]
    cross, covariance = np.split(weighted @ fitted.mT, [channels], axis=-1)
    taps = np.linalg.solve(loaded(covariance, _LOADING_PER_CHANNEL * channels), cross)
    return np.asarray(spectra - taps.mT @ stacked[:, channels:])
