"""Puts labels beside points, clear of each other and of other marks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dalas_coordinator.output.report.drawing import TEXT_PX, XY, Box, Label, text_width
from dalas_dsp.arrays import Floats

_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, -1), (0, 1), (1, -1), (-1, -1), (1, 1), (-1, 1)])


class LabelPlacer:
    """First come, best placed."""

    def __init__(self, bounds: Box) -> None:
        self._bounds = bounds
        self._taken: list[Box] = []

    def avoid(self, point: XY, radius: float) -> None:
        x, y = point
        self._taken.append((x - radius, y - radius, x + radius, y + radius))

    def place(self, label: Label, gap: float, towards: XY, needed: bool) -> list[Label]:
        """The label, moved `gap` clear of its point; nothing if it is not `needed` and no side
        is free. Sides that face `towards` are tried first."""
        lengths = np.hypot(*_DIRECTIONS.T)[:, None]
        order = np.argsort(-(_DIRECTIONS / lengths**2) @ towards, kind="stable")
        half = np.array([text_width(label.text, label.bold), TEXT_PX]) / 2
        shifts = [(_DIRECTIONS * (half + far / lengths))[order] for far in (gap, gap + 6)]
        centres = np.add(label.at, np.vstack(shifts))
        boxes = np.hstack([centres - half, centres + half])
        costs = _overlaps(boxes, np.reshape(self._taken, (-1, 4))).sum(1)
        costs += 10 * (4 * half.prod() - _overlaps(boxes, np.array([self._bounds]))[:, 0])
        best = int(costs.round().argmin())
        if costs[best] > 1 and not needed:
            return []
        self._taken.append(tuple(boxes[best] + (-2, -1, 2, 1)))
        return [replace(label, at=tuple(centres[best]), anchor="middle", halo=True)]


def _overlaps(boxes: Floats, others: Floats) -> Floats:
    """Shared areas, (box, other)."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:])
    sides -= np.maximum(boxes[:, None, :2], others[:, :2])
    return np.asarray(np.maximum(sides, 0).prod(-1))
