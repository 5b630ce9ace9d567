"""A sweep's means and confidence intervals, drawn."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dalas_sim.sweeps.intervals import CONFIDENCE
from dalas_sim.sweeps.quantities import Quantity, metric_quantity
from dalas_sim.sweeps.rows import Row, as_text

_NOT_PLOTTED = re.compile(
    r"(true_)?count|misses|extras|measured_t60_s|(sir|sdr|stoi)_(in|out)(_db)?"
)
_MAX_PANELS = 16
_MOST_TICKS = 8
_LOG_RATIO = 30  # An x axis whose values span this factor is logarithmic.
_PANEL_IN = 3.4, 2.5  # One column of a journal's page.
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "text.parse_math": False,
}
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers do that in grey.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^vP*X<"


class Plot(Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # Publishers refuse Type 3.
            super().savefig(*args, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(png := io.BytesIO(), format="png", dpi=260)
        return png.getvalue(), {"width": round(130 * self.get_figwidth())}


def plotted(metrics: Iterable[str]) -> dict[str, str]:
    """The metrics worth a plot, each with a file name that is safe and its own."""
    names: dict[str, str] = {}
    for metric in metrics:
        if not _NOT_PLOTTED.fullmatch(metric):
            name = re.sub(r"[^a-z0-9_]+", "-", metric.lower())[:60]
            names[metric] = name if name == metric else f"{name.strip('-')}-{len(names)}"
    return names


def metric_figure(
    summary: Sequence[Row], axes: Mapping[str, Quantity], metric: str, along: str | None
) -> Plot:
    """One of `axes` runs along x, the other scene axes make panels, and the rest make lines.

    Unless `along` names it, the first is the numeric axis with most values.
    """
    rows = [row for row in summary if row["metric"] == metric]

    def split(own: Sequence[Row], keys: Sequence[str]) -> dict[str, list[Row]]:
        return _split(own, {key: axes[key] for key in keys})

    along = along or max(
        axes, key=lambda key: (_numeric(rows, key), key != "method", len(split(rows, [key])))
    )
    across = [key for key in axes if key != along and key.startswith("scene.")]
    if len(split(rows, across)) > _MAX_PANELS:
        across = []
    varied = [key for key in axes if key != along and key not in across]
    panels, lines = split(rows, across), list(split(rows, varied))
    styles = list(split(summary, varied))  # A line looks the same in every figure.
    x_axis, quantity = _XAxis(rows, along, len(lines)), metric_quantity(metric)
    with mpl.rc_context(_STYLE):
        figure, plots = _panels(len(panels))
        handles = {}
        for plot, (title, own) in zip(plots, panels.items(), strict=True):
            for label, points in split(own, varied).items():
                places = [x_axis.place(row, lines.index(label)) for row in points]
                style = styles.index(label)
                handles[label] = _line(plot, places, points, quantity, style, x_axis.numeric)
            x_axis.draw(plot)
            plot.set(title=title, xlabel=axes[along].label, ylabel=quantity.label)
            plot.tick_params(labelleft=True)
            plot.grid(axis="y", alpha=0.3)
        _keep_in_range(plots[0], quantity)
        figure.suptitle(_caption(rows), color="0.35")
        if varied:
            _legend(figure, handles)
    return figure


class _XAxis:
    """Lines stand a little apart on it, so that their intervals do not hide each other."""

    def __init__(self, rows: Sequence[Row], key: str, lines: int) -> None:
        self._key, self._lines, self.numeric = key, lines, _numeric(rows, key)
        self._ticks = {as_text(row[key]): row[key] for row in rows}
        if not self.numeric:
            self._ticks = {text: place for place, text in enumerate(self._ticks)}
        values = np.sort(list(self._ticks.values()))
        self._log = len(values) > 2 and 0 < _LOG_RATIO * values[0] <= values[-1]
        steps = np.diff(np.log(values) if self._log else values) if len(values) > 1 else np.ones(1)
        self._nudge = min(0.015 * steps.sum() if self.numeric else 0.12, 0.5 * steps.min() / lines)

    def place(self, row: Row, line: int) -> float:
        tick = self._ticks[as_text(row[self._key])]
        shift = (line - (self._lines - 1) / 2) * self._nudge
        return float(tick * math.exp(shift) if self._log else tick + shift)

    def draw(self, plot: Axes) -> None:
        if self._log:
            plot.set_xscale("log")
            plot.minorticks_off()
        if not self.numeric:
            plot.set_xlim(-0.5, len(self._ticks) - 0.5)
        if not self.numeric or len(self._ticks) <= _MOST_TICKS:
            plot.set_xticks(list(self._ticks.values()), list(self._ticks))
            if max(map(len, self._ticks)) * len(self._ticks) > 42:
                plot.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
        elif not self._log:
            whole = all(isinstance(tick, int) for tick in self._ticks.values())
            plot.xaxis.set_major_locator(MaxNLocator(6, integer=whole))


def _panels(count: int) -> tuple[Plot, list[Axes]]:
    columns = math.ceil(math.sqrt(count)) if count > 3 else count
    shape = math.ceil(count / columns), columns
    figure = Plot((_PANEL_IN[0] * columns, _PANEL_IN[1] * shape[0]), layout="constrained")
    plots = list(figure.subplots(*shape, sharey=True, squeeze=False).ravel())
    for plot in plots[count:]:
        plot.remove()
    return figure, plots[:count]


def _line(
    plot: Axes, places: list[float], rows: list[Row], quantity: Quantity, style: int, joined: bool
) -> Any:
    order = np.argsort(places)
    values = np.array([(row["mean"], row["low"], row["high"]) for row in rows], float)
    mean, low, high = values[order].T * quantity.scale
    return plot.errorbar(
        np.take(places, order),
        mean,
        np.array([mean - low, high - mean]),
        marker=_MARKERS[style % len(_MARKERS)],
        color=_COLOURS[style % len(_COLOURS)],
        linestyle="-" if joined else "",
        capsize=2,
    )


def _keep_in_range(plot: Axes, quantity: Quantity) -> None:
    """An amount is drawn from zero, and no axis runs past what its quantity can be."""
    bottom, top = plot.get_ylim()
    top = min(top, quantity.high * quantity.scale)
    bottom = 0 if quantity.low == 0 else max(bottom, quantity.low * quantity.scale)
    plot.set_ylim(bottom - 0.03 * (top - bottom), top + 0.03 * (top - bottom))


def _caption(rows: Sequence[Row]) -> str:
    fewest, most = min(row["n"] for row in rows), max(row["n"] for row in rows)
    seeds = f"{fewest} to {most}" if fewest < most else str(most)
    return f"Means of {seeds} seeds, with {CONFIDENCE:.0%} intervals" if most > 1 else "One seed"


def _legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Below the plots, in as many columns as fit. The figure grows to hold it."""
    width_in, height_in = figure.get_size_inches()
    entry_in = 0.55 + 0.062 * max(map(len, handles))
    columns = min(max(int(width_in / entry_in), 1), len(handles))
    lines = math.ceil(len(handles) / columns)
    figure.set_size_inches(max(width_in, entry_in), height_in + 0.17 * lines)
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False
    )


def _numeric(rows: Sequence[Row], key: str) -> bool:
    return all(type(row[key]) in (int, float) for row in rows)


def _split(rows: Sequence[Row], axes: Mapping[str, Quantity]) -> dict[str, list[Row]]:
    """The rows by their values on these axes, in words."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        parts = (
            row[key] if key == "method" else f"{own.name}: {as_text(row[key])} {own.unit}".rstrip()
            for key, own in axes.items()
        )
        groups.setdefault(", ".join(parts), []).append(row)
    return groups
