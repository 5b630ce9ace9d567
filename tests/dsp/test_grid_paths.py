"""Track-before-detect against trying every path."""

from itertools import product

import numpy as np
import pytest

from dalas_dsp.viterbi import grid_paths

STEP_COST, BIRTH_COST = 0.4, 1.5


def best_by_trial(emissions, reach):
    """Each frame is silent or in a cell, and each cell is reached by a move or by a birth."""
    states, best = [None, *np.ndindex(emissions.shape[1:])], 0
    for path in product(states, repeat=len(emissions)):
        total = 0
        for emission, before, cell in zip(emissions, (None, *path), path, strict=False):
            if cell is not None:
                steps = max(abs(a - b) for a, b in zip(before, cell, strict=True)) if before else 99
                moved = STEP_COST * steps if steps <= reach else np.inf
                total += emission[cell] - min(moved, BIRTH_COST)
        best = max(best, total)
    return best


@pytest.mark.parametrize("reach", [1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_no_path_scores_more(seed, reach):
    emissions = np.random.default_rng(seed).normal(-1, 1.5, (4, 4, 2))
    total, free = 0, 0
    for first, cells in grid_paths(emissions, reach, STEP_COST, BIRTH_COST):
        steps = np.abs(np.diff(cells, axis=0)).max(axis=1, initial=0)
        assert first >= free
        assert (steps <= reach).all()
        free = first + len(cells)
        total += emissions[np.arange(first, free), *cells.T].sum()
        total -= BIRTH_COST + STEP_COST * steps.sum()
    assert total == pytest.approx(best_by_trial(emissions, reach))


def test_nothing_is_born_for_less_than_a_birth_costs():
    assert grid_paths(np.full((3, 2, 2), BIRTH_COST / 4), 1, STEP_COST, BIRTH_COST) == []
