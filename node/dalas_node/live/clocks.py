"""The offset between two clocks, from readings that delays can only make too great."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

_DRIFT_POINTS = 32  # One for each window.
_LEAST_POINTS = 4


class LeastDelay:
    """A minimum filter over the last `window_s`, as in NTP. It follows the clocks as they drift.

    One thread adds readings. Any may read `offset_s`, which has a value once this is true.
    """

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._rising: deque[tuple[float, float]] = deque()  # Times and readings, the least first.
        self._points: deque[tuple[float, float]] = deque(maxlen=_DRIFT_POINTS)
        self._next_point_s = -math.inf
        self.offset_s = math.nan
        self.drift: float | None = None  # The offset's slope, once that can be told.

    def __bool__(self) -> bool:
        return not math.isnan(self.offset_s)

    def add(self, time_s: float, reading_s: float) -> None:
        rising = self._rising
        while rising and rising[-1][1] >= reading_s:
            rising.pop()
        rising.append((time_s, reading_s))
        while rising[0][0] < time_s - self._window_s:
            rising.popleft()
        self.offset_s = rising[0][1]
        if time_s >= self._next_point_s:
            self._next_point_s = time_s + self._window_s
            self._points.append(rising[0])
            if len(self._points) > _LEAST_POINTS:
                self.drift = _theil_sen(list(self._points)[1:])


def _theil_sen(points: list[tuple[float, float]]) -> float:
    """The median slope between any two points, which a step or an outlier does not bend."""
    times_s, values_s = (np.subtract.outer(each, each) for each in np.transpose(points))
    return float(np.median(values_s[times_s > 0] / times_s[times_s > 0]))
