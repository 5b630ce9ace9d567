"""Proposes new sources where the known ones leave sound unexplained. ψ then decides on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dalas_coordinator.scene.search.space import SourceSpace
from dalas_coordinator.scene.source import Source, interpolated
from dalas_coordinator.scene.trajectories import KNOT_BLOCKS, block_centres
from dalas_dsp.arrays import Floats, Ints
from dalas_protocol.messages.estimator import BLOCK_FRAMES, FIRST_WEIGHT

_PASSES = 2  # The second finds whoever was talked over. Once sources are known, ψ does that.
_MARGIN_BLOCKS = 2  # Speech begins and ends more softly than it can be located.
_APART_M = 0.45  # Closer twins would share out one source. A real one is born a generation later.
_POOLED_PEAKS = 4
_POOLED_LEVEL = 2.0  # Standard errors.
_RIDGE = 60.0  # Squared standard errors. A source's echoes are learnt from more evidence than this.


def proposals(
    space: SourceSpace, curves: Floats, frames: range, known: list[Source], ids: Iterator[int]
) -> list[Source]:
    """From residual curves (block, baseline, coarse lag), the likeliest first."""
    taken_m, found = seats_m(known, space), []
    for trail in space.trails(curves, taken_m, 1 if known else _PASSES):
        if len(trail.path_m) == 1:
            found.append(still(space, trail.path_m[0], frames, next(ids)))
        else:
            found.append(_walker(space, trail.blocks, trail.path_m, frames, next(ids)))
    if not space.layout.sways:  # Otherwise nobody keeps still enough to be pooled.
        points_m, heights = space.peaks(pooled(curves), taken_m, _POOLED_PEAKS)
        found += [
            still(space, each, frames, next(ids)) for each in points_m[heights > _POOLED_LEVEL]
        ]
    kept: list[Source] = []
    for source in found:
        if source.moving or all(
            _gap_m(source, other) > _APART_M for other in kept if not other.moving
        ):
            kept.append(source)
    return kept


def _gap_m(first: Source, second: Source) -> float:
    return math.dist(first.positions_m[0, :-1], second.positions_m[0, :-1])


def without_echoes(
    curves: Floats, frames: range, known: list[Source], block_frames: int = BLOCK_FRAMES
) -> Floats:
    """Curves (block, baseline, lag), less the part that comes and goes with a known source.

    That part is its reflections. It is found by ridge regression on the sources' evidence.
    """
    padded = range(frames.start, frames.start + len(curves) * block_frames)
    evidence = np.reshape(
        [s.during(s.evidence, padded) for s in known], (len(known), len(curves), block_frames)
    )
    levels = np.sqrt((np.maximum(evidence, 0) ** 2).mean(axis=2)).astype(np.float32)
    changes = levels - levels.mean(axis=1, keepdims=True)
    ridge = _RIDGE * BLOCK_FRAMES / block_frames
    gram = changes @ changes.T + ridge * np.eye(len(known), dtype=np.float32)
    echoes = np.linalg.solve(gram, changes) @ curves.reshape(len(curves), -1)
    return np.asarray(curves - (levels.T @ echoes).reshape(curves.shape))


def pooled(curves: Floats) -> Floats:
    """(baseline, lag): over all blocks. It shows faint sources that keep still."""
    return np.asarray(curves.sum(axis=0) / len(curves) ** 0.5)


def seats_m(sources: Sequence[Source], space: SourceSpace) -> Floats:
    """(source, coordinate): where those are that keep still."""
    points_m = [source.positions_m[0] for source in sources if not source.moving]
    return np.reshape(points_m, (len(points_m), space.layout.coordinates))


def still(space: SourceSpace, position_m: Floats, frames: range, source_id: int) -> Source:
    """A source that may sound from one place at any time in the section."""
    return _newborn(space, np.array([frames.start], float), position_m[None], frames, source_id)


def _walker(
    space: SourceSpace, blocks: Ints, path_m: Floats, frames: range, source_id: int
) -> Source:
    first = max(blocks[0] - _MARGIN_BLOCKS, 0) * BLOCK_FRAMES
    present = frames[first : (blocks[-1] + 1 + _MARGIN_BLOCKS) * BLOCK_FRAMES]
    centres = block_centres(blocks, frames)
    knots = np.rint(np.linspace(centres[0], centres[-1], len(blocks) // KNOT_BLOCKS + 2))
    return _newborn(space, knots, interpolated(knots, centres, path_m), present, source_id)


def _newborn(
    space: SourceSpace, knots: Floats, positions_m: Floats, frames: range, source_id: int
) -> Source:
    tdoas_m, nothing = space.layout.tdoas_m(positions_m.astype(float)), np.zeros(len(frames))
    unheard, psi = np.full_like(tdoas_m, np.inf), nothing + FIRST_WEIGHT
    return Source(
        source_id, knots, positions_m.astype(float), tdoas_m, unheard, frames, psi, nothing, nothing
    )
