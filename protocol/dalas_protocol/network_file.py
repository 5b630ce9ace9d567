"""The network file, format 1: reading it and writing it."""

from __future__ import annotations

import cmath
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import tomli_w
from msgspec import Meta, Struct

from dalas_dsp.errors import InputError
from dalas_protocol.boards import MAX_MICS
from dalas_protocol.geometry import Mics, Point, Room
from dalas_protocol.network import Network, NodeSpec, Parts
from dalas_protocol.settings import resolve_settings
from dalas_protocol.validation import checked, read_toml

FORMAT = 1


class _File(Struct):
    nodes: list[dict[str, Any]]
    room: dict[str, Any] | None = None
    format: int = FORMAT
    settings: dict[str, Any] = msgspec.field(default_factory=dict)


class _RoomTable(Struct):
    size: Point
    speaker_height: float | tuple[float, float]
    origin: Point = (0.0, 0.0, 0.0)


class _NodeTable(Struct):
    id: str | int
    mics: Mics | None = None
    shape: Mics | str | None = None
    center: Point | None = None
    spacing: Annotated[float, Meta(gt=0)] | None = None
    heading_deg: float | None = None
    audio: str | list[str] | None = None
    parts: list[str | list[str]] | None = None
    device: str | int | None = None
    channels: tuple[int, ...] | None = None
    address: str | None = None
    start_s: float = 0.0


