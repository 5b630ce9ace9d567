"""Who spoke when, read off a source's lead."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from dalas_coordinator.results import Turns
from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.onsets import FRAME_S

PAUSE_S = 0.5  # A shorter silence does not end a turn.
USUAL_ECHO = 0.3  # Counting allows for the worst echoes; turns need only allow for the usual.

# Someone who is far off or talked over leads by little, and in few of their frames.
_FAINT_TO_CLEAR = (3.0, 6.0)  # As their better leads go from one to the other, in standard errors,
_LEAST_LEADS = (-0.1, 0.3)  # so does the least lead of a frame of speech,
_PAUSES_S = (0.9, PAUSE_S)  # and the longest pause that is bridged.
_TURN_PROOF = 3.5  # By how much a turn's leads must exceed the least, in all.
_BEFORE_S, _AFTER_S = 0.2, 0.2  # Onsets miss a soft start, and do not show a sound's end.


def runs(active: Bools, longest_pause_s: float) -> Ints:
    """(run, 2): the first and last index of each run of frames, joined across short pauses."""
    frames = np.flatnonzero(active)
    breaks = np.flatnonzero(np.diff(frames) * FRAME_S >= longest_pause_s)
    return np.column_stack(
        [np.append(frames[:1], frames[breaks + 1]), np.append(frames[breaks], frames[-1:])]
    )


def turns_s(lead: Floats, first: int, span_s: tuple[float, float], *, some: bool = False) -> Turns:
    """The turns in `lead` (frame,), which starts at frame `first`. With `some`, at least one.

    A lead of -inf marks frames in which the source was not fitted, and they are never a turn.
    """
    some = some and lead.max() > -np.inf
    clarity = np.quantile(lead[lead > 0], 0.9) if lead.max() > 0 else 0
    least, pause_s = (
        np.interp(clarity, _FAINT_TO_CLEAR, each) for each in (_LEAST_LEADS, _PAUSES_S)
    )
    excess = lead - min(least, lead.max() - 1e-6 if some else least)
    found = runs(excess > 0, pause_s + _BEFORE_S + _AFTER_S)
    totals = np.cumsum(np.append(0, np.maximum(excess, 0)), dtype=float)
    proofs = totals[found[:, 1] + 1] - totals[found[:, 0]]
    kept = found[proofs >= min(_TURN_PROOF, proofs.max() if some else _TURN_PROOF)]
    times_s = np.clip((first + kept) * FRAME_S + [-_BEFORE_S, _AFTER_S], *span_s)
    return tuple((start_s, stop_s) for start_s, stop_s in times_s.tolist())


def united(spans_s: Iterable[tuple[float, float]], pause_s: float = PAUSE_S) -> Turns:
    """The same times, in order, with overlaps and shorter pauses closed."""
    merged: list[tuple[float, float]] = []
    for start_s, stop_s in sorted(spans_s):
        if merged and start_s - merged[-1][1] < pause_s:
            start_s, stop_s = merged[-1][0], max(stop_s, merged.pop()[1])
        merged.append((start_s, stop_s))
    return tuple(merged)


def within(spans_s: Sequence[tuple[float, float]] | Floats, times_s: Floats) -> Bools:
    """Which times lie in any of these spans, which may overlap."""
    starts_s, stops_s = np.sort(np.reshape(spans_s, (-1, 2)).T)
    started, ended = (np.searchsorted(edges_s, times_s, "right") for edges_s in (starts_s, stops_s))
    return np.asarray(started > ended)


def without(turns_s: Turns, gaps_s: Turns) -> Turns:
    """The parts of some turns that lie outside these gaps."""
    edges_s = np.unique([*turns_s, *gaps_s])
    starts_s, stops_s = edges_s[:-1], edges_s[1:]
    kept = within(turns_s, starts_s) & ~within(gaps_s, starts_s)
    return united(zip(starts_s[kept].tolist(), stops_s[kept].tolist(), strict=True), 1e-9)


def seconds(turns_s: Iterable[tuple[float, float]]) -> float:
    return sum(stop_s - start_s for start_s, stop_s in turns_s)
