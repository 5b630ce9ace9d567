"""Speakers, tracks, noises and true people in the one form that figures draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

import numpy as np

from dalas_coordinator.matching import RADIUS_M, Presence, errors_m, match_people, positions_at
from dalas_coordinator.output.report.palette import voice_colour
from dalas_coordinator.output.result_files import UNASSIGNED_NAME, audio_name
from dalas_coordinator.results import (
    Candidate,
    Noise,
    Outcome,
    Result,
    Speaker,
    Track,
    Tracks,
    Turns,
)
from dalas_coordinator.scene.turns import seconds
from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal
from dalas_protocol.geometry import Point

_PAUSE_S = 1.0  # Across a longer gap, a track does not say where its speaker went.


@dataclass(frozen=True, eq=False)
class Person:
    """`path` has rows of (t_s, x, y, z); one if they keep still, and none if they have no place."""

    id: str
    path: Floats
    turns_s: Turns | None = None
    voice: Signal | None = None
    node: str = ""
    uncertainty_m: float | None = None
    ambiguous: bool = False
    colour: str = "ink"
    position: Point | None = None  # Where they mostly spoke, if the round says so.
    azimuth_deg: float | None = None
    name: str | None = None
    file: str = ""  # Of the voice.

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def placed(self) -> bool:
        return len(self.path) > 0

    @property
    def place_m(self) -> Floats:
        """Their position, or else where they were last heard."""
        return self.path[-1, 1:] if self.position is None else np.array(self.position)

    @property
    def moves(self) -> bool:
        return len(self.path) > 1

    @property
    def presence(self) -> Presence:
        return Presence(self.path, np.reshape(self.turns_s or (), (-1, 2)))

    @property
    def speech_s(self) -> float:
        return seconds(self.turns_s or ())

    def at(self, times_s: Floats) -> Floats:
        """(time, 3)."""
        return positions_at(self.path, times_s)

    def stretches(self, most: int) -> list[Floats]:
        """The path between its pauses, thinned to about `most` points in all."""
        if not self.moves and self.turns_s:
            turns_s = self.turns_s[:: 2 * len(self.turns_s) // most + 1]
            return [np.column_stack([turn, self.at(np.array(turn))]) for turn in turns_s]
        runs = np.cumsum(np.diff(self.path[:, 0], prepend=self.path[0, 0]) > _PAUSE_S)
        kept = np.unique(np.linspace(0, len(runs) - 1, most).round().astype(int))
        return np.split(self.path[kept], np.flatnonzero(np.diff(runs[kept])) + 1)


@dataclass(frozen=True)
class Cast:
    """Who was found, what else was heard, and who was really there, if that is known."""

    found: tuple[Person, ...] = ()
    truth: tuple[Person, ...] | None = None
    tracked: bool = False
    noises: tuple[Person, ...] = ()
    candidates: tuple[Person, ...] = ()
    unassigned: Person | None = None  # It has times and perhaps a voice, but no place.

    @property
    def sources(self) -> tuple[Person, ...]:
        return *self.found, *self.noises, *self.candidates

    @property
    def voiced(self) -> list[Person]:
        return [one for one in (*self.found, self.unassigned) if one and one.voice]

    @property
    def scored(self) -> bool:
        """Can the people found be compared with a truth, by their places?"""
        return self.truth is not None and all(one.placed for one in (*self.found, *self.truth))

    @cached_property
    def matches(self) -> dict[Person, tuple[Person, float]]:
        """For a person found, the true one and the metres between them."""
        if not (self.truth and self.scored):
            return {}
        true, found = ([one.presence for one in people] for people in (self.truth, self.found))
        return {
            self.found[b]: (self.truth[a], errors_m(true[a], found[b], RADIUS_M)[0])
            for a, b in match_people(true, found).items()
        }

    @property
    def unmatched(self) -> list[Person]:
        taken = {true for true, _ in self.matches.values()}
        return [true for true in self.truth or () if true not in taken]

    @property
    def lanes(self) -> list[tuple[Person | None, Person | None]]:
        """Each person found with the true one, then the other true people, the noises, and the
        speech that is nobody's."""
        return [
            *((one, self.matches[one][0] if one in self.matches else None) for one in self.found),
            *((None, true) for true in self.unmatched if true.turns_s),
            *((one, None) for one in (*self.noises, self.unassigned) if one),
        ]


def cast_of(outcome: Outcome | None, truth: Sequence[Person] | None = None) -> Cast:
    """The truth is cut to the outcome's span, and whoever is silent throughout it is left out."""
    found: list[Person] = []
    noises = outcome.noises if isinstance(outcome, Result | Tracks) else ()
    candidates = outcome.candidates if isinstance(outcome, Result) else ()
    if isinstance(outcome, Tracks):
        found = [_tracked(track) for track in outcome.tracks]
    elif isinstance(outcome, Result):
        found = [_person(speaker) for speaker in outcome.speakers]
    if outcome and truth:
        truth = [cut for true in truth if (cut := _during(true, *outcome.span_s)).turns_s != ()]
        if not any(node.mics_m for node in outcome.network.nodes):  # Then the frames differ.
            truth = [replace(true, path=still(None)) for true in truth]
    return Cast(
        tuple(replace(one, colour=voice_colour(index)) for index, one in enumerate(found)),
        None if truth is None else tuple(truth),
        tracked=isinstance(outcome, Tracks),
        noises=tuple(map(_noise, noises)),
        candidates=tuple(map(_candidate, candidates)),
        unassigned=_unassigned(outcome) if isinstance(outcome, Result) else None,
    )


def still(position: Sequence[float] | None) -> Floats:
    return np.zeros((0, 4)) if position is None else np.array([[0.0, *position]])


def _unassigned(result: Result) -> Person | None:
    name, speech = PurePath(UNASSIGNED_NAME).stem, result.unassigned
    if not (speech.times_s or speech.voice):
        return None
    return Person(
        name, still(None), speech.times_s, speech.voice, colour="degraded", file=UNASSIGNED_NAME
    )


def _person(s: Speaker) -> Person:
    path = s.path if s.moves and len(s.path) else still(s.position)
    one = Person(s.id, path, s.turns_s, s.voice, s.node, s.uncertainty_m, s.ambiguous)
    return replace(
        one, position=s.position, azimuth_deg=s.azimuth_deg, name=s.name, file=audio_name(s)
    )


def _tracked(t: Track) -> Person:
    return Person(t.id, t.path, t.turns_s, ambiguous=t.ambiguous, azimuth_deg=t.azimuth_deg)


def _noise(n: Noise) -> Person:
    one = Person(n.id, still(n.position), n.times_s, azimuth_deg=n.azimuth_deg)
    return replace(one, uncertainty_m=n.uncertainty_m, colour="muted")


def _candidate(c: Candidate) -> Person:
    """Its id is its share of the proof that a speaker needs."""
    return Person(f"{c.proof:.0%}", still(c.position), colour="faint", azimuth_deg=c.azimuth_deg)


def _during(true: Person, start_s: float, stop_s: float) -> Person:
    if true.turns_s is not None:
        turns = [(max(start, start_s), min(stop, stop_s)) for start, stop in true.turns_s]
        true = replace(true, turns_s=tuple(turn for turn in turns if turn[0] < turn[1]))
    if not true.moves:
        return true
    times_s = np.unique(np.clip(true.path[:, 0], start_s, stop_s))
    return replace(true, path=np.column_stack([times_s, true.at(times_s)]))
