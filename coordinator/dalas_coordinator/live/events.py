"""What a stream says as it goes. As JSON, each is an object whose `event` names its kind."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from dalas_protocol.geometry import Point

State = Literal["listening", "slow", "silent", "absent"]


class _Event(Struct, frozen=True, tag_field="event", tag=str.lower):
    pass


class Start(_Event, frozen=True):
    """Network time zero is being heard now."""


class Sounding(Struct, frozen=True):
    """A person or a noise. What the layout cannot tell is None."""

    id: str
    position: Point | None = None
    azimuth_deg: float | None = None


class Frame(_Event, frozen=True):
    """Who spoke, and what else made sound, since the last frame and up to `t_s`."""

    t_s: float
    speaking: tuple[Sounding, ...] = ()
    noises: tuple[Sounding, ...] = ()


class Merge(_Event, frozen=True):
    """The speaker `id` has turned out to be the speaker `into`, and is not named again."""

    t_s: float
    id: str
    into: str


class NodeHealth(Struct, frozen=True):
    """`reason` is empty when all is well. What the node has not told is None.

    A node is `slow` if it cannot keep up, `silent` if it answers but has no sound to use, and
    `absent` if it does not answer.
    """

    id: str
    state: State
    reason: str = ""
    level_db: float | None = None  # The rms of its microphones, below full scale.
    load: float | None = None  # The share of the time that its part of the stream takes.
    drift_ppm: float | None = None  # How much slower its samples come than they should.
    overruns: int = 0  # How often its device said that it had lost samples.
    gaps: int = 0  # How often time passed for which no samples came,
    lost_s: float = 0.0  # and how much in all.


class Health(_Event, frozen=True):
    """Every node, in the network's order. It comes twice a second."""

    t_s: float
    nodes: tuple[NodeHealth, ...]


class Note(_Event, frozen=True):
    """A sentence for the user."""

    t_s: float
    text: str


class Stop(_Event, frozen=True):
    """The last event. The result is made after it."""

    t_s: float


Event = Start | Frame | Merge | Health | Note | Stop
