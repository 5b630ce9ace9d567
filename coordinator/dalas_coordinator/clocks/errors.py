"""Finds what is wrong with coarse clocks, from the GCC-PHAT curves of all bridges together.

A node's *error* is how much later its clock puts a sound than it should. A bridge's curve slips by
its lender's error less its own node's. Nodes are numbered, and times are network time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.slips import SLIPS_S, WINDOW_S, best_slips, matches, patterns, source_delays_s
from dalas_protocol.clock import Clock, Gap

_KNOT_S = 60.0  # A crystal's rate is taken to be constant for this long.
_WANDER = 1e-6**2 / 600  # The variance that its rate gains each second: 1 ppm in ten minutes.
_DRIFT = 200e-6  # The standard deviation of the drift that a coarse clock leaves.
_OFFSET_S = 0.02  # And of its offset.
_REACH_S = 0.5e-3  # A slip is sought this far from where it is expected,
_REACH_DRIFT = 1e-6  # and further by this share of the time between the two patterns.
_STEP_REACH_S = 0.015  # How far a coarse clock is wrong about a gap's length, as a rule,
_JUMP_REACH_S = 0.06  # and at worst, if it has missed the gap.
_CHANCE = 3.0  # In standard deviations: a match that is no higher says nothing.
_FAR_CHANCE = 4.5  # Among all the slips of a jump, chance reaches higher.
_SLIP_S = 250e-6  # The standard error of a slip whose match is higher than that by one.
_SWEEPS = 2
_SIDE_WINDOWS = 8, 24  # A gap that the envelopes missed shows between so many on each side,
_JUMP = 7.0  # as a match that is this high away from 0,
_JUMP_RATIO = 2.5  # and so many times higher than at 0.
_SEARCHES = 5  # Each finds the gaps that are not near a clearer one.
_LEAST_GAP_S = 0.1e-3
_OUTLYING = 0.05  # The share of the sources' delays, at each end, that may be echoes.


@dataclass(frozen=True)
class Bridge:
    """The `curves` (window, lag) of a lender's first microphone against a node's."""

    node: int
    lender: int
    curves: Ints


class _Error:
    """One node's error: a smooth part, linear between knots, and an offset between any two gaps."""

    def __init__(self, clock: Clock, duration_s: float, times_s: Floats) -> None:
        self._clock, self._local_s = clock, clock.to_local(times_s)
        self.knots_s = np.linspace(0, duration_s, math.ceil(duration_s / _KNOT_S) + 1)
        self.smooth_s = np.zeros(len(self.knots_s))
        self.recorded = clock.recorded(times_s) & (self._local_s > 0) & (self._local_s < duration_s)
        self.stretches = np.searchsorted([gap.at_s for gap in clock.gaps], times_s)  # (window,)
        self.starts_s = [clock.offset_s, *(gap.at_s for gap in clock.gaps)]  # (stretch,)
        self.offsets_s = np.zeros(len(self.starts_s))

    def values_s(self) -> Floats:
        """(window,)."""
        smooth_s = np.interp(self._local_s, self.knots_s, self.smooth_s)
        return np.asarray(smooth_s + self.offsets_s[self.stretches])

    def basis(self) -> sparse.csr_array:
        """(window, knot): how the values depend on `smooth_s`."""
        count, rows = len(self.knots_s), np.arange(len(self._local_s))
        places = np.interp(self._local_s, self.knots_s, np.arange(count))
        before = np.minimum(places.astype(int), count - 2)
        shares = np.r_[before + 1 - places, places - before]
        cells = np.r_[rows, rows], np.r_[before, before + 1]
        return sparse.csr_array((shares, cells), shape=(len(rows), count))

    def prior(self) -> sparse.csr_array:
        """The inverse covariance of `smooth_s`, whose rate is a random walk."""
        values, step_s = sparse.eye_array(len(self.knots_s), format="csr"), self.knots_s[1]
        rates = (values[1:] - values[:-1]) / step_s
        changes = (rates[1:] - rates[:-1]) / math.sqrt(_WANDER * step_s)
        terms = sparse.vstack([values[:1] / _OFFSET_S, rates[:1] / _DRIFT, changes])
        return sparse.csr_array(terms.T @ terms)

    def corrected(self) -> Clock:
        """The clock without this error. Its drift is the mean over the recording."""
        clock, first_s = self._clock, self.smooth_s[0]
        slope = (self.smooth_s[-1] - first_s) / self.knots_s[-1]
        drift = clock.drift - slope
        bends_s = (first_s + slope * self.knots_s - self.smooth_s) / (1 + drift)
        wander = tuple(zip(self.knots_s.tolist(), bends_s.tolist(), strict=True))
        gaps = []
        for gap, (before_s, after_s) in zip(clock.gaps, pairwise(self.offsets_s), strict=True):
            late_s = before_s + np.interp(clock.to_local(gap.at_s), self.knots_s, self.smooth_s)
            at_s, from_s, to_s = (float(t - late_s) for t in (gap.at_s, *gap.within_s))
            gaps.append(Gap(at_s, float(gap.lost_s + before_s - after_s), (from_s, to_s)))
        gaps = [gap for gap in gaps if abs(gap.lost_s) >= _LEAST_GAP_S]
        offset_s = float(clock.offset_s - first_s - self.offsets_s[0])
        return Clock(offset_s, float(drift), tuple(gaps), wander if len(wander) > 2 else ())


