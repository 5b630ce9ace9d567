"""What the views show of a stream: its events, folded into a value of bounded size.

A board never changes, so the stream's thread can make the next while a view's thread draws one.
"""

from __future__ import annotations

import math
from itertools import zip_longest
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dalas_coordinator.live.events import (
    Event,
    Frame,
    Health,
    Merge,
    NodeHealth,
    Note,
    Sounding,
    Start,
    State,
    Stop,
)
from dalas_coordinator.results import Turns
from dalas_coordinator.scene.turns import PAUSE_S, seconds, united
from dalas_protocol.geometry import Point

RECENT_S = 60.0  # Of turns.
TRAIL_S = 8.0
MOST_BINS = 128  # The whole stream is kept as a histogram, whose bins widen as it grows.
MOST_SOURCES = 64  # Beyond this, whoever has been silent longest is forgotten.
MOST_NOTES = 20
QUIETEST_DB = -70.0  # An empty level meter.
# The status of a round that each state resembles, and whose colour it takes.
STATUSES: dict[State, str] = {
    "listening": "ok",
    "slow": "degraded",
    "silent": "degraded",
    "absent": "dropped",
}
_MOST_CHARACTERS = 500


class Source(Struct, frozen=True):
    """A person or a noise, with the last place and bearing that it was known to have."""

    id: str
    noise: bool
    heard_s: float  # When last.
    total_s: float  # The length of all its turns, also of those that are no longer recent.
    turns_s: Turns
    history_s: tuple[float, ...]  # How long it was heard in each bin.
    trail: tuple[tuple[float, float, float], ...]  # Rows of (t_s, x_m, y_m).
    position: Point | None
    azimuth_deg: float | None
    sounding: bool = True

    @property
    def number(self) -> int:
        return int(self.id[1:])


class Board(Struct, frozen=True):
    """`t_s` is the end of the last frame. `sources` has the people by number, then the noises."""

    phase: Literal["starting", "listening", "stopped"] = "starting"
    t_s: float = 0.0
    sources: tuple[Source, ...] = ()
    nodes: tuple[NodeHealth, ...] = ()
    notes: tuple[Note, ...] = ()

    def after(self, event: Event) -> Board:
        match event:
            case Start():
                return replace(self, phase="listening")
            case Frame():
                return replace(self, t_s=event.t_s, sources=self._heard(event))
            case Merge():
                return replace(self, sources=self._merged(event))
            case Health():
                nodes = (replace(node, reason=_printable(node.reason)) for node in event.nodes)
                return replace(self, nodes=tuple(nodes))
            case Note():
                note = replace(event, text=_printable(event.text))
                return replace(self, notes=(*self.notes, note)[-MOST_NOTES:])
            case Stop():
                last = self.after(Frame(max(event.t_s, self.t_s)))
                sources = tuple(replace(source, sounding=False) for source in last.sources)
                return replace(last, phase="stopped", sources=sources)

    @property
    def chart(self) -> Literal["plan", "compass"] | None:
        """The drawing that can place the sources. It is the plan until any is heard."""
        if not self.sources or any(source.position for source in self.sources):
            return "plan"
        return "compass" if any(one.azimuth_deg is not None for one in self.sources) else None

    def _heard(self, frame: Frame) -> tuple[Source, ...]:
        widening = round(bin_s(frame.t_s) / bin_s(self.t_s))
        sources = {source.id: _rebinned(source, widening) for source in self.sources}
        for noise, soundings in ((False, frame.speaking), (True, frame.noises)):
            for sounding in soundings:
                _add(sources, _source(sounding, noise, self.t_s, frame.t_s))
        kept = sorted(sources.values(), key=lambda source: source.heard_s)[-MOST_SOURCES:]
        return _in_order([_aged(source, frame.t_s) for source in kept])

    def _merged(self, merge: Merge) -> tuple[Source, ...]:
        sources = {source.id: source for source in self.sources}
        if gone := sources.pop(merge.id, None):
            _add(sources, replace(gone, id=merge.into))
        return _in_order(list(sources.values()))


def bin_s(t_s: float) -> float:
    """The width of the histograms' bins at this time: a power of two."""
    return 2.0 ** math.ceil(math.log2(max(t_s / MOST_BINS, 1)))


def _rebinned(source: Source, widening: int) -> Source:
    if widening <= 1:
        return source
    starts = range(0, len(source.history_s), widening)
    return replace(source, history_s=tuple(sum(source.history_s[i : i + widening]) for i in starts))


def _source(sounding: Sounding, noise: bool, start_s: float, stop_s: float) -> Source:
    """A source that has been heard in one frame."""
    position, turns_s = sounding.position, ((start_s, stop_s),)
    trail = ((stop_s, position[0], position[1]),) if position else ()
    total_s = stop_s - start_s
    history_s = (0.0,) * int(start_s / bin_s(stop_s)) + (total_s,)
    where = position, sounding.azimuth_deg
    return Source(sounding.id, noise, stop_s, total_s, turns_s, history_s, trail, *where)


def _add(sources: dict[str, Source], new: Source) -> None:
    """Unite it with the source of the same id, if there is one."""
    if (known := sources.get(new.id)) is None:
        sources[new.id] = new
        return
    early, late = (known, new) if known.heard_s <= new.heard_s else (new, known)
    apart_s = early.turns_s + late.turns_s
    turns_s = united(apart_s)
    sources[new.id] = replace(
        late,
        total_s=early.total_s + late.total_s + seconds(turns_s) - seconds(apart_s),
        turns_s=turns_s,
        history_s=tuple(map(sum, zip_longest(early.history_s, late.history_s, fillvalue=0.0))),
        trail=tuple(sorted(early.trail + late.trail)),
        position=late.position or early.position,
        azimuth_deg=early.azimuth_deg if late.azimuth_deg is None else late.azimuth_deg,
    )


def _aged(source: Source, now_s: float) -> Source:
    turns_s, trail = source.turns_s, source.trail
    while turns_s and turns_s[0][1] < now_s - RECENT_S:
        turns_s = turns_s[1:]
    while trail and trail[0][0] < now_s - TRAIL_S:
        trail = trail[1:]
    return replace(source, turns_s=turns_s, trail=trail, sounding=now_s - source.heard_s < PAUSE_S)


def _in_order(sources: list[Source]) -> tuple[Source, ...]:
    return tuple(sorted(sources, key=lambda source: (source.noise, source.number)))


def _printable(text: str) -> str:
    """Without the control characters that a terminal would obey, or that UTF-8 cannot hold."""
    text = text[:_MOST_CHARACTERS]
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
