"""The paper's separation: mask both channels by the hidden variables, align them and average."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.spectral import advances


def spectral_mask(posterior: Floats, low: float, high: float) -> Floats:
    """(14): 1 above T_H, 0 below T_L, and the posterior itself between them."""
    return np.where(posterior > high, 1, np.where(posterior < low, 0, posterior))


def align_and_average(spectra: Complexes, frequencies_hz: Floats, delays_s: Floats) -> Complexes:
    """(15): advance each of (channel, frame, bin) by its delay, and take their mean."""
    factors = np.ascontiguousarray(advances(frequencies_hz, delays_s).T) * (1 / len(spectra))
    return np.asarray((spectra * factors[:, None]).sum(axis=0))
