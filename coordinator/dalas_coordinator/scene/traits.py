"""Reads the traits that the nodes sum for a source: is it speech, and is it the same voice?"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats
from dalas_protocol.messages.estimator import (
    BETWEEN,
    BREADTH,
    FRAMES,
    HARMONIC,
    ONSETS,
    PITCH,
    STRONG,
    TIMBRE,
    VOICED,
    WITHIN,
)

_HIGH_SHARE = 0.02  # Onsets outside the strong low bins count this much against being speech.
# Logistic regression on `cues`, fitted to simulated rooms. docs/estimator.md has the data.
_CUE_WEIGHTS = np.array([24.0, 10.4, 11.6, -3.6])
_CUE_BIAS = -7.3

_LIFTER = 6  # The first cepstral coefficients are mostly the room's and the heading's.
_SAME_VOICE = 1.3  # The squared distance between two long samples of one voice,
_FEW_FRAMES = 140.0  # and what is added, over their frames, for what happened to be said.
_OTHER_VOICE = 7.0  # What another voice adds.
_DIMENSIONS = 6  # How many independent numbers a timbre is worth.
_PER_PITCH = 6.0  # The weight of the Bhattacharyya distance between two histograms of pitch.


def cues(sources: Sequence[Source]) -> Floats:
    """Four ways in which speech differs from typing, dishes, knocks, coughs and beeps.

    Its strong onsets become harmonics. Its onsets take several frames, where a click takes one. Its
    spectrum changes from vowel to consonant. And at any one moment only a few bins start.
    """
    traits = np.sum([source.traits for source in sources], axis=0).clip(min=0) + 1e-6
    evidence = np.maximum(np.concatenate([source.evidence for source in sources]), 0)
    harmonic = traits[HARMONIC] / (traits[STRONG] + _HIGH_SHARE * traits[ONSETS])
    lasting = evidence[1:] @ evidence[:-1] / (evidence @ evidence + 1e-9)
    changing = traits[BETWEEN] / (traits[BETWEEN] + traits[WITHIN])
    breadth = traits[BREADTH] / traits[FRAMES]
    return np.array([math.sqrt(harmonic), lasting, math.sqrt(changing), math.log(breadth)])


def speech_score(sources: Sequence[Source]) -> float:
    """The log-odds that these sources are speech and not noise."""
    return float(cues(sources) @ _CUE_WEIGHTS + _CUE_BIAS)


def voice_distance(first: Floats, second: Floats) -> float:
    """Between two sums of traits: that of their liftered mel cepstra, and of their pitches."""
    means = [traits / (traits[VOICED] + 1e-6) for traits in (first, second)]
    cepstrum = fft.dct(means[0][TIMBRE] - means[1][TIMBRE], norm="ortho")
    lifted = cepstrum * np.minimum(np.arange(len(cepstrum)) / _LIFTER, 1)
    pitches = [np.convolve(np.maximum(mean[PITCH], 0), [0.25, 0.5, 0.25]) + 1e-3 for mean in means]
    overlap = np.sqrt(pitches[0] * pitches[1]).sum() / np.sqrt(pitches[0].sum() * pitches[1].sum())
    return float(lifted @ lifted - _PER_PITCH * math.log(overlap))


def same_voice(first: Floats, second: Floats) -> float:
    """The log-likelihood ratio that two sums of traits are of one voice rather than of two."""
    same = _SAME_VOICE + _FEW_FRAMES * sum(1 / (traits[VOICED] + 0.1) for traits in (first, second))
    other = same + _OTHER_VOICE
    distance = min(voice_distance(first, second), 2 * other)
    return float(_DIMENSIONS / 2 * (math.log(other / same) - distance * (1 / same - 1 / other)))
