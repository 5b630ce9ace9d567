"""The files of a result folder, format 1."""

from __future__ import annotations

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from dalas_coordinator.output.rttm import rttm_label, write_rttm
from dalas_coordinator.output.transcript_files import lines_json, transcript_texts
from dalas_coordinator.results import (
    Candidate,
    NodeReport,
    Noise,
    Outcome,
    Result,
    Speaker,
    Track,
    Tracks,
    Turns,
)
from dalas_dsp.audio_files import write_wav
from dalas_protocol.network import Network, NodeSpec
from dalas_protocol.network_file import network_toml
from dalas_protocol.traffic import Traffic

FORMAT = 1
UNASSIGNED_NAME = "unassigned.wav"
UNPROCESSED_NAME = "unprocessed.wav"
CALIBRATED_NAME = "calibrated.toml"  # Not network.toml: the user's own may be in the same folder.
_PACKAGES = ("dalas-wasn", "numpy", "scipy", "pyzmq", "soundfile", "soxr")


def write_result(result: Result, folder: Path) -> None:
    """Fill a folder that exists. The report is written apart."""
    write_json(result_json(result), folder / "result.json")
    turns = {rttm_label(speaker.name or speaker.id): speaker.turns_s for speaker in result.speakers}
    write_rttm(turns, folder / "speakers.rttm", result.settings.recording_id)
    write_arrays(result, folder / "arrays.npz")
    _write_calibrated(result.calibrated, folder)
    sounds = {audio_name(speaker): speaker.voice for speaker in result.speakers}
    sounds |= {UNASSIGNED_NAME: result.unassigned.voice, UNPROCESSED_NAME: result.unprocessed}
    for name, sound in sounds.items():
        if sound is not None:
            write_wav(folder / name, sound)
    if result.transcript is not None:
        write_transcript(result, folder)


def write_transcript(result: Result, folder: Path) -> None:
    write_json(transcript_json(result), folder / "transcript.json")
    for name, text in transcript_texts(result).items():
        (folder / name).write_text(text, encoding="utf-8")


def transcript_json(result: Result) -> dict[str, Any]:
    return {"format": FORMAT, "lines": lines_json(result)}


def write_arrays(result: Result, file: Path | BinaryIO) -> None:
    arrays: dict[str, Any] = {}
    if grid := result.grid:
        points_m = grid.points_m.reshape(*result.psi.shape, 3).astype(np.float32)
        arrays = {"x_m": grid.axes_m[0], "y_m": grid.axes_m[1], "grid": points_m, "psi": result.psi}
    arrays |= {f"path_{s.id}": s.path for s in result.speakers if len(s.path)}
    np.savez(file, **arrays, log_likelihood=result.log_likelihood)


def _write_calibrated(network: Network | None, folder: Path) -> None:
    """It names the recordings by absolute paths, which hold wherever the folder is moved."""
    if network is not None:
        text = network_toml(network, folder)
        (folder / CALIBRATED_NAME).write_text(text, encoding="utf-8")


def audio_name(speaker: Speaker) -> str:
    return f"{speaker.id}.wav"


def result_json(result: Result) -> dict[str, Any]:
    speakers = [
        {
            "id": speaker.id,
            "name": speaker.name,
            "position": _rounded(speaker.position, 4),
            "uncertainty_m": _rounded(speaker.uncertainty_m, 4),
            **_bearing(speaker),
            "ambiguous": speaker.ambiguous,
            "node": speaker.node,
            "audio": None if speaker.voice is None else audio_name(speaker),
            "speech_s": _speech_s(speaker.turns_s),
        }
        | ({"path": speaker.path.round(3).tolist()} if speaker.moves else {})
        for speaker in result.speakers
    ]
    unassigned = result.unassigned
    return {
        "format": FORMAT,
        "speakers": speakers,
        "noises": _noises_json(result.noises),
        "candidates": [
            {
                "position": _rounded(each.position, 4),
                "proof": round(each.proof, 2),
                **_bearing(each),
            }
            for each in result.candidates
        ],
        "unassigned": {
            "times_s": np.round(unassigned.times_s, 3).tolist(),
            "audio": None if unassigned.voice is None else UNASSIGNED_NAME,
        },
        "unprocessed": None if result.unprocessed is None else UNPROCESSED_NAME,
        **outcome_json(result),
    }