def corrected_clocks(
    clocks: Sequence[Clock], durations_s: Sequence[float], times_s: Floats, bridges: list[Bridge]
) -> list[Clock]:
    """Clocks on which each bridge's curves stand still, with its sources' delays centred on 0.

    The curves were made on `clocks`, which have no wander, in windows centred on `times_s`.
    """
    clocks = list(clocks)
    for _ in range(_SEARCHES + 1):
        errors = [_Error(*both, times_s) for both in zip(clocks, durations_s, strict=True)]
        _fit_smooth_parts(errors, bridges, times_s)
        _fit_steps(errors, bridges)
        if not (missed := list(_missed_gaps(errors, bridges, times_s))):
            break
        for node, gap in missed:
            gaps = sorted([*clocks[node].gaps, gap], key=lambda each: each.at_s)
            clocks[node] = replace(clocks[node], gaps=tuple(gaps))
    _centre(errors, bridges)
    return [error.corrected() for error in errors]


def _bridges_of(node: int, bridges: list[Bridge]) -> list[Bridge]:
    return [bridge for bridge in bridges if node in (bridge.node, bridge.lender)]


def _pieces(errors: Sequence[_Error], bridge: Bridge) -> Ints:
    """(window,): a number that rises at each gap of either node."""
    return np.asarray(errors[bridge.node].stretches + errors[bridge.lender].stretches)


def _slips_s(errors: Sequence[_Error], bridge: Bridge) -> Floats:
    return errors[bridge.lender].values_s() - errors[bridge.node].values_s()


def _fit_smooth_parts(errors: Sequence[_Error], bridges: list[Bridge], times_s: Floats) -> None:
    """Recursive least squares on the slips between adjacent spans of 1, 2, 4, ... windows.

    Each length leaves so little error that the patterns add up over the next, and their slip is
    near 0. Long spans hold many talkers, so they overrule the sway of any one.
    """
    information = sparse.block_diag([error.prior() for error in errors], "csr")
    bases = sparse.block_diag([error.basis() for error in errors], "csr")
    ends = np.cumsum([len(error.knots_s) for error in errors])[:-1]
    count = len(times_s)
    for span_s in WINDOW_S * 2.0 ** np.arange(math.log2(np.ptp(times_s) / WINDOW_S + 1)):
        pull = np.zeros(bases.shape[1])
        for bridge in bridges:
            node, lender = (bases[n * count :][:count] for n in (bridge.node, bridge.lender))
            for middles, slips_s, heights in _measured(errors, bridge, times_s, span_s):
                rows = (lender - node)[middles]
                rows = rows[1:] - rows[:-1]
                weights = (np.maximum(heights - _CHANCE, 0) / _SLIP_S) ** 2
                information += rows.T @ sparse.diags_array(weights) @ rows
                pull += rows.T @ (weights * slips_s)
        for error, change_s in zip(
            errors, np.split(sparse.linalg.spsolve(information, pull), ends), strict=True
        ):
            error.smooth_s += change_s


