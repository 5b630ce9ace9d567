"""What two microphones hear of a source and of a room, as a function of the TDOA.

A TDOA (time difference of arrival) is given here in metres, as c·τ: how much further the sound
travels to the second microphone than to the first. Equations (E1) to (E3) are in docs/estimator.md.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from dalas_dsp.arrays import Bools, Complexes, Floats, Ints
from dalas_dsp.elementary import angle
from dalas_dsp.spectral import phasors as unit_phasors

LAG_M = 0.003  # The step between TDOAs: a sixteenth of the shortest wavelength.
COARSE_LAGS = 3  # Correlations are taken at every third lag. That still oversamples 7 kHz.

LONG_M = 1.55  # On a longer baseline, a source's own GCC-PHAT is taken only round its TDOA,
WINDOW_M = 0.2  # this far each way.

_LAG_MARGIN_M = 0.03  # Beyond the spacing, which may have been measured too short.
_PHASES = 256  # A phase is one byte.
PHASE_STEP_RAD = 2 * np.pi / _PHASES
_COHERENCES = 64
_LOBES = 4  # Of the interpolating sinc, on each side.
_DIRECT_SHARE = 0.86  # Of an onset's power. The rest is the diffuse field.
_MOVING_BLUR = 1.6  # The TDOAs of a source that moves are known this many times less well.
_MOST_BLUR = 0.18  # Of the spacing. No echo or sway can move a TDOA by much more.
_DIFFUSE_COHERENCE = 0.95  # Below 1, for sensor noise and microphones that do not match.
_DIFFUSE_PRP = 0.85  # The mean of a PRP, as a share of the coherence of its field.
_OVERLAP = 0.65  # The variance of a frame's PRPs over their squared weight: its spectra overlap.
_FEW_ONSETS = 0.3  # Added to a variance, so that a few chance onsets score nothing.
_REPEATS = 30.0  # A room bends each frequency in one fixed way: more onsets there add little.


def lag_reach(spacing_m: float) -> int:
    """A baseline's TDOAs run from -reach to +reach times `LAG_M`."""
    return COARSE_LAGS * math.ceil((spacing_m + _LAG_MARGIN_M) / (COARSE_LAGS * LAG_M))


def own_reach(spacing_m: float) -> int:
    """The same for a source's own GCC-PHAT."""
    return lag_reach(WINDOW_M if spacing_m > LONG_M else spacing_m)


def at_every_lag(curves: Floats) -> Floats:
    """(..., lag) from (..., coarse lag), by a windowed sinc."""
    fine = curves.reshape(-1, curves.shape[-1]) @ _interpolator(curves.shape[-1])
    return fine.reshape(*curves.shape[:-1], -1)


@lru_cache(maxsize=8)
def _interpolator(size: int) -> Floats:
    gaps = np.arange((size - 1) * COARSE_LAGS + 1) / COARSE_LAGS - np.arange(size)[:, None]
    kernel = np.sinc(gaps) * np.sinc(gaps / _LOBES) ** 2 * (np.abs(gaps) < _LOBES)
    return np.asarray(kernel / kernel.sum(axis=0), np.float32)


def phase_codes(phasors: Complexes) -> Ints:
    """The angle of each phasor, as one byte."""
    steps = np.rint(angle(phasors) * (_PHASES / (2 * np.pi)))
    return np.asarray(steps, np.int16).astype(np.uint8)


def phase_density(coherence: Floats, angle_rad: Floats) -> Floats:
    """(E1): the density of the phase between two complex Gaussians, over that of a uniform one.

    p(θ) = (1 - |Γ|²)(1 + β·acos(-β) / √(1 - β²)) / (1 - β²), with β = |Γ|·cos θ. `angle_rad` is θ,
    from the phase of the coherence Γ. This is the single-look phase density of interferometry.
    """
    beta = coherence * np.cos(angle_rad)
    shape = 1 + beta * np.arccos(-beta) / np.sqrt(1 - beta**2)
    return np.asarray((1 - coherence**2) * shape / (1 - beta**2))


# (coherence, angle). The angles go round twice, so that a difference of phases needs no wrapping.
_DENSITIES = phase_density(
    np.arange(_COHERENCES)[:, None] / _COHERENCES, np.arange(2 * _PHASES) * (2 * np.pi / _PHASES)
).astype(np.float32)


def _table_starts(coherences: Complexes) -> Ints:
    """For each coherence, the flat index into `_DENSITIES` to which a phase code is added."""
    levels = np.minimum(np.rint(np.abs(coherences) * _COHERENCES), _COHERENCES - 1)
    return np.asarray((2 * levels + 1) * _PHASES - phase_codes(coherences), np.uint16)


