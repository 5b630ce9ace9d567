"""The files of a result folder, format 1."""

from __future__ import annotations

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dalas_coordinator.results import NodeReport, Noise, Outcome, Result, Speaker, Tracks, Turns
from dalas_dsp.audio_files import write_wav
from dalas_protocol.settings import RECORDING_ID
from dalas_protocol.traffic import Traffic

FORMAT = 1
UNASSIGNED_NAME = "unassigned.wav"
_PACKAGES = ("dalas-wasn", "numpy", "scipy", "pyzmq", "soundfile", "soxr")


def write_result(result: Result, folder: Path) -> None:
    """Fill a folder that exists. The report is written apart."""
    write_json(result_json(result), folder / "result.json")
    turns = {speaker.id: speaker.turns_s for speaker in result.speakers}
    write_rttm(turns, folder / "speakers.rttm", result.settings.recording_id)
    x_m, y_m = result.grid.axes_m
    np.savez(
        folder / "arrays.npz",
        x_m=x_m,
        y_m=y_m,
        grid=result.grid.points_m.reshape(*result.psi.shape, 3).astype(np.float32),
        psi=result.psi,
        log_likelihood=result.log_likelihood,
    )
    for speaker in result.speakers:
        if speaker.voice is not None:
            write_wav(folder / audio_name(speaker), speaker.voice)
    if result.unassigned.voice is not None:
        write_wav(folder / UNASSIGNED_NAME, result.unassigned.voice)


def audio_name(speaker: Speaker) -> str:
    return f"{speaker.id}.wav"


def result_json(result: Result) -> dict[str, Any]:
    speakers = [
        {
            "id": speaker.id,
            "position": [round(value, 4) for value in speaker.position],
            "uncertainty_m": round(speaker.uncertainty_m, 4),
            "ambiguous": speaker.ambiguous,
            "node": speaker.node,
            "audio": None if speaker.voice is None else audio_name(speaker),
            "speech_s": round(sum(stop - start for start, stop in speaker.turns_s), 3),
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
                "position": [round(value, 4) for value in each.position],
                "proof": round(each.proof, 2),
            }
            for each in result.candidates
        ],
        "unassigned": {
            "times_s": np.round(unassigned.times_s, 3).tolist(),
            "audio": None if unassigned.voice is None else UNASSIGNED_NAME,
        },
        **outcome_json(result),
    }


def tracks_json(result: Tracks) -> dict[str, Any]:
    tracks = [
        {
            "id": track.id,
            "speech_s": round(track.speech_s, 3),
            "ambiguous": track.ambiguous,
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
    turns = {track.id: track.turns_s for track in result.tracks}
    write_rttm(turns, folder / "speakers.rttm", result.settings.recording_id)


def _noises_json(noises: Sequence[Noise]) -> list[dict[str, Any]]:
    return [
        {
            "id": noise.id,
            "position": [round(value, 4) for value in noise.position],
            "uncertainty_m": round(noise.uncertainty_m, 4),
            "times_s": np.round(noise.times_s, 3).tolist(),
        }
        for noise in noises
    ]


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    """The part that result.json and tracks.json share."""
    room = outcome.network.room
    return {
        "nodes": [
            node_json(report) | {"mics": spec.mics_m}
            for report, spec in zip(outcome.nodes, outcome.network.nodes, strict=True)
        ],
        "notes": outcome.notes,
        "span_s": outcome.span_s,
        "room": {"size": room.size_m, "origin": room.origin_m, "speaker_height": room.height_m},
        "settings": msgspec.to_builtins(outcome.settings),
        "elapsed_s": round(outcome.elapsed_s, 4),
        "timings_s": {step: round(time_s, 4) for step, time_s in outcome.timings_s.items()},
        "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
        "traffic": _traffic_json(outcome.traffic),
    }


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


def write_rttm(turns: Mapping[str, Turns], path: Path, recording_id: str = RECORDING_ID) -> None:
    """Who spoke when, in order of time. Labels are the product's own, and hold no spaces."""
    rows = sorted((start, stop, label) for label, own in turns.items() for start, stop in own)
    lines = (
        f"SPEAKER {recording_id} 1 {start:.3f} {stop - start:.3f} <NA> <NA> {label} <NA> <NA>\n"
        for start, stop, label in rows
    )
    path.write_text("".join(lines), encoding="utf-8")
