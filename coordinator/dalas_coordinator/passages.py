"""Cuts a speaker's speech into passages, each small enough for a node to separate at once.

All spans are in samples of network time. Pieces abut; each is fetched with an overhang at both
ends and faded there, so that neighbours add up to the whole without a seam.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.voices import MAX_SPANS, Span

OVERHANG = RATE_HZ // 20

_PASSAGE = 16 * RATE_HZ  # Longer ones separate little better, and take more memory.
_EXTENT = 120 * RATE_HZ  # Over this long, people sit fairly still and clocks drift evenly.
_PADDING_S = 0.4  # Turns miss soft beginnings and endings.


def speech_spans(turns_s: Sequence[tuple[float, float]], window: Span) -> list[Span]:
    """What is worth separating: the padded turns, or all of a window that fits one passage."""
    whole = window[1] - window[0] <= _PASSAGE or not turns_s
    return [window] if whole else padded(turns_s, window)


def padded(turns_s: Sequence[tuple[float, float]], window: Span) -> list[Span]:
    """The turns with their margins, joined where those meet."""
    merged: list[Span] = []
    for start_s, stop_s in sorted(turns_s):
        start, stop = (round(t * RATE_HZ) for t in (start_s - _PADDING_S, stop_s + _PADDING_S))
        if merged and start <= merged[-1][1]:
            start, stop = merged[-1][0], max(stop, merged.pop()[1])
        merged.append((start, stop))
    return _within(merged, *window)


def passages(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """Groups of pieces, overhangs included, that cover the spans in about equal parts."""
    while spans:
        start, extent = spans[0][0], spans[-1][1] - spans[0][0]
        stop = start + math.ceil(extent / math.ceil(extent / _EXTENT))
        stretch, spans = _within(spans, start, stop), _within(spans, stop, math.inf)
        total = _length(stretch)
        count = math.ceil(total / _PASSAGE)
        cuts = [_time_after(stretch, total * part // count) for part in range(count + 1)]
        for first, last in pairwise(cuts):
            pieces = [(a - OVERHANG, b + OVERHANG) for a, b in _within(stretch, first, last)]
            yield from (pieces[at : at + MAX_SPANS] for at in range(0, len(pieces), MAX_SPANS))


def faded(piece: Floats) -> Floats:
    """The samples of one piece and its overhangs, weighted for adding to its neighbours."""
    rise = np.minimum((np.arange(len(piece), dtype=np.float32) + 0.5) / (2 * OVERHANG), 1)
    return np.asarray(piece * (rise + rise[::-1] - 1))


def _within(spans: Iterable[Span], first: float, last: float) -> list[Span]:
    clipped = ((max(start, first), min(stop, last)) for start, stop in spans)
    return [(int(start), int(stop)) for start, stop in clipped if start < stop]


def _length(spans: Iterable[Span]) -> int:
    return sum(stop - start for start, stop in spans)


def _time_after(spans: Sequence[Span], samples: int) -> int:
    """The time by which so many of the spans' samples have passed."""
    for start, stop in spans:
        if samples <= stop - start:
            break
        samples -= stop - start
    return start + samples
