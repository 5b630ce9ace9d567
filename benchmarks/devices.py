"""Quality with devices other than measured pairs, and against GSS."""

from __future__ import annotations

from typing import Any

from benchmarks.comparison import SEEDS, SEPARATING, TRAFFIC, line, swept, table

_MEETING = {"scene": "meeting", "noises": "typing,dishes", "fan_db": -18}
_LOOSE = {"offset_s": 2, "drift_ppm": 60}
# Options of the `meeting` scene.
DEVICES: dict[str, dict[str, Any]] = {
    "Measured pairs": _LOOSE,
    "Phones": _LOOSE | {"mics": 1, "told": "nothing"},
    "Unknown array": {"nodes": 1, "mics": 6, "spacing": 0.09, "told": "nothing"},
    "One board": {"nodes": 1, "mics": "respeaker-usb", "told": "shapes"},
    "Unplaced arrays": _LOOSE | {"nodes": 3, "mics": 4, "spacing": 0.09, "told": "shapes"},
}


def main() -> None:
    columns = {
        name: swept(_MEETING | own, ["cooperative", "gss", "oracle-wiener"], SEEDS[:4])
        for name, own in DEVICES.items()
    }
    decimals = {"count_right": 0, "der": 1, "error_deg": 1, "map_error_cm": 1, "lost": 1}
    ours = [line("cooperative", *each) for each in decimals.items()]
    table(columns, [*ours, *SEPARATING, *TRAFFIC])
