"""Messages that count and locate speakers. Frames are the network's."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from dalas_dsp.arrays import Floats, Ints
from dalas_protocol.geometry import Point
from dalas_protocol.messages.base import Count, Message, Query

MAX_POINTS = 256
MAX_FRAMES = 1 << 14  # In one query: about nine minutes.

Points = Annotated[list[Point], Meta(max_length=MAX_POINTS)]
Length = Annotated[int, Meta(ge=1, le=MAX_FRAMES)]


class Excerpt(Struct, frozen=True):
    """Frames to listen to, in rising order, each with a weight out of 255."""

    frames: Ints
    weights: Ints

    def __post_init__(self) -> None:
        if self.frames.ndim != 1 or self.frames.shape != self.weights.shape:
            raise ValueError("an excerpt needs one weight for each frame")
        if len(self.frames) > MAX_FRAMES:
            raise ValueError(f"an excerpt of {len(self.frames)} frames; the limit is {MAX_FRAMES}")


Excerpts = Annotated[list[Excerpt], Meta(max_length=MAX_POINTS)]


class Bustle(Query, frozen=True):
    """Sums (frame,): how much new sound starts in `length` frames from `first`."""

    first: Count
    length: Length


class Peel(Query, frozen=True):
    """Sums (excerpt, cell): the evidence for a source, once the known ones are taken out.

    `owners` is empty, or gives for each excerpt the known position that is to stay in.
    """

    excerpts: Excerpts
    known_m: Points
    owners: list[Count]


class Zoom(Query, frozen=True):
    """Sums (centre, point): as `Peel`, on a box round each centre, in the excerpt it `uses`."""

    excerpts: Excerpts
    known_m: Points
    owners: list[Count]
    centres_m: Points
    uses: list[Count]
    step_m: Annotated[float, Meta(gt=0)]


class Score(Query, frozen=True):
    """Sums (new, frame + known + new): each new position's scores, then its overlap with all.

    The first positions may each have an excerpt, and then take the delay that the node hears in it.
    """

    excerpts: Excerpts
    known_m: Points
    new_m: Points
    first: Count
    length: Length


class Fit(Query, frozen=True):
    """Sums (position, 5, 5): the normal equations that move each position to fit its excerpt.

    The leading 4 by 4 is the weighted outer product of (gradient, residual) with itself, and the
    last entry counts the nodes that heard the position. `laxity` multiplies the layout's variance.
    """

    laxity: Annotated[float, Meta(ge=1)]
    excerpts: Excerpts
    positions_m: Points


class Compare(Message, frozen=True):
    """Asks how well a node's delays agree with each position, in that position's excerpt."""

    laxity: Annotated[float, Meta(ge=1)]
    excerpts: Excerpts
    positions_m: Points


class Agreement(Message, frozen=True):
    """For each position, the best match near its delay, further off, and anywhere.

    `scores` (position, swapped, reversed) tries each wiring. `loose` is as wired, within the errors
    of a careless layout. `peaks` is over all delays and both polarities. `paths_m` is the path
    that matches best as wired.
    """

    scores: Floats
    loose: Floats
    peaks: Floats
    paths_m: Floats


class Rewire(Message, frozen=True):
    """Changes a node's channels for the rest of the epoch. A muted node adds 0 to every sum."""

    swap: bool = False
    reverse: bool = False
    mute: bool = False
