"""The paper's Table 1 beside ours."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

import dalas
from benchmarks.meter import header, row
from dalas_sim.options import scene_options
from dalas_sim.scoring import SpeakerScore

CASES = ("distant", "close")
PUBLISHED = {"SIR in": (9, 14, -1, 4), "SIR out": (19, 17, 19, 20)}
ROOMS = {"Sabine's 0.15 s": {"sabine_t60": 0.15}, "Measured 0.15 s": {"t60": 0.15}}
# No cell reaches the paper's threshold, so its preset is told the count.
PRESETS = {"paper": {"preset": "paper", "speakers": 2}, "robust": {}}
SHIFTS_M = {"on the grid": (0, 0, 0), "4 cm off it": (0.03, 0.025, 0)}
_FIGURES = {"SIR": "sir_{}_db", "SDR": "sdr_{}_db"}

Columns = list[list[SpeakerScore]]  # For each case and speaker, a score for each seed.


def main(seeds: Sequence[int] = range(10, 20)) -> None:
    """Seeds change what is said. Means are over the scenes in which a voice was delivered."""
    header("dB", [f"{case}, {who}" for case in CASES for who in ("man", "woman")])
    for name, values in PUBLISHED.items():
        row(f"Published: {name}", map(str, values))
    for name, room in ROOMS.items():
        scored = {place: _scored(room, shift_m, seeds) for place, shift_m in SHIFTS_M.items()}
        row(f"**{name}**", [""] * 4)
        _rows("Nearest microphone", scored["on the grid"]["robust"], "in")
        for preset, place in product(PRESETS, SHIFTS_M):
            _rows(f"`{preset}`, {place}", scored[place][preset], "out")


def _scored(
    room: dict[str, float], shift_m: Sequence[float], seeds: Sequence[int]
) -> dict[str, Columns]:
    columns: dict[str, Columns] = {preset: [] for preset in PRESETS}
    for case in CASES:
        at = np.add(scene_options({"scene": f"paper-{case}"}).at, shift_m)
        scenes = [dalas.simulate(at=at, seed=seed, **room) for seed in seeds]
        for preset, options in PRESETS.items():
            scores = [dalas.score(dalas.run(scene.network, **options), scene) for scene in scenes]
            columns[preset] += [[score.speakers[who] for score in scores] for who in (0, 1)]
    return columns


def _rows(heading: str, columns: Columns, side: str) -> None:
    for name, figure in _FIGURES.items():
        row(f"{heading}: {name}", [_mean(column, figure.format(side)) for column in columns])


def _mean(scores: list[SpeakerScore], figure: str) -> str:
    values = [value for score in scores if (value := getattr(score, figure)) is not None]
    text = f"{np.mean(values):.1f}" if values else "no voice"
    return text + f" ({len(values)} of {len(scores)})" * (0 < len(values) < len(scores))
