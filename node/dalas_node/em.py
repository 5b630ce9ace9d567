"""The E-step (10), summed over all bins, at a cost that does not depend on the recording's length.

For unit phasors the Gaussian of (2) is proportional to exp(κ cos(θ + ωτ)), with κ = 2/σ² and θ the
PRP's angle. It sees a position only through τ and a bin only through (ω, θ). So the PRPs reduce to
a histogram over (frequency, phase), and ψ to a distribution over a fine axis of τ.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Ints
from dalas_dsp.elementary import angle
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.settings import Settings

PHASE_BINS = 64
_DELAY_STEP_S = 1 / (16 * RATE_HZ)  # Resolves the paper's σ² at 8 kHz. A blur allows a longer one.
_PSI_FLOOR = 1e-12  # The incremental update can leave a cell slightly negative.
_LOG_RANGE = 70.0  # The kernel spans exp(±35), which keeps float32 from denormals and overflow.


def prp_angles(spectra: Complexes) -> tuple[Floats, Floats]:
    """(1): the angle of each PRP, and a weight that is 0 where it is 0/0 and otherwise 1."""
    cross = spectra[1] * spectra[0].conj()
    return angle(cross), (cross != 0).astype(np.float32)


def band_bins(settings: Settings) -> slice:
    """The STFT bins that localization uses."""
    per_hz = settings.frame_samples / RATE_HZ
    return slice(math.ceil(settings.band_low_hz * per_hz), int(settings.band_high_hz * per_hz) + 1)


def phase_histogram(bins: Ints, angles: Floats, weights: Floats, bin_count: int) -> Floats:
    """(bin, phase): weights shared between the two nearest phases. The inputs broadcast."""
    below, above_share = _phase_places(angles)
    index, size = (bins * PHASE_BINS + below).ravel(), bin_count * PHASE_BINS
    above = np.bincount(index, (above_share * weights).ravel(), size).reshape(bin_count, -1)
    whole = np.bincount(index, np.broadcast_to(weights, angles.shape).ravel(), size)
    return (whole.reshape(bin_count, -1) - above + np.roll(above, 1, axis=1)).astype(np.float32)


def _phase_places(angles: Floats) -> tuple[Ints, Floats]:
    places = angles * (PHASE_BINS / (2 * np.pi))
    below = np.floor(places)
    return below.astype(np.intp) & (PHASE_BINS - 1), places - below


@dataclass(frozen=True)
class Hidden:
    """The hidden variables v of (10) in factored form: the ψ used, and each denominator."""

    psi: Floats  # (cell,)
    densities: Floats  # (bin, phase), per radian


class Mixture:
    """The model (2) as one node sees it, given the delay τ(p) of every cell."""

    def __init__(self, delays_s: Floats, settings: Settings) -> None:
        self._background = settings.background
        blur_s = settings.blur_m / settings.sound_speed
        step_s = min(max(_DELAY_STEP_S, blur_s / 2), 4 * _DELAY_STEP_S)
        self._blur = _gaussian(blur_s / step_s)
        # Rounded up, so that pairs of one spacing share their matrices.
        reach = 8 * math.ceil((np.abs(delays_s).max() / step_s + len(self._blur)) / 8)
        places = delays_s / step_s + reach
        self._below = places.astype(np.intp)
        self._above_share = (places - self._below).astype(np.float32)
        self._delay_count = 2 * reach + 1
        band = band_bins(settings)
        self._to_phases, self._to_delays = _projection(
            reach, step_s, band.start, band.stop, settings.frame_samples
        )
        self._kernel, self._unit = _kernel(2 / settings.variance)

    def e_step(self, psi: Floats, histogram: Floats) -> tuple[Floats, float, Hidden]:
        """(10): Σ v over all bins for each cell, the PRPs' log-likelihood, and v itself."""
        psi = np.maximum(psi, np.float32(_PSI_FLOOR * psi.max() or _PSI_FLOOR), dtype=np.float32)
        psi *= (1 - self._background) / psi.sum()
        scaled = self._scaled_densities(psi)
        scaled += np.float32(self._background / (2 * np.pi * self._unit))
        gains = self._to_delays @ ((histogram / scaled) @ self._kernel).ravel()
        scaled *= np.float32(self._unit)
        log_likelihood = float(np.vdot(histogram, np.log(scaled)))
        return psi * self._gather(gains), log_likelihood, Hidden(psi, scaled)

    def posterior(self, hidden: Hidden, angles: Floats, cells: Ints) -> Floats:
        """(10), summed over some cells: v(t, k) for PRP angles (frame, bin) of the band."""
        own = np.zeros_like(hidden.psi)
        own[cells] = hidden.psi[cells]
        shares = self._scaled_densities(own) * np.float32(self._unit) / hidden.densities
        (below, above_share), bins = _phase_places(angles), np.arange(angles.shape[-1])
        places, rises = below + bins * PHASE_BINS, np.roll(shares, -1, axis=1) - shares
        return np.asarray(shares.take(places) + rises.take(places) * above_share)

    def _scaled_densities(self, psi: Floats) -> Floats:
        """(2) at every (bin, phase), in the kernel's unit."""
        phases = (self._to_phases @ self._spread(psi)).reshape(-1, PHASE_BINS)
        return np.asarray(phases @ self._kernel)

    def _spread(self, psi: Floats) -> Floats:
        above = psi * self._above_share
        spread = np.bincount(self._below, psi - above, self._delay_count)
        spread[1:] += np.bincount(self._below, above, self._delay_count)[:-1]
        return np.convolve(spread, self._blur, "same").astype(np.float32)

    def _gather(self, gains: Floats) -> Floats:
        gains = np.convolve(gains, self._blur, "same")
        below = gains[self._below]
        return np.asarray(below + (gains[self._below + 1] - below) * self._above_share)


