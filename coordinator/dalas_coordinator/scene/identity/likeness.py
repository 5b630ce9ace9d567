"""Are two sources one voice? It is judged by the nodes' sums of pitch and timbre."""

from __future__ import annotations

import math

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.voicing import TIMBRE_BANDS
from dalas_protocol.messages.estimator import PITCH, TIMBRE, VOICED

_LIFTER = 6  # The first cepstral coefficients are mostly the room's and the heading's.
_SAME_VOICE = 1.3  # The squared distance between two long samples of one voice,
_FEW_FRAMES = 140.0  # and what is added, over their frames, for what happened to be said.
_OTHER_VOICE = 7.0  # What another voice adds.
_DIMENSIONS = 6  # How many independent numbers a timbre is worth.
_PER_PITCH = 6.0  # The weight of the Bhattacharyya distance between two histograms of pitch.

_ORDERS = np.arange(TIMBRE_BANDS)
_TO_CEPSTRUM = (  # The orthonormal DCT-II, liftered.
    np.cos(np.pi / TIMBRE_BANDS * np.outer(_ORDERS, _ORDERS + 0.5))
    * math.sqrt(2 / TIMBRE_BANDS)
    * np.minimum(_ORDERS / _LIFTER, 1)[:, None]
)


def voice_distance(first: Floats, second: Floats) -> float:
    """Between two voices: that of their liftered mel cepstra, and of their pitches."""
    means = [sums / (sums[VOICED] + 1e-6) for sums in (first, second)]
    lifted = _TO_CEPSTRUM @ (means[0][TIMBRE] - means[1][TIMBRE])
    pitches = [np.convolve(np.maximum(mean[PITCH], 0), [0.25, 0.5, 0.25]) + 1e-3 for mean in means]
    overlap = np.sqrt(pitches[0] * pitches[1]).sum() / np.sqrt(pitches[0].sum() * pitches[1].sum())
    return float(lifted @ lifted - _PER_PITCH * math.log(overlap))


def same_voice(first: Floats, second: Floats) -> float:
    """The log-likelihood ratio that two sources' sums are of one voice rather than of two."""
    same = _SAME_VOICE + _FEW_FRAMES * sum(1 / (sums[VOICED] + 0.1) for sums in (first, second))
    other = same + _OTHER_VOICE
    distance = min(voice_distance(first, second), 2 * other)
    return float(_DIMENSIONS / 2 * (math.log(other / same) - distance * (1 / same - 1 / other)))
