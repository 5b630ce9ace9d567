"""A network: the room, and its nodes in ring order. Whatever exists of these types is valid."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import MAX_DURATION_S, Signal
from dalas_protocol.boards import BOARDS, MAX_MICS
from dalas_protocol.geometry import Mics, Point, Room
from dalas_protocol.validation import unknown

MAX_NODES = 256
MAX_ID_CHARACTERS = 200
SPACING_M = (0.01, 1.5)
MAX_ROOM_M = (200.0, 200.0, 50.0)
_AROUND_M = 2.5  # Without a room, people are sought this far round the devices,
_MOUTHS_M = (1.1, 1.7)  # between these heights.
_TABLE_M = 0.78
_WALL_SLACK_M = 0.005  # A microphone on a wall may be rounded to just outside it.
_ADDRESS = re.compile(r"tcp://(\[[0-9a-fA-F:]+\]|[\w.-]+):(\d{1,5})", re.ASCII)
_CARD_NUMBER = re.compile(r"[#+-]?\d{1,2}")  # Longer ones are parts of names, as in UMC1820.
ONE_MICROPHONE = (
    "voices are told apart by the delays between microphones, so at least two are needed: "
    "add another device's recording of the same time, or record in true stereo"
)
_UNITS = "lengths are in metres, not centimetres or millimetres"


def split_address(address: str) -> tuple[str, int]:
    """The host and port of tcp://HOST:PORT."""
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[2]) < 65536:
        raise InputError(f"address {address!r} must look like tcp://HOST:PORT")
    return match[1], int(match[2])


class Parts(tuple[Path, ...]):
    """Files that follow each other in time, where those of a plain tuple lie side by side.

    A recorder that writes a file for each channel has `width` files in each part.
    """

    width: int

    def __new__(cls, paths: Iterable[str | os.PathLike[str]], width: int = 1) -> Parts:
        parts = super().__new__(cls, map(Path, paths))
        parts.width = width
        return parts

    def grouped(self) -> list[tuple[Path, ...]]:
        return [self[first : first + self.width] for first in range(0, len(self), self.width)]


