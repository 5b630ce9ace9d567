"""Refines each device's place and heading from the signatures of clear sources.

The tape measure is the prior. How careful it was is learnt too, so an exact layout stays as it is.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dalas_coordinator.scene.calibration.bundle import (
    CLEAR_PROOF,
    ECHO_M,
    HEADING,
    KNOWN,
    LEAST_HEARD,
    POSE,
    SAME_PLACE_M,
    Bundle,
    Rig,
    Signatures,
)
from dalas_coordinator.scene.deaths import proof
from dalas_coordinator.scene.layouts.fitting import laxity_of
from dalas_coordinator.scene.layouts.room_layout import TAPE_ERRORS, RoomLayout
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import distances_m

_MOST_SIGNATURES = 150  # The latest count. More would only repeat the same places.
_LEAST_PLACES = 3.5  # With fewer, a correction follows the echoes of each.
_EXACT = 2.5  # Echoes alone can give a laxity of this much.
_STEPS = 6


class PoseFit:
    """`layout` is the best guess so far, which starts as the one that was given."""

    def __init__(self, layout: RoomLayout) -> None:
        self._given = self.layout = layout
        self._rows = np.zeros((0, 3 + 2 * len(layout)))  # Position, TDOAs and their variances.

    def update(self, sources: Sequence[Source]) -> None:
        clear = (s for s in sources if proof(s) > CLEAR_PROOF)
        rows = np.vstack(
            [self._rows, *(np.hstack([s.positions_m, s.tdoas_m, s.variances_m2]) for s in clear)]
        )
        heard = np.isfinite(rows[:, -len(self.layout) :]).sum(axis=1)
        self._rows = rows[heard >= LEAST_HEARD][-_MOST_SIGNATURES:]
        positions_m, tdoas_m, variances_m2 = np.split(self._rows, [3, 3 + len(self.layout)], axis=1)
        laxity = laxity_of(tdoas_m, variances_m2 + ECHO_M**2, positions_m, self._given) or 0
        self.layout = self._given
        if laxity > _EXACT and _shares(positions_m).sum() >= _LEAST_PLACES:
            self.layout = _adjusted(self._given, positions_m, tdoas_m, variances_m2, laxity)


def _adjusted(
    given: RoomLayout, positions_m: Floats, tdoas_m: Floats, variances_m2: Floats, laxity: float
) -> RoomLayout:
    """With each device's x, y and heading fitted. Its height stays, and it has no bridges."""
    firsts = [rows.start for rows in given.baselines_of.values()]
    means = np.pad(given.centres_m[firsts], [(0, 0), (0, POSE - 3)])
    sigmas, free = np.full_like(means, KNOWN), [0, 1, HEADING]
    sigmas[:, free] = laxity**0.5 * TAPE_ERRORS
    arms_m = given.mics_m - given.centres_m[:, None]
    rig = Rig(np.column_stack([given.owners] * 2), arms_m, means, sigmas)
    spoken = positions_m[:, 2] >= given.mouths_m[0]
    heard = Signatures(tdoas_m, variances_m2, _shares(positions_m), positions_m, spoken * 1.0)
    bundle = Bundle(rig, heard, given.mouths_m, given.table_m)
    poses, _ = bundle.adjusted(means, positions_m, sigmas[0, HEADING] / 2 ** np.arange(_STEPS))
    return given.corrected((poses - means)[:, free])


def _shares(positions_m: Floats) -> Floats:
    """(row,): the signatures from one place share one vote."""
    return np.asarray(1 / (distances_m(positions_m, positions_m) < SAME_PLACE_M).sum(axis=1))
