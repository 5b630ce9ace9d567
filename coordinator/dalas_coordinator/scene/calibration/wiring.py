"""Finds baselines that are wired wrongly, or no longer where the layout says, and since when.

In each window the other baselines point to the loudest source. A baseline scores what it adds to
their SRP under each wiring, and a Viterbi pass over the windows picks its wiring at each time.
"""

from __future__ import annotations

import numpy as np

from dalas_coordinator.scene.search.grid_space import GridSpace
from dalas_coordinator.scene.search.space import tempered
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.viterbi import best_path
from dalas_protocol.messages.estimator import BLOCK_FRAMES, Changes, Wiring

_WINDOW_BLOCKS = 2  # A quarter of a second, in which one source mostly prevails.
_CELLS = 200  # The best of each window's SRP. No one baseline can push the true place further down.
_WITNESSES = 4  # Two bearings always cross, so a baseline needs three others to contradict it.
_CHANCE = 2.0  # The height that a tempered curve reaches in noise.
_AGREEMENT = 0.45, 0.7  # The share of the others' peaks that meet in one place: from none to clear.
_FAULT_DOUBT = 0.12  # A fault must explain this share more of a baseline's peaks than no fault.
_UNFIT = 0.63  # A baseline that fits less than this share as well as the others do is left out.
_SHARP_M = 0.4  # A baseline this long loses much of its fit to a few degrees of careless heading.
_START_COST = 140.0  # Of a fault from the start, with four baselines. A near speaker can mislead so
_START_POWER = 2.5  # few, and the cost falls by this power of the number beyond the third,
_LEAST_START_COST = 7.0  # down to twice what sound baselines gather in a crowd.
_UNFIT_START_COST = 15.0  # They gather more for being left out, since each hears its own neighbour.
_CHANGE_COST = 28.0  # Of a fault that comes or goes: more than one misleading turn gives.
_MIRROR_GAIN = 1.15  # How much better all baselines must agree if all are swapped.
_MIRROR_COST = 10.0  # And by this much besides, which noise does not reach.
_SETTLED = 200.0  # Once one way leads by this much, the other is no longer tried.
# In a crowd, a sound layout may agree by only 0.65, but it is under 0.85 alike when all is swapped.
_POOR_AGREEMENT, _ALIKE = 0.75, 0.92
_WIDE_M = 0.12  # A shorter baseline checks its own polarity, from its low frequencies.
_MEMORY_WINDOWS = 160  # How far a decision during the stream looks back.
_TRIES = 8  # At most so many baselines are mended in one section.


