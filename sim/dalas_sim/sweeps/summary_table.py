"""A sweep's headline means, as a table."""

from __future__ import annotations

import textwrap

from rich.table import Table

from dalas_coordinator.output.tables import table
from dalas_sim.sweeps.quantities import metric_quantity
from dalas_sim.sweeps.results import Sweep
from dalas_sim.sweeps.rows import as_text

_DECIMALS = {  # Of the headline metrics.
    "count_right": 0,
    "error_m": 1,
    "error_deg": 1,
    "map_error_cm": 1,
    "followed": 0,
    "sdr_gain_db": 1,
    "sir_gain_db": 1,
    "stoi_gain": 2,
    "log_likelihood": 4,
    "latency_s": 2,
}


def summary_table(sweep: Sweep) -> Table:
    keys = (*sweep.axes, "method")
    shown = {name: metric_quantity(name) for name in _DECIMALS if name in sweep.metrics}
    points: dict[tuple[str, ...], dict[str, str]] = {}
    for row in sweep.summary:
        cells = points.setdefault(tuple(as_text(row[key]) for key in keys), {})
        if (name := row["metric"]) in shown:
            cells[name] = f"{row['mean'] * shown[name].scale:.{_DECIMALS[name]}f}"
    headings = [key.replace(".", "\n") for key in keys]
    headings += [">" + "\n".join(textwrap.wrap(each.label, 11)) for each in shown.values()]
    rows = ([*point, *(cells.get(name, "") for name in shown)] for point, cells in points.items())
    return table(headings, rows)