def _measured(
    errors: Sequence[_Error], bridge: Bridge, times_s: Floats, span_s: float
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Each span's middle window, and its slip against the one before with that match's height.

    The height is 0 if a gap or an empty span lies between them.
    """
    heard = np.flatnonzero(bridge.curves.any(axis=1))
    if len(heard) < 2:
        return
    pieces = _pieces(errors, bridge)[heard]
    heard_s = times_s[heard]
    from_s = heard_s[np.searchsorted(pieces, pieces)] - WINDOW_S / 2
    lengths_s = heard_s[np.searchsorted(pieces, pieces, "right") - 1] + WINDOW_S / 2 - from_s
    spans = np.floor((heard_s - from_s) / lengths_s * np.ceil(lengths_s / span_s - 1e-6))
    spans += pieces * (spans.max() + 2)
    firsts = np.flatnonzero(np.diff(spans, prepend=-1))
    sums = np.add.reduceat(patterns(bridge.curves[heard], _slips_s(errors, bridge)[heard]), firsts)
    if len(firsts) > 1:
        reach_s = _REACH_S + _REACH_DRIFT * span_s
        slips_s, heights = best_slips(matches(sums[1:], sums[:-1]), reach_s)
        middles = heard[(firsts + np.r_[firsts[1:], len(heard)]) // 2]
        yield middles, slips_s, heights * (np.diff(spans[firsts]) == 1)


def _fit_steps(errors: Sequence[_Error], bridges: list[Bridge]) -> None:
    """Shifts each stretch between gaps to match the rest of its recording, on all its bridges.

    The first sweep goes in order of time, and trusts only the stretches that it has been through.
    """
    stretches = sorted(
        (start_s, node, stretch)
        for node, error in enumerate(errors)
        for stretch, start_s in enumerate(error.starts_s)
        if len(error.starts_s) > 1
    )
    settled = [np.full(len(error.stretches), len(error.starts_s) == 1) for error in errors]
    for _, node, stretch in stretches * _SWEEPS:
        inside = errors[node].stretches == stretch
        settled[node] |= inside
        scores = np.zeros(len(SLIPS_S))
        for bridge in _bridges_of(node, bridges):
            known = settled[bridge.node] & settled[bridge.lender]
            spectra = patterns(bridge.curves[known], _slips_s(errors, bridge)[known])
            ours, rest = (spectra[which[known]].sum(axis=0) for which in (inside, ~inside))
            scores += matches(ours, rest) if node == bridge.lender else matches(rest, ours)
        slip_s, height = best_slips(scores, _JUMP_REACH_S)
        if height < _FAR_CHANCE:
            slip_s, height = best_slips(scores, _STEP_REACH_S)
        errors[node].offsets_s[stretch] += slip_s * (height > _CHANCE)


def _missed_gaps(
    errors: Sequence[_Error], bridges: list[Bridge], times_s: Floats
) -> Iterator[tuple[int, Gap]]:
    """Where the patterns on all of a node's bridges jump together. The lengths are left at 0."""
    for side in _SIDE_WINDOWS:
        jumps = np.array([_jumps(errors, bridges, node, side) for node in range(len(errors))])
        if jumps.any():
            break
    while jumps.any():
        node, cut = divmod(int(jumps.argmax()), jumps.shape[1])
        jumps[:, max(cut - side, 0) : cut + side] = 0
        from_s, to_s = times_s[cut : cut + 2].tolist()
        yield node, Gap((from_s + to_s) / 2, 0.0, (from_s - WINDOW_S / 2, to_s + WINDOW_S / 2))


def _jumps(errors: Sequence[_Error], bridges: list[Bridge], node: int, side: int) -> Floats:
    """(window - 1,): how much better what follows each window matches with a jump, or 0."""
    error = errors[node]
    cuts = np.arange(1, len(error.stretches))
    scores = np.zeros((len(cuts), len(SLIPS_S)), np.float32)
    for bridge in _bridges_of(node, bridges):
        spectra = patterns(bridge.curves, _slips_s(errors, bridge))
        pieces = _pieces(errors, bridge)
        starts = np.maximum(np.searchsorted(pieces, pieces[1:]), cuts - side)
        stops = np.minimum(np.searchsorted(pieces, pieces[1:], "right"), cuts + side)
        totals = np.pad(spectra, [(1, 0), (0, 0)]).cumsum(axis=0)
        after, before = totals[stops] - totals[cuts], totals[cuts] - totals[starts]
        scores += matches(after, before) if node == bridge.lender else matches(before, after)
    slips_s, heights = best_slips(scores, _JUMP_REACH_S)
    steady = best_slips(scores, _REACH_S)[1]
    possible = error.recorded[1:] & error.recorded[:-1]
    clear = possible & (heights > np.maximum(_JUMP, _JUMP_RATIO * steady))
    # Between two nodes, one's gain is the other's loss, and losses are far more common.
    return np.asarray(clear * (heights - steady) * scores.std(axis=1) * (1 + (slips_s < 0) / 10))


def _centre(errors: Sequence[_Error], bridges: list[Bridge]) -> None:
    """The offsets that, by least squares, bring the middle of each bridge's delays to 0."""
    rows, middles_s = np.zeros((len(bridges), len(errors))), np.zeros(len(bridges))
    for index, bridge in enumerate(bridges):
        sure = errors[bridge.node].recorded & errors[bridge.lender].recorded
        if len(delays_s := source_delays_s(bridge.curves[sure], _slips_s(errors, bridge)[sure])):
            weight = math.sqrt(len(delays_s))
            rows[index, [bridge.lender, bridge.node]] = weight, -weight
            middles_s[index] = weight * np.quantile(delays_s, [_OUTLYING, 1 - _OUTLYING]).mean()
    for error, offset_s in zip(errors, np.linalg.lstsq(rows, middles_s)[0], strict=True):
        error.offsets_s += offset_s