@dataclass(frozen=True)
class NodeSpec:
    """One device, with 1 to 16 microphones on one clock. `channels` count from 1.

    `mics_m` says where they are in the room. `shape` gives them in the device's own frame, or names
    a board. With neither, nothing is known. `near_m` is roughly where a device without `mics_m` is.
    """

    id: str
    mics_m: Mics | None = None
    audio: tuple[Path, ...] | Signal | None = None
    channels: tuple[int, ...] | None = None
    address: str | None = None
    start_s: float = 0.0
    shape: Mics | str | None = None
    near_m: Point | None = None
    device: str | None = None  # A sound card, in place of `audio`.

    def __post_init__(self) -> None:
        where = f"node {self.id!r}"
        plain = {
            "id": str(self.id),
            "mics_m": _mics(self.mics_m, f"{where}: mics_m"),
            "start_s": float(self.start_s),
            "channels": self.channels and tuple(map(int, self.channels)),
            "audio": _source(self.audio, self.id),
            "device": None if self.device is None else str(self.device).strip(),
        }
        if not isinstance(self.shape, str):
            plain["shape"] = _mics(self.shape, f"{where}: shape")
        if self.near_m is not None:
            plain["near_m"] = _plain(self.near_m, (3,), f"{where}: near_m")
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        if problem := self._problem():
            raise InputError(f"{where}: {problem}")

    @property
    def shape_m(self) -> Mics | None:
        """Its microphones in the room's frame if it is placed, and else in its own, if known."""
        return self.mics_m or self.own_shape_m

    @property
    def own_shape_m(self) -> Mics | None:
        """The coordinates that `shape` gives or names."""
        return BOARDS[self.shape].mics_m if isinstance(self.shape, str) else self.shape

    def range_m(self, position_m: Point) -> float:
        """To the nearest of its microphones; infinite if it is not placed."""
        return min((math.dist(position_m, mic_m) for mic_m in self.mics_m or ()), default=math.inf)

    def with_paths(self, paths: Iterable[Path]) -> NodeSpec:
        """The same node, with each of its files under another name."""
        audio = Parts(paths, self.audio.width) if isinstance(self.audio, Parts) else tuple(paths)
        return replace(self, audio=audio)

    def _problem(self) -> str | None:
        if not (self.id.strip() and self.id.isprintable() and len(self.id) <= MAX_ID_CHARACTERS):
            return f"an id is 1 to {MAX_ID_CHARACTERS} printable characters"
        if isinstance(self.shape, str) and self.shape not in BOARDS:
            return unknown("board", self.shape, BOARDS)
        for pair in itertools.combinations(self.shape_m or (), 2):
            if not SPACING_M[0] - 1e-6 <= (spacing_m := math.dist(*pair)) <= SPACING_M[1] + 1e-6:
                hint = f" ({_UNITS})" if spacing_m > SPACING_M[1] else ""
                limits = "{:g} to {:g} m".format(*SPACING_M)
                return f"its microphones are {spacing_m:.4g} m apart; the range is {limits}{hint}"
        count = len(self.shape_m or self.channels or ())
        if self.own_shape_m and len(self.own_shape_m) != count:
            return f"mics lists {count} microphones, but its shape has {len(self.own_shape_m)}"
        if count > MAX_MICS:
            return f"channels lists {count} microphones; a node has 1 to {MAX_MICS}"
        picked = self.channels
        if picked and (min(picked) < 1 or not len(picked) == len(set(picked)) == count):
            return f"channels = {list(picked)} must be {count} different numbers, from 1"
        if not abs(self.start_s) <= MAX_DURATION_S:
            return f"start_s = {self.start_s:g} must be within {MAX_DURATION_S} s of zero"
        if self.address is not None:
            try:
                split_address(self.address)
            except InputError as error:
                return str(error)
        return None if self.device is None else self._device_problem(self.device)

    def _device_problem(self, name: str) -> str | None:
        listed = "a name that `dalas devices` lists"
        if self.audio is not None:
            return "give either device, or audio or parts"
        if not (name and name.isprintable()):
            return f"device = {name!r} must be {listed}"
        if _CARD_NUMBER.fullmatch(name):
            return f"device = {name}: give {listed}; numbers shift as cards are plugged in or used"
        if self.start_s:
            return "start_s is for recordings; a device is heard as it happens"
        return None


@dataclass(frozen=True)
class Network:
    """`room` is the region that is searched. It may be None."""

    room: Room | None
    nodes: tuple[NodeSpec, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "room", self.room and _checked_room(self.room))
        object.__setattr__(self, "nodes", tuple(self.nodes))
        if not 1 <= len(self.nodes) <= MAX_NODES:
            raise InputError(f"a network has 1 to {MAX_NODES} nodes, not {len(self.nodes)}")
        for key in ("id", "address"):
            values = Counter(getattr(node, key) for node in self.nodes)
            for value, count in values.items():
                if value is not None and count > 1:
                    raise InputError(f"{count} nodes have the {key} {value!r}; each needs its own")
        if self.room is not None:
            for node in self.nodes:
                _check_inside(node, self.room)

    @property
    def mics_m(self) -> Floats:
        """(node, microphone, 3), for nodes that are all placed and have as many microphones."""
        counts = {len(node.mics_m or ()) for node in self.nodes}
        if len(counts) > 1 or 0 in counts:
            raise InputError("this needs nodes that are all placed, and have as many microphones")
        return np.array([node.mics_m for node in self.nodes], float)

    @property
    def measured(self) -> bool:
        """Is every node placed, with a baseline of its own? Then none needs another's sound."""
        return all(len(node.mics_m or ()) > 1 for node in self.nodes)

    @property
    def region(self) -> Room | None:
        """The room, or without one, the surroundings of the nodes that are placed, if any are."""
        points_m = np.reshape([mic for node in self.nodes for mic in node.mics_m or ()], (-1, 3))
        if self.room is not None or not len(points_m):
            return self.room
        # Heights may count from the floor or from the table, so the mouths are taken to be above.
        (x, y, low), (far_x, far_y, high) = points_m.min(axis=0), points_m.max(axis=0)
        floor_m = 0.0 if low > _TABLE_M / 2 else low - _TABLE_M
        size_m = far_x - x + 2 * _AROUND_M, far_y - y + 2 * _AROUND_M, max(high - floor_m, 2.0)
        heights_m = floor_m + _MOUTHS_M[0], floor_m + _MOUTHS_M[1]
        return _checked_room(Room(size_m, heights_m, (x - _AROUND_M, y - _AROUND_M, floor_m)))

    def node(self, node_id: str) -> NodeSpec:
        for node in self.nodes:
            if node.id == node_id:
                return node
        raise InputError(unknown("node", node_id, (node.id for node in self.nodes)))


