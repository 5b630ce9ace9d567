"""Messages that open, shape and end a round."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np
from msgspec.structs import replace

from dalas_protocol.clock import Clock
from dalas_protocol.geometry import ArrayGeometry, Mics, Room
from dalas_protocol.messages.base import Count, Message, Peer
from dalas_protocol.settings import Settings
from dalas_protocol.sharing import Share
from dalas_protocol.traffic import Flow

Condition = Literal["ok", "corrected", "degraded", "dropped"]  # From best to worst.


class Open(Message, frozen=True):
    """Starts an epoch at a node, and asks how its audio is. `mics_m` is its shape, if known.

    With `recent_s`, the round is about that span of the stream to which the node is listening, and
    needs neither `Configure` nor `Focus`.
    """

    mics_m: Mics | None
    sound_speed: float
    recent_s: tuple[float, float] | None = None


class Status(Message, frozen=True):
    """What a node can tell about its recording alone. `reason` is empty when all is well."""

    condition: Condition
    reason: str
    duration_s: float
    rate_hz: Count
    silent: bool
    dynamic_db: float
    fingerprint: bytes
    share: Share = "audio"  # The node's machine fills it in. A node that does not say has no limit.
    silences: Count = 0  # Stretches of digital silence between the first sound and the last,
    silent_share: float = 0.0  # and their share of that time.
    mics: tuple[Count, ...] = (0, 1)  # Those in use, counted from 0 over the shape or the channels.
    gaps_m: list[list[float]] | None = None  # Between those, by the sound, if no shape was given.

    def marked(self, condition: Condition, reason: str) -> Status:
        """With a further finding. The worse condition stands."""
        worse = max(self.condition, condition, key=get_args(Condition).index)
        return replace(self, condition=worse, reason="; ".join(filter(None, [self.reason, reason])))

    def array(self, shape_m: Mics | None) -> ArrayGeometry:
        """The microphones in use, of a node that was said to have this shape."""
        if shape_m is None:
            return ArrayGeometry(np.array(self.gaps_m or [[0.0]]))
        return ArrayGeometry.of([shape_m[mic] for mic in self.mics])


class Configure(Message, frozen=True):
    """Gives a node its part in a ring or a tree of `ring_size` nodes.

    Its `place` is the number of nodes before it, or below it. A tree's root has no `successor`.
    """

    settings: Settings
    room: Room | None
    place: Count
    ring_size: Count
    successor: Peer | None


class Focus(Message, frozen=True):
    """Gives a node its clock, and the span of network time that the round is about."""

    clock: Clock
    span_s: tuple[float, float]


class Tally(Message, frozen=True):
    """Asks for a node's byte counts."""


class Tallied(Message, frozen=True):
    """The round's frames as this node saw them, and how many it has rejected since it started."""

    flows: list[Flow]
    rejected: Count


class Failure(Message, frozen=True):
    """The node cannot go on with this round.

    If its recording is at fault, the round goes on without it. Any other cause is `fatal`.
    """

    reason: str
    fatal: bool = False


class Unreachable(Message, frozen=True):
    """Another node does not acknowledge this node's frames."""

    node: str
