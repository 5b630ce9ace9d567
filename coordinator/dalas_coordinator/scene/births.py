"""Proposes new sources where the known ones leave sound unexplained. ψ then decides on them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dalas_coordinator.scene.source import Source, interpolated
from dalas_coordinator.scene.space import SourceSpace
from dalas_coordinator.scene.trajectories import KNOT_BLOCKS, block_centres, local_lines
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.viterbi import grid_paths
from dalas_protocol.messages.estimator import BLOCK_FRAMES, FIRST_WEIGHT

_CHANCE = 1.0  # Standard errors. An SRP below this is no vote for a place.
# The Viterbi search's costs, in votes.
_BIRTH_COST = 4.0  # About one clear syllable.
_COST_PER_M = 3.0  # Cheap enough to follow a walker, and too dear to chase chance peaks.
_WAIT_COST = 0.12  # For each block, so that a path ends after some 4 s of silence.
_STRIDE_M = 0.2  # In one block: a brisk walk.

_HEARD_VOTES, _ON_TOP = 0.5, 0.85  # A path is heard where it has votes and nearly the highest SRP,
_LEAP_M = 0.45  # and is cut if it moves further than this unheard.
_PASSES = 2  # The second finds whoever was talked over. Once sources are known, ψ does that.
_ECHO = 0.3  # The share of a path's SRP that it may give any other place,
_OWN_M = 0.2  # and the distance within which all the SRP is its own.
_MOVING_GAIN = 1.15  # A smooth path must get this many times the votes of the best fixed place,
_STRAY_M = 0.12  # and stray this far, which a sitter seldom does, or the source keeps still.
_MARGIN_BLOCKS = 2  # Speech begins and ends more softly than it can be located.
_APART_M = 0.45  # Closer twins would share out one source. A real one is born a generation later.
_TAKEN_M = 0.2  # No source is born this close to a known one.
_POOLED_PEAKS = 4
_POOLED_LEVEL = 2.0  # Standard errors.
_RIDGE = 60.0  # Squared standard errors. A source's echoes are learnt from more evidence than this.


def proposals(
    space: SourceSpace, curves: Floats, frames: range, known: list[Source], ids: Iterator[int]
) -> list[Source]:
    """From residual curves (block, baseline, coarse lag), the likeliest first."""
    srp, found = space.srp(curves).reshape(len(curves), *space.shape), []
    free = np.ones(len(space.points_m), bool)
    for source in (source for source in known if not source.moving):
        gaps_m = space.grid.points_m[:, :2] - source.positions_m[0, :2]
        free.reshape(space.shape[0], -1)[:, np.hypot(*gaps_m.T) < _TAKEN_M] = False
    srp *= free.reshape(space.shape)
    for blocks, cells in _paths(srp, space.grid.cell_m, 1 if known else _PASSES):
        if (path_m := _walk(space, srp, blocks, cells)) is None:
            found.append(still(space, _best_near_m(space, srp, blocks, cells), frames, next(ids)))
        else:
            found.append(_walker(space, blocks, path_m, frames, next(ids)))
    pooled = pooled_srp(space, curves) * free
    for cell in summits(pooled, space, _POOLED_PEAKS):
        if pooled[cell] > _POOLED_LEVEL:
            found.append(still(space, space.points_m[cell], frames, next(ids)))
    kept: list[Source] = []
    for source in found:
        if source.moving or all(
            _gap_m(source, other) > _APART_M for other in kept if not other.moving
        ):
            kept.append(source)
    return kept


def _gap_m(first: Source, second: Source) -> float:
    return math.dist(first.positions_m[0, :2], second.positions_m[0, :2])


def without_echoes(curves: Floats, frames: range, known: list[Source]) -> Floats:
    """Curves (block, baseline, lag), less the part that comes and goes with a known source.

    That part is its reflections. It is found by ridge regression on the sources' evidence.
    """
    padded = range(frames.start, frames.start + len(curves) * BLOCK_FRAMES)
    evidence = np.reshape(
        [s.during(s.evidence, padded) for s in known], (len(known), len(curves), BLOCK_FRAMES)
    )
    levels = np.sqrt((np.maximum(evidence, 0) ** 2).mean(axis=2)).astype(np.float32)
    changes = levels - levels.mean(axis=1, keepdims=True)
    gram = changes @ changes.T + _RIDGE * np.eye(len(known), dtype=np.float32)
    echoes = np.linalg.solve(gram, changes) @ curves.reshape(len(curves), -1)
    return np.asarray(curves - (levels.T @ echoes).reshape(curves.shape))


def pooled_srp(space: SourceSpace, curves: Floats) -> Floats:
    """(cell,): over all blocks. It shows faint sources that keep still."""
    return np.asarray(space.srp(curves.sum(axis=0, keepdims=True) / len(curves) ** 0.5)[0])


def summits(values: Floats, space: SourceSpace, count: int) -> list[int]:
    """The highest cells of a map (cell,) that are each the highest within `_OWN_M` on the plan."""
    layers = values.reshape(space.shape)
    around = plan = layers.max(axis=0)
    reach = max(round(_OWN_M / space.grid.cell_m), 1)
    for _ in plan.shape:
        padded = np.pad(around, [(reach, reach), (0, 0)], mode="edge")
        around = np.max([padded[i : i + len(around)] for i in range(2 * reach + 1)], axis=0).T
    tops = np.flatnonzero((plan == around) & (plan > 0))
    tops = tops[np.argsort(-plan.take(tops))[:count]]
    return list(layers.argmax(axis=0).take(tops) * plan.size + tops)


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


def _votes(srp: Floats) -> Floats:
    """What a block adds to a place's score: nothing by chance, and its excess if that is clear."""
    excess = np.maximum(srp - np.float32(_CHANCE), 0)
    return np.asarray(excess * excess / (excess + 1))


