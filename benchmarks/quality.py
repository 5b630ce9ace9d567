"""How well dalas and the baselines count, locate, separate and follow, on simulated scenes."""

from __future__ import annotations

from typing import Any

from benchmarks.comparison import LOCATING, SEEDS, SEPARATING, TRAFFIC, line, swept, table

_OFFICE = {"t60": 0.3, "snr_db": 20, "speakers": [1, 2, 3, 4], "level_spread_db": 3}
_SMALL_ROOM = {"room": (7, 5, 3), "snr_db": 25}
SCENES: dict[str, dict[str, Any]] = {
    "Paper's room": {"gap": [0.5, 2.0]},
    "Office": _OFFICE,
    "Hall": _OFFICE | {"t60": 0.6},
    "Loose recorders": _SMALL_ROOM
    | {"nodes": 6, "spacing": 0.15, "t60": 0.4, "duration_s": 10, "speakers": [1, 2, 3]}
    | {"rates_hz": (16_000, 44_100, 48_000), "offset_s": 0.5, "drift_ppm": 80, "fan_db": -12}
    | {"layout_error": 0.02, "heading_error_deg": 2},
    "Turns": _SMALL_ROOM
    | {"nodes": 8, "t60": 0.35, "duration_s": 30, "speakers": 4, "turns": True},
}
_WALK = {"nodes": 8, "t60": 0.3, "snr_db": 25, "duration_s": 10, "walkers": 1}
WALKS = {"A walker": _WALK | {"speakers": 1}, "A walker and a talker": _WALK | {"speakers": 2}}
_METHODS = ("dalas", "cooperative", "voting-srp-phat", "oracle-wiener")


def main() -> None:
    """GSS tells people apart by their turns. Where all talk at once, ILRMA takes its place."""
    columns = {
        name: swept(scene, [*_METHODS, "gss" if scene.get("turns") else "ilrma"], SEEDS)
        for name, scene in SCENES.items()
    }
    table(columns, [*LOCATING, line("dalas", "der", 1), *SEPARATING, *TRAFFIC])
    print()
    columns = {name: swept(scene, ["dalas-track"], SEEDS) for name, scene in WALKS.items()}
    decimals = {"count_right": 0, "followed": 0, "error_m": 1, "ring_bytes": 0, "sent_share": 0}
    table(columns, [line("dalas-track", *each) for each in decimals.items()])
