"""How people move: they pace, change seats, sway, and turn their heads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from dalas_coordinator.matching import positions_at
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_protocol.geometry import Room
from dalas_sim.options import SceneOptions
from dalas_sim.placement import Walk

_WAVES = 6  # Sway is a sum of so many sines, which gives the pose at any time without a history.
_PERIODS_S = (2.0, 30.0)  # From a nod to leaning back for a while.
_UPRIGHT = 1 / 3  # People sway this much less in height.
_AIM_ERROR_DEG = 20.0  # People face the middle of the room, roughly.
_ABOUT_TURN_S = 0.6
_SETTLING_S = 0.5  # Someone who changes seats keeps still this long after and before speaking.
_LEAST_PAUSE_S = 3 * _SETTLING_S
_OFF_THE_WALL_M = 0.01
_PATH_STEP_S = 0.1


@dataclass(frozen=True)
class SeatChange:
    start_s: float
    stop_s: float
    seat_m: Floats


@dataclass(frozen=True)
class Motion:
    """A mouth's pose over time: a route, with sway on top.

    `places` has rows of (t_s, x, y, z), and `headings` rows of (t_s, radians anticlockwise from
    +x). `waves` is (amplitude, radians a second, phase) by (x, y, z, heading) by sine.
    """

    room: Room
    places: Floats
    headings: Floats
    waves: Floats
    directional: bool

    @property
    def moves(self) -> bool:
        return len(self.places) > 1 or bool(self.waves[0, :3].any())

    @property
    def turns(self) -> bool:
        return self.directional and bool(self.waves[0, 3].any())

    def poses(self, times_s: Floats) -> tuple[Floats, Floats]:
        """Positions (time, 3) and headings (time,)."""
        amplitudes, rates, phases = self.waves
        sway = (amplitudes * np.sin(times_s[:, None, None] * rates + phases)).sum(-1)
        low = np.add(self.room.origin_m, _OFF_THE_WALL_M)
        high = low + self.room.size_m - 2 * _OFF_THE_WALL_M
        points_m = np.clip(positions_at(self.places, times_s) + sway[:, :3], low, high)
        return points_m, np.interp(times_s, *self.headings.T) + sway[:, 3]

    def path(self, duration_s: float) -> Floats | None:
        """Rows of (t_s, x, y, z) for the truth, or None for someone who keeps their place."""
        if not self.moves:
            return None
        times_s = np.linspace(0, duration_s, math.ceil(duration_s / _PATH_STEP_S) + 1)
        return np.column_stack([times_s, self.poses(times_s)[0]])


def motion_of(
    index: int,
    start_m: Floats,
    route: Walk | SeatChange | None,
    room: Room,
    options: SceneOptions,
    rng: Generator,
) -> Motion:
    """Of one speaker. A walker faces the way that they go, unless `facing_deg` says otherwise."""
    sizes = [*np.multiply(options.sway, [1, 1, _UPRIGHT]), math.radians(options.head_turn_deg)]
    waves = np.stack(
        [
            np.outer(sizes, np.full(_WAVES, math.sqrt(2 / _WAVES))),
            2 * np.pi / np.exp(np.interp(rng.random((4, _WAVES)), (0, 1), np.log(_PERIODS_S))),
            rng.uniform(0, 2 * np.pi, (4, _WAVES)),
        ]
    )
    if isinstance(route, Walk):
        places, headings = _pacing(route, options.duration_s)
    else:
        places = np.array([[0.0, *start_m]])
        if route is not None:
            places = np.array([[route.start_s, *start_m], [route.stop_s, *route.seat_m]])
        x, y, _ = (np.add(room.origin_m, np.divide(room.size_m, 2)) - places[:, 1:]).T
        aims = np.arctan2(y, x) + math.radians(rng.normal(0, _AIM_ERROR_DEG))
        headings = np.column_stack([places[:, 0], aims])
    if options.facing_deg:
        headings = np.array(
            [[0, math.radians(options.facing_deg[index % len(options.facing_deg)])]]
        )
    return Motion(room, places, headings, waves, options.directional)


def seat_changes(turns_s: Sequence[Floats], count: int) -> dict[int, tuple[float, float]]:
    """Who changes seats, and from when to when: those with most speech on both sides of a pause."""
    chances = []
    for index, own in enumerate(turns_s):
        spoken_s = np.cumsum(own[:, 1] - own[:, 0])
        pauses = [
            (min(before_s, spoken_s[-1] - before_s), index, start_s, stop_s)
            for before_s, start_s, stop_s in zip(
                spoken_s[:-1], own[:-1, 1], own[1:, 0], strict=True
            )
            if stop_s - start_s >= _LEAST_PAUSE_S
        ]
        chances += [max(pauses)] if pauses else []
    if len(chances) < count:
        raise InputError(
            f"seat_changes = {count}: only {len(chances)} seated speakers pause for "
            f"{_LEAST_PAUSE_S:g} s and then speak again; make the scene longer"
        )
    return {
        index: (start_s + _SETTLING_S, stop_s - _SETTLING_S)
        for _, index, start_s, stop_s in sorted(chances, reverse=True)[:count]
    }


def _pacing(walk: Walk, duration_s: float) -> tuple[Floats, Floats]:
    leg_s = walk.length_m / walk.speed
    legs = np.arange(math.ceil(duration_s / leg_s) + 1)
    places = np.column_stack([legs * leg_s, walk.point_m(legs % 2.0)])
    x, y, _ = walk.end_m - walk.start_m
    turning_s = min(_ABOUT_TURN_S, leg_s / 2) / 2
    times_s = legs[:, None] * leg_s + [turning_s, leg_s - turning_s]
    return places, np.column_stack([times_s.ravel(), math.atan2(y, x) + np.pi * legs.repeat(2)])
