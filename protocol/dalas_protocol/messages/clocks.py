"""Messages that align the nodes' clocks."""

from __future__ import annotations

from dalas_dsp.arrays import Ints
from dalas_protocol.messages.base import Message


class Listen(Message, frozen=True):
    """Asks for a node's onset envelope."""


class Envelope(Message, frozen=True):
    """How much new sound starts, over all frequencies, at each `ENVELOPE_S` of the node's time."""

    levels: Ints