class Baseline:
    """Two microphones a known distance apart. Their place and heading do not matter here."""

    def __init__(self, spacing_m: float, wavenumbers: Floats, blur_m: float) -> None:
        self.spacing_m = spacing_m
        self.wavenumbers = wavenumbers.astype(np.float32)  # (bin,), in rad/m
        self._reach = lag_reach(spacing_m)
        tdoas_m = np.arange(-self._reach, self._reach + 1) * LAG_M
        direct = unit_phasors(np.outer(-tdoas_m, wavenumbers))
        diffuse = np.sinc(self.wavenumbers * spacing_m / np.pi)
        blurs_m = blur_m * np.array([[1], [_MOVING_BLUR]])
        blurs_m /= np.hypot(1, blurs_m / (_MOST_BLUR * spacing_m))
        tapers = np.exp(-0.5 * (self.wavenumbers * blurs_m) ** 2).astype(np.float32)
        self._taper, echoes = tapers[0], _DIFFUSE_COHERENCE * diffuse
        self._source = _table_starts(  # (still or moving, lag, bin)
            _DIRECT_SHARE * tapers[:, None] * direct + (1 - _DIRECT_SHARE) * echoes
        )
        self._background = _table_starts(echoes.astype(np.complex64))
        self.diffuse_prps = np.asarray(_DIFFUSE_PRP * diffuse, np.float32)
        self._templates = direct[::COARSE_LAGS] - self.diffuse_prps
        self._template_powers = np.abs(self._templates) ** 2
        self.windowed = spacing_m > LONG_M
        skipped = (self._reach - own_reach(spacing_m)) // COARSE_LAGS
        self._window = slice(skipped, len(self._templates) - skipped)

    def likelihood_ratios(
        self,
        tdoas_m: Floats,
        bins: Ints,
        phases: Ints,
        repeats: Ints | int = 1,
        moving: Bools | bool = False,
    ) -> Floats:
        """(E2): how much likelier each onset's phase is from a source than from the diffuse field.

        `bins` and `phases` are (onset,). Each column of `tdoas_m` (source, column) holds for the
        next `repeats` onsets. A source that is `moving` (source,) has a wider blur.
        """
        lags = np.rint(tdoas_m * (1 / LAG_M)).clip(-self._reach, self._reach).astype(np.intp)
        lags += self._reach + np.reshape(moving, (-1, 1)) * (2 * self._reach + 1)
        places = (lags * len(self.wavenumbers)).repeat(repeats, axis=-1) + bins
        source, diffuse = self._source.take(places), self._background.take(bins)
        return np.asarray(_DENSITIES.take(source + phases) / _DENSITIES.take(diffuse + phases))

    def block_gcc_phat(self, excess: Complexes, squares: Floats) -> Floats:
        """GCC-PHAT (block, coarse lag) of short blocks, whose onsets count as independent.

        `excess` (block, bin) sums weighted PRPs less the diffuse field's, and `squares` sums the
        squared weights.
        """
        variances = _OVERLAP * self._taper**2 * squares
        return self._gcc_phat(excess * self._taper, variances, slice(None))

    def pooled_gcc_phat(self, excess: Complexes, weights: Floats, squares: Floats) -> Floats:
        """GCC-PHAT (piece, coarse lag) of long pieces, in which each bin's evidence saturates."""
        trust = weights / (_OVERLAP * squares + weights**2 / _REPEATS + _FEW_ONSETS / 3)
        return self._gcc_phat(excess * trust, weights * trust, self._window)

    def _gcc_phat(self, excess: Complexes, variances: Floats, lags: slice) -> Floats:
        """(E3): weighted GCC-PHAT with the diffuse field taken out, in standard errors.

        z(τ) = Re Σ x·(e^(-jωτ) - d)* / √(Σ v·|e^(-jωτ) - d|² / 2), over bins, where x is `excess`,
        v its variance and d the diffuse field's mean PRP. Without d this is Knapp and Carter's.
        """
        rows = np.ascontiguousarray(excess, np.complex64).view(np.float32)
        matches = rows @ self._templates[lags].view(np.float32).T
        spread = variances.astype(np.float32) @ self._template_powers[lags].T
        return np.asarray(matches / np.sqrt(spread / 2 + _FEW_ONSETS))


@lru_cache(maxsize=64)
def shared_baseline(spacing_m: float, wavenumbers: tuple[float, ...], blur_m: float) -> Baseline:
    """Baselines of one length share their tables."""
    return Baseline(spacing_m, np.array(wavenumbers), blur_m)
