"""What a sweep found: tidy rows, and their means with confidence intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dalas_dsp.errors import InputError
from dalas_dsp.folders import new_folder
from dalas_dsp.outputs import SWEEP
from dalas_protocol.validation import unknown
from dalas_sim.sweeps.intervals import interval
from dalas_sim.sweeps.quantities import axis_quantity
from dalas_sim.sweeps.rows import Row, write_csv
from dalas_sim.sweeps.spec import axis_named
from dalas_sim.sweeps.versions import COLUMN, code_version

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Sweep:
    """`rows` has one entry per scene, setting and method; `pandas.DataFrame(rows)` takes it.

    `axes` names the columns that the spec varies, and `metrics` those that were measured. `x` is
    the axis that the spec chose for plots.
    """

    rows: tuple[Row, ...] = field(repr=False)
    axes: tuple[str, ...]
    metrics: tuple[str, ...]
    x: str | None = None
    t60_is_sabines: bool = field(default=False, repr=False)

    @property
    def failed(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row["status"] != "ok")

    @cached_property
    def versions(self) -> tuple[str, ...]:
        """Of the code that made the rows."""
        return tuple(sorted({row[COLUMN] for row in self.rows}))

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if others := [each for each in self.versions if each != code_version()]:
            share = "Some" if len(self.versions) > 1 else "All"
            apart = " Their means are kept apart." * (len(self.versions) > 1)
            notes.append(
                f"{share} rows were made by dalas {' and '.join(others)}; this is {code_version()}."
                f"{apart} To run them again, use --force."
            )
        if self.t60_is_sabines:
            notes.append(
                "This folder was begun when t60 was Sabine's value, and all its rows keep that "
                "meaning. Rename it sabine_t60 in the spec; in a new folder, or with --force, "
                "t60 is what the room measures."
            )
        return tuple(notes)

    @cached_property
    def summary(self) -> tuple[Row, ...]:
        """Per point, method and metric: the `mean` of `n` seeds, within `low` to `high`.

        No mean spans two versions of the code. If there are several, `method` names them.
        """
        keys = (*self.axes, "method")
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            if len(self.versions) > 1:
                row = {**row, "method": f"{row['method']} ({row[COLUMN]})"}
            groups.setdefault(repr([row[key] for key in keys]), []).append(row)
        return tuple(
            {key: rows[0][key] for key in keys}
            | {"metric": metric, "n": len(values), "failed": sum(r["status"] != "ok" for r in rows)}
            | interval(values, metric)
            for rows in groups.values()
            for metric in self.metrics
            if (values := [row[metric] for row in rows if row[metric] is not None])
        )

    def figure(self, metric: str, x: str | None = None) -> Figure:
        """A matplotlib figure of one metric; its `savefig` writes SVG, PDF or PNG.

        `x` is one of `axes`, such as "t60" or "scene.t60", or "method".
        """
        from dalas_sim.sweeps.plots import metric_figure

        if metric not in self.metrics:
            raise InputError(unknown("metric", metric, self.metrics))
        axes = {key: axis_quantity(key) for key in ("method", *self.axes)}
        if self.t60_is_sabines and "scene.t60" in axes:
            axes["scene.t60"] = axis_quantity("scene.sabine_t60")
        return metric_figure(self.summary, axes, metric, axis_named(x, self.axes) if x else self.x)

    def write(self, folder: Path) -> None:
        """results.csv, summary.csv and plots/, in place of earlier ones. Other files are kept."""
        from dalas_sim.sweeps.plots import plotted

        with new_folder(folder, SWEEP, force=True) as staged:
            write_csv(staged / "results.csv", self.rows)
            write_csv(staged / "summary.csv", self.summary)
            (staged / "plots").mkdir()
            for metric, name in plotted(self.metrics).items():
                self.figure(metric).savefig(staged / "plots" / f"{name}.png", dpi=300)

    def _repr_html_(self) -> str:
        from dalas_coordinator.output.notebook import html
        from dalas_sim.sweeps.summary_table import summary_table

        lines = [f"Means over the seeds, from {len(self.rows):,} rows.", *self.notes]
        if failed := self.failed:
            lines.append(f"{len(failed)} failed; the first: {failed[0]['error']}")
        return html([summary_table(self), *lines])


def tabulate(rows: Sequence[Row], axes: tuple[str, ...]) -> Sweep:
    """Give all rows the same columns, without the metrics that none has."""
    labels = (*axes, "method", "seed", "status", "error")
    names = dict.fromkeys(name for row in rows for name in row if name not in (*labels, COLUMN))
    metrics = tuple(name for name in names if any(row.get(name) is not None for row in rows))
    columns = *labels, *metrics, COLUMN
    return Sweep(tuple({key: row.get(key) for key in columns} for row in rows), axes, metrics)
