"""Quality in meetings with noises, people who move, and faulty devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.meter import header, row
from benchmarks.quality import SEEDS, figure, swept

_FAULTS = {"swapped_nodes": 1, "turned_nodes": 1, "dropout_nodes": 1, "gated_nodes": 1}
# Options of the `meeting` scene.
MEETINGS: dict[str, dict[str, Any]] = {
    "Seated": {},
    "Noises": {"noises": "typing,dishes,knocks,coughs"},
    "Moving": {"walkers": 1, "seat_changes": 1},
    "Faulty": _FAULTS | {"nodes": 7, "layout_error": 0.02, "heading_error_deg": 3},
}


def main(
    meetings: Mapping[str, dict[str, Any]] = MEETINGS, seeds: Sequence[int] = SEEDS[:4]
) -> None:
    sweeps = [swept({"scene": "meeting"} | own, ["dalas"], seeds) for own in meetings.values()]
    header("", list(meetings))
    row("Scenes", [str(len(rows)) for rows in sweeps])
    for heading, *what in (
        ("Count right", "count_right", ".0%"),
        ("Diarization error", "der", ".1%"),
        ("Median error, cm", "error_m", ".1f", 100),
        ("Within twice the uncertainty", "covered", ".0%"),
        ("Speech followed", "followed", ".0%"),
        ("Speech lost", "lost", ".1%"),
        ("Noises found", "noises_found", ".0%"),
        ("STOI gain", "stoi_gain", ".2f"),
        ("Ring, kB", "ring_bytes", ".0f", 1e-3),
        ("Control, kB", "control_bytes", ".0f", 1e-3),
    ):
        row(heading, [figure(rows, "dalas", *what) for rows in sweeps])
