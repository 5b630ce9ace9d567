"""What the estimator learns of a measured layout as it listens: the wiring, and better poses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dalas_coordinator.scene.calibration.poses import PoseFit
from dalas_coordinator.scene.calibration.wiring import Calibration
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.search.grid_space import GridSpace
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats
from dalas_protocol.messages.estimator import Changes

_REBUILD_M = 0.0015  # New poses are used once they change the TDOAs by half a lag.
_SAMPLE_CELLS = 37  # Every so many cells are enough to tell.


class MeasuredRoom:
    def __init__(self, space: GridSpace, cell_m: float) -> None:
        self.space, self._cell_m = space, cell_m
        self.calibration, self._poses = Calibration(space), PoseFit(space.layout)

    def wirings(self, frames: range, curves: Floats) -> list[Changes]:
        """Take in a section's curves (block, baseline, coarse lag), and return its wiring."""
        return self.calibration.update(frames, curves, self.space)

    def adjusted(self, sources: Sequence[Source]) -> GridSpace:
        """Take in a section's sources, and return the space for the next."""
        self._poses.update(sources)
        if self.shift_m(self._poses.layout) > _REBUILD_M:
            self.space = GridSpace(self._poses.layout, self._cell_m)
        return self.space

    def shift_m(self, other: Layout) -> float:
        """The rms difference that another layout makes to the TDOAs in the room."""
        points_m = self.space.points_m[::_SAMPLE_CELLS].astype(float)
        shifts_m = other.tdoas_m(points_m) - self.space.layout.tdoas_m(points_m)
        return float(np.sqrt(np.mean(shifts_m**2)))
