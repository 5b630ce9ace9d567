"""Exact Viterbi search. Scores are logarithms, and leading axes are independent problems."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from dalas_dsp.arrays import Floats, Ints


def best_path(emissions: Floats, transitions: Iterable[Floats]) -> Ints:
    """The states (..., frame) with the highest total score; ties go to the lowest state.

    `emissions` is (..., frame, state). `transitions` yields, for each frame after the first, the
    scores (..., state, previous state), so they need never all be in memory.
    """
    *lead, frames, states = emissions.shape
    by_frame = emissions.reshape(-1, frames, states).swapaxes(0, 1)
    origins = np.zeros(by_frame.shape, np.min_scalar_type(states))
    total = by_frame[0].astype(np.float64)
    for origin, emission, transition in zip(origins[1:], by_frame[1:], transitions, strict=True):
        options = total[:, None, :] + transition.reshape(-1, states, states)
        origin[:] = options.argmax(-1)
        total = options.max(-1) + emission

    problems = np.arange(len(total))
    path = np.empty((frames, len(total)), np.intp)
    state = total.argmax(-1)
    for frame in range(frames - 1, -1, -1):
        path[frame] = state
        state = origins[frame, problems, state]
    return path.T.reshape(*lead, frames)


def two_paths(emissions: Floats, transitions: Callable[[], Iterable[Floats]]) -> Ints:
    """(2, ..., frame): the best path, and the best of those that never share a state with it.

    With a single state, the two are the same.
    """
    first = best_path(emissions, transitions())
    taken = first[..., None] == np.arange(emissions.shape[-1])
    return np.stack([first, best_path(np.where(taken, -np.inf, emissions), transitions())])


def grid_paths(
    emissions: Floats, reach: int, step_cost: float, birth_cost: float
) -> list[tuple[int, Ints]]:
    """Track-before-detect: the best path over a grid, or silence, which scores 0.

    `emissions` is (frame, x, y). The path may move `reach` cells a frame, at `step_cost` for each,
    and may start anywhere at `birth_cost`. Returns each stretch's first frame and cells (frame, 2).
    """
    frames, rows, columns = emissions.shape
    width = columns + 2 * reach
    # A border that no path can enter lets the grid be shifted as one flat array.
    totals = np.full((frames, rows + 2 * reach, width), -np.inf, emissions.dtype)
    totals[:, reach:-reach, reach:-reach] = emissions
    flat = totals.reshape(frames, -1)
    silent, total = [0.0], np.full(flat.shape[1], -np.inf, emissions.dtype)
    for row in flat:
        for _ in range(reach):
            _spread(total, width, step_cost)
        row += np.maximum(total, silent[-1] - birth_cost, out=total)
        total[:] = row
        silent.append(max(silent[-1], float(row.max())))

    steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    moves, costs = [width, 1] @ steps, step_cost * np.abs(steps).max(axis=0)

    stretches, frame = [], frames - 1
    while frame >= 0:
        if silent[frame + 1] > silent[frame]:
            cells = [flat[frame].argmax()]
            while frame:
                options = flat[frame - 1].take(cells[-1] + moves) - costs
                if options[best := options.argmax()] <= silent[frame] - birth_cost:
                    break
                cells.append(cells[-1] + moves[best])
                frame -= 1
            stretches.append((frame, np.transpose(np.divmod(cells[::-1], width)) - reach))
        frame -= 1
    return stretches[::-1]


def _spread(total: Floats, width: int, cost: float) -> None:
    """Let each cell of a flat grid take the score of any of its eight neighbours, less `cost`."""
    across = np.maximum(total[: -2 * width], total[2 * width :])
    np.maximum(across, total[width:-width], out=across)
    around = np.maximum(across[:-2], across[2:])
    np.maximum(around, across[1:-1], out=around)
    inner = total[width + 1 : -width - 1]
    np.maximum(inner, around - cost, out=inner)
