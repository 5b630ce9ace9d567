"""Hands out places to people and noises, round a table or anywhere, each clear of the others."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import Room
from dalas_sim import placement
from dalas_sim.options import SceneOptions
from dalas_sim.table import table_in

_SURFACE_M = 0.8  # Things clatter at the height of a table.
_FREE_SEAT_M = 0.5  # A seat with somebody nearer than this is taken.
_CLEAR_ON_TABLE_M = 0.6  # Of a noise from people and other noises, where the table allows.
_TABLE_POINTS = 100  # They stand for the table, as an obstacle and as a surface.


class Seating:
    """`speakers_m` is (speaker, 3): where each starts. Later places never move those."""

    def __init__(self, room: Room, mics_m: Floats, options: SceneOptions, rng: Generator) -> None:
        self._room, self.mics_m, self._options = room, mics_m, options
        self._seats_m: Floats = np.empty((0, 3))
        self._table_m: Floats = np.empty((0, 3))
        if not options.table:
            self._taken_m = placement.speaker_positions(room, mics_m, options, rng)
        else:
            table = table_in(room, options)
            self._seats_m = table.seats_m(rng)
            heights_m = np.full(_TABLE_POINTS, np.mean(room.height_m))
            self._table_m = np.column_stack([table.spots_m(_TABLE_POINTS, rng), heights_m])
            self._taken_m = placement.given_positions(room, mics_m, options)
            for index in range(len(self._taken_m), options.speakers):
                if index < options.walkers:
                    obstacles_m = np.vstack([self._taken_m, self._seats_m, self._table_m])
                    self._take(placement.free_spot(room, mics_m, obstacles_m, rng))
                else:
                    self.take_seat(rng)
        self.speakers_m = self._taken_m

    def take_seat(self, rng: Generator) -> Floats:
        """A place for one more mouth."""
        if len(self._seats_m):
            seat_m = placement.roomiest(self._seats_m, self.mics_m, self._taken_m, _FREE_SEAT_M)
            return self._take(seat_m)
        return self._take(placement.free_spot(self._room, self.mics_m, self._taken_m, rng))

    def take_surface(self, rng: Generator) -> Floats:
        """A place for something that clatters: on the table, if there is one."""
        room = self._room
        spots_m = self._table_m.copy() if len(self._table_m) else placement.random_spots(room, rng)
        spots_m[:, 2] = room.origin_m[2] + min(_SURFACE_M, room.size_m[2] / 2)
        return self._take(
            placement.roomiest(spots_m, self.mics_m, self._taken_m, _CLEAR_ON_TABLE_M)
        )

    def walk(self, speaker: int, rng: Generator) -> placement.Walk:
        """A line for a walker to pace, clear of the table and of those who sit."""
        obstacles_m = np.vstack([self._taken_m[self._options.walkers :], self._table_m])
        start_m, speed = self.speakers_m[speaker], self._options.walk_speed
        return placement.walk_from(start_m, self._room, self.mics_m, obstacles_m, speed, rng)

    def _take(self, spot_m: Floats) -> Floats:
        self._taken_m = np.vstack([self._taken_m, spot_m])
        return spot_m
