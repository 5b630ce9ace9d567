"""Checks the positions and turns that a user gives, and makes them part of a plan."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from dalas_coordinator.cluster.plan import Given, Plan
from dalas_coordinator.names import SPEAKER_ID, checked_name, name_key
from dalas_coordinator.output.rttm import read_rttm
from dalas_coordinator.results import Turns
from dalas_coordinator.scene.turns import united
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.folders import StrPath
from dalas_protocol.geometry import Point, Room
from dalas_protocol.settings import MAX_SPEAKERS

Positions = Mapping[str, ArrayLike] | ArrayLike  # Each is x, y, and z if it is known.
GivenTurns = StrPath | Mapping[str, ArrayLike]  # An RTTM, or each label's starts and stops.

_APART_M = 0.1

T = TypeVar("T")


def with_given(plan: Plan, positions: Positions | None, turns: GivenTurns | None) -> Plan:
    if positions is None and turns is None:
        return plan
    places = {} if positions is None else _positions(positions, plan)
    times = {} if turns is None else _turns(turns, plan)
    labels = {name_key(label): label for label in places or times}
    if places and times and labels.keys() != {*map(name_key, times)}:
        raise InputError(
            f"with turns, each position needs the name of one of their speakers, and each of "
            f"those a position: {', '.join(times)}"
        )
    if plan.settings.speakers not in ("auto", len(labels)):
        raise InputError(f"speakers = {plan.settings.speakers}, but {len(labels)} are given")
    turns_of = {name_key(label): own for label, own in times.items()}
    free = (f"s{n}" for n in itertools.count(1) if f"s{n}" not in labels)
    given = tuple(
        Given(
            key if SPEAKER_ID.fullmatch(key) else next(free),
            None if SPEAKER_ID.fullmatch(key) else checked_name(label),
            places.get(label),
            turns_of.get(key),
        )
        for key, label in labels.items()
    )
    return replace(plan, given=given, settings=structs.replace(plan.settings, speakers=len(given)))


def _positions(positions: Positions, plan: Plan) -> dict[str, Point]:
    """By name, or else by id."""
    if not plan.network.measured or (room := plan.network.region) is None:
        raise InputError(
            "positions need a network file that gives the places of all microphones; without "
            "one, give the speakers' turns instead"
        )
    if not isinstance(positions, Mapping):
        rows: Any = positions if isinstance(positions, Iterable) else [positions]
        positions = {f"s{number}": row for number, row in enumerate(rows, start=1)}
    places = {k: _point(k, value, room) for k, value in _by_label(positions, "positions").items()}
    for (one, here), (other, there) in itertools.combinations(places.items(), 2):
        if math.dist(here, there) < _APART_M:
            raise InputError(f"{one} and {other} are given positions under {_APART_M} m apart")
    return places


def _point(label: str, value: ArrayLike, room: Room) -> Point:
    numbers = _numbers(value)
    if numbers is None or numbers.shape not in ((2,), (3,)):
        raise InputError(f"the position of {label} must be x, y or x, y, z in metres: {value!r}")
    x, y, z = [*numbers.tolist(), sum(room.height_m) / 2][:3]
    for axis, at, low, size in zip("xyz", (x, y, z), room.origin_m, room.size_m, strict=True):
        if not low <= at <= low + size:
            raise InputError(
                f"the position of {label} is outside the room: {axis} = {at:g} must be from "
                f"{low:g} to {low + size:g} m"
            )
    return x, y, z


def _turns(turns: GivenTurns, plan: Plan) -> dict[str, Turns]:
    """In the order in which people first speak."""
    if plan.settings.preset == "paper":
        raise InputError("the paper's method has everyone speak throughout, and takes no turns")
    if isinstance(turns, str | os.PathLike):
        where, turns = str(turns), dict(read_rttm(Path(turns), plan.settings.recording_id))
    elif isinstance(turns, Mapping):
        where = "turns"
    else:
        raise InputError("turns must be an RTTM file, or map each name to (start, stop) pairs")
    spans = {label: _spans(label, own, where) for label, own in _by_label(turns, where).items()}
    return dict(sorted(spans.items(), key=lambda each: each[1][:1] or ((math.inf,),)))


def _spans(label: str, value: ArrayLike, where: str) -> Turns:
    rows = _numbers(value)
    if rows is not None and (rows.shape[1:] == (2,) or not rows.size):
        pairs: Sequence[Sequence[float]] = rows.reshape(-1, 2).tolist()
        if all(0 <= start_s <= stop_s for start_s, stop_s in pairs):
            return united(((a, b) for a, b in pairs if a < b), pause_s=1e-6)
    raise InputError(
        f"{where}: the turns of {label} must be (start, stop) pairs of rising seconds from 0 on"
    )


def _by_label(entries: Mapping[Any, T], where: str) -> dict[str, T]:
    if not 1 <= len(entries) <= MAX_SPEAKERS:
        raise InputError(f"{where}: has {len(entries)} speakers; give 1 to {MAX_SPEAKERS}")
    seen: dict[str, Any] = {}
    for label in entries:
        if (other := seen.setdefault(name_key(str(label)), label)) is not label:
            raise InputError(f"{where}: {other!r} and {label!r} are one name; spell them alike")
    return {str(label): value for label, value in entries.items()}


def _numbers(value: ArrayLike) -> Floats | None:
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() else None
