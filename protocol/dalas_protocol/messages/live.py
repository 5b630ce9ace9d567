"""Messages of a stream, which works on one beat of the timeline at a time.

They are sent once and never acknowledged, so an old one cannot delay a new one. Each beat stands
alone: a node that has missed any number of them needs only the next.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from dalas_dsp.arrays import Ints, Numbers
from dalas_dsp.errors import InputError
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.clock import Clock
from dalas_protocol.geometry import ArrayGeometry, Mics
from dalas_protocol.messages.base import Count, Message, Peer
from dalas_protocol.messages.estimator import CELL_FRAMES, Hypotheses
from dalas_protocol.network import NodeSpec
from dalas_protocol.settings import Settings
from dalas_protocol.sharing import Share
from dalas_protocol.traffic import Flow

BEAT_FRAMES = CELL_FRAMES  # Beat n has the frames from n times this on.
BEAT_S = BEAT_FRAMES * FRAME_S
LAPS = 2  # In each beat, ψ passes each node so many times.
PATIENCE_S = 0.15  # A node that has waited so long for ψ, or for its sound, reports without it.
HISTORY_S = 20.0  # A node holds so much of its sound.

# Whole numbers on the wire count these steps.
PSI_STEP = 0.01
CURVE_STEP = 0.25
TRAIT_STEP = 0.1
ENVELOPE_LEVELS = 15

_UNKNOWN_GAP_M = 0.2  # The microphones of a card of unknown shape are at most so far apart.


def card_array(spec: NodeSpec) -> ArrayGeometry:
    """The microphones of a node with a sound card, by the network file alone."""
    if spec.shape_m:
        return ArrayGeometry.of(spec.shape_m)
    if not spec.channels:
        raise InputError(
            f"node {spec.id!r}: say which of its device's channels are microphones, as in "
            "channels = [1, 2], or give its `shape` or `mics`"
        )
    return ArrayGeometry(_UNKNOWN_GAP_M * (1 - np.eye(len(spec.channels))))


class StreamMessage(Message, frozen=True, array_like=True):
    """Its fields go in order and without their names, since it is sent several times a second."""


class Join(StreamMessage, frozen=True):
    """Makes a node listen, and gives it its place. A node off the ring is a ring of one.

    With `replay`, it plays its recording by that clock in place of a sound card.
    """

    settings: Settings
    mics_m: Mics | None
    replay: Clock | None
    network_size: Annotated[int, Meta(ge=1)]
    place: Count
    ring_size: Annotated[int, Meta(ge=1)]
    successor: Peer | None


class Beat(StreamMessage, frozen=True):
    """Asks for the incremental EM on one beat. `psi` (source,) is where ψ starts in every frame.

    `now_s` is the network time at which it was sent. The node's sound comes `late_s` later than its
    device says. The curves of the sources whose ids are `young` are wanted at every lag, and the
    others only near their TDOAs.
    """

    now_s: float
    late_s: float
    sources: Hypotheses
    psi: list[Count]
    young: list[Count]


class Hop(StreamMessage, frozen=True):
    """ψ (source, frame) for step `hop` of a beat."""

    hop: Count
    psi: Numbers


class Heard(StreamMessage, frozen=True):
    """Answers a `Hop` now and then, or its sender would take the connection for dead."""


class Findings(Struct, frozen=True, array_like=True):
    """What a node heard in a beat.

    `evidence` (source, frame) is its term of (E9). `residuals` and `curves` are GCC-PHAT for each
    baseline: (coarse lag,) of what no source explains, and (source, coarse lag) of those in
    `ids`. `traits` are those of the beat before, by the source's id.
    """

    hops: Count  # How often ψ came by in time.
    psi: Numbers | None  # From the last node of the ring, and from any that waited in vain.
    evidence: Ints
    residuals: list[Ints]
    ids: list[Count]
    curves: list[Ints]
    traits: list[tuple[Count, list[int]]]
    envelope: Ints


class Vitals(Struct, frozen=True, array_like=True):
    """How a node is. Its sound is ready `lag_ms` after it was heard."""

    share: Share
    keeps: bool  # It has, or is making, a recording of the whole stream.
    rate_hz: Count
    level_db: int
    lag_ms: int
    load_percent: Count
    beats: Count  # Those that it was asked for,
    shed: Count  # and those for which it did less.
    drift_ppm: int | None
    overruns: Count
    gaps: Count
    lost_ms: Count
    trouble: str


class Report(StreamMessage, frozen=True):
    """A node's answer to a beat. Without `vitals`, it asks for a `Join`."""

    vitals: Vitals | None = None
    findings: Findings | None = None


class Refusal(StreamMessage, frozen=True):
    """The node cannot take part in this stream."""

    reason: str


class Leave(StreamMessage, frozen=True):
    """Ends the stream at a node, which answers with the same and the frames that it sent."""

    flows: list[Flow]
