"""The estimator's pass over a stream: each section's sources are born, fitted by ψ, and culled."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.scene.calibration.measured_room import MeasuredRoom
from dalas_coordinator.scene.calibration.wiring import rewired
from dalas_coordinator.scene.deaths import distinct, proof, survivors, wins
from dalas_coordinator.scene.layouts.free_layout import FreeLayout
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.layouts.room_layout import RoomLayout
from dalas_coordinator.scene.ring import Ring
from dalas_coordinator.scene.search.births import pooled, proposals, seats_m, still, without_echoes
from dalas_coordinator.scene.search.delay_space import DelaySpace
from dalas_coordinator.scene.search.grid_space import GridSpace
from dalas_coordinator.scene.search.space import SourceSpace
from dalas_coordinator.scene.search.thesis import thesis_curves
from dalas_coordinator.scene.signatures import refined
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.speech import by_kind
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.messages.estimator import BLOCK_FRAMES, MAX_SOURCES, Changes, wiring_at

_SECTION_S = 10.5  # Long enough to pool a faint speaker, and short enough for a sitter to be still.
_GENERATIONS = 6  # Of births. Each finds two or three sources, so this is past any real crowd.
_REVISE_M = 0.004  # A section is heard again if new poses move its TDOAs by a quarter of a peak.
_KEPT_PROOF = 15.0  # It then starts from the still sources that had this much proof.
_PROMISING = 30.0  # Between devices, fainter newcomers are mostly echoes, and never run out.
_MOST_BIRTHS = 12  # In one generation.
# One newborn in four has less evidence than this in its best frames, and does not live.
_HOPEFUL, _BEST_FRAMES = 0.6, 3


def sections(span_s: tuple[float, float]) -> Iterator[range]:
    """The frames of a span, in equal parts."""
    first, stop = (math.ceil(time_s / FRAME_S) for time_s in span_s)
    frames, count = max(stop - first, 1), math.ceil((span_s[1] - span_s[0]) / _SECTION_S)
    edges = [first + frames * part // count for part in range(count + 1)]
    return itertools.starmap(range, itertools.pairwise(edges))


def space_for(layout: Layout, cell_m: float) -> SourceSpace:
    """Sources are sought on a grid in a room, and otherwise among vectors of delays."""
    if isinstance(layout, RoomLayout):
        return GridSpace(layout, cell_m)
    assert isinstance(layout, FreeLayout)
    return DelaySpace(layout)


@dataclass(frozen=True)
class Heard:
    """A section's sources, and the layout and wiring under which they were found."""

    frames: range
    sources: list[Source]
    harmonics: Floats  # (frame,): how many harmonic onsets a node heard, whoever made them.
    layout: Layout
    wirings: list[Changes]


class Pipeline:
    """`step` needs nothing of the sound to come. An offline round then revises and smooths."""

    def __init__(self, session: Session, layout: Layout) -> None:
        self._settings, self.given = session.settings, layout
        self.ring, self.ids = Ring(session, layout), itertools.count()
        self.leftovers: list[tuple[float, Floats]] = []  # The SRP's peaks that no source took.
        self.space = space = space_for(layout, cell_m := session.settings.cell_m)
        self.room = MeasuredRoom(space, cell_m) if isinstance(space, GridSpace) else None

    @property
    def layout(self) -> Layout:
        return self.space.layout

    def wirings(self) -> list[Changes]:
        """Each baseline's wiring throughout. Without a layout, any wiring is as good as another."""
        return self.room.calibration.smoothed() if self.room else [[] for _ in self.given.owners]

    def step(self, frames: range) -> Heard:
        """What sounds in the next section. The devices' wiring and poses are learnt on the way."""
        wirings: list[Changes] = [[] for _ in range(len(self.layout))]
        self.ring.attend(frames, wirings)
        curves = self.ring.residual_curves()
        if self.room and any(wirings := self.room.wirings(frames, curves)):
            self.ring.attend(frames, wirings)
            curves = rewired(curves, _by_block(wirings, frames))
        heard = self._heard(curves, wirings, [])
        if self.room:
            self.space = self.room.adjusted(heard.sources)
        return heard

    def revised(self, heard: Heard, wirings: list[Changes]) -> Heard:
        """A section heard again, if its wiring or the poses have since turned out otherwise."""
        rewire = (_by_block(wirings, heard.frames) != _by_block(heard.wirings, heard.frames)).any()
        if not self.room or (not rewire and self.room.shift_m(heard.layout) < _REVISE_M):
            return heard
        self.ring.attend(heard.frames, wirings)
        clear = [s for s in heard.sources if not s.moving and proof(s) > _KEPT_PROOF]
        anew = [still(self.space, s.positions_m[0], heard.frames, next(self.ids)) for s in clear]
        sources = self._settled(
            [replace(new, tdoas_m=old.tdoas_m) for new, old in zip(anew, clear, strict=True)]
        )
        return self._heard(self._residual(sources), wirings, sources)

    def _heard(self, curves: Floats, wirings: list[Changes], sources: list[Source]) -> Heard:
        frames = self.ring.frames
        for _ in range(_GENERATIONS):
            if self._settings.decoder == "thesis":
                curves = thesis_curves(curves, self._settings.sound_speed)
            born = proposals(self.space, curves, frames, sources, self.ids)
            known = {source.id for source in sources}
            everyone = distinct(sources + born, self.layout)[
                : min(len(known) + _MOST_BIRTHS, MAX_SOURCES)
            ]
            if known >= {source.id for source in everyone}:
                break
            sources = self._settled(everyone)
            if all(s.id in known or proof(s) < _PROMISING * self.layout.sways for s in sources):
                break
            curves = self._residual(sources)
        if (wanted := self._settings.speakers) != "auto":
            points_m, heights = self.space.peaks(
                pooled(curves), seats_m(sources, self.space), 2 * wanted + 1
            )
            self.leftovers += zip(heights.tolist(), points_m, strict=True)
        traits, harmonics = self.ring.describe(sources)
        parts = (part for s in self._refined(sources) for part in by_kind(s, traits[s.id], frames))
        sources = [part for part in parts if wins(part).any()]
        return Heard(frames, sources, harmonics, self.layout, wirings)

    def _residual(self, sources: list[Source]) -> Floats:
        return without_echoes(self.ring.residual_curves(), self.ring.frames, sources)

    def _refined(self, sources: list[Source]) -> list[Source]:
        if not sources:
            return []
        moved = refined(sources, self.ring.own_curves(sources), self.space)
        return distinct(sorted(moved, key=lambda source: -(source.psi**2).sum()), self.layout)

    def _settled(self, sources: list[Source]) -> list[Source]:
        """Fit, refine and cull. The survivors are also the sources of the nodes' last fit."""
        if sources:
            hopeful = [source for source in self.ring.fit(sources) if _hopeful(source)]
            sources = self.ring.fit(self._refined(hopeful))
        while len(kept := survivors(sources, self.ring.frames, self.layout)) < len(sources):
            sources = self.ring.fit(kept, warm=True)
        return kept


def _hopeful(source: Source) -> bool:
    """Has it proved itself before, or has its first fit given it evidence worth refining?"""
    return proof(source) > 0 or np.sort(source.evidence)[-_BEST_FRAMES:].mean() > _HOPEFUL


def _by_block(wirings: list[Changes], frames: range) -> Ints:
    """(block, baseline)."""
    return np.transpose([wiring_at(each, np.array(frames[::BLOCK_FRAMES])) for each in wirings])
