"""Pairs the people found with the true ones. The report and the scorer both use it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dalas_coordinator.scene.turns import within
from dalas_dsp.arrays import Floats

RADIUS_M = 0.5  # An estimate this near a true person on the floor plan can be them.
ENOUGH_SHARE = 0.3  # Of someone's speech. An estimate that has this much can be them anywhere.
_MOMENTS = 1000  # Speech is sampled this many times, so shares are exact to 0.1%.


@dataclass(frozen=True, eq=False)
class Presence:
    """Where someone was and when they spoke.

    `path` has rows of (t_s, x, y, z); one row is a fixed position. `turns_s` has rows of
    (start, end), and none if they are not known.
    """

    path: Floats
    turns_s: Floats

    def at(self, times_s: Floats) -> Floats:
        """(time, 3)."""
        return positions_at(self.path, times_s)

    @cached_property
    def moments_s(self) -> Floats:
        """Times spread evenly over their speech or, if that is not known, those of the path."""
        if not len(self.turns_s):
            return self.path[:, 0]
        ends_s = np.cumsum(self.turns_s[:, 1] - self.turns_s[:, 0])
        spoken_s = (np.arange(_MOMENTS) + 0.5) / _MOMENTS * ends_s[-1]
        turn = np.searchsorted(ends_s, spoken_s)
        return np.asarray(self.turns_s[turn, 1] - (ends_s[turn] - spoken_s))

    @cached_property
    def usual_m(self) -> Floats:
        """Where they mostly spoke: the median of each coordinate."""
        return np.asarray(np.median(self.at(self.moments_s), axis=0))

    def roams(self, radius_m: float) -> bool:
        """Whether they spoke from places further apart than the radius."""
        return bool(np.hypot(*np.ptp(self.at(self.moments_s), axis=0)[:2]) > radius_m)


def positions_at(path: Floats, times_s: Floats) -> Floats:
    """(time, 3), interpolated between rows of (t_s, x, y, z)."""
    return np.column_stack([np.interp(times_s, path[:, 0], x) for x in path.T[1:]])


def offsets_m(true: Presence, found: Presence, times_s: Floats) -> tuple[Floats, Floats]:
    """Floor-plan and height errors at these times."""
    x, y, z = (found.at(times_s) - true.at(times_s)).T
    return np.hypot(x, y), np.abs(z)


def errors_m(true: Presence, found: Presence, radius_m: float) -> tuple[float, float]:
    """Floor-plan and height error: the median over the estimate's path, or else over its turns.

    A bare position says nothing of time, so someone who roams is judged where they pass closest.
    """
    if len(found.path) == 1 and not len(found.turns_s):
        across, up = offsets_m(true, found, true.moments_s)
        if true.roams(radius_m):
            return float(across.min()), float(up.min())
    else:
        times_s = found.path[:, 0] if len(found.path) > 1 else found.moments_s
        across, up = offsets_m(true, found, times_s)
    return float(np.median(across)), float(np.median(up))


def match_people(
    truth: Sequence[Presence], found: Sequence[Presence], radius_m: float = RADIUS_M
) -> dict[int, int]:
    """For each true person who was found, the index of their estimate.

    The Hungarian method makes as many pairs as can be, and of those the cheapest. A pair must lie
    within the radius, and costs its error. Someone who roams has no one place, so they also pair
    with an estimate that has enough of what they say alone, and their speech that it lacks adds
    to the cost.
    """
    if not (truth and found):
        return {}
    from scipy.optimize import linear_sum_assignment  # Slow to load, and most reports lack a truth.

    radii = np.array([[errors_m(a, b, radius_m)[0] for b in found] for a in truth]) / radius_m
    allowed, costs = radii <= 1, np.minimum(radii, 1)
    for row, true in enumerate(truth):
        if len(true.turns_s) and true.roams(radius_m):
            alone = sum(within(other.turns_s, true.moments_s) for other in truth) == 1
            shared = np.array([within(one.turns_s, true.moments_s) for one in found])
            allowed[row] |= (shared & alone).mean(1) >= ENOUGH_SHARE
            costs[row] = (costs[row] + 2 * (1 - shared.mean(1))) / 3
    rows, columns = linear_sum_assignment(np.where(allowed, costs, len(truth) + 1))
    return {int(a): int(b) for a, b in zip(rows, columns, strict=True) if allowed[a, b]}
