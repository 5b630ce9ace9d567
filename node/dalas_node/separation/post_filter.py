"""A gentle Wiener filter on a beam. Its floor keeps every band of the voice audible."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.spectral import TINY, band_means, by_band, power, smoothed
from dalas_node.separation.spectra import BAND_BINS

_MIN_GAIN = 0.1
_CAUTION = 2.0  # What the beam blocks underrates what it lets through.
_ODDS = (0.2, 0.3)  # Added to the chances against and for the source, which are never sure.
# Late echoes are a share of the power some frames earlier. It grows with the voice's diffuseness.
_ECHO, _MOST_ECHO, _ECHO_FRAMES = 0.4, 0.15, 4
_STEADY, _STEADY_QUANTILE = 4.0, 0.1  # Steady noise has this many times that quantile of the power.


def wiener_gains(beam: Complexes, residual: Floats, presence: Floats, stride: int) -> Floats:
    """(S7). All are (bin, frame), of every `stride`-th frame.

    `residual` is the power of what else may be in the beam, and `presence` the chance that a bin
    is the source's.
    """
    heard = power(beam)
    level = smoothed(heard, 0.5)
    rest = smoothed(residual, 0.5) * (_CAUTION * (1 - presence + _ODDS[0]) / (presence + _ODDS[1]))
    delay, rank = _ECHO_FRAMES // stride, int(_STEADY_QUANTILE * level.shape[1])
    bands, sure = len(beam) // BAND_BINS, presence**2
    blocked, passed = (band_means(np.vecdot(sure, each), bands) for each in (residual, heard))
    echoes = np.minimum(_ECHO * blocked / (passed + TINY), _MOST_ECHO).repeat(BAND_BINS, axis=0)
    rest[:, delay:] += echoes * level[:, :-delay]
    rest += _STEADY * np.partition(level, rank)[:, rank, None]
    # A beam also finds a voice in bins that its speaker hardly uses, such as below their pitch.
    # Shares count against the band's best bin, so that no whole band is lowered.
    share = by_band(np.vecdot(presence, heard) / (heard.sum(axis=1) + TINY), bands)
    share /= share.max(axis=1, keepdims=True) + TINY
    return np.asarray((level / (level + rest + TINY) * share.reshape(-1, 1)).clip(_MIN_GAIN, 1))
