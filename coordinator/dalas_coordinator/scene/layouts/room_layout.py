"""Baselines whose places in a room are known. A point is a position: x, y and z."""

from __future__ import annotations

import copy
from collections.abc import Mapping

import numpy as np

from dalas_coordinator.scene.layouts.layout import Layout
from dalas_dsp.arrays import Bools, Floats
from dalas_protocol.geometry import ArrayGeometry, Room, distances_m

ONE_LINE = (
    "All microphones lie on one line, so positions are ambiguous: "
    "a place and its mirror image sound the same, and one pair gives only a direction."
)

_HEIGHT_SLACK_M = 0.2  # People who are said to be of one height are not.
_TABLE_M = 0.8  # Things clatter at about this height above the floor.
_CRITICAL_DISTANCE_M = 1.2  # About where, in a room, echoes become as loud as the direct sound.
_HEAD_M = 0.15  # A mouth is seldom closer than this to a wall.
_EQUALS = 3  # So many of the nearest nodes count alike: no node can vouch for a source alone.
_LINE_WIDTH_M = 0.02  # Microphones this close to a line are on it, for all that a tape can tell.

# Standard errors of a carefully taped device: x and y in m, and heading in rad.
TAPE_ERRORS = np.array([0.01, 0.01, 0.015])


def on_one_line(mics_m: Floats, within_m: float = _LINE_WIDTH_M) -> bool:
    """Then a position and its mirror image sound the same."""
    plan_m = mics_m.reshape(-1, 3)[:, :2]
    return bool(np.linalg.eigvalsh(np.cov(plan_m.T))[0] < within_m**2)


def turned(points_m: Floats, angles_rad: Floats) -> Floats:
    """Points (..., 3), each turned anticlockwise about the z axis."""
    plan_m = (points_m[..., 0] + 1j * points_m[..., 1]) * np.exp(1j * angles_rad)
    return np.stack(np.broadcast_arrays(plan_m.real, plan_m.imag, points_m[..., 2]), axis=-1)


def heights_m(room: Room) -> tuple[tuple[float, float], float]:
    """The lowest and highest mouth that is searched for, and the table."""
    low_m, high_m = room.height_m
    slack_m = max(_HEIGHT_SLACK_M - (high_m - low_m) / 2, 0)
    return (low_m - slack_m, high_m + slack_m), min(room.origin_m[2] + _TABLE_M, low_m - slack_m)


class RoomLayout(Layout):
    """`mics_m` (baseline, 2, 3) are the ends of each baseline."""

    placed, sways, coordinates = True, False, 3

    def __init__(self, arrays: Mapping[str, ArrayGeometry], room: Room) -> None:
        super().__init__({node_id: array.spacings_m for node_id, array in arrays.items()})
        placed = [(a.mics_m, a.baselines) for a in arrays.values() if a.mics_m is not None]
        self.mics_m = np.concatenate([mics_m[baselines] for mics_m, baselines in placed])
        counts = [len(baselines) for _, baselines in placed]
        self.centres_m = np.repeat([mics_m.mean(axis=0) for mics_m, _ in placed], counts, axis=0)
        self._equals = min(_EQUALS * min(counts), len(self.mics_m))

        self.size_m = max(room.size_m[:2])
        self.room, (self.mouths_m, self.table_m) = room, heights_m(room)

    def tdoas_m(self, points_m: Floats) -> Floats:
        ranges_m = distances_m(points_m, self.mics_m.reshape(-1, 3).astype(points_m.dtype))
        return ranges_m[..., 1::2] - ranges_m[..., ::2]

    def jacobians(self, points_m: Floats) -> Floats:
        gaps_m = points_m[..., None, None, :] - self.mics_m
        bearings = gaps_m / np.maximum(np.linalg.norm(gaps_m, axis=-1, keepdims=True), 1e-3)
        return np.asarray(bearings[..., 1, :] - bearings[..., 0, :])

    def corrected(self, corrections: Floats) -> RoomLayout:
        """With each device moved and turned by its row of (node, 3): x, y and heading."""
        own, layout = corrections[self.owners], copy.copy(self)
        layout.centres_m = self.centres_m + own * [1, 1, 0]
        arms_m = self.mics_m - self.centres_m[:, None]
        layout.mics_m = layout.centres_m[:, None] + turned(arms_m, own[:, 2:])
        return layout

    def tape_variances_m2(self, jacobians: Floats) -> Floats:
        turned = (TAPE_ERRORS[2] * self.spacings_m) ** 2
        return np.asarray(turned + TAPE_ERRORS[0] ** 2 * (jacobians**2).sum(axis=-1))

    def nearness(self, points_m: Floats) -> Floats:
        ranges_m = distances_m(points_m, self.centres_m.astype(points_m.dtype, copy=False))
        third_m = np.sort(ranges_m)[..., self._equals - 1, None]
        direct = 1 / (_CRITICAL_DISTANCE_M**2 + np.maximum(ranges_m, third_m) ** 2)
        return np.asarray(direct / np.sqrt(np.vecdot(direct, direct))[..., None])

    def ranges_m(self, points_m: Floats) -> Floats:
        ranges_m = distances_m(points_m, self.mics_m.reshape(-1, 3))
        firsts = [2 * rows.start for rows in self.baselines_of.values()]
        return np.asarray(np.minimum.reduceat(ranges_m, firsts, axis=-1))

    def at_wall(self, points_m: Floats) -> Bools:
        plan_m = points_m[..., :2] - self.room.origin_m[:2]
        return np.asarray(
            (np.minimum(plan_m, self.room.size_m[:2] - plan_m) < _HEAD_M).any(axis=-1)
        )

    def inside(self, points_m: Floats, lowest_m: Floats | float) -> Floats:
        corner_m = np.array(self.room.origin_m)
        inside_m = np.clip(points_m, corner_m, corner_m + self.room.size_m)
        inside_m[..., 2] = np.clip(points_m[..., 2], lowest_m, self.mouths_m[1])
        return np.asarray(inside_m)
