"""The distances between a device's microphones, from its sound alone.

In a diffuse field, microphones ℓ apart have the coherence sin(kℓ) / kℓ at wavenumber k. Fitting
that curve to the room's echoes gives ℓ (McCowan, Lincoln and Himawan, 2008). A dry room has too few
echoes, but there the direct sound shows how far apart they are at least.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Bools, Complexes, Floats
from dalas_dsp.gcc_phat import Correlations, unit_phasors
from dalas_dsp.signals import Signal
from dalas_dsp.stft import Stft

_STFT = Stft(512, 256)
_EXCERPTS, _EXCERPT_FRAMES = 40, 64  # A second each, spread over the recording.
_OCTAVES_HZ = (90, 500, 1000, 2000, 4000, 7000)
_TRIALS_M = np.geomspace(0.01, 3.0, 300)
_CHANGE = 2.0  # Power that rises so many times in two frames is direct; if it falls, an echo.
_FLOOR_QUANTILE, _ABOVE = 0.2, 5.0  # Hiss is incoherent, and would make any array seem wide.
_STIFFNESS = 0.3  # What hiss is left may weaken an octave's coherence. This prior resists that.
_PRP_SHARE = 0.85  # The mean phasor of a field, as a share of its coherence.
_ENOUGH = 30.0  # More echoes in one bin say little more.
_CLEAR = 7.0  # Standard errors by which a peak of GCC-PHAT must stand out.
_OVERSAMPLING = 4


def gaps_m(signal: Signal, sound_speed: float) -> Floats:
    """(mic, mic). In a usual room they are good to about a tenth up to 0.3 m, and rough beyond."""
    frames, hz = _STFT.frame_count(signal.length), _STFT.frequencies_hz(signal.rate_hz)
    band = ((hz > _OCTAVES_HZ[0]) & (hz < _OCTAVES_HZ[-1]))[:, None]
    sums, counts = np.zeros((signal.channels, signal.channels, len(hz))), np.zeros(len(hz))
    least_m: Floats = np.zeros(sums.shape[:2])
    for first in range(0, frames, max(frames // _EXCERPTS, _EXCERPT_FRAMES)):
        spectra = _STFT.frames(signal, first, first + _EXCERPT_FRAMES).transpose(2, 0, 1)
        power, phasors = (np.abs(spectra) ** 2).sum(axis=1), unit_phasors(spectra[..., 2:])
        floor = np.quantile(power, _FLOOR_QUANTILE, axis=1, keepdims=True)
        before, now, heard = power[:, :-2], power[:, 2:], band & (power[:, 2:] > _ABOVE * floor)
        echoes, onsets = heard & (_CHANGE * now < before), heard & (now > _CHANGE * before)
        sums += _cross(phasors, echoes).real
        counts += echoes.sum(axis=1)
        delays_s = _clear_delays(_cross(phasors, onsets), onsets.sum(axis=1)) / signal.rate_hz
        least_m = np.maximum(least_m, delays_s * sound_speed)
    gaps = np.maximum(_fitted_m(sums, counts, hz, sound_speed), least_m).clip(max=_TRIALS_M[-1])
    return np.asarray(np.maximum(gaps, gaps.T) * (1 - np.eye(signal.channels)))


def _cross(phasors: Complexes, chosen: Bools) -> Complexes:
    """(mic, mic, bin): the sum over the chosen (bin, frame) of phasors (bin, mic, frame)."""
    return np.moveaxis((phasors * chosen[:, None]) @ phasors.conj().mT, 0, -1)


def _clear_delays(cross: Complexes, counts: Floats) -> Floats:
    """(mic, mic): the size in samples of each pair's TDOA, or 0 if no peak stands out."""
    size = _OVERSAMPLING * _STFT.size
    curves = Correlations.of(cross / np.sqrt(counts + 1), size, _STFT.size / 3, 1 / _OVERSAMPLING)
    peaks, chance = curves.peaks(1), np.sqrt(2 * np.sum(counts / (counts + 1))) / size
    return np.asarray(np.abs(peaks.delays) * (peaks.values > _CLEAR * chance))[..., 0]


def _fitted_m(sums: Floats, counts: Floats, hz: Floats, sound_speed: float) -> Floats:
    """(mic, mic): weighted least squares over the trials, with a free scale for each octave."""
    weights = 1 / (counts + _ENOUGH)
    curves = _PRP_SHARE * np.sinc(2 * np.outer(_TRIALS_M, hz) / sound_speed)
    misfits = np.zeros((*sums.shape[:2], len(_TRIALS_M)))
    for octave in np.split(np.arange(len(hz)), np.searchsorted(hz, _OCTAVES_HZ[1:-1])):
        sizes = curves[:, octave] ** 2 @ (counts * weights)[octave] + 1e-9
        matches = (sums * weights)[..., octave] @ curves[:, octave].T
        scales = ((matches / sizes + _STIFFNESS) / (1 + _STIFFNESS)).clip(0, 1)
        misfits += scales * (scales * sizes - 2 * matches) + _STIFFNESS * sizes * (1 - scales) ** 2
    return np.asarray(_TRIALS_M[misfits.argmin(axis=-1)])
