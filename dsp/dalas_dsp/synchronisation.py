"""Coarse synchronisation of two recordings, by cross-correlation of their onset envelopes.

Point n of a recording's envelope x matches point n + lag(n) of a reference y. The lag is an offset,
plus a ramp from the sampling rate offset (SRO), plus a step wherever samples were lost.

1. A few dozen probes are correlated at every lag, and vote for the lags that are worth a search.
2. A Viterbi search over the cross-correlations of blocks finds runs of one lag.
3. Runs that chance could explain are discarded, and short ones between two others are added.
4. Weighted least squares on the interpolated correlation peaks gives the SRO and the steps.

Envelopes have the shape (point,). Lags and places are in points, unless a name says otherwise.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.envelopes import ENVELOPE_S, LEVEL_POINTS, TREND_POINTS
from dalas_dsp.fourier import correlation, fast_size, rfft
from dalas_dsp.gcc_phat import parabolic_offset
from dalas_dsp.lag_lines import MAX_SRO, LagPeaks

_REACH_S = 48.0  # The search reaches this far round the hint, and round each lag voted for.
_MAX_LOST_S = 16.0  # Beyond a gap that is longer than this, a match must stand on its own.

_MOMENT_POINTS = 3  # One onset, and so a correlation peak, reaches this far to each side.

_PROBE_POINTS = 1024  # 16 s: it stands out among hours, and the largest SRO moves it by a point.
_PROBES = 48
_CANDIDATES = 3  # One for the start, and the others for what follows a long gap.

_SPELL_POINTS = 128  # 2 s: the unit in which two recordings are said to agree or differ.
_AGREEING = 0.35  # A spell agrees if it correlates by this share of what the best one does.
_SHARED = 0.85  # The share of the sound that must agree, unless
_SHARED_S = 120.0  # so much of it does. A device may have been taken out of the room.

_BLOCK_POINTS = 256  # 4 s: a good match stands out, and the largest SRO moves it by only 4 ms.
_BLOCKS_AT_ONCE = 64  # Bounds the memory.
_JUMP_COST = 40.0  # In units of Σxy: what about 1.5 s of shared speech adds.
_PER_OCTAVE = 0.03  # What a match loses for being twice as far from the hint, if sound repeats.
_CHANCE_SPREAD = 1.5  # Of `significance` for unrelated speech, whose points are not independent.
_AT_HINT = 3.5  # The significance that will do at the hint, where only a few lags are tried.
_DOUBT = 6.0  # In units of Σxy: a place for a step that is this much worse is still possible.
_FITS = 2  # Of the steps: with a guess at the SRO, and with the SRO that those steps leave.
_SPLICE_S = 0.064  # An analysis frame. Those that straddle a step hold a click.
_PRECISION_S = 0.015  # How far out a clock may be: half of a frame of the search for speakers.


class Step(NamedTuple):
    """From `at_s`, the recording skips `lost_s` of the reference, or the reference skips -`lost_s`
    of it. That happens somewhere `within_s`. All are in the reference's time."""

    at_s: float
    lost_s: float
    within_s: tuple[float, float]


class Alignment(NamedTuple):
    """reference time = offset_s + own time * (1 + drift) + what the steps so far have lost."""

    offset_s: float
    drift: float = 0.0
    steps: tuple[Step, ...] = ()


class _Run(NamedTuple):
    start: int
    stop: int
    lag: int


def align(x: Floats, y: Floats, hint_s: float, travel_s: float) -> Alignment | None:
    """How a levelled envelope x lies on a reference y, or None if they have nothing in common.

    x may start anywhere, and `hint_s` decides only where sound repeats. Sound may reach it up to
    `travel_s` earlier or later than the reference, so a change of speaker can move the lag by
    twice that. Such a change is no step. y is 0 where nothing was recorded.
    """
    hint, reach = round(hint_s / ENVELOPE_S), round(_REACH_S / ENVELOPE_S + MAX_SRO * len(x))
    lags, pair = np.arange(-len(x), len(y)), _Pair(x, y)
    if not (near := np.abs(lags - hint) <= reach).all():
        for lag in _candidates(x, y, reach):
            near |= np.abs(lags - lag) <= reach
        lags = lags[near]

    def tries(run: _Run) -> int:
        choices = len(x) + len(y) if abs(run.lag - hint) > reach else 2 * reach
        return min(choices, len(x) + len(y)) * math.ceil(len(x) / _BLOCK_POINTS)

    real = [run for run in pair.viterbi(lags, hint) if pair.is_real(run, tries(run))]
    if runs := pair.widespread(pair.distinct(_without_detours(real))):
        return pair.fitted(pair.completed(runs), travel_s)
    return None


