"""Quality in meetings with noises, people who move, and faulty devices."""

from __future__ import annotations

from typing import Any

from benchmarks.comparison import LOCATING, SEEDS, SEPARATING, TRAFFIC, line, swept, table

_FAULTS = {"swapped_nodes": 1, "turned_nodes": 1, "dropout_nodes": 1, "gated_nodes": 1}
# Options of the `meeting` scene.
MEETINGS: dict[str, dict[str, Any]] = {
    "Seated": {},
    "Noises": {"noises": "typing,dishes,knocks,coughs"},
    "Moving": {"walkers": 1, "seat_changes": 1},
    "Faulty": _FAULTS | {"nodes": 7, "layout_error": 0.02, "heading_error_deg": 3},
}
_METHODS = ("dalas", "cooperative", "voting-srp-phat", "gss", "oracle-wiener")


def main() -> None:
    columns = {
        name: swept({"scene": "meeting"} | own, _METHODS, SEEDS[:4])
        for name, own in MEETINGS.items()
    }
    decimals = {"der": 1, "covered": 0, "followed": 0, "lost": 1, "noises_found": 0}
    ours = [line("dalas", *each) for each in decimals.items()]
    table(columns, [*LOCATING, *ours, *SEPARATING, *TRAFFIC])
