"""The interface that ZeroMQ, the in-process network and the simulated radio share."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from dalas_protocol.messages.base import Peer

TICK_S = 0.05  # How often timers are looked at while nothing arrives.


class Transport(Protocol):
    """Carries frames between authenticated parties, with no promise of delivery or order."""

    resend_s: float

    def now_s(self) -> float:
        """A monotonic clock, real or virtual."""

    def send(self, peer: Peer, data: bytes) -> None:
        """Never blocks."""

    def receive(self, timeout_s: float) -> list[tuple[str, bytes]]:
        """(sender, frame) for what has arrived, after waiting up to `timeout_s` for something."""

    def for_stream(self) -> AbstractContextManager[Transport]:
        """A second way to the same nodes, so that a stream and its rounds have a thread each."""


def is_coordinator(sender: str) -> bool:
    """Transports name a coordinator's connection with text that no node can have as its id."""
    return not sender or not sender.isprintable()
