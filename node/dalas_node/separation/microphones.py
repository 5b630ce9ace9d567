"""A node's own microphones: which of them to use, and how to line them up on a source."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.spectral import advances
from dalas_node.separation.spectra import FREQUENCIES_HZ
from dalas_protocol.geometry import ArrayGeometry


def spread(array: ArrayGeometry, most: int) -> list[int]:
    """Up to `most` microphones, each as far as it can be from those chosen before it."""
    chosen = [int(array.gaps_m.max(axis=1).argmax())]
    while free := [mic for mic in range(len(array)) if mic not in chosen and len(chosen) < most]:
        chosen.append(max(free, key=lambda mic: array.gaps_m[mic, chosen].min()))
    return sorted(chosen)


def delays_m(array: ArrayGeometry, tdoas_m: ArrayLike) -> Floats:
    """(mic, ...): the paths, less their mean, that best explain the TDOAs (baseline, ...)."""
    ends = np.eye(len(array))[np.reshape(array.baselines, (-1, 2)).astype(int)]
    return np.asarray(np.linalg.pinv(ends[:, 1] - ends[:, 0]) @ tdoas_m)


def aligned(spectra: Complexes, delays_s: Floats) -> list[Complexes]:
    """Advance (bin, channel, frame) in place by (channel, frame), and return its channels."""
    channels = list(spectra.swapaxes(0, 1))
    for channel, own_s in zip(channels, delays_s, strict=True):
        channel *= advances(FREQUENCIES_HZ, own_s)
    return channels
