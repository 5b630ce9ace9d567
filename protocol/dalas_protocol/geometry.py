"""Rooms, the grid of positions searched, and travel times. Metres, z up."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError

MAX_CELLS = 2_000_000
BRIDGE_M = 3.5  # The greatest TDOA between two devices: their distance, and what their clocks add.

Point = tuple[float, float, float]
Mics = tuple[Point, ...]


class Room(Struct, frozen=True, forbid_unknown_fields=True):
    """The region searched. `height_m` is the lowest and highest z of a mouth; they may be equal."""

    size_m: Point
    height_m: tuple[float, float]
    origin_m: Point = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Grid:
    """The positions 𝒫: centres of cells that tile the floor plan, at mid mouth height.

    A map over the grid is flat, (cell,), and reshapes to `shape`, which is (x, y).
    """

    room: Room
    cell_m: float

    def __post_init__(self) -> None:
        if self.size > MAX_CELLS:
            raise InputError(
                f"cell_m = {self.cell_m:g} makes {self.size:,} cells in this room; "
                f"the limit is {MAX_CELLS:,}"
            )

    @property
    def shape(self) -> tuple[int, int]:
        x, y = (max(math.ceil(side / self.cell_m - 1e-6), 1) for side in self.room.size_m[:2])
        return x, y

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def axes_m(self) -> tuple[Floats, Floats]:
        """The cell centres along x and along y."""
        x, y = (
            start + (np.arange(count) + 0.5) * side / count
            for start, side, count in zip(
                self.room.origin_m, self.room.size_m, self.shape, strict=False
            )
        )
        return x, y

    @cached_property
    def points_m(self) -> Floats:
        """(cell, 3)."""
        x, y = np.meshgrid(*self.axes_m, indexing="ij")
        return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, np.mean(self.room.height_m))])


@dataclass(frozen=True, eq=False)
class ArrayGeometry:
    """A device's microphones, and the pairs of them that are compared.

    `gaps_m` (mic, mic) are the distances between them. `mics_m` (mic, 3) is in any frame with z up.
    Without it the shape is unknown, and the distances are only a guess from the sound.
    """

    gaps_m: Floats
    mics_m: Floats | None = None

    @classmethod
    def of(cls, mics_m: ArrayLike) -> ArrayGeometry:
        points_m = np.array(mics_m, float)
        return cls(distances_m(points_m, points_m), points_m)

    def __len__(self) -> int:
        return len(self.gaps_m)

    @cached_property
    def baselines(self) -> list[tuple[int, int]]:
        """Each microphone with the two farthest from it, so that work grows with their number."""
        farthest = np.argsort(-self.gaps_m.round(6), kind="stable")
        partners = enumerate(farthest[:, : min(len(self) - 1, 2)].tolist())
        return sorted({(min(a, b), max(a, b)) for a, others in partners for b in others})

    @cached_property
    def spacings_m(self) -> list[float]:
        """To 0.1 mm, so that devices of one kind share their tables."""
        return [round(float(self.gaps_m[pair]), 4) for pair in self.baselines]


def distances_m(points_m: Floats, mics_m: Floats) -> Floats:
    """From points (..., 3) to microphones (mic, 3), as (..., mic)."""
    gaps_m = points_m[..., None] - np.ascontiguousarray(mics_m.mT)
    ranges_m: Floats = np.sqrt(np.einsum("...im,...im->...m", gaps_m, gaps_m))
    return ranges_m


def tdoa_s(points_m: Floats, mics_m: Floats, sound_speed: float) -> Floats:
    """τ(p) of section 2.1: how much later sound from (..., 3) reaches microphone 2 than 1."""
    ranges_m = distances_m(points_m, mics_m)
    return (ranges_m[..., 1] - ranges_m[..., 0]) / sound_speed
