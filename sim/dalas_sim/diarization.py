"""The diarization error rate."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from dalas_coordinator.scene.turns import within
from dalas_sim.truth import Turns

COLLAR_S = 0.25


def diarization_error(truth: Turns, found: Turns) -> float | None:
    """Missed, false and confused speaker time over true speaker time, under the best relabelling.

    Overlapped speech is scored, and COLLAR_S either side of each true boundary is not.
    None if no true speech is left to score.
    """
    boundaries = np.concatenate([[], *(turns.ravel() for turns in truth.values())])
    collars = boundaries[:, None] + [-COLLAR_S, COLLAR_S]
    cuts = np.unique(np.concatenate([collars.ravel(), *(t.ravel() for t in found.values())]))
    middles_s = (cuts[1:] + cuts[:-1]) / 2
    lengths_s = np.diff(cuts) * ~within(collars, middles_s)
    true, said = (
        np.reshape([within(t, middles_s) for t in turns.values()], (len(turns), len(middles_s)))
        for turns in (truth, found)
    )
    if not (speech_s := true.sum(0) @ lengths_s):
        return None
    shared_s = (true * lengths_s) @ said.T
    right_s = shared_s[linear_sum_assignment(shared_s, maximize=True)].sum()
    return max(float((np.maximum(true.sum(0), said.sum(0)) @ lengths_s - right_s) / speech_s), 0.0)