class Calibration:
    def __init__(self, space: GridSpace) -> None:
        self._space, self._count = space, len(space.layout)
        owners = space.layout.owners
        self._in_array = np.bincount(owners)[owners] > 1  # Only a pair can be rewired.
        self._starts: list[int] = []  # The first frame of each window.
        self._scores: list[Floats] = []  # (baseline, wiring) for each window.
        self._totals = np.zeros(2)  # The SRP's peaks so far: as given, and with all swapped.
        self._agreement = np.zeros(2)  # Its peaks under the chosen wiring, and the most possible.
        self._latest = np.zeros(self._count, int)

    @property
    def scrambled(self) -> bool:
        """Do the baselines agree poorly, and about as well when all are swapped?"""
        met, possible = self._agreement
        return bool(
            met < _POOR_AGREEMENT * possible - _MIRROR_COST
            and self._totals.min() > _ALIKE * self._totals.max()
        )

    def update(self, frames: range, curves: Floats, space: GridSpace) -> list[Changes]:
        """Take in a section's curves (block, baseline, coarse lag), and return its wiring."""
        self._space = space
        if self._count < _WITNESSES:
            return [[] for _ in range(self._count)]
        firsts = np.arange(0, len(curves), _WINDOW_BLOCKS)
        pooled = np.add.reduceat(curves, firsts) * np.float32(_WINDOW_BLOCKS**-0.5)
        mirrored = self._base
        if np.ptp(self._totals) < _SETTLED:
            self._totals += [
                self._space.srp(x).max(axis=1).sum() for x in (pooled, pooled[..., ::-1])
            ]
        self._latest ^= mirrored ^ self._base
        starts, earlier = (
            (frames.start + firsts * BLOCK_FRAMES).tolist(),
            self._scores[-_MEMORY_WINDOWS:],
        )
        wirings = np.tile(self._latest, (len(pooled), 1))
        scores, agreement = self._scored(pooled, wirings)
        # One faulty baseline makes others look faulty, so the worst is mended first.
        for _ in range(_TRIES):
            better = self._decoded([*earlier, *scores])[len(earlier) :]
            if not (changed := (better != wirings).any(axis=0)).any():
                break
            new, old = (
                np.take_along_axis(scores, w[..., None], 2).sum(axis=(0, 2))
                for w in (better, wirings)
            )
            worst = np.where(changed, new - old, -np.inf).argmax()
            wirings[:, worst] = better[:, worst]
            scores, agreement = self._scored(pooled, wirings)
        self._starts += starts
        self._scores += list(scores)
        self._agreement += agreement
        self._latest = wirings[-1]
        return _changes(starts, wirings)

    def smoothed(self) -> list[Changes]:
        """Each baseline's wiring throughout, in the light of all that was heard."""
        if not self._scores:
            return [[] for _ in range(self._count)]
        return _changes(self._starts, self._decoded(self._scores))

    @property
    def _base(self) -> Wiring:
        """The usual wiring. Someone may have taken left for right on every device."""
        given, mirrored = self._totals
        return Wiring(int(mirrored > _MIRROR_GAIN * given + _MIRROR_COST))

    def _scored(self, curves: Floats, wirings: Ints) -> tuple[Floats, Floats]:
        """(window, baseline, wiring), where the others are wired as (window, baseline) says."""
        trials = [curves, rewired(curves, wirings)] if wirings.any() else [curves]
        maps = (self._space.srp(each, weighted=False) for each in trials)
        cells = np.hstack(
            [np.argpartition(-srp, min(_CELLS, srp.shape[1]) - 1)[:, :_CELLS] for srp in maps]
        )
        votes = self._space.votes(curves, cells)
        votes = np.concatenate([votes, -votes, np.zeros_like(votes[:1])])
        chosen = np.take_along_axis(votes, wirings[None, :, None], 0)[0]
        others = chosen.sum(axis=2, keepdims=True) - chosen
        without = others.max(axis=1)
        added = np.moveaxis((others + votes).max(axis=2) - without, 0, -1)

        upright, inverted = tempered(curves.max(axis=2)), tempered(-curves.min(axis=2))
        tops = np.stack([upright, upright, inverted, inverted, np.zeros_like(upright)], axis=-1)
        top, used = (
            tops.max(axis=2, keepdims=True),
            np.take_along_axis(tops, wirings[..., None], 2)[..., 0],
        )
        scores = added + tops - top  # Only the true polarity gives the highest peak.
        scores -= _FAULT_DOUBT * top * (np.arange(len(Wiring)) != self._base)
        clear, bars = used > _CHANCE, _UNFIT / np.hypot(1, self._space.layout.spacings_m / _SHARP_M)
        agreement = np.minimum(without / (used.sum(axis=1, keepdims=True) - used + 1e-6), 1)
        scores[..., Wiring.UNFIT] = bars * agreement * top[..., 0]
        trust = np.interp(agreement, _AGREEMENT, (0, 1))
        loudest = np.take_along_axis(cells, chosen.sum(axis=2).argmax(axis=1, keepdims=True), 1)[
            :, 0
        ]
        near = self._space.layout.nearness(self._space.points_m[loudest])
        trust *= np.sqrt(near / near.max(axis=1, keepdims=True))  # Far nodes may hear someone else.
        trust *= clear.sum(axis=1, keepdims=True) - clear >= _WITNESSES - 1
        scores *= (trust * (top[..., 0] > _CHANCE))[..., None]
        scores[:, self._space.layout.spacings_m < _WIDE_M, Wiring.REVERSED : Wiring.UNFIT] = -np.inf
        scores[:, self._in_array, Wiring.SWAPPED : Wiring.UNFIT] = -np.inf
        loud = np.maximum(used.mean(axis=1) - _CHANCE, 0)
        return scores, np.array([chosen.sum(axis=2).max(axis=1), used.sum(axis=1)]) @ loud

    def _decoded(self, scores: list[Floats]) -> Ints:
        """(window, baseline)."""
        emissions = np.stack(scores, axis=1)
        costs = np.full(
            len(Wiring),
            max(_START_COST / (self._count - _WITNESSES + 1) ** _START_POWER, _LEAST_START_COST),
        )
        costs[self._base], costs[Wiring.UNFIT] = 0, max(costs[0], _UNFIT_START_COST)
        emissions[:, 0] -= costs
        changes = -_CHANGE_COST * (1 - np.eye(len(Wiring)))
        polarity = np.arange(Wiring.UNFIT) & Wiring.REVERSED  # No solder joint changes midway.
        changes[:-1, :-1][polarity != polarity[:, None]] = -np.inf
        return best_path(emissions, [changes] * (len(scores) - 1)).T


def rewired(curves: Floats, wirings: Ints) -> Floats:
    """Curves (row, baseline, lag) as they would be with the faults (row, baseline) put right."""
    signs = np.array([1, 1, -1, -1, 0], np.float32)[wirings, None]
    return np.where(wirings[..., None] & Wiring.SWAPPED, curves[..., ::-1], curves) * signs


def _changes(starts: list[int], wirings: Ints) -> list[Changes]:
    return [
        [(starts[at], Wiring(own[at])) for at in np.flatnonzero(np.diff(own, prepend=0))]
        for own in wirings.T
    ]