def confirms(x: Floats, y: Floats, hint_s: float, travel_s: float) -> bool:
    """Does x start at `hint_s`? So few lags are tried that a match too faint to `align` will do."""
    hint, slack = round(hint_s / ENVELOPE_S), math.ceil(travel_s / ENVELOPE_S)
    near = (_Run(0, len(x), lag) for lag in range(hint - slack, hint + slack + 1))
    return max(map(_Pair(x, y).significance, near)) >= _AT_HINT


def _candidates(x: Floats, y: Floats, reach: int) -> Iterator[int]:
    """The lags round which most probes of the shorter envelope match the longer one best.

    The probes include both ends, since any overlap does. Their number is fixed, so that the work
    does not grow with the square of the length.
    """
    (short, long), sign = ((x, y), 1) if len(x) <= len(y) else ((y, x), -1)
    size = fast_size(len(long) + 2 * _PROBE_POINTS)
    spectrum = rfft(_window(long, -_PROBE_POINTS, size))
    count = min(math.ceil(len(short) / _PROBE_POINTS), _PROBES)
    starts = np.linspace(0, max(len(short) - _PROBE_POINTS, 0), count).astype(int)
    lags, votes = np.zeros(count, int), np.zeros(count)
    for index, start in enumerate(starts):
        probe = rfft(short[start : start + _PROBE_POINTS], size)
        correlation = np.fft.irfft(spectrum * probe.conj(), size)
        lags[index] = sign * (correlation.argmax() - _PROBE_POINTS - start)
        votes[index] = correlation.max() ** 2
    agree = np.abs(lags[:, None] - lags) <= reach // 2
    for _ in range(_CANDIDATES):
        best = np.argmax(agree @ votes)
        yield int(lags[best])
        votes[agree[best]] = 0


