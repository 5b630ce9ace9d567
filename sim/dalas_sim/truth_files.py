"""Accounts as folders: truth/, and the result folders that have the same shape."""

from __future__ import annotations

import difflib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from dalas_coordinator.output.result_files import CALIBRATED_NAME, FORMAT, write_json
from dalas_coordinator.output.rttm import read_rttm, rttm_label, write_rttm
from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import FileSignal, write_wav
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal
from dalas_protocol.geometry import Point
from dalas_protocol.validation import read_text, unknown
from dalas_sim.truth import Account, Noise, Talker, Turns, followed

RTTM = "speakers.rttm"


_Row = tuple[float, float, float, float]


class _Speaker(Struct):
    position: Point | None
    id: str | int | None = None
    audio: str | None = None
    microphone: str | None = None
    node: str | None = None
    path: list[_Row] | None = None
    uncertainty_m: float | None = None
    azimuth_deg: float | None = None
    name: Any = None


class _Track(Struct):
    path: list[_Row]
    id: str | int | None = None
    azimuth_deg: float | None = None


class _Device(Struct):
    id: str | int
    mics: Annotated[list[Point], Meta(min_length=1)]


class _Noise(Struct):
    id: str | int | None = None
    kind: str = "noise"
    position: Point | None = None
    times_s: list[tuple[float, float]] = []


class _File(Struct):
    format: int = FORMAT
    speakers: list[_Speaker] | None = None
    tracks: list[_Track] | None = None
    span_s: tuple[float, float] | None = None
    noises: list[_Noise] | None = None
    nodes: Any = None  # Those that give their `mics` are read as a _Device.


# Files that predate these keys may hold their own `noise` or `uncertainty`, which is no mistake.
_NEVER_MISSPELT = ("noises", "uncertainty_m", "azimuth_deg", "name", "nodes")


def write_truth(truth: Account, folder: Path) -> None:
    folder.mkdir()
    speakers, tracks = [], []
    for talker in truth.speakers:
        entry: dict[str, Any] = {"id": talker.id, "position": talker.position, "node": talker.node}
        if talker.azimuth_deg is not None:
            entry["azimuth_deg"] = round(talker.azimuth_deg, 3)
        for key, signal, name in (
            ("audio", talker.audio, f"{talker.id}.wav"),
            ("microphone", talker.microphone, f"{talker.id}-microphone.wav"),
        ):
            if signal is not None:
                write_wav(folder / name, signal)
                entry[key] = name
        speakers.append(entry)
        if talker.path is not None:
            tracks.append({"id": talker.id, "path": talker.path.round(4).tolist()})
    document = {"format": FORMAT, "speakers": speakers} | ({"tracks": tracks} if tracks else {})
    if truth.noises:
        document["noises"] = [
            asdict(noise) | {"times_s": noise.times_s.round(3).tolist()} for noise in truth.noises
        ]
    document["nodes"] = [
        {"id": name, "mics": mics_m.round(6).tolist()} for name, mics_m in truth.devices.items()
    ]
    write_json(document, folder / "truth.json")
    if truth.turns is not None:
        write_rttm({label: own.tolist() for label, own in truth.turns.items()}, folder / RTTM)


