"""Accounts as folders: truth/, and the result folders that have the same shape."""

from __future__ import annotations

import difflib
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from dalas_coordinator.output.result_files import FORMAT, write_json, write_rttm
from dalas_dsp.audio_files import FileSignal, write_wav
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal
from dalas_protocol.geometry import Point
from dalas_protocol.validation import unknown
from dalas_sim.truth import Account, Noise, Talker, Turns

RTTM = "speakers.rttm"
_RTTM_FIELDS = 10
_OTHER_RTTM_LINE = re.compile(
    r";|#|(SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH"
    r"|FILLER|EDIT|IP|SU|CB|A/P)$"
)


_Row = tuple[float, float, float, float]


class _Speaker(Struct):
    position: Point
    id: str | int | None = None
    audio: str | None = None
    microphone: str | None = None
    node: str | None = None
    path: list[_Row] | None = None
    uncertainty_m: float | None = None


class _Track(Struct):
    path: Annotated[list[_Row], Meta(min_length=1)]
    id: str | int | None = None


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


# Files that predate these keys may hold their own `noise` or `uncertainty`, which is no mistake.
_NEVER_MISSPELT = ("noises", "uncertainty_m")


def write_truth(truth: Account, folder: Path) -> None:
    folder.mkdir()
    speakers, tracks = [], []
    for talker in truth.speakers:
        entry: dict[str, Any] = {"id": talker.id, "position": talker.position, "node": talker.node}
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

    speakers = _by_id(file.speakers, path)
    paths = {
        name: np.array(sorted(entry.path))
        for name, entry in (*speakers.items(), *_by_id(file.tracks, path).items())
        if entry.path
    }
    talkers = []
    for name, s in speakers.items():
        heard = signal(s.audio), signal(s.microphone)
        moves = paths.pop(name, None)
        talkers.append(Talker(name, s.position, moves, *heard, s.node, s.uncertainty_m))
    talkers += [Talker(name, tuple(rows[0, 1:].tolist()), rows) for name, rows in paths.items()]
    rttm = next((p for p in (path.with_name(RTTM), path.with_suffix(".rttm")) if p.is_file()), None)
    turns = _read_rttm(rttm, [talker.id for talker in talkers]) if rttm else None
    noises = tuple(
        Noise(str(n.id or f"x{number}"), n.kind, n.position, np.reshape(n.times_s, (-1, 2)))
        for number, n in enumerate(file.noises or (), start=1)
        if n.position is not None
    )
    return Account(tuple(talkers), turns, file.speakers is None, file.span_s, noises=noises)


def _read_json(path: Path) -> _File:
    text = _text(path).encode()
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


def _read_rttm(path: Path, ids: list[str]) -> Turns:
    """RTTM has no spaces within a label, so Ana_Lee there is the id "Ana Lee"."""
    named = {"_".join(name.split()): name for name in ids} | {name: name for name in ids}
    turns: dict[str, list[tuple[float, float]]] = {}
    recordings: dict[str, None] = {}
    for number, line in enumerate(_text(path).splitlines(), start=1):
        fields = line.split()
        if not fields or _OTHER_RTTM_LINE.match(fields[0]):
            continue
        if fields[0].upper() != "SPEAKER" or len(fields) > _RTTM_FIELDS:
            raise InputError(
                f"{path}: line {number} must be SPEAKER and up to {_RTTM_FIELDS - 1} more fields, "
                f"with spaces between them and none within a label: {line[:80]!r}"
            )
        try:
            start, length, label = float(fields[3]), float(fields[4]), fields[7]
        except (IndexError, ValueError):
            start = length = -1.0
        if not (0 <= start < np.inf and 0 <= length < np.inf):
            raise InputError(
                f"{path}: line {number} must have a start and a duration in seconds in fields "
                f"4 and 5, and a label in field 8: {line!r}"
            )
        recordings[fields[1]] = None
        turns.setdefault(named.get(label, label), []).append((start, start + length))
    if len(recordings) > 1:
        first, second, *_ = recordings
        raise InputError(
            f"{path}: has the turns of {len(recordings)} recordings, such as {first!r} and "
            f"{second!r}; keep only the lines of the one that is scored"
        )
    return {label: np.array(own) for label, own in turns.items()}


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