class _Pair:
    """A recording's envelope x and the reference y."""

    def __init__(self, x: Floats, y: Floats) -> None:
        self._x, self._y = x, y

    def viterbi(self, lags: Ints, hint: int) -> list[_Run]:
        """The runs that maximise Σ x[n] y[n + lag(n)], less `_JUMP_COST` for each change of lag.

        Viterbi's algorithm, with the lag as its state. A jump costs the same from anywhere, so it
        comes from the best state, and a state need only remember when it was last jumped to.
        """
        prior = 1 - _PER_OCTAVE * np.log2(1 + np.abs(lags - hint) / TREND_POINTS, dtype=np.float32)
        totals, since = np.zeros(len(lags), np.float32), np.zeros(len(lags), np.int32)
        leaders = []
        ranges = np.split(lags, 1 + np.flatnonzero(np.diff(lags) > 1))
        for block, parts in enumerate(zip(*map(self._correlations, ranges), strict=True)):
            np.putmask(since, totals < -_JUMP_COST, block)
            np.maximum(totals, -_JUMP_COST, out=totals)
            totals += np.concatenate(parts) * prior
            best = totals.argmax()
            totals -= totals[best]
            leaders.append((int(since[best]), int(lags[best])))
        runs, stop = [], len(leaders)
        while stop:
            start, lag = leaders[stop - 1]
            runs.append(_Run(start * _BLOCK_POINTS, min(stop * _BLOCK_POINTS, len(self._x)), lag))
            stop = start
        return runs[::-1]

    def _correlations(self, lags: Ints) -> Iterator[Floats]:
        """(lag,) for each block: Σ x[n] y[n + lag] over its points."""
        width, batch = _BLOCK_POINTS + len(lags) - 1, _BLOCK_POINTS * _BLOCKS_AT_ONCE
        for start in range(0, len(self._x), batch):
            count = math.ceil(min(batch, len(self._x) - start) / _BLOCK_POINTS)
            ours = _window(self._x, start, count * _BLOCK_POINTS).reshape(count, -1)
            around = _window(self._y, start + lags[0], (count - 1) * _BLOCK_POINTS + width)
            yield from correlation(sliding_window_view(around, width)[::_BLOCK_POINTS], ours)

    def is_real(self, run: _Run, tries: int) -> bool:
        """The best of N chance matches reaches about √(2 ln N) standard deviations.

        `tries` counts lags and starts. The run's length was chosen too.
        """
        tries *= math.ceil((run.stop - run.start) / _BLOCK_POINTS)
        return self.significance(run) >= _CHANCE_SPREAD * math.sqrt(2 * math.log(tries + 1))

    def significance(self, run: _Run) -> float:
        """Σxy over its standard error, which for steady levels is the correlation times √length.

        One click in common proves nothing, so the best moment is left out.
        """
        x, y = self._both(run)
        terms, seconds = x * y, np.arange(0, len(x), LEVEL_POINTS)
        top = int(terms.argmax())
        moment = terms[max(top - _MOMENT_POINTS, 0) : top + _MOMENT_POINTS + 1].sum()
        variance = np.add.reduceat(x**2, seconds) @ np.add.reduceat(y**2, seconds)
        return float(terms.sum() - moment) / math.sqrt(variance / min(len(x), LEVEL_POINTS) + 1)

    def distinct(self, runs: list[_Run]) -> list[_Run]:
        """Joins neighbours unless each fits better than the other's lag would.

        Where sound repeats, a run may have jumped by one period only because the reference ended.
        """
        kept = runs[:1]
        for run in runs[1:]:
            before, after = self._lead(kept[-1], run.lag), self._lead(run, kept[-1].lag)
            if min(before, after) > _DOUBT:
                kept.append(run)
            else:
                whole = (_Run(kept[-1].start, run.stop, each.lag) for each in (kept[-1], run))
                kept[-1] = max(whole, key=lambda each: np.dot(*self._both(each)))
        return kept

    def widespread(self, runs: list[_Run]) -> list[_Run]:
        """Leaves out each group of near lags at which too little of the sound agrees.

        Recordings of two occasions may share a chime, a ring tone or a film that was shown.
        """
        jumps = np.abs(np.diff([run.lag for run in runs])) * ENVELOPE_S > _MAX_LOST_S
        bounds = [0, *(1 + np.flatnonzero(jumps)), len(runs)] if runs else []
        groups = [runs[first:stop] for first, stop in pairwise(bounds)]
        while groups:
            cuts = [0, *((a[-1].stop + b[0].start) // 2 for a, b in pairwise(groups)), len(self._x)]
            shares = list(map(self._agreement, map(self.completed, groups), cuts, cuts[1:]))
            if min(shares) >= _SHARED:
                break
            del groups[np.argmin(shares)]
        return [run for group in groups for run in group]

    def _agreement(self, runs: list[_Run], start: int, stop: int) -> float:
        """The share of the sound from `start` to `stop` that agrees at the nearest run's lag.

        A spell counts against the match only as far as both heard more than their steady noise.
        """
        middles = [(one.stop + two.start) // 2 for one, two in pairwise(runs)]
        cuts = np.clip([start, *middles, stop], start, stop).tolist()
        x, y = np.hstack([*map(self._both, map(_Run, cuts, cuts[1:], (run.lag for run in runs)))])
        firsts = np.arange(0, len(x), _SPELL_POINTS)
        xy, xx, yy = np.add.reduceat([x * y, x * x, y * y], firsts, axis=1) / _SPELL_POINTS
        agrees = xy >= _AGREEING * xy.max()
        pro = xy[agrees].sum() / xy.max()
        con = np.maximum(2 * np.minimum(xx, yy) - 1, 0)[~agrees].sum()  # Noise has less than 1/2.
        return 1.0 if pro * _SPELL_POINTS * ENVELOPE_S >= _SHARED_S else float(pro / (pro + con))

    def _lead(self, run: _Run, rival: int) -> float:
        """How much more Σxy is at a run's lag than at another, where both have a reference."""
        (x, y), (_, other) = self._both(run), self._both(run._replace(lag=rival))
        return float(x @ ((y - other) * (other != 0)))

    def completed(self, runs: list[_Run]) -> list[_Run]:
        """The runs, cut to where each surely holds, and short ones between and beside them."""
        first, last, reach = runs[0], runs[-1], round(_MAX_LOST_S / ENVELOPE_S)
        start = first.stop - _lasts(self._evidence(first, 0, first.stop)[::-1])
        stop = last.start + _lasts(self._evidence(last, last.start, len(self._x)))
        around = np.arange(-reach, reach)
        head = self._hidden(max(start - _BLOCK_POINTS, 0), start, first.lag + around, first)
        tail = self._hidden(stop, min(stop + _BLOCK_POINTS, len(self._x)), last.lag + around, last)
        runs = [run for run in (head, *runs, tail) if run]
        done, waiting = runs[:1], runs[:0:-1]
        while waiting:
            one, two = done[-1], waiting[-1] = self._parted(done[-1], waiting[-1])
            between = np.arange(*sorted((one.lag, two.lag)))[_MOMENT_POINTS : 1 - _MOMENT_POINTS]
            if hidden := self._hidden(one.stop, two.start, between, one):
                waiting.append(hidden)
            else:
                done.append(waiting.pop())
        return done

    def _parted(self, one: _Run, two: _Run) -> tuple[_Run, _Run]:
        """Two runs, each grown or shrunk to the point up to which its own match surely lasts."""
        first, second = (self._evidence(run, one.start, two.stop) for run in (one, two))
        if _lasts(first) + _lasts(second[::-1]) > len(first):  # Near lags both match, one better.
            first, second = first - second, second - first
        stop, start = one.start + _lasts(first), two.stop - _lasts(second[::-1])
        stop = min(stop, two.stop - 1)
        start = max(start, stop)
        return one._replace(stop=stop), two._replace(start=start)

    def _evidence(self, run: _Run, start: int, stop: int) -> Floats:
        """xy - ρ(x² + y²)/5 at a run's lag, where ρ = 2Σxy / Σ(x² + y²) within the run.

        It is about the log-likelihood ratio of two Gaussians that correlate by ρ: positive where
        they match, negative where they do not, and nothing in silence. That ratio has 4 in place
        of 5, which would disown a stretch that matches only half as well as the rest.
        """
        x, y = self._both(run)
        correlation = 2 * (x @ y) / (x @ x + y @ y + 1)
        x, y = self._both(_Run(start, stop, run.lag))
        return np.asarray((x * y - correlation / 5 * (x**2 + y**2)) * (y != 0))

    def _hidden(self, start: int, stop: int, lags: Ints, neighbour: _Run) -> _Run | None:
        """A run that was too short for the search by blocks, as between two gaps."""
        if not len(lags) or stop - start < 2 * TREND_POINTS:
            return None
        blocks = _Pair(self._x[start:stop], self._y)._correlations(lags + start)
        run = _Run(start, stop, int(lags[np.argmax(sum(blocks))]))
        real = self.is_real(run, len(lags)) and self._lead(run, neighbour.lag) > _DOUBT
        return run if real else None

    def fitted(self, runs: list[_Run], travel_s: float) -> Alignment:
        """Fits lag = level of the stretch + SRO * n, where steps part the stretches.

        The steps and the SRO are estimated in turn, each given the other. The first guess is that
        all small jumps are SRO. If that fits badly, the next is that none is.
        """
        peaks, every = self._peaks(runs), np.arange(len(runs))
        least_step = (2 * travel_s + _PRECISION_S) / ENVELOPE_S
        jumps = np.abs(np.diff(peaks.levels(every, 0), prepend=np.inf))
        firsts: Ints
        for firsts in every[jumps >= least_step + MAX_SRO * _BLOCK_POINTS], every:
            for _ in range(_FITS):
                firsts = peaks.breaks(peaks.slope(firsts), least_step)
            sro = peaks.slope(firsts)
            if peaks.scatter(firsts, sro) * ENVELOPE_S <= max(travel_s, _PRECISION_S / 2):
                break
        # What travel could explain is no SRO either, as long as the ends stay precise without it.
        longest = np.diff([*(runs[first].start for first in firsts), runs[-1].stop]).max()
        if abs(sro) * longest * ENVELOPE_S < 2 * min(travel_s, _PRECISION_S):
            sro = 0.0
        levels = peaks.levels(firsts, sro)
        steps: list[Step] = []
        for first, both in zip(firsts[1:], pairwise(levels.tolist()), strict=True):
            step = _step(runs[first - 1].stop * (1 + sro), runs[first].start * (1 + sro), *both)
            free_s = steps[-1].at_s + max(steps[-1].lost_s, 0) if steps else -math.inf
            steps.append(step._replace(at_s=max(step.at_s, free_s)))
        return Alignment(float(levels[0]) * ENVELOPE_S, sro, tuple(steps))

    def _peaks(self, runs: list[_Run]) -> LagPeaks:
        """Each block's correlation peak near the lag of its run, by parabolic interpolation."""
        found, reach = [], _MOMENT_POINTS
        for number, (start, stop, lag) in enumerate(runs):
            count = math.ceil((stop - start) / _BLOCK_POINTS)
            size = math.ceil((stop - start) / count)
            x = _window(self._x[start:stop], 0, count * size).reshape(count, size)
            around = _window(self._y, start + lag - reach, count * size + 2 * reach)
            shifted = sliding_window_view(around, x.size).reshape(-1, count, size)
            curves = np.einsum("bn,lbn->bl", x, shifted)
            tops = 1 + curves[:, 1:-1].argmax(axis=1)
            before, peak, after = (curves[np.arange(count), tops + n] for n in (-1, 0, 1))
            lags = lag - reach + tops + parabolic_offset(before, peak, after).astype(float)
            middles = start + size * (np.arange(count) + 0.5)
            found.append([np.full(count, number), middles, lags, np.maximum(peak, 1e-3) ** 2])
        return LagPeaks(*np.hstack(found))

    def _both(self, run: _Run) -> tuple[Floats, Floats]:
        x = self._x[run.start : run.stop]
        return x, _window(self._y, run.start + run.lag, len(x))


def _without_detours(runs: list[_Run]) -> list[_Run]:
    """A lag that leaves its neighbours' by more than its run lasts has matched a sound that came
    twice, such as a ring tone."""
    kept = runs[:1]
    for run, after in pairwise(runs[1:]):
        low, high = sorted((kept[-1].lag, after.lag))
        if max(low - run.lag, run.lag - high) < run.stop - run.start:
            kept.append(run)
    return kept + runs[1:][-1:]


def _step(stop: float, start: float, before: float, after: float) -> Step:
    """The step from the lag `before`, sure up to `stop`, to the lag `after`, sure from `start`."""
    from_s, to_s = sorted(((stop + before) * ENVELOPE_S, (start + after) * ENVELOPE_S))
    lost_s = (after - before) * ENVELOPE_S
    at_s = (from_s + to_s - max(lost_s, 0)) / 2
    return Step(at_s, lost_s, (from_s - _SPLICE_S, to_s + _SPLICE_S))


def _lasts(evidence: Floats) -> int:
    """After how many points the running sum first comes within `_DOUBT` of its maximum."""
    totals = np.cumsum(evidence, dtype=np.float64)
    return int(np.argmax(totals >= totals.max() - _DOUBT)) + 1


def _window(values: Floats, start: int, length: int) -> Floats:
    """So many values from `start` on, and zeros where there are none."""
    window, part = np.zeros(length, np.float32), values[max(start, 0) : max(start + length, 0)]
    window[max(-start, 0) :][: len(part)] = part
    return window
