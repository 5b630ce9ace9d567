"""What a round returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal
from dalas_protocol.geometry import Grid, Point
from dalas_protocol.messages.membership import Condition
from dalas_protocol.network import Network
from dalas_protocol.settings import Settings
from dalas_protocol.traffic import Traffic

Turns = tuple[tuple[float, float], ...]  # (start_s, stop_s) in network time


@dataclass(frozen=True)
class NodeReport:
    """`reason` is empty when `status` is ok. What a node never told is None."""

    id: str
    status: Condition
    reason: str
    offset_s: float | None = None
    drift_ppm: float | None = None
    duration_s: float | None = None
    rate_hz: int | None = None
    rejected: int | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What every kind of round reports. `elapsed_s` is simulated when the links are."""

    network: Network = field(repr=False)
    settings: Settings = field(repr=False)
    span_s: tuple[float, float]
    nodes: tuple[NodeReport, ...] = field(repr=False)
    traffic: Traffic = field(repr=False)
    notes: tuple[str, ...]
    elapsed_s: float
    timings_s: Mapping[str, float] = field(repr=False)


@dataclass(frozen=True)
class Speaker:
    """Someone who spoke. `voice` covers the round's span at 16 kHz, unless separation is off.

    `position` is where they mostly spoke, and `path` has rows of t, x, y, z while they speak.
    """

    position: Point
    uncertainty_m: float
    ambiguous: bool
    turns_s: Turns = field(repr=False)
    id: str = ""
    node: str = ""
    voice: Signal | None = field(default=None, repr=False, compare=False)
    path: Floats = field(default_factory=lambda: np.zeros((0, 4)), repr=False, compare=False)
    moves: bool = False

    @property
    def audio(self) -> Floats | None:
        """The whole voice, (sample,), within full scale."""
        return None if self.voice is None else self.voice.read()[0]


@dataclass(frozen=True)
class Noise:
    """Something that made sound and is no person."""

    id: str
    position: Point
    uncertainty_m: float
    times_s: Turns = field(repr=False)


@dataclass(frozen=True)
class Candidate:
    """A place that a voice may have come from. `proof` is the share of what a speaker needs."""

    position: Point
    proof: float


@dataclass(frozen=True)
class Unassigned:
    """Speech that was heard and is nobody's. `voice` is None if no sound could be fetched."""

    times_s: Turns = ()
    voice: Signal | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Result(Outcome):
    """`psi` is (x, y) over `grid`; `log_likelihood` is the network's after each hop of ψ."""

    speakers: tuple[Speaker, ...]
    psi: Floats = field(repr=False)
    log_likelihood: Floats = field(repr=False)
    noises: tuple[Noise, ...] = ()
    candidates: tuple[Candidate, ...] = field(default=(), repr=False)
    unassigned: Unassigned = field(default=Unassigned(), repr=False)

    @property
    def grid(self) -> Grid:
        return Grid(self.network.room, self.settings.cell_m)


@dataclass(frozen=True)
class Track:
    """One person. `path` has rows of t, x, y, z, in seconds and metres, while they speak."""

    id: str
    path: Floats = field(repr=False)
    turns_s: Turns = field(repr=False)
    ambiguous: bool = False

    @property
    def speech_s(self) -> float:
        return sum(stop - start for start, stop in self.turns_s)


@dataclass(frozen=True, kw_only=True)
class Tracks(Outcome):
    """The tracks are in the order in which people first speak."""

    tracks: tuple[Track, ...]
    noises: tuple[Noise, ...] = ()
