"""Runs methods on kinds of scene, and prints a table with a column for each kind."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from statistics import mean, median
from typing import Any, NamedTuple

import dalas
from benchmarks.meter import header, row
from dalas_sim.sweeps.quantities import metric_quantity
from dalas_sim.sweeps.rows import Row

SEEDS = tuple(range(100, 105))  # No default was tuned on them.
_SEPARATORS = {
    "dalas": "local",
    "cooperative": "cooperative",
    "gss": "GSS",
    "ilrma": "ILRMA",
    "oracle-wiener": "oracle Wiener filter",
}


class Line(NamedTuple):
    """A row of the table: a mean over the scenes, or for position errors a median."""

    heading: str
    method: str
    metric: str
    decimals: int = 0


def line(method: str, metric: str, decimals: int = 0) -> Line:
    return Line(metric_quantity(metric).label, method, metric, decimals)


def _by_method(metric: str, decimals: int, names: Mapping[str, str]) -> list[Line]:
    label = metric_quantity(metric).label
    return [Line(f"{label}: {name}", method, metric, decimals) for method, name in names.items()]


_LOCATORS = {"dalas": "dalas", "voting-srp-phat": "voting SRP-PHAT"}
LOCATING = [*_by_method("count_right", 0, _LOCATORS), *_by_method("error_m", 1, _LOCATORS)]
SEPARATING = [
    *_by_method("sdr_gain_db", 1, _SEPARATORS),
    *_by_method("sir_gain_db", 1, _SEPARATORS),
    *_by_method("stoi_gain", 3, _SEPARATORS),
]
TRAFFIC = [
    line("dalas", "ring_bytes"),
    line("dalas", "control_bytes"),
    *_by_method("audio_bytes", 0, _SEPARATORS),
    *_by_method("sent_share", 0, _SEPARATORS),
]


def cooperative(scene: dalas.Scene) -> dalas.Result:
    return dalas.run(scene.network, separation="cooperative")


def swept(scene: dict[str, Any], methods: Sequence[str], seeds: Sequence[int]) -> Sequence[Row]:
    spec = {"seeds": seeds, "scene": scene, "methods": methods}
    own = {"cooperative": cooperative} if "cooperative" in methods else {}
    sweep = dalas.sweep(spec, methods=own, progress=False)
    if sweep.failed:
        raise dalas.RunError(sweep.failed[0]["error"])
    return sweep.rows


def table(columns: Mapping[str, Sequence[Row]], lines: Iterable[Line]) -> None:
    """Lines that no column has a figure for are left out."""
    header("", list(columns))
    row(
        "Scenes",
        [str(sum(r["method"] == own[0]["method"] for r in own)) for own in columns.values()],
    )
    for each in lines:
        if any(cells := [_cell(own, each) for own in columns.values()]):
            row(each.heading, cells)


def _cell(rows: Sequence[Row], line: Line) -> str:
    own = (each.get(line.metric) for each in rows if each["method"] == line.method)
    if not (values := [value for value in own if value is not None]):
        return ""
    value = (median if line.metric == "error_m" else mean)(values)
    return f"{value * metric_quantity(line.metric).scale:z,.{line.decimals}f}"
