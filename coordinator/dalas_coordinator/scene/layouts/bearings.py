"""The direction of arrival (DOA) at one array of known shape."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats

_AZIMUTHS_DEG = np.arange(0, 360, 0.5)
_ELEVATIONS_DEG = np.arange(-80, 81, 4)
_BENT_M = 0.002  # What echoes and mismatch do to a TDOA. A residual beyond this pulls less.


def bearing_deg(tdoas_m: Floats, variances_m2: Floats, ends_m: Floats) -> float:
    """The azimuth of the plane wave that fits a signature best, anticlockwise from the x axis.

    `ends_m` (baseline, 2, 3) are the microphones. Where two fit alike, it is the lower.
    """
    azimuths, elevations = np.radians(np.meshgrid(_AZIMUTHS_DEG, _ELEVATIONS_DEG, indexing="ij"))
    flat = np.cos(elevations)
    towards = np.dstack([flat * np.cos(azimuths), flat * np.sin(azimuths), np.sin(elevations)])
    residuals_m = tdoas_m - towards @ (ends_m[:, 0] - ends_m[:, 1]).T
    # A baseline that heard nothing holds its predicted TDOA, which is better than none.
    misfits = np.log1p(residuals_m**2 / (np.minimum(variances_m2, 1) + _BENT_M**2)).sum(axis=2)
    misfits += 1e-6 * elevations**2  # A line senses one angle, and talkers are seldom overhead.
    return float(_AZIMUTHS_DEG[misfits.min(axis=1).round(9).argmin()])
