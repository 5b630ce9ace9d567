"""Which estimate is which true person: by place where both have one, and else by their speech."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from dalas_coordinator.matching import ENOUGH_SHARE, errors_m, match_people
from dalas_coordinator.scene.turns import within
from dalas_dsp.arrays import Floats
from dalas_sim.truth import Account, Talker, frame_powers

_NEAR_DEG = 20.0  # A bearing this near a true one can be that person's.
_LOUDNESS_FRAME_S = 0.1


def bearing_error_deg(true: Talker, found: Talker) -> float | None:
    if true.azimuth_deg is None or found.azimuth_deg is None:
        return None
    return abs((found.azimuth_deg - true.azimuth_deg + 180) % 360 - 180)


def pair_people(truth: Account, estimate: Account, radius_m: float) -> dict[int, int]:
    """For each true person who was found, the index of their estimate. Both share one frame."""
    rows, columns = (
        [index for index, talker in enumerate(account.speakers) if talker.position]
        for account in (truth, estimate)
    )
    placed = match_people(
        [truth.presence(truth.speakers[row]) for row in rows],
        [estimate.presence(estimate.speakers[column]) for column in columns],
        radius_m,
    )
    pairs = {rows[row]: columns[column] for row, column in placed.items()}
    still_open = np.ones((len(truth.speakers), len(estimate.speakers)), bool)
    still_open[np.ix_(rows, columns)] = False
    still_open[list(pairs)] = still_open[:, list(pairs.values())] = False
    if still_open.any():
        pairs |= _most_alike(_likeness(truth, estimate, radius_m) * still_open)
    return pairs


def pair_by_speech(truth: Account, estimate: Account, radius_m: float) -> dict[int, int]:
    """Likewise where places cannot be trusted, so that they only help to choose."""
    return _most_alike(_likeness(truth, estimate, radius_m))


def _most_alike(likeness: Floats) -> dict[int, int]:
    pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if likeness[row, column]}


def _likeness(truth: Account, estimate: Account, radius_m: float) -> Floats:
    """(true, found): 0 where they cannot be one person, and else 1 and up to 1 for each clue.

    Turns decide who can be whom or, without turns, place or bearing. Where all talk at once turns
    cannot choose among those, and place, bearing and the loudness of the voice over time do.
    """
    likeness = np.zeros((len(truth.speakers), len(estimate.speakers)))
    spoken, voiced = ([_loudness(talker) for talker in each.speakers] for each in (truth, estimate))
    for row, column in np.ndindex(*likeness.shape):
        true, found = truth.speakers[row], estimate.speakers[column]
        was, seems = truth.presence(true), estimate.presence(found)
        offs = []  # In units of what still counts as near.
        if true.position and found.position:
            offs.append(errors_m(was, seems, radius_m)[0] / radius_m)
        if (error_deg := bearing_error_deg(true, found)) is not None:
            offs.append(error_deg / _NEAR_DEG)
        clues = [_correlation(spoken[row], voiced[column]), *(math.exp(-off) for off in offs)]
        possible = min(offs, default=math.inf) <= 1
        if len(was.turns_s) and len(seems.turns_s):
            recall = within(seems.turns_s, was.moments_s).mean()
            clues.append(recall * within(was.turns_s, seems.moments_s).mean())
            possible = recall >= ENOUGH_SHARE
        likeness[row, column] = possible * (1 + sum(clues))
    return likeness


def _loudness(talker: Talker) -> Floats:
    if talker.audio is None:
        return np.zeros(1)
    return np.sqrt(frame_powers(talker.audio, round(_LOUDNESS_FRAME_S * talker.audio.rate_hz)))


def _correlation(a: Floats, b: Floats) -> float:
    """Pearson's, over the time that both cover; 0 if it is negative or either is constant."""
    a, b = (each - each.mean() for each in (a[: len(b)], b[: len(a)]))
    return max(float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1)), 0.0)
