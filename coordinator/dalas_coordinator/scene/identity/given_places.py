"""Makes a speaker of each position that the user gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from dalas_coordinator.matching import RADIUS_M
from dalas_coordinator.scene.identity.people import Person
from dalas_coordinator.scene.identity.roles import Roles
from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import Point


def at_positions(
    roles: Roles, positions: Sequence[Point], supposed: Callable[[Floats], Person]
) -> Roles:
    """The first speakers are those at the positions, in order. Whoever else spoke follows.

    A tape measure is coarser than a signature, so a position takes the seat that was heard near
    it, best a proven speaker's. Where none was, someone is `supposed` to be exactly there.
    """
    proven, points_m = list(chain(*roles.speakers)), np.array(positions)
    seats = [(p, place) for p in proven + roles.rejected for place in p.places if not place.walking]
    centres_m = np.reshape([place.centre_m for _, place in seats], (-1, 1, 2))
    gaps_m = np.linalg.norm(centres_m - points_m[:, :2], axis=-1)  # (seat, position)
    near = (gaps_m < RADIUS_M) & (gaps_m == gaps_m.min(axis=1, keepdims=True))
    speakers, taken = [], set()
    for point_m, own_near, own_gaps_m in zip(points_m, near.T, gaps_m.T, strict=True):
        rows = sorted(
            np.flatnonzero(own_near), key=lambda r: (seats[r][0] not in proven, own_gaps_m[r])
        )
        places = [seats[row][1] for row in rows if seats[row][0] is seats[rows[0]][0]]
        speakers.append([Person.of([*map(Person.at, places)]) if places else supposed(point_m)])
        taken.update(places)
    rests = ([Person.at(place) for place in p.places if place not in taken] for p in proven)
    rejected = [person for person in roles.rejected if taken.isdisjoint(person.places)]
    return Roles(speakers + [[Person.of(rest)] for rest in rests if rest], roles.noises, rejected)
