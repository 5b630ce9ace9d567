"""How likely a stretch of sound is to be someone's, by where and how they have spoken so far.

A round can wait to see whether two seats take turns like two people. A stream must answer at once,
so it expects sitters to stay seated, and only those whom it has seen walking to turn up elsewhere.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dalas_coordinator.scene.deaths import proof, wins
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats
from dalas_dsp.onsets import FRAME_S

_AREA_M2 = 15.0  # Where a stranger may speak from.
_SEAT_M = 0.17  # How far a sitter strays along each axis,
_HAUNT_M = 0.7  # and a walker from where they have been before.
_PACING = 3.0  # A walker's kernel is widened by this times the covariance of their places.
_FREEDOM = 10.0  # Of Student's t, since a position may be wrong.
_NEW_SEAT = 0.003  # The chance that a sitter speaks from a new place,
_NEW_GROUND = 0.08  # and that a walker does.
_SPEED_M_PER_S = 0.5
_NEARBY_S = 4.0  # After a longer pause, a walker may be anywhere in their haunt.
_WALKER = -1.5  # The log-odds that a stranger walks.
_SURE = 5.0  # They never pass this, as anyone may get up or sit down.
_SWAY_M = 0.06  # A stretch that strays further than this is likelier a walker's,
_PER_M = 15.0  # by so many nats a metre.
_GLIMPSE_S, _PER_S = 0.5, 1.5  # One that keeps still for longer is likelier a sitter's.
_MOST_NATS = 7.0  # That one stretch can say either way.
_FULL_PROOF = 20.0  # A fainter stretch says less.
_APART_M = 0.5
_REMEMBERED, _LATELY = 48, 8  # Visits.


@dataclass(frozen=True, eq=False)
class Visit:
    """Where a stretch was on the plan. `walking` is the log-likelihood ratio of a walker's."""

    points_m: Floats  # (point, axis)
    start_s: float
    stop_s: float
    proof: float
    walking: float

    @classmethod
    def of(cls, stretch: Source, layout: Layout) -> Visit:
        won, frames = wins(stretch), np.array(stretch.frames)
        start_s, stop_s = frames[won > 0][[0, -1]] * FRAME_S
        walking = -_PER_S * max(stop_s - start_s - _GLIMPSE_S, 0)
        if stretch.moving:
            stray_m = layout.stray_m(stretch.positions_at(frames), won)
            walking = max(walking, _PER_M * (stray_m - _SWAY_M))
        trust = min(proof(stretch) / _FULL_PROOF, 1)
        walking = trust * min(max(walking, -_MOST_NATS), _MOST_NATS)
        return cls(stretch.positions_m[:, :-1], start_s, stop_s, proof(stretch), walking)


@dataclass(frozen=True)
class Habits:
    """Someone's last visits, in order of time. With none, it is a stranger."""

    visits: tuple[Visit, ...] = ()

    def __add__(self, other: Habits) -> Habits:
        visits = sorted(self.visits + other.visits, key=lambda visit: visit.stop_s)
        return Habits(tuple(visits[-_REMEMBERED:]))

    @property
    def walking(self) -> float:
        """The log-odds that they walk."""
        odds = _WALKER
        for visit in self.visits:
            odds = min(max(odds + visit.walking, -_SURE), _SURE)
        return odds

    def at_once_s(self, other: Habits) -> float:
        """For how long the two have lately sounded together, too far apart to be one mouth."""
        total_s = 0.0
        for a, b in itertools.product(self.visits[-_LATELY:], other.visits[-_LATELY:]):
            if (both_s := min(a.stop_s, b.stop_s) - max(a.start_s, b.start_s)) > 0:
                gap_m = np.linalg.norm(a.points_m[:, None] - b.points_m, axis=-1).min()
                total_s += both_s * (gap_m > _APART_M)
        return total_s

    def log_likelihood(self, visit: Visit) -> float:
        """Of a visit's place and motion, if it is their next. A stranger's place counts as 0."""
        seated = afoot = 1.0
        if self.visits:
            seated = _NEW_SEAT + _density(visit.points_m, self.visits, _SEAT_M, 0)
            haunt = _density(visit.points_m, self.visits, _HAUNT_M, _PACING)
            afoot = _NEW_GROUND + (1 - _NEW_GROUND) * haunt
            last = self.visits[-1]
            pause_s = max(visit.start_s - last.stop_s, 0)
            squares_m2 = ((visit.points_m[0] - last.points_m[-1]) ** 2).sum()
            reach_m2 = (_HAUNT_M + _SPEED_M_PER_S * pause_s) ** 2
            nearby = float(_kernel(squares_m2 / reach_m2, reach_m2))
            afoot += math.exp(-pause_s / _NEARBY_S) * (nearby - afoot)
        walks = 1 / (1 + math.exp(-self.walking))
        return math.log((1 - walks) * seated + walks * afoot * math.exp(visit.walking))


def _density(points_m: Floats, visits: Sequence[Visit], width_m: float, spread: float) -> float:
    """A kernel density estimate from the visits, as its geometric mean over the points.

    The kernel is widened by `spread` times their covariance, since people pace along a line.
    """
    known_m = np.vstack([visit.points_m for visit in visits])
    sizes = [len(visit.points_m) for visit in visits]
    weights = np.repeat([visit.proof for visit in visits] / np.array(sizes), sizes)
    weights /= weights.sum()
    centred_m = known_m - weights @ known_m
    variances_m2, axes = np.linalg.eigh(centred_m.T * weights @ centred_m)
    variances_m2 = width_m**2 + spread * variances_m2
    squares = ((points_m[:, None] - known_m) @ axes) ** 2 @ (1 / variances_m2)
    area_m2 = math.sqrt(variances_m2[-2:].prod() if len(axes) > 1 else variances_m2[0] ** 2)
    return math.exp(np.log(_kernel(squares, area_m2) @ weights).mean())


def _kernel(squares: Floats, variance_m2: float) -> Floats:
    """Student's t on the plan, over the even density of a stranger."""
    bell = (1 + squares / _FREEDOM) ** (-1 - _FREEDOM / 2)
    return np.asarray(bell * _AREA_M2 / (2 * np.pi * variance_m2))
