"""Reading speakers off ψ, as the paper does."""

from __future__ import annotations

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.results import Speaker
from dalas_coordinator.scene.layouts.room_layout import on_one_line
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.errors import InputError
from dalas_protocol.geometry import Grid, distances_m
from dalas_protocol.settings import MAX_SPEAKERS

_APART_M = 0.3  # Two mouths are no closer; nearer peaks are one person's.


def cells_above(psi: Floats, threshold: float) -> Ints:
    """(11): the cells where I(p) is 1. Their number is (12)."""
    return np.flatnonzero(psi > threshold)


def highest_peaks(values: Floats, grid: Grid, count: int) -> Ints:
    """The cells of up to `count` positive peaks, highest first, each apart from the others."""
    left, cells = values.copy(), list[int]()
    while len(cells) < count and left.max() > 0:
        cells.append(int(left.argmax()))
        left[distances_m(grid.points_m, grid.points_m[cells[-1:]])[:, 0] < _APART_M] = 0
    return np.array(cells, int)


def detect(session: Session, psi: Floats) -> list[Speaker]:
    """The paper has everyone speak throughout, and says nothing of how sure a position is."""
    settings, grid = session.settings, session.grid
    if session.plan.given:
        return [
            Speaker(
                each.position,
                settings.cell_m / 2**0.5,
                False,
                (session.span_s,),
                each.id,
                name=each.name,
            )
            for each in session.plan.given
        ]
    if settings.speakers != "auto":
        cells = highest_peaks(psi, grid, settings.speakers)
    else:
        cells = cells_above(psi, settings.threshold)
        if len(cells) > MAX_SPEAKERS:
            raise InputError(
                f"threshold = {settings.threshold:g} passes {len(cells)} cells; "
                f"the limit is {MAX_SPEAKERS} speakers"
            )
        if not len(cells):
            session.notes.append(
                f"No cell passed threshold = {settings.threshold:g}: the highest weight was "
                f"{psi.max():.3f}. Lower the threshold, give the number of speakers, or use the "
                "robust preset."
            )
    ambiguous = on_one_line(np.array([node.mics_m for node in session.nodes]))
    return [
        Speaker((x, y, z), settings.cell_m / 2**0.5, ambiguous, (session.span_s,))
        for x, y, z in grid.points_m[cells].tolist()
    ]