def read_account(path: Path, names: tuple[str, ...]) -> Account:
    """Read a JSON file, or the one of `names` that a folder holds, with its audio and RTTM."""
    if not path.is_file():
        found = [path / name for name in names if (path / name).is_file()]
        if not found:
            problem = f"holds no {' or '.join(names)}" if path.is_dir() else "no such folder"
            raise InputError(f"{path}: {problem}")
        path = max(found, key=lambda file: file.stat().st_mtime_ns)  # --force leaves older ones.
    file = _read_json(path)

    def signal(name: str | None) -> Signal | None:
        return None if name is None else FileSignal(path.parent / name, [0])

    speakers, tracks = _by_id(file.speakers, path), _by_id(file.tracks, path)
    paths = {
        name: np.array(sorted(entry.path))
        for name, entry in (*speakers.items(), *tracks.items())
        if entry.path
    }
    talkers = []
    for name, s in speakers.items():
        heard = signal(s.audio), signal(s.microphone)
        place = s.position, paths.get(name)
        talkers.append(Talker(name, *place, *heard, s.node, s.uncertainty_m, s.azimuth_deg))
    talkers += [
        followed(name, paths.get(name), track.azimuth_deg)
        for name, track in tracks.items()
        if name not in speakers
    ]
    given = {s.name: name for name, s in speakers.items() if isinstance(s.name, str)}
    rttm = next((p for p in (path.with_name(RTTM), path.with_suffix(".rttm")) if p.is_file()), None)
    turns = _read_rttm(rttm, [talker.id for talker in talkers], given) if rttm else None
    noises = tuple(
        Noise(str(n.id or f"x{number}"), n.kind, n.position, np.reshape(n.times_s, (-1, 2)))
        for number, n in enumerate(file.noises or (), start=1)
        if n.position is not None or n.times_s
    )
    return Account(
        tuple(talkers),
        turns,
        file.speakers is None,
        file.span_s,
        noises=noises,
        devices=_devices(file.nodes, path),
        calibrated=path.with_name(CALIBRATED_NAME).is_file(),
    )


def _devices(nodes: Any, path: Path) -> dict[str, Floats]:
    entries = nodes if isinstance(nodes, list) else []
    placed = [entry for entry in entries if isinstance(entry, dict) and entry.get("mics")]
    try:
        devices = msgspec.convert(placed, list[_Device])
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: nodes: {error}") from None
    return {name: np.array(device.mics) for name, device in _by_id(devices, path).items()}


def _read_json(path: Path) -> _File:
    text = read_text(path).encode()
    try:
        table = msgspec.json.decode(text)
        file = msgspec.convert(table, _File)
    except msgspec.DecodeError as error:
        rule, _, byte = str(error).partition(" (byte ")
        line = text.count(b"\n", 0, int(byte[:-1])) + 1 if byte else None
        raise InputError(f"{path}: {f'line {line}: ' if line else ''}{rule}") from None
    if file.format != FORMAT:
        raise InputError(f"{path}: has format {file.format}; this release reads format {FORMAT}")
    if file.speakers is None and file.tracks is None:
        raise InputError(f'{path}: needs a list of "speakers" or of "tracks"')
    _refuse_misspelt([table], _File, path)
    _refuse_misspelt(table.get("speakers") or [], _Speaker, path)
    _refuse_misspelt(table.get("tracks") or [], _Track, path)
    return file


def _refuse_misspelt(entries: list[dict[str, Any]], kind: type[Struct], path: Path) -> None:
    """Further keys are welcome, unless one is nearly a key that the entry lacks."""
    for entry in entries:
        lacking = [
            name for name in kind.__struct_fields__ if name not in (*entry, *_NEVER_MISSPELT)
        ]
        for key in entry.keys() - set(kind.__struct_fields__):
            if close := difflib.get_close_matches(key.lower(), lacking, 1, 0.8):
                raise InputError(f"{path}: {unknown('key', key, close)}")


def _by_id(entries: list[Any] | None, path: Path) -> dict[str, Any]:
    named = {}
    for number, entry in enumerate(entries or [], start=1):
        name = f"s{number}" if entry.id is None else str(entry.id)
        if name in named:
            raise InputError(f"{path}: the id {name!r} is used twice")
        named[name] = entry
    return named


def _read_rttm(path: Path, ids: list[str], ids_by_name: dict[str, str]) -> Turns:
    """A label is a name or else an id. RTTM has no spaces, so Ana_Lee there is "Ana Lee"."""
    named = {rttm_label(name): name for name in ids} | {name: name for name in ids}
    named |= {rttm_label(name): own for name, own in ids_by_name.items()}
    turns: dict[str, list[tuple[float, float]]] = {}
    for label, own in read_rttm(path).items():
        turns.setdefault(named.get(label, label), []).extend(own)
    return {label: np.array(own) for label, own in turns.items()}
