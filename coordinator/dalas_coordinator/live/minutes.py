"""A stream's result: what its events have said, folded up."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.events import NodeHealth
from dalas_coordinator.live.members import Member
from dalas_coordinator.live.party import Record, needed_by, speaks
from dalas_coordinator.results import NodeReport, Result, Turns
from dalas_coordinator.scene.census import noise_of, speaker_of
from dalas_coordinator.scene.findings import Locator, psi_map
from dalas_coordinator.scene.source import Source
from dalas_dsp.onsets import FRAME_S
from dalas_dsp.signals import Signal
from dalas_protocol.geometry import Grid
from dalas_protocol.traffic import Traffic

_MISSED_S = 2.0  # A node that took no part for longer than this in all is marked as degraded.


@dataclass(frozen=True)
class Minutes:
    """All that is known at `heard_s`. Nothing in it changes, so another thread may read it."""

    heard_s: float
    records: Mapping[str, Record]  # By id.
    merges: Sequence[tuple[str, str]]  # All so far: the id that went, and the one that stayed.
    nodes: Mapping[str, NodeReport]
    traffic: Traffic
    notes: tuple[str, ...]

    @property
    def proofs(self) -> dict[str, float]:
        """By id: the share that each has of the proof that a speaker needs in a result."""
        return {
            own_id: record.standing / needed_by(self.heard_s, record.layout)
            for own_id, record in self.records.items()
        }


def node_report(member: Member, health: NodeHealth, heard_s: float) -> NodeReport:
    node_id, missed_s = member.peer.id, heard_s - member.heard_for_s
    if not member.heard_for_s:
        return NodeReport(node_id, "dropped", health.reason or "it heard nothing yet")
    faults = [f"took no part for {missed_s:.0f} s"] * (missed_s > _MISSED_S)
    mended = [f"lost {health.lost_s:.2f} s in {health.gaps} gap(s)"] * bool(health.gaps)
    mended += [f"had {health.overruns} overrun(s)"] * bool(health.overruns)
    return NodeReport(
        node_id,
        "degraded" if faults else "corrected" if mended else "ok",
        "; ".join(faults + mended),
        drift_ppm=health.drift_ppm,
        duration_s=member.heard_for_s,
        rate_hz=member.vitals.rate_hz if member.vitals else None,
    )


def folded(
    minutes: Minutes,
    plan: Plan,
    locator: Locator,
    voices: Callable[[str], tuple[str, Signal | None]],
    *,
    whole: bool,
) -> Result:
    """`voices` gives a speaker's best node and voice.

    Unless it must be `whole`, it leaves out what grows with the stream and says little: the paths
    of those who sit, and the map.
    """
    span_s, speakers, noises, sources = (0.0, minutes.heard_s), [], [], []
    for own_id, record in sorted(minutes.records.items(), key=lambda each: int(each[0][1:])):
        if not (turns_s := _until(record.turns_s, minutes.heard_s)):
            continue
        source = _course(record, turns_s)
        sources.append(source)
        fix = locator.where(record, source)
        if not speaks(own_id):
            noises.append(noise_of(own_id, fix, source))
            continue
        node, voice = voices(own_id)
        shown_s = span_s if whole or record.moves else (0.0, FRAME_S)
        speaker = speaker_of([source], fix, shown_s, moves=record.moves)
        speakers.append(replace(speaker, id=own_id, node=node, voice=voice))
    room = plan.network.region if whole and locator.places else None
    return Result(
        network=plan.network,
        settings=plan.settings,
        span_s=span_s,
        nodes=tuple(minutes.nodes[node.id] for node in plan.network.nodes),
        traffic=minutes.traffic,
        notes=minutes.notes,
        elapsed_s=minutes.heard_s,
        timings_s={"listening": minutes.heard_s},
        speakers=tuple(speakers),
        noises=tuple(noises),
        psi=psi_map(sources, Grid(room, plan.settings.cell_m)) if room else np.zeros((0, 0)),
        log_likelihood=np.zeros(0),
    )


def _until(turns_s: Turns, end_s: float) -> Turns:
    return tuple((start_s, min(stop_s, end_s)) for start_s, stop_s in turns_s if start_s < end_s)


def _course(record: Record, turns_s: Turns) -> Source:
    """A party over the whole stream, as far as its places and its mean ψ tell."""
    rows = np.concatenate(record.path)
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]].astype(float)
    frames = range(int(turns_s[0][0] / FRAME_S), int(turns_s[-1][1] / FRAME_S) + 1)
    psi = np.broadcast_to(np.float32(rows[:, 1].mean()), len(frames))
    nothing = np.zeros((len(rows), 0))
    return Source(
        0, rows[:, 0], rows[:, 2:], nothing, nothing, frames, psi, psi, psi, turns_s=turns_s
    )
