"""A position by robust least squares on a signature, how sure it is, and whether it is unique."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.layouts.room_layout import RoomLayout, on_one_line
from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import Point

_STEPS = 4
_STRIDE_M = 0.3  # A prior on the move from the start, which holds it where the TDOAs say nothing.
_OUTLIER_SIGMAS = 2.5  # No baseline pulls harder than one that is this far out.
USUAL_LAXITY = 4.0  # Layouts are seldom careful: 2 cm and 2 degrees out, until residuals tell.
_MOST_LAXITY = 25.0  # 5 cm and 4 degrees. A device that is further out is a fault, not an error.
_UNKNOWNS = 2.5  # Of a position: its height is half known.
_LEAST_SPARE = 2.0
_ABSORBED = 2.0  # A position bends to the nearest baselines, which hides half of their errors.
_MEDIAN_SQUARE = 0.455  # Of a standard Gaussian.
_ECHO_BIAS_M = 0.001  # Floor and ceiling bend every TDOA alike, which no residual shows.
_ELSEWHERE_M = 1.0  # A position is ambiguous if, with this chance, it is this far out.
_DOUBT = 0.1


@dataclass(frozen=True)
class Fix:
    """`uncertainty_m` is the expected rms error on the floor plan. None is what is not known."""

    position: Point | None = None
    uncertainty_m: float | None = None
    ambiguous: bool = False
    azimuth_deg: float | None = None

    @classmethod
    def at(cls, position_m: Floats, uncertainty_m: float, ambiguous: bool) -> Fix:
        x, y, z = position_m.tolist()
        return cls((x, y, z), uncertainty_m, ambiguous)


@dataclass(frozen=True)
class Cells:
    """The places (cell, 3) at which a mouth may be, and their TDOAs (cell, baseline)."""

    layout: RoomLayout
    points_m: Floats
    tdoas_m: Floats
    cell_m: float


class _Equations:
    """The TDOAs (row, baseline) linearised at positions (row, 3), with Cauchy weights."""

    def __init__(
        self,
        tdoas_m: Floats,
        variances_m2: Floats,
        positions_m: Floats,
        layout: Layout,
        laxity: float,
    ) -> None:
        self.jacobians = layout.jacobians(positions_m)
        self.residuals_m = tdoas_m - layout.tdoas_m(positions_m)
        self.variances_m2 = variances_m2 + laxity * layout.tape_variances_m2(self.jacobians)
        self.weights = 1 / (self.variances_m2 + (self.residuals_m / _OUTLIER_SIGMAS) ** 2)
        weighted = self.jacobians * self.weights[..., None]
        self.information = weighted.swapaxes(1, 2) @ self.jacobians
        self.pull = (weighted * self.residuals_m[..., None]).sum(axis=1)


def fitted_m(
    tdoas_m: Floats,
    variances_m2: Floats,
    starts_m: Floats,
    layout: Layout,
    laxity: float = USUAL_LAXITY,
) -> Floats:
    """(E12): positions (row, 3) by Gauss-Newton. One that starts on the table may stay there."""
    low_m, high_m = layout.mouths_m
    on_table, centres_m, positions_m = starts_m[:, -1] < low_m, starts_m.copy(), starts_m
    centres_m[~on_table, -1] = (low_m + high_m) / 2
    prior = _precisions(layout, _STRIDE_M)
    for _ in range(_STEPS):
        fit = _Equations(tdoas_m, variances_m2, positions_m, layout, laxity)
        pull = fit.pull + prior * (centres_m - positions_m)
        steps_m = np.linalg.solve(fit.information + np.diag(prior), pull[..., None])[..., 0]
        positions_m = layout.inside(
            positions_m + steps_m, np.where(on_table, layout.table_m, low_m)
        )
    return positions_m


def covariances_m2(
    tdoas_m: Floats, variances_m2: Floats, positions_m: Floats, layout: Layout, laxity: float
) -> Floats:
    """(row, axis, axis): of fitted positions on the plan."""
    information = _Equations(tdoas_m, variances_m2, positions_m, layout, laxity).information
    prior = _precisions(layout, layout.size_m / 12**0.5)
    return np.asarray(np.linalg.inv(information + np.diag(prior))[:, :-1, :-1])


def laxity_of(
    tdoas_m: Floats, variances_m2: Floats, starts_m: Floats, layout: Layout
) -> float | None:
    """The a-posteriori variance factor: how many times a careful layout's variance this one has.

    It is the least factor that explains the median residual, which echoes cannot move. Without
    enough baselines to leave residuals, it is None.
    """
    heard = np.isfinite(variances_m2)
    spare = np.maximum(heard.sum(axis=1) - _UNKNOWNS, 0)
    if spare.sum() < _LEAST_SPARE:
        return None
    positions_m = fitted_m(tdoas_m, variances_m2, starts_m, layout)
    squares_m2 = ((tdoas_m - layout.tdoas_m(positions_m)) ** 2)[heard] * heard.sum() / spare.sum()
    tape_m2 = layout.tape_variances_m2(layout.jacobians(positions_m))[heard]
    factors = (squares_m2 / _MEDIAN_SQUARE - variances_m2[heard] - _ECHO_BIAS_M**2) / tape_m2
    return float(np.clip(_ABSORBED * np.median(factors), 0, _MOST_LAXITY))


def fix(tdoas_m: Floats, variances_m2: Floats, start_m: Floats, cells: Cells, laxity: float) -> Fix:
    """The position of one signature (baseline,), with all the places that sound much the same."""
    layout, signature = cells.layout, (tdoas_m[None], variances_m2[None] + _ECHO_BIAS_M**2)
    # A high laxity may come from echoes, which must still count as outliers in the fit.
    position_m = fitted_m(*signature, start_m[None], layout, min(laxity, USUAL_LAXITY))
    fit = _Equations(*signature, position_m, layout, laxity)
    slope = np.median(np.linalg.norm(fit.jacobians[0], axis=1))
    near_m2 = np.trace(covariances_m2(*signature, position_m, layout, laxity)[0])
    near_m2 += (_ECHO_BIAS_M / max(slope, _ECHO_BIAS_M)) ** 2

    # The linearised fit misses a mirror image, and the far end of a bearing. The grid shows both.
    cell_m2 = (fit.jacobians[0] ** 2).sum(axis=1) * cells.cell_m**2 / 12
    sigmas2 = (cells.tdoas_m - tdoas_m) ** 2 / (fit.variances_m2[0] + cell_m2)
    misfits = _OUTLIER_SIGMAS**2 * np.log(1 + sigmas2 / _OUTLIER_SIGMAS**2).sum(axis=1)
    chances = np.exp((misfits.min() - misfits) / 2)
    chances /= chances.sum()
    ranges_m = np.linalg.norm(cells.points_m[:, :2] - position_m[:, :2], axis=1)
    far = ranges_m > _ELSEWHERE_M
    uncertainty_m = float(np.sqrt(max(near_m2, chances[far] @ ranges_m[far] ** 2)))
    doubtful = chances[far].sum() > _DOUBT or uncertainty_m > _ELSEWHERE_M
    return Fix.at(position_m[0], uncertainty_m, bool(doubtful) or on_one_line(layout.mics_m))


def _precisions(layout: Layout, plan_m: float) -> Floats:
    low_m, high_m = layout.mouths_m
    return np.append([plan_m**-2] * (layout.coordinates - 1), 12 / (high_m - low_m) ** 2)
