"""Weighted prediction error (WPE): what earlier frames predict of this one is echo.

After Nakatani, Yoshioka and others (2010). In each bin, z = x - Gᴴ x̄, where x̄ stacks earlier frames
of all channels. G minimises Σₜ |z - c|² / λ, where λ is the variance of the sound to keep, and c is
0 or an estimate of that sound.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.spectral import loaded

_LOADING_PER_CHANNEL = 2e-4  # Keeps the filter from fitting noise.
_FRAMES_PER_WEIGHT = 6  # With fewer, a filter learns the speech itself and cancels it.


def wpe(
    spectra: Complexes, variance: Floats, lags: range, spared: Complexes | None = None
) -> Complexes:
    """(S1): `spectra` (bin, channel, frame) less their prediction from `lags` frames earlier.

    `variance` (bin, frame) is that of the sound to keep. Overlapping frames also predict some of
    that sound, unless an estimate of it is `spared`.
    """
    bins, channels, frames = spectra.shape
    lags = lags[: frames // (_FRAMES_PER_WEIGHT * channels)]
    if not lags:
        return spectra
    padded = np.zeros((bins, channels, lags[-1] + frames), np.complex64)
    padded[..., lags[-1] :] = spectra
    past = np.concatenate([padded[..., lags[-1] - lag :][..., :frames] for lag in lags], axis=1)
    weighted = past.conj()
    weighted *= (1 / variance).astype(np.complex64)[:, None]
    goal = spectra if spared is None else spectra - spared
    covariance = loaded(weighted @ past.swapaxes(1, 2), _LOADING_PER_CHANNEL * channels)
    filters = np.linalg.solve(covariance, weighted @ goal.swapaxes(1, 2))
    return np.asarray(spectra - filters.swapaxes(1, 2) @ past)
