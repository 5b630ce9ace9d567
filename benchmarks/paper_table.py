"""The paper's Table 1 beside ours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np

import dalas
from benchmarks.meter import header, row
from dalas_protocol.geometry import distances_m
from dalas_sim.options import scene_options

CASES = ("distant", "close")
PUBLISHED = {"SIR in": (9, 14, -1, 4), "SIR out": (19, 17, 19, 20)}
ROOMS = {"Sabine's 0.15 s": {"sabine_t60": 0.15}, "Measured 0.15 s": {"t60": 0.15}}
# A cell seldom reaches the paper's threshold, so its preset is told the count.
PRESETS = {"paper": {"preset": "paper", "speakers": 2}, "robust": {}}
SHIFTS_M = {"on the grid": (0, 0, 0), "4 cm off it": (0.03, 0.025, 0)}
_FIGURES = {"SIR": "sir_{}_db", "SDR": "sdr_{}_db"}

Figures = dict[str, Any]
Columns = list[list[Figures]]  # For each case and speaker, the figures of each seed.


def main(seeds: Sequence[int] = range(10, 20)) -> None:
    """Seeds change what is said. Means are over the scenes in which a voice was delivered."""
    header("dB", [f"{case}, {who}" for case in CASES for who in ("man", "woman")])
    for name, values in PUBLISHED.items():
        row(f"Published: {name}", map(str, values))
    for name, room in ROOMS.items():
        scored = {place: _scored(room, shift_m, seeds) for place, shift_m in SHIFTS_M.items()}
        row(f"**{name}**", [""] * 4)
        _rows("Nearest microphone", scored["on the grid"]["robust"], "in")
        weights = [_mean(column, "psi", 3) for column in scored["on the grid"]["paper"]]
        row("`paper`, on the grid: ψ of their cell (not in dB)", weights)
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
            scores = [_figures(dalas.run(scene.network, **options), scene) for scene in scenes]
            columns[preset] += [[score[who] for score in scores] for who in (0, 1)]
    return columns


def _figures(result: dalas.Result, scene: dalas.Scene) -> list[Figures]:
    """Each true speaker's scores, and the weight of the cell that they stand in."""
    cells = distances_m(scene.truth.positions_m, result.grid.points_m).argmin(-1)
    own = zip(dalas.score(result, scene).speakers, result.psi.ravel()[cells], strict=True)
    return [asdict(score) | {"psi": psi} for score, psi in own]


def _rows(heading: str, columns: Columns, side: str) -> None:
    for name, figure in _FIGURES.items():
        row(f"{heading}: {name}", [_mean(column, figure.format(side)) for column in columns])


def _mean(scores: list[Figures], figure: str, decimals: int = 1) -> str:
    values = [value for score in scores if (value := score[figure]) is not None]
    text = f"{np.mean(values):.{decimals}f}" if values else "no voice"
    return text + f" ({len(values)} of {len(scores)})" * (0 < len(values) < len(scores))
