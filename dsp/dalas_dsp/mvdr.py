"""Minimum-variance distortionless response (MVDR) beamformers, with one filter for each bin.

Spectra are (bin, channel, frame). A relative transfer function (RTF) says how a source appears in
each channel, and is (bin, channel, 1).
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.spectral import TINY, adjoint, loaded, power

_LOADING = 3e-3  # Of the covariance's diagonal, so that errors in the RTF cancel no speech.


def least_squares_rtf(spectra: Complexes, source: Complexes) -> Complexes:
    """h = Σₜ x s* / Σₜ |s|², given an estimate s (bin, frame) of the source itself."""
    energy = power(source).sum(axis=1) + TINY
    return np.asarray(spectra @ source.conj()[..., None] / energy[:, None, None])


def mvdr(covariance: Complexes, rtf: Complexes) -> tuple[Complexes, Floats]:
    """The filter that passes a source unchanged, and as little else as it can (Capon, 1969).

    For a covariance C (bin, channel, channel), it returns wᴴ = hᴴ C⁻¹ / (hᴴ C⁻¹ h) as
    (bin, 1, channel), and the power that this lets through, 1 / (hᴴ C⁻¹ h), as (bin, 1).
    """
    matched = adjoint(np.linalg.solve(covariance, rtf))
    passed = 1 / ((matched @ rtf).real[:, 0] + TINY)
    return matched * passed[..., None], passed


def wmpdr(spectra: Complexes, rtf: Complexes, variance: Floats) -> tuple[Complexes, Floats]:
    """(S7): the weighted minimum-power distortionless beam (Nakatani and Kinoshita, 2019).

    It is MVDR with C = Σₜ x xᴴ / λ, where λ is the source's `variance` (bin, frame), so it learns
    most from the source's pauses. Returns the beam, and an estimate of the power of what else is
    in it: the mean over the directions that it blocks. Both are (bin, frame).
    """
    conjugate = spectra.conj()
    weighted = spectra * (1 / variance).astype(np.complex64)[:, None]
    covariance = loaded(weighted @ conjugate.swapaxes(1, 2), _LOADING)
    taps, passed = mvdr(covariance, rtf)
    beam = (taps @ spectra)[:, 0]
    conjugate *= np.linalg.inv(covariance) @ spectra
    total = conjugate.sum(axis=1).real * passed
    return beam, np.maximum(total - power(beam), 0) / max(spectra.shape[1] - 1, 1)
