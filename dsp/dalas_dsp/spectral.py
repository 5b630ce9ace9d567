"""Small operations on spectra whose first axis is the bin: (bin, channel or class, frame).

Separation fits one small model for each frequency, and `matmul` batches over leading axes.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Numbers

TINY = 1e-12

_FINE_BINS = 16


def phasors(angles: Floats) -> Complexes:
    """exp(j · angles), in single precision, which is many times faster than `np.exp`."""
    angles = angles.astype(np.float32, copy=False)
    result = np.empty(angles.shape, np.complex64)
    result.real, result.imag = np.cos(angles), np.sin(angles)
    return result


def advances(frequencies: Floats, times: Floats) -> Complexes:
    """exp(2πj · frequency · time) as (bin, time), for evenly spaced frequencies.

    Each is the product of one from a coarse table and one from a fine one, which spares the sines.
    """
    coarse, fine = (
        phasors(np.outer((2 * np.pi * each).astype(np.float32), times.astype(np.float32)))
        for each in (frequencies[::_FINE_BINS], frequencies[:_FINE_BINS] - frequencies[0])
    )
    return (coarse[:, None] * fine).reshape(-1, len(times))[: len(frequencies)]


def power(spectra: Complexes) -> Floats:
    sizes = np.abs(spectra)
    sizes *= sizes
    return sizes


def rms(spectra: Complexes) -> Floats:
    """Of each bin, in a shape that broadcasts. It is never 0."""
    rows = spectra.reshape(len(spectra), -1)
    values = np.sqrt(np.vecdot(rows, rows).real / rows.shape[1]) + TINY
    return np.asarray(values).reshape(-1, *[1] * (spectra.ndim - 1))


def band_means(values: Floats, bands: int) -> Floats:
    """(band, 1, ...): the means of (bin, ...) over equal bands. They broadcast with `by_band`."""
    return np.asarray(by_band(values, bands).mean(axis=1, keepdims=True))


def by_band(values: Numbers, bands: int) -> Numbers:
    """(bin, ...) as (band, bin, ...)."""
    return values.reshape(bands, -1, *values.shape[1:])


def adjoint(matrices: Complexes) -> Complexes:
    return matrices.conj().swapaxes(-1, -2)


def smoothed(values: Floats, neighbour: float) -> Floats:
    """A mean over adjacent bins and frames of (bin, ..., frame), which weigh `neighbour` each."""
    flat = values.ravel()
    for step in (values[0].size, 1):  # Flat shifts are fastest. Rows leak into each other's ends.
        total = flat * (1 / neighbour)
        total[step:] += flat[:-step]
        total[:-step] += flat[step:]
        total[:step] += flat[:step]
        total[-step:] += flat[-step:]
        flat = total
    flat *= (neighbour / (1 + 2 * neighbour)) ** 2
    return flat.reshape(values.shape)


def loaded(covariances: Complexes, share: float) -> Complexes:
    """Add a share of the mean diagonal to the diagonal, in place, so that an inverse exists."""
    diagonal = np.einsum("...ii->...i", covariances)
    diagonal += share * diagonal.real.mean(axis=-1, keepdims=True) + TINY
    return covariances
