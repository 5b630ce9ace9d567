"""Where sources may be born, and how the steered response power (SRP) finds them there.

Curves are GCC-PHAT in standard errors, (..., baseline, lag), with lag 0 in the middle.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dalas_coordinator.scene.layouts.layout import Layout
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.elementary import asinh

# The costs of the Viterbi search for trails, in votes.
BIRTH_COST = 4.0  # About one clear syllable.
COST_PER_M = 3.0  # Cheap enough to follow a walker, and too dear to chase chance peaks.
WAIT_COST = 0.12  # For each block, so that a path ends after some 4 s of silence.
STRIDE_M = 0.2  # In one block: a brisk walk.

ECHO_SHARE = 0.3  # The share of a path's SRP that it may give any other place,
OWN_M = 0.2  # and the distance within which all the SRP is its own.
MOVING_GAIN = 1.15  # A smooth path must get this many times the votes of the best fixed place,
STRAY_M = 0.12  # and stray this far, which a sitter seldom does, or the source keeps still.

_LINEAR_UP_TO = 1.5  # Standard errors. A baseline's say grows only slowly beyond this.
_CHANCE = 1.0  # Standard errors. An SRP below this is no vote for a place.
_HEARD_VOTES, _ON_TOP = 0.5, 0.85  # A path is heard where it has votes and nearly the highest SRP,
_LEAP_M = 0.45  # and is cut if it moves further than this unheard.


@dataclass(frozen=True)
class Trail:
    """Sound that track-before-detect has followed through some consecutive blocks."""

    blocks: Ints
    path_m: Floats  # (block, coordinate), or one row if it keeps still.


class SourceSpace(ABC):
    """Nothing is found within `OWN_M` of the points (point, coordinate) that are `taken_m`."""

    layout: Layout

    @abstractmethod
    def trails(self, curves: Floats, taken_m: Floats, passes: int) -> Iterator[Trail]:
        """From coarse curves (block, baseline, lag). Each further pass finds fainter ones."""

    @abstractmethod
    def peaks(self, curve: Floats, taken_m: Floats, count: int) -> tuple[Floats, Floats]:
        """The highest tops of the SRP of one coarse curve (baseline, lag): points and heights."""

    @abstractmethod
    def zoomed(self, curves: Floats, origins_m: Floats, starts_m: Floats) -> Floats:
        """The top of the SRP of fine curves (row, baseline, lag) near each row's point.

        `origins_m` (row, baseline) are the TDOAs at lag 0.
        """

    @abstractmethod
    def relocated(self, curves: Floats, points_m: Floats) -> Floats:
        """The same points, or far ones that fit their fine curves (row, baseline, lag) better."""


def tempered(curves: Floats) -> Floats:
    """Many baselines that agree then outweigh one that is sure."""
    return np.asarray(_LINEAR_UP_TO * asinh(curves * (1 / _LINEAR_UP_TO)))


def votes(srp: Floats) -> Floats:
    """What a block adds to a place's score: nothing by chance, and its excess if that is clear."""
    excess = np.maximum(srp - np.float32(_CHANCE), 0)
    return np.asarray(excess * excess / (excess + 1))


def unbroken(srp: Floats, highest: Floats, path_m: Floats) -> Iterator[slice]:
    """The parts of a path between leaps. Where a neighbour takes over, the path slides across."""
    heard = np.flatnonzero((votes(srp) > _HEARD_VOTES) & (srp >= _ON_TOP * highest))
    leaps = np.linalg.norm(np.diff(path_m[heard], axis=0), axis=1) > _LEAP_M
    for part in np.split(heard, np.flatnonzero(leaps) + 1):
        if votes(srp[part]).sum() > BIRTH_COST / 2:
            yield slice(part[0], part[-1] + 1)


def plan_gaps_m(points_m: Floats, others_m: Floats) -> Floats:
    """(point, other): distances on the plan."""
    return np.asarray(np.linalg.norm(points_m[:, None, :-1] - others_m[:, :-1], axis=-1))