def _paths(srp: Floats, cell_m: float, passes: int) -> Iterator[tuple[Ints, Ints]]:
    """The blocks and the cells (block, 2) of each stretch of the Viterbi paths over the plan."""
    plan, own = srp.max(axis=1), round(_OWN_M / cell_m)
    for _ in range(passes):
        emissions = _votes(plan) - np.float32(_WAIT_COST)
        if np.maximum(emissions.max(axis=(1, 2)), 0).sum() < _BIRTH_COST:
            return
        reach = math.ceil(_STRIDE_M / cell_m - 1e-6)
        stretches = grid_paths(emissions, reach, _COST_PER_M * cell_m, _BIRTH_COST)
        for first, cells in sorted(stretches, key=lambda each: -len(each[1])):
            blocks = first + np.arange(len(cells))
            for part in _unbroken(
                plan[blocks, *cells.T], plan[blocks].max(axis=(1, 2)), cells * cell_m
            ):
                yield blocks[part], cells[part]
            for block, (x, y) in enumerate(cells.tolist(), start=first):
                plan[block] -= _ECHO * max(plan[block, x, y], 0)
                plan[block, max(x - own, 0) : x + own + 1, max(y - own, 0) : y + own + 1] = 0


def _unbroken(srp: Floats, highest: Floats, path_m: Floats) -> Iterator[slice]:
    """The parts of a path between leaps. Where a neighbour takes over, the path slides across."""
    heard = np.flatnonzero((_votes(srp) > _HEARD_VOTES) & (srp >= _ON_TOP * highest))
    leaps = np.linalg.norm(np.diff(path_m[heard], axis=0), axis=1) > _LEAP_M
    for part in np.split(heard, np.flatnonzero(leaps) + 1):
        if _votes(srp[part]).sum() > _BIRTH_COST / 2:
            yield slice(part[0], part[-1] + 1)


def _box(cells: Ints) -> list[slice]:
    """The part of the plan that holds a path."""
    return list(map(slice, cells.min(axis=0), cells.max(axis=0) + 1))


def _box_votes(srp: Floats, blocks: Ints, cells: Ints) -> Floats:
    """(layer, x, y): the votes in a path's box while the path lasts."""
    return np.asarray(_votes(srp[blocks[0] : blocks[-1] + 1, :, *_box(cells)]).sum(axis=0))


def _best_near_m(space: SourceSpace, srp: Floats, blocks: Ints, cells: Ints) -> Floats:
    """The place in a path's box that has the most votes."""
    points_m = space.points_m.reshape(*space.shape, 3)[:, *_box(cells)].reshape(-1, 3)
    return np.asarray(points_m[_box_votes(srp, blocks, cells).argmax()])


def _walk(space: SourceSpace, srp: Floats, blocks: Ints, cells: Ints) -> Floats | None:
    """The smoothed path (block, 3), if it explains the sound better than any one place."""
    weights = _votes(srp[blocks, :, cells[:, 0], cells[:, 1]].max(axis=1)) + 1e-3
    smooth = local_lines(blocks, cells, weights).clip(cells.min(axis=0), cells.max(axis=0))
    x, y = np.rint(smooth).astype(int).T
    moving = _votes(srp[blocks, :-1, x, y]).sum(axis=0)
    if moving.max() < _MOVING_GAIN * _box_votes(srp, blocks, cells).max() + 1:
        return None
    plan_m = [
        np.interp(c, np.arange(len(a)), a) for c, a in zip(smooth.T, space.grid.axes_m, strict=True)
    ]
    height_m = space.points_m[moving.argmax() * space.grid.size, 2]
    path_m = np.column_stack([*plan_m, np.full(len(blocks), height_m)])
    return path_m if space.layout.stray_m(path_m, weights) > _STRAY_M else None
