"""What a round returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
    """What every kind of round reports. `elapsed_s` is simulated when the links are.

    `calibrated` is the network as the speech placed it, if that differs from the one given.
    """

    network: Network = field(repr=False)
    settings: Settings = field(repr=False)
    span_s: tuple[float, float]
    nodes: tuple[NodeReport, ...] = field(repr=False)
    traffic: Traffic = field(repr=False)
    notes: tuple[str, ...]
    elapsed_s: float
    timings_s: Mapping[str, float] = field(repr=False)
    calibrated: Network | None = field(default=None, repr=False)
    # Of an outcome that was read from a folder: where that is, and the packages that made it.
    folder: Path | None = field(default=None, repr=False, compare=False)
    versions: Mapping[str, str] | None = field(default=None, repr=False, compare=False)

    @property
    def layout(self) -> Network:
        """The network in whose frame the positions are."""
        return self.calibrated or self.network

    def _repr_html_(self) -> str:
        from dalas_coordinator.output.notebook import outcome_html

        return outcome_html(self)


@dataclass(frozen=True)
class Speaker:
    """Someone who spoke. `voice` covers the round's span at 16 kHz, unless separation is off.

    `position` is where they mostly spoke, and `path` has rows of t, x, y, z while they speak.
    They are None and empty if the input fixes no position. With one array of known shape,
    `azimuth_deg` is their bearing, anticlockwise from its x axis.
    """

    position: Point | None
    uncertainty_m: float | None
    ambiguous: bool
    turns_s: Turns = field(repr=False)
    id: str = ""
    node: str = ""
    voice: Signal | None = field(default=None, repr=False, compare=False)
    path: Floats = field(default_factory=lambda: np.zeros((0, 4)), repr=False, compare=False)
    moves: bool = False
    azimuth_deg: float | None = None
    name: str | None = None  # Given by the user.

    @property
    def audio(self) -> Floats | None:
        """The whole voice, (sample,), within full scale."""
        return None if self.voice is None else self.voice.read()[0]


@dataclass(frozen=True)
class Noise:
    """Something that made sound and is no person."""

    id: str
    position: Point | None
    uncertainty_m: float | None
    times_s: Turns = field(repr=False)
    azimuth_deg: float | None = None


@dataclass(frozen=True)
class Candidate:
    """A place that a voice may have come from. `proof` is the share of what a speaker needs."""

    position: Point | None
    proof: float
    azimuth_deg: float | None = None


@dataclass(frozen=True)
class Line:
    """A sentence or so of the transcript. `speaker` is an id, and the times are network time."""

    speaker: str
    start_s: float
    stop_s: float
    text: str


@dataclass(frozen=True)
class Unassigned:
    """Speech that was heard and is nobody's. `voice` is None if no sound could be fetched."""

    times_s: Turns = ()
    voice: Signal | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Result(Outcome):
    """`psi` is (x, y) over `grid`; `log_likelihood` is the network's after each hop of ψ.

    Without positions there is no `grid`, and `psi` is empty. `unprocessed` is one microphone over
    the round's span at 16 kHz, if the nodes' policy allows that.
    """

    speakers: tuple[Speaker, ...]
    psi: Floats = field(repr=False)
    log_likelihood: Floats = field(repr=False)
    noises: tuple[Noise, ...] = ()
    candidates: tuple[Candidate, ...] = field(default=(), repr=False)
    unassigned: Unassigned = field(default=Unassigned(), repr=False)
    unprocessed: Signal | None = field(default=None, repr=False, compare=False)
    transcript: tuple[Line, ...] | None = field(default=None, repr=False)

    @property
    def grid(self) -> Grid | None:
        room = self.layout.region
        return Grid(room, self.settings.cell_m) if room and self.psi.size else None


@dataclass(frozen=True)
class Track:
    """One person. `path` has rows of t, x, y, z, in seconds and metres, while they speak."""

    id: str
    path: Floats = field(repr=False)
    turns_s: Turns = field(repr=False)
    ambiguous: bool = False
    azimuth_deg: float | None = None

    @property
    def speech_s(self) -> float:
        return sum(stop - start for start, stop in self.turns_s)


@dataclass(frozen=True, kw_only=True)
class Tracks(Outcome):
    """The tracks are in the order in which people first speak."""

    tracks: tuple[Track, ...]
    noises: tuple[Noise, ...] = ()
