"""A linear filter per channel for each place that the beam returns to.

Aligned channels still differ by their early reflections. The bins where sound begins show each
channel's response to the speaker, and the bins where it dies away show reverberation and noise.
The filter passes the first unchanged and as little as it can of the second (MVDR).
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.beam.onset_gcc import RISE, rise_of
from dalas_dsp.mvdr import mvdr

MAX_FILTERED_CHANNELS = 32  # Memory and time grow with the square and the cube of the count.
_FALL = 0.8  # Bins below this share of the recent power hold no new sound.
_LOADING = 0.3  # White noise added to the covariance, so that errors cancel no speech.
_PRIOR_ONSETS = 1.0  # With few observations, the filter stays near delay-and-sum.
_PRIOR_DECAYS = 10.0
_MEMORY_FRAMES = 2000  # About a minute of this place's speech.
_SAME_PLACE_S = 50e-6
_REMEMBERED = 8


class Place:
    """What has been heard with one delay vector."""

    def __init__(self, delays_s: Floats, bins: int) -> None:
        self.delays_s = delays_s
        self._response = np.zeros((bins, len(delays_s)), np.complex64)
        self._covariance = np.zeros((bins, len(delays_s), len(delays_s)), np.complex64)

    def hear(self, spectra: Complexes) -> None:
        """Learn from consecutive aligned frames (channel, frame, bin). Every bin counts equally."""
        sizes = np.abs(spectra)
        power = np.einsum("cfb,cfb->fb", sizes, sizes) * (1 / len(sizes))
        rise = rise_of(power)
        if not len(rise):
            return
        spectra, scale = spectra[:, -len(rise) :], 1 / np.sqrt(power[-len(rise) :] + 1e-20)
        kept = np.float32(np.exp(-len(rise) / _MEMORY_FRAMES))

        frames, bins = np.divmod(np.flatnonzero(rise > RISE), rise.shape[1])
        onsets = spectra[:, frames, bins] * scale[frames, bins]
        self._response *= kept
        for total, terms in zip(self._response.T, onsets * onsets.mean(0).conj(), strict=True):
            np.add.at(total, bins, terms)

        # Overlapping frames say much the same, so every other one will do.
        decays = (spectra[:, ::2] * (scale * (rise < _FALL))[::2]).transpose(2, 0, 1).copy()
        self._covariance *= kept
        self._covariance += decays @ decays.conj().swapaxes(1, 2)

    def filter(self) -> tuple[Complexes, Complexes]:
        """The taps, and the speaker's response, whose mean is 1; both (channel, bin)."""
        response = self._response + _PRIOR_ONSETS
        response /= response.mean(1, keepdims=True)
        channels = response.shape[1]
        power = np.einsum("kcc->k", self._covariance).real / channels
        loading = (_LOADING * power + _PRIOR_DECAYS)[:, None, None] * np.eye(channels, dtype="f")
        taps = mvdr(self._covariance + loading, response[..., None])[0]
        return taps[:, 0].T.copy(), response.T.copy()


class Places:
    """The places visited lately."""

    def __init__(self, bins: int) -> None:
        self._bins = bins
        self._recent: list[Place] = []

    def at(self, delays_s: Floats) -> Place:
        near = (p for p in self._recent if np.abs(p.delays_s - delays_s).max() < _SAME_PLACE_S)
        place = next(near, None) or Place(delays_s, self._bins)
        self._recent = [place, *(p for p in self._recent if p is not place)][:_REMEMBERED]
        return place
