"""Opens a result folder of any release. Sound is read from its files only when it is asked for."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from dalas_coordinator.output.result_files import CALIBRATED_NAME, FORMAT
from dalas_coordinator.output.rttm import read_rttm, rttm_label
from dalas_coordinator.results import (
    Candidate,
    Line,
    NodeReport,
    Noise,
    Outcome,
    Result,
    Speaker,
    Track,
    Tracks,
    Turns,
    Unassigned,
)
from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import FileSignal
from dalas_dsp.errors import InputError
from dalas_dsp.outputs import has_transcript
from dalas_dsp.signals import Signal
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import Mics, Point, Room
from dalas_protocol.network import Network, NodeSpec
from dalas_protocol.network_file import load_network
from dalas_protocol.settings import Settings
from dalas_protocol.traffic import COORDINATOR, Category, Flow, Traffic
from dalas_protocol.validation import read_text

T = TypeVar("T")

_FileName = Annotated[str, Meta(pattern=r"^[^/\\:]+$")]  # It cannot lead out of the folder.


class _Source(Struct, kw_only=True):
    position: Point | None = None
    uncertainty_m: float | None = None
    azimuth_deg: float | None = None


class _Person(_Source, kw_only=True):
    id: Annotated[str, Meta(pattern=r"\As[0-9]+\Z")]  # It becomes the name of a file.
    name: str | None = None
    ambiguous: bool = False
    node: str = ""
    audio: _FileName | None = None
    path: list[tuple[float, float, float, float]] | None = None


class _Noise(_Source, kw_only=True):
    id: str
    times_s: Turns


class _Unassigned(Struct):
    times_s: Turns = ()
    audio: _FileName | None = None


class _Room(Struct):
    size: Point
    speaker_height: tuple[float, float]
    origin: Point


class _Place(Struct):
    id: str
    mics: Mics | None
    shape: Mics | str | None = None
    near: Point | None = None


class _Layout(Struct, kw_only=True):
    room: _Room | None
    nodes: list[_Place]


class _Link(Struct, rename={"sender": "from", "receiver": "to"}):
    sender: str | None
    receiver: str | None
    kind: str
    frames: int
    bytes: int
    resent_bytes: int


class _Traffic(Struct):
    ring_bytes: int
    control_bytes: int
    audio_bytes: int
    raw_audio_bytes: int
    links: list[_Link]


class _File(Struct, kw_only=True):
    """result.json or tracks.json. The keys with defaults came after release 0.1.0."""

    nodes: tuple[NodeReport, ...]
    notes: tuple[str, ...]
    span_s: tuple[float, float]
    settings: Settings
    elapsed_s: float
    timings_s: dict[str, float]
    versions: dict[str, str]
    traffic: _Traffic
    speakers: list[_Person] = []
    tracks: list[_Person] = []
    noises: list[_Noise] = []
    candidates: tuple[Candidate, ...] = ()
    unassigned: _Unassigned = field(default_factory=_Unassigned)
    unprocessed: _FileName | None = None
    given: _Layout | None = None


class _Transcript(Struct):
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class _CountedTraffic(Traffic):
    """The totals stand as they were stored, because another release had other messages."""

    totals: Mapping[str, int]

    def total(self, category: Category) -> int:
        return self.totals[category]


def read_folder(folder: Path) -> Result | Tracks:
    if (folder / "tracks.json").is_file() and not (folder / "result.json").is_file():
        return _read_tracks(folder)
    return read_result(folder)


def read_result(folder: Path) -> Result:
    if not (folder / "result.json").is_file():
        if (folder / "tracks.json").is_file():
            raise InputError(f"{folder}: holds tracks; this needs a folder that `dalas run` wrote")
        if folder.is_file():
            raise InputError(f"{folder}: is a file; name the folder that `dalas run` wrote")
        raise InputError(
            f"{folder}: {'holds no result.json' if folder.is_dir() else 'no such folder'}"
        )
    file, outcome = _read_outcome(folder / "result.json")
    turns, arrays = _read_turns(folder, file.speakers), _read_arrays(folder / "arrays.npz")

    def sound(name: str | None) -> Signal | None:
        return None if name is None else FileSignal(folder.absolute() / name, [0]).at_rate(RATE_HZ)

    speakers = (
        Speaker(
            each.position,
            each.uncertainty_m,
            each.ambiguous,
            turns[each.id],
            each.id,
            each.node,
            sound(each.audio),
            arrays.get(f"path_{each.id}", _path(each)),
            moves=each.path is not None,
            azimuth_deg=each.azimuth_deg,
            name=each.name,
        )
        for each in file.speakers
    )
    return Result(
        **vars(outcome),
        speakers=tuple(speakers),
        psi=arrays.get("psi", np.zeros((0, 0))),
        log_likelihood=arrays.get("log_likelihood", np.zeros(0)),
        noises=_noises(file),
        candidates=file.candidates,
        unassigned=Unassigned(file.unassigned.times_s, sound(file.unassigned.audio)),
        unprocessed=sound(file.unprocessed),
        transcript=_read_transcript(folder, file.speakers) if has_transcript(folder) else None,
    )


def _read_tracks(folder: Path) -> Tracks:
    file, outcome = _read_outcome(folder / "tracks.json")
    turns = _read_turns(folder, file.tracks)
    tracks = (Track(t.id, _path(t), turns[t.id], t.ambiguous, t.azimuth_deg) for t in file.tracks)
    return Tracks(**vars(outcome), tracks=tuple(tracks), noises=_noises(file))


def _path(person: _Person) -> Floats:
    return np.reshape(person.path or (), (-1, 4))


def _noises(file: _File) -> tuple[Noise, ...]:
    return tuple(Noise(**msgspec.structs.asdict(noise)) for noise in file.noises)


def _read_outcome(path: Path) -> tuple[_File, Outcome]:
    content = _read_json(path)
    layout = _network(_converted(content, _Layout, path))
    reports = [{"reason": ""} | node for node in content["nodes"]]
    file = _converted(content | {"nodes": reports}, _File, path)
    counts = file.traffic
    flows = tuple(
        Flow(e.sender or COORDINATOR, e.receiver or COORDINATOR, *msgspec.structs.astuple(e)[2:])
        for e in counts.links
    )
    totals = {
        "ring": counts.ring_bytes,
        "control": counts.control_bytes,
        "audio": counts.audio_bytes,
    }
    return file, Outcome(
        network=_network(file.given) if file.given else layout,
        calibrated=_with_recordings(layout, path.parent / CALIBRATED_NAME) if file.given else None,
        settings=file.settings,
        span_s=file.span_s,
        nodes=file.nodes,
        traffic=_CountedTraffic(flows, counts.raw_audio_bytes, totals),
        notes=file.notes,
        elapsed_s=file.elapsed_s,
        timings_s=file.timings_s,
        folder=path.parent.absolute(),
        versions=file.versions,
    )


def _network(layout: _Layout) -> Network:
    room = layout.room
    return Network(
        Room(room.size, room.speaker_height, room.origin) if room else None,
        tuple(NodeSpec(n.id, n.mics, shape=n.shape, near_m=n.near) for n in layout.nodes),
    )


def _with_recordings(layout: Network, path: Path) -> Network:
    """The places stay those of the JSON file: the user may have refined the network file since."""
    if not path.is_file():
        return layout
    written = load_network(path)
    specs = {node.id: node for node in written.nodes}
    nodes = (
        replace(specs.get(n.id, n), mics_m=n.mics_m, shape=n.shape, near_m=n.near_m)
        for n in layout.nodes
    )
    return Network(layout.room, tuple(nodes), written.settings)


def _read_turns(folder: Path, people: list[_Person]) -> dict[str, Turns]:
    path = folder / "speakers.rttm"
    ids: dict[str, str] = {}
    for person in people:
        for label in sorted({person.id, rttm_label(person.name or person.id)}):
            if label in ids:
                raise InputError(f"{folder}: uses the id or name {label!r} twice")
            ids[label] = person.id
    turns: dict[str, Turns] = {person.id: () for person in people}
    for label, own in read_rttm(path).items():
        if label not in ids:
            raise InputError(f"{path}: must have one of {', '.join(ids)} in field 8, not {label!r}")
        turns[ids[label]] = tuple(sorted(turns[ids[label]] + own))
    return turns


def _read_arrays(path: Path) -> dict[str, Floats]:
    try:
        with path.open("rb") as file:
            arrays = np.load(file)
            return {name: arrays[name] for name in arrays if name != "grid"}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        problem = getattr(error, "strerror", None) or "it is damaged"
        raise InputError(f"{path}: cannot be read: {problem}") from None


def _read_transcript(folder: Path, speakers: list[_Person]) -> tuple[Line, ...]:
    path = folder / "transcript.json"
    lines = _converted(_read_json(path), _Transcript, path).lines
    if strangers := {line.speaker for line in lines} - {speaker.id for speaker in speakers}:
        raise InputError(f"{path}: has lines of {min(strangers)!r}, who is not in result.json")
    return lines


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = msgspec.json.decode(read_text(path), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from None
    if (found := content.get("format")) != FORMAT:
        raise InputError(f"{path}: has format {found!r}; this release reads format {FORMAT}")
    return content


def _converted(content: dict[str, Any], kind: type[T], path: Path) -> T:
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: is not as dalas writes it: {error}") from None