def _plain(numbers: Any, shape: tuple[int, ...], name: str) -> Any:
    """Lists and arrays as the tuples of floats that messages hold."""
    with contextlib.suppress(TypeError, ValueError):
        array = np.array(numbers, float)
        if array.shape == shape and np.isfinite(array).all():
            return tuple(map(tuple, array.tolist()) if array.ndim > 1 else array.tolist())
    raise InputError(f"{name} = {numbers!r} must be finite numbers of shape {shape}")


def _mics(points: Any, name: str) -> Mics | None:
    if points is None:
        return None
    count = len(points) if hasattr(points, "__len__") else 0
    if not 1 <= count <= MAX_MICS:
        raise InputError(f"{name} lists {count} microphones; a node has 1 to {MAX_MICS}")
    mics: Mics = _plain(points, (count, 3), name)
    return mics


def _source(audio: Any, node_id: str) -> tuple[Path, ...] | Signal | None:
    if audio is None or isinstance(audio, Signal):
        return audio
    paths = audio if isinstance(audio, list | tuple) else [audio]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"node {node_id!r}: audio names files; give arrays to run(audio=...)")
    return audio if isinstance(audio, Parts) else tuple(map(Path, paths))


def _checked_room(given: Room) -> Room:
    height_m = np.resize(given.height_m, max(np.size(given.height_m), 2))
    room = Room(
        _plain(given.size_m, (3,), "size_m"),
        _plain(height_m, (2,), "height_m"),
        _plain(given.origin_m, (3,), "origin_m"),
    )
    if not all(0 < side <= most for side, most in zip(room.size_m, MAX_ROOM_M, strict=True)):
        limits = "{:g} x {:g} x {:g} m".format(*MAX_ROOM_M)
        raise InputError(
            f"room size = {list(room.size_m)} must be positive and at most {limits} ({_UNITS})"
        )
    floor_m, (low_m, high_m) = room.origin_m[2], room.height_m
    if not floor_m <= low_m <= high_m <= floor_m + room.size_m[2]:
        typed = low_m if low_m == high_m else [low_m, high_m]
        raise InputError(
            f"speaker_height = {typed} must lie, lowest first, between the room's floor and "
            f"ceiling, {floor_m:g} and {floor_m + room.size_m[2]:g} m ({_UNITS})"
        )
    return room


def _check_inside(node: NodeSpec, room: Room) -> None:
    points = {f"microphone {number}": mic for number, mic in enumerate(node.mics_m or (), start=1)}
    for name, point in (points | ({"center": node.near_m} if node.near_m else {})).items():
        for axis, value, low, side in zip("xyz", point, room.origin_m, room.size_m, strict=True):
            if not low - _WALL_SLACK_M <= value <= low + side + _WALL_SLACK_M:
                hint = f" ({_UNITS})" if value - low > 5 * side else ""
                raise InputError(
                    f"node {node.id!r}: {name} is outside the room: {axis} = "
                    f"{value:g} is not between {low:g} and {low + side:g} m{hint}"
                )