def load_network(
    path: str | os.PathLike[str], audio_dir: str | os.PathLike[str] | None = None
) -> Network:
    """Read a network file. No recording is opened; `audio_dir` says where else they lie."""
    table = read_toml(Path(path))
    if (version := table.get("format", FORMAT)) not in (FORMAT, str(FORMAT)):
        raise InputError(f"{path}: has format = {version!r}; this release reads format {FORMAT}")
    file = checked(table, _File, str(path))
    try:
        resolve_settings([file.settings], "[settings]")
        nodes = tuple(
            _node(entry, number, Path(path).parent, audio_dir)
            for number, entry in enumerate(file.nodes, start=1)
        )
        return Network(None if file.room is None else _room(file.room), nodes, file.settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _room(entry: dict[str, Any]) -> Room:
    table = checked(entry, _RoomTable, "[room]")
    height = table.speaker_height
    return Room(table.size, height if isinstance(height, tuple) else (height, height), table.origin)


def _node(
    entry: dict[str, Any], number: int, folder: Path, audio_dir: str | os.PathLike[str] | None
) -> NodeSpec:
    where = f"node {entry['id']!r}" if "id" in entry else f"node number {number}"
    table = checked(entry, _NodeTable, where)
    audio, shape = _audio(table, where, folder, audio_dir), _shape(table, where)
    node = NodeSpec(
        str(table.id), table.mics, audio, table.channels, table.address, table.start_s, shape
    )
    if table.device is not None:
        node = replace(node, device=str(table.device))
    if table.heading_deg is None:
        return replace(node, near_m=table.center)
    if table.center is None or node.shape_m is None:
        raise InputError(f"{where}: heading_deg needs center, and also spacing or shape")
    mics_m = _placed(node.shape_m, table.center, table.heading_deg)
    return replace(node, mics_m=mics_m, shape=table.shape)


def _audio(
    table: _NodeTable, where: str, folder: Path, audio_dir: str | os.PathLike[str] | None
) -> tuple[Path, ...] | None:
    if table.parts is not None and table.audio is not None:
        raise InputError(f"{where}: give either audio or parts")
    if table.parts is not None:
        given, entries = f"{where}: parts = {table.parts!r}", table.parts
    elif table.audio is not None:
        given, entries = f"{where}: audio = {table.audio!r}", [table.audio]
    else:
        return None
    groups = [[entry] if isinstance(entry, str) else entry for entry in entries]
    names = [name for group in groups for name in group]
    if not names or "" in names:
        raise InputError(f"{given} names no file")
    if any(letter < " " for name in names for letter in name):
        raise InputError(f"{given} holds an escape; write / in paths")
    if any(len(group) > MAX_MICS for group in groups):
        raise InputError(
            f"{given}: a node has 1 to {MAX_MICS} files side by side; "
            "list a split take as parts = [...]"
        )
    if any(len(group) != len(groups[0]) for group in groups):
        raise InputError(f"{given}: every part needs the same number of files")
    paths = [Path(name).expanduser() if name.startswith("~/") else Path(name) for name in names]
    if audio_dir is not None:
        folder = Path(audio_dir)
        paths = [Path(p.name) if p.is_absolute() or ".." in p.parts else p for p in paths]
    paths = [(folder / path).absolute() for path in paths]
    if table.parts is None:
        return tuple(paths)
    if len(set(paths)) < len(paths):
        raise InputError(f"{given} names one file twice")
    return Parts(paths, len(groups[0]))


def _shape(table: _NodeTable, where: str) -> Mics | str | None:
    if table.mics is not None and (table.center, table.spacing, table.heading_deg) != (None,) * 3:
        raise InputError(f"{where}: give either mics, or center, spacing and heading_deg")
    if table.spacing is None:
        return table.shape
    if table.shape is not None:
        raise InputError(f"{where}: give either shape or spacing, which is the shape of a pair")
    return (-table.spacing / 2, 0.0, 0.0), (table.spacing / 2, 0.0, 0.0)


def _placed(shape_m: Mics, center_m: Point, heading_deg: float) -> Mics:
    """The shape with its mean at the centre, and its x axis turned anticlockwise to the heading."""
    cos, sin = (f(math.radians(heading_deg)) for f in (math.cos, math.sin))
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    points_m = (shape_m - np.mean(shape_m, axis=0)) @ turn + center_m
    return tuple(map(tuple, points_m.tolist()))


def _pose(shape_m: Mics, mics_m: Mics) -> tuple[Point, float] | None:
    """The centre and heading that put a shape's microphones there, if any do."""
    x, y, z = np.mean(mics_m, axis=0)
    own, placed = ((m - np.mean(m, axis=0)) @ np.array([1, 1j, 0]) for m in (shape_m, mics_m))
    pose = (x, y, z), math.degrees(cmath.phase(np.vdot(own, placed)))
    return pose if np.allclose(_placed(shape_m, *pose), mics_m, rtol=0, atol=1e-6) else None


def _layout(node: NodeSpec) -> dict[str, Any]:
    if node.mics_m is None:
        return {"shape": node.shape, "center": node.near_m}
    if node.own_shape_m and (pose := _pose(node.own_shape_m, node.mics_m)):
        return {"shape": node.shape, "center": pose[0], "heading_deg": pose[1]}
    return {"shape": node.shape, "mics": node.mics_m}


def network_toml(network: Network, folder: Path) -> str:
    """The text of a network file that will lie in `folder`. Audio held in memory is left out.

    Recordings outside that folder get their whole paths, so that the file works from anywhere.
    """
    lines = [f"format = {FORMAT}"]
    if room := network.room:
        low_m, high_m = room.height_m
        lines += ["", "[room]", f"size = {_numbers(room.size_m)}"]
        lines += [f"origin = {_numbers(room.origin_m)}"] * any(room.origin_m)
        lines += [f"speaker_height = {_numbers(low_m if low_m == high_m else room.height_m)}"]
    for node in network.nodes:
        lines += ["", "[[nodes]]", f"id = {_text(node.id)}"]
        for key, value in _layout(node).items():
            if value is not None:
                lines += [f"{key} = {_text(value) if isinstance(value, str) else _numbers(value)}"]
        if isinstance(node.audio, Parts):
            lines += [f"parts = [{', '.join(_files(g, folder) for g in node.audio.grouped())}]"]
        elif isinstance(node.audio, tuple):
            lines += [f"audio = {_files(node.audio, folder)}"]
        elif node.device:
            lines += [f"device = {_text(node.device)}"]
        if node.channels:
            lines += [f"channels = {list(node.channels)}"]
        if node.address:
            lines += [f"address = {_text(node.address)}"]
        if node.start_s:
            lines += [f"start_s = {_numbers(node.start_s)}"]
    if network.settings:
        lines += ["", tomli_w.dumps({"settings": dict(network.settings)}).rstrip()]
    return "\n".join(lines) + "\n"


def _numbers(value: Any) -> Any:
    return [*map(_numbers, value)] if hasattr(value, "__iter__") else round(float(value), 6)


def _text(value: str) -> str:
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip()


def _files(paths: tuple[Path, ...], folder: Path) -> str:
    names = [_text(_relative(path.absolute(), folder.absolute())) for path in paths]
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def _relative(path: Path, folder: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
