"""How well dalas and the baselines count, locate, separate and follow, on simulated scenes."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import mean, median
from typing import Any

import dalas
from benchmarks.meter import header, row

SEEDS = list(range(100, 105))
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
    "Meeting": _SMALL_ROOM
    | {"nodes": 8, "t60": 0.35, "duration_s": 60, "speakers": 4, "turns": True},
}
WALKS = {"nodes": 8, "t60": 0.3, "snr_db": 25, "duration_s": 10, "walkers": 1, "speakers": [1, 2]}


def cooperative(scene: dalas.Scene) -> dalas.Result:
    return dalas.run(scene.network, separation="cooperative")


def figure(rows: Sequence[Any], method: str, metric: str, form: str, scale: float = 1) -> str:
    values = [r[metric] for r in rows if r["method"] == method and r.get(metric) is not None]
    return format(scale * (median if metric == "error_m" else mean)(values), form) if values else ""


def swept(
    scene: dict[str, Any], methods: list[str], seeds: Sequence[int] = SEEDS, **own: Any
) -> Sequence[Any]:
    spec = {"seeds": list(seeds), "scene": scene, "methods": methods}
    sweep = dalas.sweep(spec, methods=own, progress=False)
    if sweep.failed:
        raise dalas.RunError(sweep.failed[0]["error"])
    return sweep.rows


def main() -> None:
    methods = ["dalas", "srp-phat", "ilrma", "auxiva", "oracle-mask"]
    sweeps = [swept(scene, methods, cooperative=cooperative) for scene in SCENES.values()]
    header("", list(SCENES))
    row("Scenes", [str(len(rows) // (len(methods) + 1)) for rows in sweeps])
    for heading, *what in (
        ("Count right", "dalas", "count_right", ".0%"),
        ("SRP-PHAT, told the count", "srp-phat", "count_right", ".0%"),
        ("Median error, cm", "dalas", "error_m", ".1f", 100),
        ("SRP-PHAT", "srp-phat", "error_m", ".1f", 100),
        ("Diarization error", "dalas", "der", ".1%"),
        ("SDR gain, dB: local", "dalas", "sdr_gain_db", ".1f"),
        ("cooperative", "cooperative", "sdr_gain_db", ".1f"),
        ("ILRMA", "ilrma", "sdr_gain_db", ".1f"),
        ("AuxIVA", "auxiva", "sdr_gain_db", ".1f"),
        ("oracle mask", "oracle-mask", "sdr_gain_db", ".1f"),
        ("STOI gain: local", "dalas", "stoi_gain", ".2f"),
        ("cooperative", "cooperative", "stoi_gain", ".2f"),
        ("Ring, kB", "dalas", "ring_bytes", ".0f", 1e-3),
        ("Control, kB", "dalas", "control_bytes", ".0f", 1e-3),
        ("Audio, kB: local", "dalas", "audio_bytes", ".0f", 1e-3),
        ("cooperative", "cooperative", "audio_bytes", ".0f", 1e-3),
    ):
        row(heading, [figure(rows, *what) for rows in sweeps])
    rows = swept(WALKS, ["dalas-track"])
    print(
        f"\nTracking, over {len(rows)} scenes: "
        f"count right in {figure(rows, 'dalas-track', 'count_right', '.0%')}, "
        f"{figure(rows, 'dalas-track', 'followed', '.0%')} of speech followed, "
        f"median error {figure(rows, 'dalas-track', 'error_m', '.1f', 100)} cm, "
        f"{figure(rows, 'dalas-track', 'ring_bytes', '.0f', 1e-3)} kB on the ring."
    )