def _rounded(values: ArrayLike | None, decimals: int) -> Any:
    return None if values is None else np.round(np.asarray(values, float), decimals).tolist()


def _speech_s(turns_s: Turns) -> float:
    """The sum of the durations in the RTTM."""
    return round(sum(round(stop_s - start_s, 3) for start_s, stop_s in turns_s), 3)


def _bearing(source: Speaker | Track | Noise | Candidate) -> dict[str, float]:
    azimuth_deg = source.azimuth_deg
    return {} if azimuth_deg is None else {"azimuth_deg": _rounded(azimuth_deg, 2)}


def tracks_json(result: Tracks) -> dict[str, Any]:
    tracks = [
        {
            "id": track.id,
            "speech_s": _speech_s(track.turns_s),
            "ambiguous": track.ambiguous,
            **_bearing(track),
            "path": track.path.round(3).tolist(),
        }
        for track in result.tracks
    ]
    return {
        "format": FORMAT,
        "tracks": tracks,
        "noises": _noises_json(result.noises),
        **outcome_json(result),
    }


def write_tracks(result: Tracks, folder: Path) -> None:
    write_json(tracks_json(result), folder / "tracks.json")
    _write_calibrated(result.calibrated, folder)
    turns = {track.id: track.turns_s for track in result.tracks}
    write_rttm(turns, folder / "speakers.rttm", result.settings.recording_id)


def _noises_json(noises: Sequence[Noise]) -> list[dict[str, Any]]:
    return [
        {
            "id": noise.id,
            "position": _rounded(noise.position, 4),
            "uncertainty_m": _rounded(noise.uncertainty_m, 4),
            **_bearing(noise),
            "times_s": np.round(noise.times_s, 3).tolist(),
        }
        for noise in noises
    ]


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    """The part that result.json and tracks.json share."""
    given = {
        "room": _room_json(outcome.network),
        "nodes": [*map(_place_json, outcome.network.nodes)],
    }
    return {
        "nodes": [
            node_json(report) | _place_json(spec)
            for report, spec in zip(outcome.nodes, outcome.layout.nodes, strict=True)
        ],
        "notes": outcome.notes,
        "span_s": outcome.span_s,
        "room": _room_json(outcome.layout),
        **({"given": given} if outcome.calibrated else {}),
        "settings": msgspec.to_builtins(outcome.settings),
        "elapsed_s": round(outcome.elapsed_s, 4),
        "timings_s": {step: round(time_s, 4) for step, time_s in outcome.timings_s.items()},
        "versions": outcome.versions
        or {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
        "traffic": _traffic_json(outcome.traffic),
    }


def _room_json(network: Network) -> dict[str, Any] | None:
    if (room := network.room) is None:
        return None
    return {"size": room.size_m, "origin": room.origin_m, "speaker_height": room.height_m}


def _place_json(spec: NodeSpec) -> dict[str, Any]:
    known = {"shape": spec.shape, "near": spec.near_m}
    return {"id": spec.id, "mics": spec.mics_m} | {key: v for key, v in known.items() if v}


def node_json(report: NodeReport) -> dict[str, Any]:
    return {
        key: round(value, 6) if isinstance(value, float) else value
        for key, value in asdict(report).items()
        if value not in (None, "")
    }


def _traffic_json(traffic: Traffic) -> dict[str, Any]:
    return {
        "ring_bytes": traffic.ring_bytes,
        "control_bytes": traffic.control_bytes,
        "audio_bytes": traffic.audio_bytes,
        "resent_bytes": traffic.resent_bytes,
        "raw_audio_bytes": traffic.raw_audio_bytes,
        "links": [
            {"from": flow.sender or None, "to": flow.receiver or None, "kind": flow.kind}
            | {"frames": flow.frames, "bytes": flow.bytes, "resent_bytes": flow.resent_bytes}
            for flow in traffic.flows
        ],
    }


def json_text(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(content: Mapping[str, Any], path: Path) -> None:
    path.write_text(json_text(content), encoding="utf-8")
