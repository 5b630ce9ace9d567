"""Messages that extract voices. Only these carry audio."""

from __future__ import annotations

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct

from dalas_dsp.arrays import Floats, Ints, Numbers
from dalas_protocol.clock import RATE_HZ, Clock
from dalas_protocol.geometry import Point
from dalas_protocol.messages.base import Message, Peer
from dalas_protocol.messages.estimator import Changes, Hypotheses, Section
from dalas_protocol.sharing import Share

MAX_PASSAGE_SAMPLES = 20 * RATE_HZ  # These bound a node's memory and work for one request.
MAX_PASSAGE_EXTENT = 150 * RATE_HZ
MAX_SPANS = 32
MAX_TALKERS = 6
MAX_HELPERS = 7
LENT_MICS = 2  # A helper lends at most this many. More from one place add little.
TONE_HZ = (180, 350, 700, 1400, 2800, 5600)  # The middles of octaves.

Span = tuple[int, int]  # Start and stop, in samples of network time.


class Audio(Struct, frozen=True):
    """Int16 (channel, sample), which times `scale` is the sound."""

    samples: Ints
    scale: float

    def __post_init__(self) -> None:
        if self.samples.ndim != 2 or not self.samples.size or not 0 <= self.scale < 2**32:
            raise ValueError("audio needs samples of shape (channel, sample) and a sane scale")

    @classmethod
    def of(cls, sound: Floats) -> Audio:
        scale = float(np.abs(sound).max()) / 32767
        return cls(np.rint(np.atleast_2d(sound) / np.float64(scale or 1)).astype(np.int16), scale)

    def sound(self) -> Floats:
        return self.samples.astype(np.float32) * np.float32(self.scale)


class Passage(Struct, frozen=True):
    """Spans of one speaker's speech, in rising order, that are separated together."""

    spans: Annotated[list[Span], Meta(min_length=1, max_length=MAX_SPANS)]

    def __post_init__(self) -> None:
        starts, stops = zip(*self.spans, strict=True)
        if any(a >= b for a, b in self.spans) or list(starts) != sorted(starts):
            raise ValueError("a passage's spans must rise, and none may be empty")
        if self.length > MAX_PASSAGE_SAMPLES or max(stops) - starts[0] > MAX_PASSAGE_EXTENT:
            raise ValueError("a passage is too long")

    @property
    def length(self) -> int:
        return sum(stop - start for start, stop in self.spans)


class Mask(Message, frozen=True):
    """Asks the best node for a passage by the paper's method, (14) and (15)."""

    asks_for: ClassVar[Share] = "voices"
    passage: Passage
    position_m: Point


class Guide(Struct, frozen=True, array_like=True):
    """What the estimator found in one span of a passage: the sources, and ψ (source, frame)."""

    section: Section
    sources: Hypotheses
    psi: Numbers

    def __post_init__(self) -> None:
        if self.psi.shape != (len(self.sources), self.section.frames):
            raise ValueError("ψ needs a row for each source and a column for each frame")


class Arrival(Struct, frozen=True, array_like=True):
    """How a passage's speaker reaches a node, and the faults that the node must put right.

    `range_m` may be nominal. `tdoas_m` are the usual ones at the node's own baselines.
    """

    range_m: Annotated[float, Meta(ge=0, le=1000)]
    tdoas_m: list[Annotated[float, Meta(ge=-1000, le=1000)]]
    wiring: Changes


class Separate(Message, frozen=True):
    """Asks the best node for a passage by the default method, once its helpers' loans are in.

    There is a guide for each span. `turns_s` has the wanted source's first, and then the others'.
    The guides' sources are in that order, but lack the wanted one if it is not `known`.
    """

    asks_for: ClassVar[Share] = "voices"
    passage: Passage
    arrival: Arrival
    guides: list[Guide]
    turns_s: Annotated[list[list[tuple[float, float]]], Meta(min_length=1, max_length=MAX_TALKERS)]
    helpers: Annotated[list[str], Meta(max_length=MAX_HELPERS)]
    known: bool = True

    def __post_init__(self) -> None:
        if len(self.guides) != len(self.passage.spans):
            raise ValueError("there must be one guide for each span")
        if {len(guide.sources) for guide in self.guides} != {len(self.turns_s) - (not self.known)}:
            raise ValueError("each source needs its turns and a place in every guide")


class Lend(Message, frozen=True):
    """Asks a helper to send the best node what it recorded of a passage."""

    asks_for: ClassVar[Share] = "audio"
    passage: Passage
    arrival: Arrival
    to: Peer


class Loan(Message, frozen=True):
    """Some of a helper's channels. Each excerpt begins at one of `starts`, in its own samples."""

    discloses: ClassVar[Share] = "audio"
    helper: str
    clock: Clock
    travel_s: Annotated[list[float], Meta(min_length=1, max_length=LENT_MICS)]  # To each channel.
    starts: Annotated[list[int], Meta(max_length=MAX_SPANS)]
    excerpts: list[Audio]

    def __post_init__(self) -> None:
        if [len(each.samples) for each in self.excerpts] != [len(self.travel_s)] * len(self.starts):
            raise ValueError("there must be an excerpt of every channel for each start")


class Replay(Message, frozen=True):
    """Asks a node for a passage as its first microphone recorded it."""

    asks_for: ClassVar[Share] = "audio"
    passage: Passage


class Unprocessed(Message, frozen=True):
    """One microphone during a passage's spans. It goes to the coordinator."""

    discloses: ClassVar[Share] = "audio"
    audio: Audio

    def __post_init__(self) -> None:
        if len(self.audio.samples) != 1:
            raise ValueError("only one microphone may go to the coordinator")


class Extracted(Message, frozen=True):
    """The voice during a passage's spans, end to end, as one channel.

    `tone_db` is how the node colours sound: the room's level at `TONE_HZ`, less their median.
    """

    discloses: ClassVar[Share] = "voices"
    audio: Audio
    tone_db: Annotated[
        tuple[Annotated[float, Meta(ge=-400, le=400)], ...],
        Meta(min_length=len(TONE_HZ), max_length=len(TONE_HZ)),
    ] = (0.0,) * len(TONE_HZ)


class Unseparated(Extracted, frozen=True):
    """The same from a separator whose output may be as good as a microphone's signal."""

    discloses: ClassVar[Share] = "audio"
