"""Waits for a request and for the audio that other nodes send for it, which come in any order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

from dalas_protocol.messages.base import ProtocolError

R = TypeVar("R")
P = TypeVar("P")


class Gathering(Generic[R, P]):
    """A node has one request of a kind at a time, with parts from at `most` so many nodes."""

    most: int

    def __init__(self) -> None:
        self._request: tuple[R, Sequence[str]] | None = None
        self._parts: dict[str, P] = {}

    def ask(self, request: R, senders: Sequence[str]) -> None:
        self._request = request, senders

    def add(self, sender: str, part: P) -> None:
        if len(self._parts) >= self.most:
            raise ProtocolError("nobody asked for this audio")
        self._parts[sender] = part

    def take(self) -> tuple[R, list[P]] | None:
        """The request and its parts in its order, once all are in. The next may then begin."""
        if self._request is None or not self._parts.keys() >= set(self._request[1]):
            return None
        (request, senders), parts = self._request, self._parts
        self._request, self._parts = None, {}
        return request, [parts[sender] for sender in senders]
