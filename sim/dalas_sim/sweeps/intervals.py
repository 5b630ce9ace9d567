"""The mean over seeds, and its confidence interval."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from dalas_sim.sweeps.quantities import metric_quantity

CONFIDENCE = 0.95


def interval(values: list[float], metric: str) -> dict[str, float | None]:
    """Student's interval for a mean, or Wilson's for a share of scenes, which stays honest at 0
    and 1. It is cut to the metric's range, in which the true mean must lie."""
    n, mean, level = len(values), float(np.mean(values)), (1 + CONFIDENCE) / 2
    if metric == "count_right":
        pull = float(special.ndtri(level)) ** 2 / n
        centre = (mean + pull / 2) / (1 + pull)
        half = math.sqrt(pull * (mean * (1 - mean) + pull / 4)) / (1 + pull)
    elif n > 1:
        centre = mean
        half = float(special.stdtrit(n - 1, level) * np.std(values, ddof=1)) / math.sqrt(n)
    else:
        return {"mean": mean, "low": None, "high": None}
    quantity = metric_quantity(metric)
    low, high = np.clip([centre - half, centre + half], quantity.low, quantity.high).tolist()
    return {"mean": mean, "low": min(low, mean), "high": max(high, mean)}
