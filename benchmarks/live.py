"""Streams: how right and how late their events are, and what they cost a node. Needs Linux."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import dalas
from benchmarks.meter import header, row
from dalas.local.processes import NodeProcesses
from dalas_coordinator.live.events import Event
from dalas_sim.diarization import diarization_error

_MEETING = {"scene": "meeting", "duration_s": 60}
_MEETINGS: dict[str, dict[str, Any]] = {
    "Seated": {},
    "Noises": {"noises": "typing,dishes,knocks,coughs"},
    "One walks": {"walkers": 1},
    "One array": {"nodes": 1, "mics": 6},
}
_SEEDS = range(100, 104)


def main() -> None:
    accuracy()
    print()
    costs()


def accuracy() -> None:
    figures = [np.mean([_quality(seed, own) for seed in _SEEDS], 0) for own in _MEETINGS.values()]
    header("", list(_MEETINGS))
    headings = (
        "Diarization error of the events",
        "Of the stream's own result",
        "Of a round",
        "Count right, the stream",
        "Count right, a round",
        "Bytes without voices, of the raw audio",
    )
    for heading, values in zip(headings, np.transpose(figures), strict=True):
        row(heading, [f"{value:.0%}" if "right" in heading else f"{value:.1%}" for value in values])


def costs() -> None:
    separations = "none", "local", "cooperative"
    with tempfile.TemporaryDirectory() as folder:
        network = dalas.simulate(seed=100, rates_hz=[48_000], **_MEETING).write(Path(folder) / "in")
        columns = [_in_real_time(network, Path(folder) / each, each) for each in separations]
    header("Separation", separations)
    headings = (
        "Delay of 95% of the events, s",
        "A voice on disk is behind by at most, s",
        "The busiest node's share of a core",
        "Beats for which a node was late",
    )
    for heading, cells in zip(headings, zip(*columns, strict=True), strict=True):
        row(heading, cells)


def _quality(seed: int, options: dict[str, Any]) -> list[float]:
    scene = dalas.simulate(seed=seed, **_MEETING | options)
    stream = dalas.live(
        scene.network, replay=True, paced=False, then_round=False, separation="none"
    )
    said = diarization_error(scene.truth.turns, _turns_s(stream))
    results = stream.result, dalas.run(scene.network, separation="none")
    traffic = stream.result.traffic
    return [
        said or 0.0,
        *(dalas.score(result, scene).der or 0.0 for result in results),
        *(len(result.speakers) == len(scene.truth.speakers) for result in results),
        (traffic.ring_bytes + traffic.control_bytes) / traffic.raw_audio_bytes,
    ]


def _turns_s(events: Iterable[Event]) -> dict[str, Any]:
    """As they were said. An id that was later merged stays apart."""
    turns_s: dict[str, list[tuple[float, float]]] = {}
    last_s = 0.0
    for frame in (event for event in events if isinstance(event, dalas.Frame)):
        for one in frame.speaking:
            turns_s.setdefault(one.id, []).append((last_s, frame.t_s))
        last_s = frame.t_s
    return {speaker_id: np.array(own) for speaker_id, own in turns_s.items()}


def _in_real_time(network: Path, out: Path, separation: str) -> list[str]:
    delays_s, behind_s = [], [0.0]
    with (
        NodeProcesses() as nodes,
        dalas.live(
            network, replay=True, then_round=False, processes=nodes, out=out, separation=separation
        ) as stream,
    ):
        next(stream)
        zero_s, used_s = time.monotonic(), np.array([_cpu_s(pid) for pid in nodes.pids.values()])
        for frame in (event for event in stream if isinstance(event, dalas.Frame)):
            delays_s.append((now_s := time.monotonic() - zero_s) - frame.t_s)
            if frame.t_s < _MEETING["duration_s"] - 1:  # type: ignore[operator]
                lengths_s = (path.stat().st_size / 32_000 for path in out.glob("*.wav"))
                behind_s += [now_s - length_s for length_s in lengths_s if length_s > 0.01]
                shares = ([_cpu_s(pid) for pid in nodes.pids.values()] - used_s) / now_s
    late = max(1 - np.mean([n.duration_s for n in stream.result.nodes]) / frame.t_s, 0)
    behind = f"{max(behind_s):.1f}" * (separation != "none")
    return [f"{np.quantile(delays_s, 0.95):.2f}", behind, f"{shares.max():.1%}", f"{late:.1%}"]


def _cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
