"""A person: places that may be one speaker's, and how well they fit a way of moving and one voice.

The cost is minus the log-likelihood of the visits, as a sitter or as a walker, whichever is less.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dalas_coordinator.scene.deaths import wins
from dalas_coordinator.scene.identity.likeness import same_voice
from dalas_coordinator.scene.identity.places import STRIDING_M, Place
from dalas_coordinator.scene.layouts.layout import SWAY_M
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.speech import log_odds
from dalas_coordinator.scene.turns import runs
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.onsets import FRAME_S

_VISIT_PAUSE_S = 1.5  # A longer silence ends a visit.
_VISIT_WINS = 2.0  # Standard errors. Fewer say nothing of where someone was,
_VISIT_SHARE = 0.1  # and nor does less than this share of the source's best visit.
_FULL_VISIT_WINS = 15.0  # A visit counts in full from here on; a fainter one may be misplaced.
_VELOCITY_S = 1.0  # Velocities are taken over this long.
BEST_SIGHTINGS = 3  # Only these prove a speaker, or an echo would add up to one in an hour.
_SURE_SPEECH = 3.0  # The speech score at which half of the proof counts.

# Costs are in nats. They were chosen on simulated meetings with sitters, walkers and seat changes.
_PERSON_COST = 9.0  # One more person in the room.
_NEW_SEAT_COST = 10.7  # More: only a voice that is plainly alike makes a new seat an old person's.
_RETURN_GAIN = 3.0  # The log of the area that people use over that of a seat.
_MOST_SLIP_COST = 7.0  # A place that is further from a seat than this is another seat.
_STRIDING_PER_M = 40.0  # A sitter who strays further than sitters do while they speak.
_STOP_STRAY_M = 0.5  # A place on a walker's way counts as a walk of this size.
_STOP_TRUST = 0.3  # Its visits are often pieces of a walk, heard as still and so misplaced.
_WALKER_COST = 2.0  # Fewer people walk than sit.
_STANDING_PER_S = 1.7  # A walker who speaks without moving.
_HEADING_GAIN = 2.0  # A walker who keeps their direction through a short pause.
_AT_ONCE_COST = 25.0  # Nobody speaks from two seats at once.
_AT_ONCE_PER_S = 8.0  # Nor from two stretches of a walk.

_STEP_M = 0.2  # How far apart two visits may be without any time between them.
_GLIMPSE_S = 1.0  # Over so short a time, a walker may seem to stand.
_STRIDE_M = 1.0  # How far a walker goes in a second or two.
_SPEED_M_PER_S = 0.5  # A walker's, along each axis.
_RISING_S = 2.0  # It takes this long to stand up and sit down again.
_HAUNT_M = 0.5  # How far a walker strays from their mean place, before any visit is known.
_ROOM_M = 1.8  # How far a new person may be from the middle.
_MISPLACED_M = 0.35  # How far out a faint or moving source may be,
_SURE_PROOF = 45.0  # a doubt that fades with this much proof.
_FREEDOM = 14.0  # Of Student's t.

_MOST_AT_ONCE = 4  # Each visit is checked against so many of the next, less one.
_MAIN_PLACES = 8  # A person's voice and seats are taken from their strongest places.

# The columns of a visit, which is one run of sound from one source.
_START_S, _STOP_S, _TRUST, _STRIDE, _PLACE = range(5)
# Its first and last place and velocity follow, once for each axis of the plan.
_FROM_M, _TO_M, _ARRIVING, _LEAVING = (slice(first, None, 4) for first in range(5, 9))


def as_speech(speech_score: float) -> float:
    """The share of a sound's proof that is proof of a speaker."""
    return (1 + math.tanh((speech_score - _SURE_SPEECH) / 2)) / 2


def visits(source: Source) -> Floats:
    """(visit, column). Its velocities at both ends are in m/s, and its stride and place are 0."""
    won = wins(source)
    ends = runs(won > 0, _VISIT_PAUSE_S)
    totals = np.array([won[first : last + 1].sum() for first, last in ends])
    most = totals.max(initial=0)
    kept = totals >= min(max(_VISIT_WINS, _VISIT_SHARE * most), most)
    frames = source.frames.start + ends[kept]
    steps = np.minimum(np.diff(frames)[:, 0] + 1, _VELOCITY_S / FRAME_S)
    first_m, last_m, second_m, before_m = (
        source.positions_at(each)[:, :-1]
        for each in (*frames.T, frames[:, 0] + steps, frames[:, 1] - steps)
    )
    velocities = np.array([second_m - first_m, last_m - before_m]) / (steps[:, None] * FRAME_S)
    motion = np.dstack([first_m, last_m, *velocities]).reshape(len(steps), 4 * first_m.shape[1])
    trust = np.minimum(totals[kept] / _FULL_VISIT_WINS, 1)
    return np.column_stack([frames * FRAME_S, trust, np.zeros((len(trust), 2)), motion])


