"""A whole network in this process, on a virtual clock, behind the coordinator's transport."""

from __future__ import annotations

import copy
import heapq
import itertools
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Protocol

from dalas_protocol.link import Datagram
from dalas_protocol.messages.base import Peer
from dalas_protocol.traffic import COORDINATOR
from dalas_protocol.transport import TICK_S


class Station(Protocol):
    """A node's state machine, as a network sees it."""

    def receive(self, sender: str, data: bytes, now_s: float) -> object: ...

    @property
    def has_work(self) -> bool: ...

    def work(self) -> None: ...

    def poll(self, now_s: float) -> list[Datagram]: ...


class Medium:
    """What happens to frames on their way: here, nothing. The radio simulation overrides this."""

    resend_s = 1.0

    def arrivals_s(self, sender: str, receiver: str, size: int, now_s: float) -> list[float]:
        """When each copy of a frame arrives."""
        return [now_s]

    def alive(self, node_id: str, now_s: float) -> bool:
        return True


Mapper = Callable[[Callable[[Station], None], list[Station]], Iterable[None]]


class InProcessTransport:
    """Nodes run inside `receive`, and take no virtual time. `mapper` may run them in threads.

    `streams` are the same nodes' machines for streams.
    """

    def __init__(
        self,
        nodes: Mapping[str, Station],
        medium: Medium,
        mapper: Mapper = map,
        streams: Mapping[str, Station] | None = None,
    ) -> None:
        self.resend_s = medium.resend_s
        self._nodes, self._medium, self._mapper, self._streams = nodes, medium, mapper, streams
        self._now_s = 0.0
        self._next_tick_s = TICK_S
        self._order = itertools.count()
        self._flying: list[tuple[float, int, str, str, bytes]] = []

    def now_s(self) -> float:
        return self._now_s

    def send(self, peer: Peer, data: bytes) -> None:
        self._launch(COORDINATOR, peer.id, data)

    def receive(self, timeout_s: float) -> list[tuple[str, bytes]]:
        deadline_s = self._now_s + timeout_s
        while True:
            due_s = self._flying[0][0] if self._flying else deadline_s
            self._now_s = min(due_s, self._next_tick_s, deadline_s)
            arrived = self._step()
            if arrived or self._now_s >= deadline_s:
                return arrived

    def for_stream(self) -> nullcontext[InProcessTransport]:
        """It has a clock of its own, and so its own copy of the medium."""
        return nullcontext(InProcessTransport(self._streams or {}, copy.deepcopy(self._medium)))

    def _step(self) -> list[tuple[str, bytes]]:
        """Deliver what is due, and let the nodes concerned work and answer."""
        arrived, stirred = [], {}
        while self._flying and self._flying[0][0] <= self._now_s:
            _, _, sender, receiver, data = heapq.heappop(self._flying)
            if receiver == COORDINATOR:
                arrived.append((sender, data))
            elif receiver in self._nodes and self._medium.alive(receiver, self._now_s):
                stirred[receiver] = self._nodes[receiver]
                stirred[receiver].receive(sender, data, self._now_s)
        busy = [node for node in stirred.values() if node.has_work]
        list((self._mapper if len(busy) > 1 else map)(lambda node: node.work(), busy))
        if self._now_s >= self._next_tick_s:
            self._next_tick_s = self._now_s + TICK_S
            stirred = {i: n for i, n in self._nodes.items() if self._medium.alive(i, self._now_s)}
        for node_id, node in stirred.items():
            for peer, data in node.poll(self._now_s):
                self._launch(node_id, peer.id, data)
        return arrived

    def _launch(self, sender: str, receiver: str, data: bytes) -> None:
        for due_s in self._medium.arrivals_s(sender, receiver, len(data), self._now_s):
            heapq.heappush(self._flying, (due_s, next(self._order), sender, receiver, data))
