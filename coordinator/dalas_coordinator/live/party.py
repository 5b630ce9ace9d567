"""Someone or something that has made sound, as far as a stream remembers them."""

from __future__ import annotations

import bisect
import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dalas_coordinator.live.habits import Habits, Visit
from dalas_coordinator.results import Turns
from dalas_coordinator.scene.deaths import proof
from dalas_coordinator.scene.identity.people import BEST_SIGHTINGS, as_speech
from dalas_coordinator.scene.identity.places import Place, places_of
from dalas_coordinator.scene.identity.roles import needed_proof
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.speech import log_odds, speech_sums
from dalas_coordinator.scene.turns import turns_s, united
from dalas_dsp.arrays import Floats
from dalas_dsp.onsets import FRAME_S

_LATEST = 8  # So many stretches are remembered whole, and the best few besides.
_NOISE_S = 1.5
_LEAST_S = 15.0  # The first seconds need no less proof than so many.
_LEAN_M = 0.7
_MISPLACED = 0.1  # So great a share of a sitter's places may be wrong.


def needed_by(time_s: float, layout: Layout) -> float:
    """The proof that a speaker needs in the result of a stream of this length."""
    return needed_proof(max(time_s, _LEAST_S), layout)


def speaks(party_id: str) -> bool:
    """People are s1, s2 and so on, and noises x1, x2."""
    return party_id.startswith("s")


@dataclass(frozen=True, eq=False)
class Record:
    """What has been heard of a party. Of older stretches, only times, places and sums stay.

    Each piece of `path` has rows of a frame, the mean ψ round it, and a point.
    """

    layout: Layout
    stretches: tuple[Source, ...]
    proofs: tuple[float, ...]  # Of the best few, or an echo would add up to a speaker in an hour.
    habits: Habits
    voice: Floats
    speech_sums: Floats
    turns_s: Turns
    path: tuple[Floats, ...]

    @classmethod
    def of(cls, stretch: Source, layout: Layout, witnesses: float) -> Record:
        """A stretch proves less the smaller the share of baselines that were its `witnesses`."""
        visit = Visit.of(stretch, layout)
        frames = np.union1d(stretch.knots[1:-1], np.divide([visit.start_s, visit.stop_s], FRAME_S))
        psi = np.full(len(frames), stretch.psi.mean())
        path = np.column_stack([frames, psi, stretch.positions_at(frames)]).astype(np.float32)
        own_s = turns_s(stretch.lead, stretch.frames.start, (0.0, np.inf))
        sums = speech_sums(stretch)
        proofs = (visit.proof * witnesses,)
        return cls(
            layout, (stretch,), proofs, Habits((visit,)), stretch.voice, sums, own_s, (path,)
        )

    def __add__(self, other: Record) -> Record:
        every = sorted(self.stretches + other.stretches, key=lambda each: each.frames.stop)
        kept = {*heapq.nlargest(BEST_SIGHTINGS, every, key=proof), *every[-_LATEST:]}
        return Record(
            self.layout,
            tuple(each for each in every if each in kept),
            tuple(heapq.nlargest(BEST_SIGHTINGS, self.proofs + other.proofs)),
            self.habits + other.habits,
            self.voice + other.voice,
            self.speech_sums + other.speech_sums,
            _both(self.turns_s, other.turns_s),
            self.path + other.path,
        )

    @property
    def last(self) -> Visit:
        return self.habits.visits[-1]

    @property
    def speech_score(self) -> float:
        return log_odds(self.speech_sums)

    @property
    def standing(self) -> float:
        """The proof of being a speaker."""
        return sum(self.proofs) * as_speech(self.speech_score)

    def is_noise(self, needed: float) -> bool:
        """The first syllable of a voice may sound like a knock, so this takes some time."""
        heard_s = sum(visit.stop_s - visit.start_s for visit in self.habits.visits)
        return heard_s > _NOISE_S and self.speech_score < 0 and sum(self.proofs) >= needed

    @property
    def walks(self) -> bool:
        return bool(self.habits.walking > 0)

    @property
    def moves(self) -> bool:
        """Did they ever speak from further away than a sitter leans?"""
        points_m = np.concatenate(self.path)[:, 2:-1]
        away = np.linalg.norm(points_m - np.median(points_m, axis=0), axis=1) > _LEAN_M
        return self.walks or bool(away.mean() > _MISPLACED)

    @cached_property
    def places(self) -> tuple[Place, ...]:
        return tuple(places_of(self.stretches, self.layout))


def _both(old: Turns, new: Turns) -> Turns:
    """Only the last of hours of turns can meet the new ones."""
    first = max(bisect.bisect(old, new[0]) - 1, 0) if new else len(old)
    return old[:first] + united(old[first:] + new)


@dataclass(eq=False)
class Party:
    """It has no `id` until it has proved itself, and no `record` until a stretch has ended."""

    speaks: bool
    id: str = ""
    record: Record | None = None

    def plus(self, more: Record) -> Record:
        return self.record + more if self.record else more
