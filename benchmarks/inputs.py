"""The scenes that are timed. They are simulated once, and kept under build/."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import dalas

FOLDER = Path(__file__).parents[1] / "build" / "benchmarks"
SEED = 100
_MEETING = {
    "nodes": 8,
    "speakers": 4,
    "turns": True,
    "room": (7, 5, 3),
    "sabine_t60": 0.35,
    "snr_db": 25,
}
_PHONES = {"scene": "meeting", "nodes": 6, "mics": 1, "told": "nothing", "speakers": 5}
_PHONES |= {"rates_hz": [48_000, 44_100, 16_000], "offset_s": 10, "drift_ppm": 60, "wander_ppm": 1}
_ARRAY = {"scene": "meeting", "nodes": 1, "spacing": 0.2, "told": "nothing", "duration_s": 60}

SCENES: dict[str, dict[str, Any]] = {
    "4 s": {},
    "3 nodes": {"nodes": 3},
    "64 nodes": {"nodes": 64, "spacing": 0.2},
    "48 kHz": {"rates_hz": [48_000]},
    "20 m room": {"room": (20, 20, 4), "sabine_t60": 0.5, "nodes": 24, "speakers": 3},
    "1 min": _MEETING | {"duration_s": 60},
    "10 min": _MEETING | {"duration_s": 600},
    "six phones, 1 min": _PHONES | {"duration_s": 60},
    "six phones, 60 min": _PHONES | {"duration_s": 3600},
    **{f"{count} microphones, 1 min": _ARRAY | {"mics": count} for count in (4, 8, 16)},
    "6 nodes": {"nodes": 6, "spacing": 0.2},
    "60 nodes": {"nodes": 60, "spacing": 0.2},
}


def network_of(name: str) -> Path:
    folder = FOLDER / name.replace(" ", "-")
    if not folder.exists():
        dalas.simulate(seed=SEED, **SCENES[name]).write(folder)
    return folder / "network.toml"
