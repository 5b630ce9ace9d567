"""Births in a measured room: the hypotheses are the cells of a grid."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dalas_coordinator.scene.layouts.room_layout import RoomLayout
from dalas_coordinator.scene.search.grid_trails import grid_trails
from dalas_coordinator.scene.search.space import OWN_M, SourceSpace, Trail, plan_gaps_m, tempered
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.baseline import COARSE_LAGS, LAG_M, lag_reach
from dalas_protocol.geometry import Grid, distances_m

_MOST_CELLS = 8000  # In one layer. Positions are refined off the grid, so more would add only time.
_LAYER_M = 0.21
_MOST_LAYERS = 4
_BLURS_M = np.array([0.005, 0.01, 0.018])  # A cell takes the one nearest its own spread of TDOAs.
_HEADING_BLUR_RAD = 0.02
# The width of a peak of speech. A blur lowers the peak, and is scaled up to make good half of that.
_PEAK_M = 0.015
_STEP_M = 0.0045  # Between the lags of a blurred curve.
_TABLE_DOUBT = 0.06  # A source must score this share more to be put below the lowest mouth.
_ZOOM_STEPS_M = (0.05, 0.015)
_ZOOM_BOX = np.stack(np.meshgrid(*[np.arange(-2, 3)] * 3), axis=-1).reshape(-1, 3) * [1, 1, 2]
_ELSEWHERE_GAIN = 1.05  # Another place must score this many times more to take a source over.


class GridSpace(SourceSpace):
    """A grid (layer, x, y) over the plan: some layers at mouth height, and one on the table."""

    layout: RoomLayout

    def __init__(self, layout: RoomLayout, cell_m: float) -> None:
        self.layout, room = layout, layout.room
        self.grid = Grid(room, max(cell_m, math.sqrt(math.prod(room.size_m[:2]) / _MOST_CELLS)))
        low_m, high_m = layout.mouths_m
        layers = min(math.ceil((high_m - low_m) / _LAYER_M), _MOST_LAYERS)
        layer_m = (high_m - low_m) / layers
        heights_m = [*(low_m + (np.arange(layers) + 0.5) * layer_m), layout.table_m]
        self.shape = len(heights_m), *self.grid.shape
        self.points_m = np.tile(self.grid.points_m, (len(heights_m), 1)).astype(np.float32)
        self.points_m[:, 2] = np.repeat(heights_m, self.grid.size)
        self.tdoas_m = layout.tdoas_m(self.points_m)

        variances = np.zeros_like(self.tdoas_m).reshape(*self.shape, -1)
        variances += (_HEADING_BLUR_RAD * layout.spacings_m) ** 2
        for axis in np.flatnonzero(np.array(self.shape) > 1):
            variances += np.gradient(self.tdoas_m.reshape(variances.shape), axis=axis) ** 2 / 12
        levels = np.searchsorted(_BLURS_M[1:] * _BLURS_M[:-1], variances.reshape(-1, len(layout)))

        reach = lag_reach(layout.spacings_m.max())
        coarse_m = np.arange(-reach, reach + 1, COARSE_LAGS) * LAG_M
        steps = int(reach * LAG_M / _STEP_M)
        gaps_m = np.arange(-steps, steps + 1) * _STEP_M - coarse_m[:, None, None]
        kernels = np.exp(-0.5 * np.minimum((gaps_m / _BLURS_M[:, None]) ** 2, 60))
        kernels *= (1 + (_BLURS_M[:, None] / _PEAK_M) ** 2) ** 0.25 / kernels.sum(axis=0)
        self._kernels = kernels.reshape(len(coarse_m), -1).T.astype(np.float32, order="C")
        self._middles = (np.arange(len(layout)) * len(_BLURS_M) + levels) * (2 * steps + 1) + steps
        self._offsets = np.rint(self.tdoas_m / _STEP_M).astype(np.int32)
        weights = layout.nearness(self.points_m)
        weights[-self.grid.size :] *= 1 - _TABLE_DOUBT
        self._steering = sparse.csr_array(
            (
                weights.ravel(),
                (self._middles + self._offsets).ravel(),
                np.arange(len(weights) + 1) * len(layout),
            ),
            shape=(len(weights), len(layout) * len(self._kernels)),
        )

    def srp(self, curves: Floats, *, weighted: bool = True) -> Floats:
        """(E10): SRP-PHAT (row, cell) from coarse curves (row, baseline, lag), in standard errors.

        It sums each baseline's tempered curve at the cell's TDOA, weighted by nearness (DiBiase).
        """
        steering = self._steering if weighted else self._steering.sign()
        return np.ascontiguousarray((steering @ self._blurred(curves)).T)

    def votes(self, curves: Floats, cells: Ints) -> Floats:
        """Each baseline's unweighted term of the SRP in `cells` (row, cell), and were it swapped.

        The result is (2, row, cell, baseline).
        """
        blurred, rows = self._blurred(curves), np.arange(len(cells))[:, None, None]
        middles, offsets = self._middles[cells], self._offsets[cells]
        return np.array([blurred[middles + offsets, rows], blurred[middles - offsets, rows]])

    def trails(self, curves: Floats, taken_m: Floats, passes: int) -> Iterator[Trail]:
        srp, points_m = self._free_srp(curves, taken_m), self.points_m.reshape(*self.shape, 3)
        return grid_trails(srp, points_m, self.grid.cell_m, self.layout, passes)

    def peaks(self, curve: Floats, taken_m: Floats, count: int) -> tuple[Floats, Floats]:
        (layers,) = self._free_srp(curve[None], taken_m)
        around = plan = layers.max(axis=0)
        reach = max(round(OWN_M / self.grid.cell_m), 1)
        for _ in plan.shape:
            padded = np.pad(around, [(reach, reach), (0, 0)], mode="edge")
            around = np.max([padded[i : i + len(around)] for i in range(2 * reach + 1)], axis=0).T
        tops = np.flatnonzero((plan == around) & (plan > 0))
        tops = tops[np.argsort(-plan.take(tops))[:count]]
        return self.points_m[layers.argmax(axis=0).take(tops) * plan.size + tops], plan.take(tops)

    def relocated(self, curves: Floats, points_m: Floats) -> Floats:
        """A source may have been born as a mirror image."""
        srp = self.srp(curves[..., ::COARSE_LAGS])
        ranges_m = distances_m(points_m.astype(np.float32), self.points_m)
        near = ranges_m <= np.maximum(ranges_m.min(axis=1, keepdims=True), OWN_M)
        elsewhere = srp.max(axis=1) > _ELSEWHERE_GAIN * srp.max(axis=1, where=near, initial=0)
        return np.where(elsewhere[:, None], self.points_m[srp.argmax(axis=1)], points_m)

    def zoomed(self, curves: Floats, origins_m: Floats, starts_m: Floats) -> Floats:
        layout, points_m, curves = self.layout, starts_m, tempered(curves)
        rows, middle = np.arange(len(curves)), curves.shape[-1] // 2
        firsts = (rows[:, None, None] * len(layout) + np.arange(len(layout))) * curves.shape[-1]
        for step_m in _ZOOM_STEPS_M:
            moves_m = _ZOOM_BOX * step_m * max(self.grid.cell_m / 0.1, 1)
            trials_m = layout.inside(points_m[:, None] + moves_m, layout.table_m)
            lags = (
                np.rint((layout.tdoas_m(trials_m) - origins_m[:, None]) / LAG_M).astype(np.intp)
                + middle
            )
            power = np.einsum("rtb,rb->rt", curves.take(firsts + lags), layout.nearness(points_m))
            power *= 1 - _TABLE_DOUBT * (trials_m[..., 2] < layout.mouths_m[0])
            points_m = trials_m[rows, (power - (moves_m**2).sum(axis=1)).argmax(axis=1)]
        return points_m

    def _free_srp(self, curves: Floats, taken_m: Floats) -> Floats:
        """(row, layer, x, y)."""
        srp = self.srp(curves).reshape(len(curves), *self.shape)
        taken = (plan_gaps_m(self.grid.points_m, taken_m) < OWN_M).any(axis=1)
        srp[..., taken.reshape(self.grid.shape)] = 0
        return srp

    def _blurred(self, curves: Floats) -> Floats:
        """(baseline, blur and lag; row)."""
        rows = np.ascontiguousarray(tempered(curves).transpose(1, 2, 0))
        return np.asarray((self._kernels @ rows).reshape(-1, len(curves)))
