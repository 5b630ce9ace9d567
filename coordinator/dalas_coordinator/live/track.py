"""A source while the ring holds it: its motion, and what was heard of it of late."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dalas_coordinator.live.motion import Motion
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.speech import by_kind
from dalas_dsp.arrays import Floats
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.messages.estimator import FIRST_WEIGHT, TEXTURES, VOICE_SUMS
from dalas_protocol.messages.live import BEAT_FRAMES

MEMORY_BEATS = 48  # Twelve seconds, which is longer than a stretch.
_MAY_WALK = 0.3  # From this chance of walking on, the nodes are told that it moves.
_WALKED = 0.1  # A stretch keeps its path if that chance was above this after its first third.
_LEAD_IN_BEATS = 2  # A sound begins before its track is born, or leads.


class Knot(NamedTuple):
    frame: float
    point_m: Floats
    tdoas_m: Floats
    variances_m2: Floats
    walking: float  # The chance of it.
    witnesses: float  # The share of the baselines that listened, or 0 if they fix no place.


@dataclass(eq=False)
class Track:
    """`values` are its ψ, evidence and lead (frame,), and `traits` its texture and voice by beat.

    Both end with the last beat. `knots` are where it was in each beat of its open *stretch*, which
    is a run of sound, and stands for it as a section's source does in a round.
    """

    id: int
    motion: Motion
    born: int  # The beat.
    heard: int  # The last beat in which it led.
    proof: float = 0.0
    curves: Floats | float = 0.0  # (baseline, coarse lag): the sum of its own early GCC-PHATs,
    counts: Floats | float = 0.0  # (baseline,): and how many each baseline has given.
    young_beats: int = 0  # For so many more, its place is in doubt.
    knots: list[Knot] = field(default_factory=list)
    values: Floats = field(default_factory=lambda: np.zeros((3, MEMORY_BEATS * BEAT_FRAMES)))
    traits: Floats = field(default_factory=lambda: np.zeros((MEMORY_BEATS, TEXTURES + VOICE_SUMS)))

    @property
    def young(self) -> bool:
        """May it yet turn out to be somewhere else?"""
        return self.young_beats > 0 and self.motion.walking < 0.5

    @property
    def witnesses(self) -> float:
        """Over the open stretch."""
        return sum(knot.witnesses for knot in self.knots) / len(self.knots)

    def advance(self) -> None:
        """Make room for a beat, in which nothing is known yet."""
        self.values[:, :-BEAT_FRAMES] = self.values[:, BEAT_FRAMES:]
        self.values[:, -BEAT_FRAMES:] = np.array([[FIRST_WEIGHT], [0], [-1]])
        self.traits[:-1] = self.traits[1:]
        self.traits[-1] = 0

    def backdate(self, beat: int) -> None:
        """Before its birth its ψ was not fitted, and is taken to have been as in this beat.

        A beam would otherwise learn to cancel it there.
        """
        unborn = (beat - self.born) * BEAT_FRAMES
        psi = self.values[0]
        psi[-unborn - _LEAD_IN_BEATS * BEAT_FRAMES : -unborn] = psi[-BEAT_FRAMES:].mean()

    def source(self, frames: range) -> Source:
        """At its present place, with the values of its last frames, which these must be."""
        point_m, tdoas_m = self.motion.point_m[None], self.motion.tdoas_m[None]
        unheard, values = np.full_like(tdoas_m, np.inf), self.values[:, -len(frames) :]
        return Source(self.id, np.array([frames.start]), point_m, tdoas_m, unheard, frames, *values)

    def hypothesis(self, frames: range) -> Source:
        """For a beat that is to come. A walker moves on through it."""
        source = self.source(frames)
        if self.motion.walking < _MAY_WALK:
            return source
        knots = np.array([frames[0], frames[-1]], float)
        points_m, tdoas_m = self.motion.expected((knots + 0.5) * FRAME_S)
        return replace(source, knots=knots, positions_m=points_m, tdoas_m=tdoas_m)

    def stretch(self, beat: int, prior: float) -> tuple[Source, Source]:
        """The speech and the noise of the open stretch, up to the end of the last beat, `beat`.

        `prior` is added to the log-odds of speech.
        """
        first = int(self.knots[0].frame // BEAT_FRAMES) - _LEAD_IN_BEATS
        beats = min(beat + 1 - first, MEMORY_BEATS)
        frames = range((beat + 1 - beats) * BEAT_FRAMES, (beat + 1) * BEAT_FRAMES)
        source = Source(self.id, *_path(self.knots), frames, *self.values[:, -len(frames) :].copy())
        textures, voices = np.hsplit(self.traits[-beats:], [TEXTURES])
        return by_kind(source, (textures, voices.sum(axis=0)), frames, prior)


def _path(knots: Sequence[Knot]) -> tuple[Floats, Floats, Floats, Floats]:
    """The frames, points, TDOAs and their variances. Whoever did not walk has only one of each."""
    frames, points_m, tdoas_m, variances_m2, walking, _ = map(np.array, zip(*knots, strict=True))
    if walking[len(knots) // 3 :].mean() > _WALKED:
        return frames, points_m, tdoas_m, variances_m2
    point_m, tdoa_m = (np.median(each, axis=0, keepdims=True) for each in (points_m, tdoas_m))
    with np.errstate(divide="ignore"):
        return frames[:1], point_m, tdoa_m, 1 / (1 / variances_m2).sum(axis=0, keepdims=True)