@dataclass(frozen=True, eq=False)
class Person:
    places: tuple[Place, ...]  # The strongest is first.
    visits: Floats  # (visit, column), by time.

    @classmethod
    def at(cls, place: Place) -> Person:
        rows = np.concatenate([visits(source) for source in place.sources])
        rows[:, _TRUST] *= _STOP_TRUST if place.stop else 1
        stray_m = _STOP_STRAY_M if place.stop else place.sightings[0].stray_m
        rows[:, _STRIDE] = max(stray_m - STRIDING_M, 0) / max(len(rows), 1)
        return cls((place,), rows[rows[:, _START_S].argsort()])

    @classmethod
    def of(cls, parts: Sequence[Person]) -> Person:
        places = [place for part in parts for place in part.places]
        order = np.argsort([-place.proof for place in places], kind="stable")
        firsts = np.cumsum([0] + [len(part.places) for part in parts[:-1]])
        rows = np.concatenate([part.visits for part in parts])
        indices = rows[:, _PLACE].astype(int) + np.repeat(
            firsts, [len(part.visits) for part in parts]
        )
        rows[:, _PLACE] = order.argsort()[indices]
        return cls(tuple(places[index] for index in order), rows[rows[:, _START_S].argsort()])

    @property
    def sources(self) -> list[Source]:
        return [source for place in self.places for source in place.sources]

    @property
    def proof(self) -> float:
        return sum(place.proof for place in self.places)

    @cached_property
    def speech_score(self) -> float:
        return log_odds(np.sum([place.speech_sums for place in self.places], axis=0))

    @property
    def best_proof(self) -> float:
        proofs = (sighting.proof for place in self.places for sighting in place.sightings)
        return sum(heapq.nlargest(BEST_SIGHTINGS, proofs))

    @property
    def standing(self) -> float:
        """The proof of being a speaker: less, the more the sound might be a noise or its echo."""
        proofs = (
            sighting.proof * as_speech(place.speech_score)
            for place in self.places
            for sighting in place.sightings
        )
        return float(sum(heapq.nlargest(BEST_SIGHTINGS, proofs)))

    @property
    def walks(self) -> bool:
        return self._walker_cost < self._sitter_cost

    @property
    def moves(self) -> bool:
        return self.walks or bool(self._seats[0].any())

    @cached_property
    def cost(self) -> float:
        heard, likeness = self.places[0].voice, 0.0
        for place in self.places[1:_MAIN_PLACES]:
            likeness += same_voice(heard, place.voice)
            heard = heard + place.voice
        motion = min(self._sitter_cost, self._walker_cost)
        presence = min(self.visits[:, _TRUST].sum(), 1)  # A faint place is half a person.
        # Under a Chinese restaurant process, the next walk is likeliest the usual walker's.
        habit = math.lgamma(1 + self.visits[:, _TRUST] @ (self.visits[:, _STRIDE] > 0))
        return _PERSON_COST * presence + motion - likeness - habit + self._overlap_cost

    def saving(self, other: Person) -> float:
        """How much less the two cost as one person."""
        return self.cost + other.cost - Person.of([self, other]).cost

    @property
    def _overlap_cost(self) -> float:
        """Nobody speaks from two places at once, but the pieces of a walk overlap a little."""
        rows, overlap_s = self.visits, 0.0
        if not rows[:, _STRIDE].any():
            pairs = itertools.combinations(self.places[:_MAIN_PLACES], 2)
            return _AT_ONCE_COST * sum(a.at_once(b) for a, b in pairs)
        for lag in range(1, min(len(rows), _MOST_AT_ONCE)):
            old, new = rows[:-lag], rows[lag:]
            both_s = np.array([new[:, _START_S], np.minimum(old[:, _STOP_S], new[:, _STOP_S])])
            if (shared_s := np.maximum(both_s[1] - both_s[0], 0)).any():
                gaps_m = [
                    np.linalg.norm(_position_m(old, at) - _position_m(new, at), axis=1)
                    for at in both_s
                ]
                trust = np.minimum(old[:, _TRUST], new[:, _TRUST])
                overlap_s += shared_s * trust @ (np.maximum(*gaps_m) > _STRIDE_M)
        return _AT_ONCE_PER_S * overlap_s

    @cached_property
    def _seats(self) -> tuple[Ints, float]:
        """For each place, the strongest one at its seat; and the cost of the misplaced ones."""
        centres_m = np.array([place.centre_m for place in self.places[:_MAIN_PLACES]])
        seats, cost = np.arange(len(self.places)), 0.0
        counts = np.bincount(self.visits[:, _PLACE].astype(int), self.visits[:, _TRUST], len(seats))
        for index, place in enumerate(self.places[1:], start=1):
            doubt = 1 if place.walking else math.exp(-place.proof / _SURE_PROOF)
            variance_m2 = 2 * SWAY_M**2 + doubt * _MISPLACED_M**2
            stronger = seats[: min(index, _MAIN_PLACES)]
            slips = ((centres_m[stronger] - place.centre_m) ** 2).sum(axis=1) / (2 * variance_m2)
            if slips.min() < _MOST_SLIP_COST:
                seats[index], cost = (
                    stronger[slips.argmin()],
                    cost + slips.min() * max(counts[index], 1),
                )
            elif index >= _MAIN_PLACES and (seats[:index] > 0).mean() > 0.5:
                break  # This is no sitter.
        return seats, cost

    @cached_property
    def _links(self) -> tuple[Floats, Floats, Floats, Floats]:
        """From each visit to the next: the pause, the places left and reached, and their trust.

        Visits that overlap are compared in the middle of the overlap.
        """
        old, new = self.visits[:-1], self.visits[1:]
        pauses_s = new[:, _START_S] - old[:, _STOP_S]
        middle_s = (new[:, _START_S] + np.minimum(old[:, _STOP_S], new[:, _STOP_S])) / 2
        left_m, reached_m = (_position_m(each, middle_s) for each in (old, new))
        return (
            np.maximum(pauses_s, 0),
            left_m,
            reached_m,
            np.minimum(old[:, _TRUST], new[:, _TRUST]),
        )

    @cached_property
    def _sitter_cost(self) -> float:
        """Coming back to a seat is likelier than a new place, and changing seats is rare."""
        (pauses_s, left_m, reached_m, trust), (seats, misplaced) = self._links, self._seats
        moves = np.diff(seats[self.visits[:, _PLACE].astype(int)]) != 0
        reach_m = _SPEED_M_PER_S * np.maximum(pauses_s - _RISING_S, 0)
        hurries = ((reached_m - left_m) ** 2).sum(axis=1) / (_STEP_M**2 + reach_m**2)
        links = trust @ np.where(moves, _student(hurries), -_RETURN_GAIN)
        striding = _STRIDING_PER_M * self.visits[:, _STRIDE].sum()
        return float(links + _NEW_SEAT_COST * moves.sum() + misplaced + striding)

    @cached_property
    def _walker_cost(self) -> float:
        """An Ornstein-Uhlenbeck process: after a long pause, they are anywhere in their haunt."""
        (pauses_s, left_m, reached_m, trust), rows = self._links, self.visits
        points_m = np.vstack([rows[:, _FROM_M], rows[:, _TO_M]])
        weights = np.tile(rows[:, _TRUST], 2) / 2
        mean_m = weights @ points_m / (weights.sum() + 1e-9)
        scatter_m2 = (points_m - mean_m).T * weights @ (points_m - mean_m) + _HAUNT_M**2 * np.eye(
            len(mean_m)
        )
        haunts_m2, axes = np.linalg.eigh(scatter_m2 / (weights.sum() + 1))
        kept = 1 / np.sqrt(1 + (_SPEED_M_PER_S * pauses_s[:, None]) ** 2 / haunts_m2)
        misses_m = (reached_m - mean_m) @ axes - kept * ((left_m - mean_m) @ axes)
        variances_m2 = _STEP_M**2 + (1 - kept**2) * haunts_m2
        leaps = _student((misses_m**2 / variances_m2).sum(axis=1))
        leaps += np.log(variances_m2[:, -2:] / _ROOM_M**2).sum(axis=1) / 2  # The two widest axes.

        # Over a short pause a walker keeps their velocity, which tells apart two who cross.
        walking = rows[:, _STRIDE] > 0
        alike = (rows[1:, _ARRIVING] * rows[:-1, _LEAVING]).sum(axis=1) / _SPEED_M_PER_S**2
        leaps -= (
            np.clip(alike, -1, 1) * walking[1:] * walking[:-1] * _HEADING_GAIN * kept.min(axis=1)
        )
        standing_s = (
            np.maximum(rows[:, _STOP_S] - rows[:, _START_S] - _GLIMPSE_S, 0)
            * rows[:, _TRUST]
            @ ~walking
        )
        return float(trust @ leaps + _WALKER_COST + _STANDING_PER_S * standing_s)


def _position_m(rows: Floats, times_s: Floats) -> Floats:
    """(visit, 2): where each visit was at a time, or at its nearest end, as if it were straight."""
    shares = (times_s - rows[:, _START_S]) / (rows[:, _STOP_S] - rows[:, _START_S] + 1e-6)
    return np.asarray(
        rows[:, _FROM_M] + shares.clip(0, 1)[:, None] * (rows[:, _TO_M] - rows[:, _FROM_M])
    )


def _student(squares: Floats) -> Floats:
    """The cost of squared misses on the plan under Student's t, since a position may be wrong."""
    return np.asarray((_FREEDOM + 2) / 2 * np.log1p(squares / _FREEDOM))