def _gaussian(sigma: float) -> Floats:
    steps = np.arange(-math.ceil(3 * sigma), math.ceil(3 * sigma) + 1)
    taps = np.exp(-0.5 * (steps / (sigma or 1)) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)


def log_von_mises(angles: Floats, kappa: float) -> Floats:
    """The Gaussian of (2), restricted to the unit circle and normalised there."""
    return kappa * np.cos(angles) - math.log(2 * np.pi * np.i0(kappa))


@lru_cache(maxsize=4)
def _kernel(kappa: float) -> tuple[Floats, float]:
    """(phase, phase) densities, in the unit that is returned with them."""
    step = 2 * np.pi / PHASE_BINS
    # Sharing PRPs between phases adds step² / 6 of variance, and rounding the means step² / 12.
    sharper = 1 / (1 / kappa - step**2 / 4)
    turns = np.arange(PHASE_BINS) * step
    logs = log_von_mises(turns[:, None] - turns, sharper)
    middle = float(logs.max()) - _LOG_RANGE / 2
    return np.exp(np.maximum(logs - middle, -_LOG_RANGE / 2)).astype(np.float32), math.exp(middle)


@lru_cache(maxsize=4)
def _projection(reach: int, step_s: float, first: int, stop: int, size: int) -> tuple[Any, Any]:
    """(3) as a sparse map from each τ to its nearest phase at every frequency, and back."""
    from scipy import sparse  # Slow to load, and a node needs it only for the paper's preset.

    turns = np.arange(-reach, reach + 1, dtype=np.float32) * (-step_s * RATE_HZ / size)
    places = np.rint(np.outer(turns * PHASE_BINS, np.arange(first, stop, dtype=np.float32)))
    columns = places.astype(np.int32) & (PHASE_BINS - 1)
    columns += np.arange(stop - first, dtype=np.int32) * PHASE_BINS
    starts = np.arange(0, columns.size + 1, stop - first, dtype=np.int32)
    entries = np.ones(columns.size, np.float32), columns.ravel(), starts
    to_delays = sparse.csr_array(entries, (len(turns), (stop - first) * PHASE_BINS))
    return to_delays.T, to_delays
