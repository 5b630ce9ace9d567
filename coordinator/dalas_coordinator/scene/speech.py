"""Speech or noise? It is judged by the texture of a source's onsets, as a whole and over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dalas_coordinator.scene.deaths import wins
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Bools, Floats
from dalas_dsp.viterbi import best_path
from dalas_protocol.messages.estimator import (
    BREADTH,
    CELL_FRAMES,
    CENTROID,
    CENTROID_SQUARED,
    FRAMES,
    HARMONIC,
    ONSETS,
    STRONG,
    WITHIN,
)

Traits = tuple[Floats, Floats]  # A source's textures (cell, texture), and its voice.

_HIGH_SHARE = 0.02  # Onsets outside the strong low bins count this much against being speech.
# Logistic regression on `cues`, fitted to simulated rooms. docs/estimator.md has the data.
_CUE_WEIGHTS = np.array([24.0, 10.4, 11.6, -3.6])
_CUE_BIAS = -6.1

_WINDOW = np.hanning(9)[1:-1]  # Cells. A second holds a few syllables.
_BENEFIT = 1.0  # So short a piece of speech changes less than a whole turn, and scores lower.
_SURE_SCORE = 3.0  # A score beyond this says no more.
_FULL_WINS = 8.0  # A cell counts in full if it wins this much.
_SWITCH_COST = 8.0  # Of a change between speech and noise: about a second of either.


def cues(textures: Floats, lagged: Floats) -> Floats:
    """(..., cue): four ways in which speech differs from typing, dishes, knocks, coughs and beeps.

    Its strong onsets become harmonics. Its onsets take several frames, where a click takes one. Its
    spectrum changes from vowel to consonant. And at any one moment only a few bins start.
    `textures` (..., texture) and `lagged` (..., 2) are sums over the same time.
    """
    sums = np.moveaxis(_centred(textures).clip(min=0) + 1e-6, -1, 0)
    harmonic = sums[HARMONIC] / (sums[STRONG] + _HIGH_SHARE * sums[ONSETS])
    lasting = lagged[..., 1] / (lagged[..., 0] + 1e-9)
    between = sums[CENTROID_SQUARED]
    changing, breadth = between / (between + sums[WITHIN]), sums[BREADTH] / sums[FRAMES]
    return np.stack([np.sqrt(harmonic), lasting, np.sqrt(changing), np.log(breadth)], axis=-1)


def speech_sums(source: Source) -> Floats:
    """All that `log_odds` needs of a source. Those of several add up."""
    return np.append(source.texture, _lagged(source.evidence).sum(axis=0))


def log_odds(sums: Floats) -> float:
    """That the sources with these sums are speech and not noise."""
    return float(cues(sums[:-2], sums[-2:]) @ _CUE_WEIGHTS + _CUE_BIAS)


def speech_score(sources: Sequence[Source]) -> float:
    return log_odds(np.sum([speech_sums(source) for source in sources], axis=0))


def by_kind(
    source: Source, traits: Traits, frames: range, prior: float = 0.0
) -> tuple[Source, Source]:
    """A source's speech and its noise, each with its traits. Mostly one of the two is silent.

    A keyboard may lie in the direction of its typist. The traits cover `frames`, and `prior` is
    added to every score.
    """

    def part(cells: Bools, voice: Floats) -> Source:
        own = cells[(np.array(source.frames) - frames.start) // CELL_FRAMES]
        psi, evidence = source.psi * own, source.evidence * own
        lead, texture = np.where(own, source.lead, -np.inf), _centred(textures[cells].sum(axis=0))
        return replace(source, psi=psi, evidence=evidence, lead=lead, texture=texture, voice=voice)

    textures, voice = traits
    noisy = _noisy_cells(source, textures, frames, prior)
    return part(~noisy, voice), part(noisy, 0 * voice)


def _noisy_cells(source: Source, textures: Floats, frames: range, prior: float) -> Bools:
    """(cell,): a Viterbi search over speech and noise, on the scores of a sliding window."""
    firsts = np.arange(0, len(frames), CELL_FRAMES)
    lagged = np.add.reduceat(_lagged(source.during(source.evidence, frames)), firsts)
    won = np.add.reduceat(source.during(wins(source), frames), firsts)
    window = np.array(
        [np.convolve(row, _WINDOW)[len(_WINDOW) // 2 :][: len(row)] for row in np.eye(len(won))]
    )
    scores = cues(window @ textures, window @ lagged) @ _CUE_WEIGHTS + _CUE_BIAS + _BENEFIT + prior
    votes = scores.clip(-_SURE_SCORE, _SURE_SCORE) * np.minimum(won / _FULL_WINS, 1)
    switches = [-_SWITCH_COST * (1 - np.eye(2))] * (len(won) - 1)
    return np.asarray(best_path(np.column_stack([votes, 0 * votes]), switches) == 1)


def _centred(textures: Floats) -> Floats:
    """With the centroid taken about its mean, so that adding two sources adds no change."""
    centred = textures.copy()
    centred[..., CENTROID_SQUARED] -= textures[..., CENTROID] ** 2 / (textures[..., FRAMES] + 1e-6)
    centred[..., CENTROID] = 0
    return centred


def _lagged(evidence: Floats) -> Floats:
    """(frame, 2): the squared evidence times itself, and times that of the frame before.

    Squaring keeps a faint, steady sound, such as running water, from seeming to last.
    """
    clear = np.maximum(evidence, 0) ** 2
    return np.column_stack([clear * clear, clear * np.append(0, clear[:-1])])
