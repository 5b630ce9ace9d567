"""The estimator's sources during a passage, as one pair of microphones hears them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dalas_dsp.arrays import Bools, Complexes, Floats, Ints
from dalas_dsp.covariance_mixture import Motion, stokes
from dalas_dsp.spectral import TINY, phasors
from dalas_node.separation.spectra import FREQUENCIES_HZ

_ECHO_PER_M2 = 0.09  # Early echoes' power over the direct path's, which grows with range squared.
_BEARING_SPREAD = 0.03  # Radians.
_DIFFUSE_COHERENCE = 0.98  # Below 1, for sensor noise and mismatch.
_STILL_S = 2e-5  # A TDOA with less standard deviation than this (7 mm) counts as constant.


@dataclass(frozen=True)
class Talkers:
    """The people and noises that a pair hears, with the wanted one first."""

    ranges_m: Floats  # (source, microphone)
    tdoas_s: Floats  # (source, frame): how much later the second microphone hears each.
    activity: Floats  # (source, frame): 1 during a turn, 0 well outside one.
    masks: Floats  # (onset bin, source, frame): the share of the sound that each starts with.
    mask_rows: Ints  # (bin,): the onset bin that is nearest in frequency.
    spacing_s: float  # The time that sound takes from one microphone to the other.
    placed: bool = True  # If not, the wanted source may be anywhere, and has no TDOA.

    def during(self, frames: Bools) -> Talkers:
        tdoas_s, activity, masks = (
            each.compress(frames, axis=-1) for each in (self.tdoas_s, self.activity, self.masks)
        )
        return replace(self, tdoas_s=tdoas_s, activity=activity, masks=masks)

    @property
    def gains(self) -> Floats:
        """(source, microphone): the direct path's amplitudes, with a mean power of 1."""
        return np.asarray(1 / self.ranges_m / np.sqrt(np.mean(self.ranges_m**-2, 1))[:, None], "f")

    def steering(self, band: slice) -> Complexes:
        """The wanted source's direct path (bin, 2, frame), from midway between the microphones."""
        if not self.placed:  # Two channels that cannot be aligned must not be added.
            return np.array([[[2], [0]]], np.complex64)
        first = phasors(np.outer(np.pi * FREQUENCIES_HZ[band].astype("f"), self.tdoas_s[0]))
        return np.stack([first * self.gains[0, 0], first.conj() * self.gains[0, 1]], axis=1)

    def covariances(self) -> Floats:
        """Stokes vectors (bin, class, 4) of the sources, the reverberation and the steady noise.

        A source's is for its usual TDOA, from which `motion` turns it.
        """
        cycles = FREQUENCIES_HZ[:, None] * self.spacing_s
        diffuse = np.zeros((len(cycles), 1, 4))
        diffuse[..., 0], diffuse[..., 2] = 1, _DIFFUSE_COHERENCE * np.sinc(2 * cycles)
        angles = (
            np.pi * FREQUENCIES_HZ[:, None, None] * np.outer([1, -1], self._usual(self.tdoas_s))
        )
        direct = stokes(phasors(angles) * self.gains.T).swapaxes(1, 2)
        direct[..., 2:] *= np.exp(-0.5 * (2 * np.pi * cycles * _BEARING_SPREAD) ** 2)[..., None]
        echo = _ECHO_PER_M2 * self.ranges_m.mean(axis=1, keepdims=True) ** 2
        sources = (direct + echo * diffuse) / (1 + echo)
        if not self.placed:
            sources[:, :1] = diffuse
        return np.concatenate([sources, diffuse, diffuse], axis=1, dtype=np.float32)

    def motion(self, band: slice) -> Motion:
        shifts_s = self.tdoas_s - self._usual(self.tdoas_s)[:, None]
        moving = np.flatnonzero(self._usual(shifts_s**2) > _STILL_S**2)
        radians = (2 * np.pi * FREQUENCIES_HZ[band]).astype(np.float32)
        return Motion(moving, np.multiply.outer(radians, shifts_s[moving].astype(np.float32)))

    def _usual(self, values: Floats) -> Floats:
        """(source,): the mean of (source, frame) over each one's turns."""
        return np.asarray(np.average(values, axis=1, weights=self.activity + TINY))
