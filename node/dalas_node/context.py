"""What a node knows during one epoch of one round, and how messages find their handlers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.retiming import Retimed
from dalas_dsp.signals import Signal
from dalas_node.recorder import Recorder, Recording
from dalas_protocol.clock import RATE_HZ, Clock
from dalas_protocol.geometry import ArrayGeometry, Grid
from dalas_protocol.messages.base import Message, Peer, ProtocolError, Query
from dalas_protocol.settings import Settings

T = TypeVar("T")
M = TypeVar("M", bound=Message)
Q = TypeVar("Q", bound=Query)


@dataclass
class Context:
    """`Open` sets the first group of fields, `Configure` the second and `Focus` the third."""

    node_id: str
    recorder: Recorder

    recording: Recording = field(init=False)
    signal: Signal = field(init=False)  # The recording's, with this round's corrections.
    array: ArrayGeometry = field(init=False)  # A microphone for each channel of `signal`.

    settings: Settings = field(init=False)
    grid: Grid = field(init=False)
    place: int = field(init=False)
    ring_size: int = field(init=False)
    successor: Peer | None = field(init=False)

    clock: Clock = field(init=False)
    span_s: tuple[float, float] = field(init=False)

    _states: dict[type, Any] = field(default_factory=dict)

    @property
    def mics_m(self) -> Floats:
        """(microphone, 3), for the steps that need to know them."""
        if self.array.mics_m is None:
            raise ProtocolError("this message needs the places of the microphones")
        return self.array.mics_m

    def keep(self, state: T) -> T:
        """Hold one object of each type until the epoch ends."""
        self._states[type(state)] = state
        return state

    def kept(self, kind: type[T], make: Callable[[], T] | None = None) -> T:
        """The object of that type. If there is none, `make` it, or reject the message."""
        if kind not in self._states:
            if make is None:
                raise ProtocolError(f"this message needs an earlier one to set up {kind.__name__}")
            self.keep(make())
        state: T = self._states[kind]
        return state

    def onward(self, message: Message, *, last: bool) -> Output:
        """For the successor, unless there is none or this is the `last` hop."""
        return message if last or self.successor is None else (self.successor, message)

    def release(self) -> None:
        """Free the epoch's objects now. They may refer back to this one, and so outlive it."""
        self._states.clear()

    def first_microphone(self) -> Signal:
        """On the network's clock."""
        first = self.signal.mixed(np.eye(self.signal.channels)[:1])
        return Retimed(first, self.clock.to_local, self.clock.recorded)

    def local_span(self) -> tuple[int, int]:
        """The round's span as samples of `signal`, within its length."""
        start, stop = (round(self.clock.to_local(t) * RATE_HZ) for t in self.span_s)
        return min(max(start, 0), self.signal.length), min(max(stop, 0), self.signal.length)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in self.__dataclass_fields__:
                raise ProtocolError(f"this message needs an earlier one to set {name}")
            raise AttributeError(name)


Output = Message | tuple[Peer, Message]  # A bare message goes to the coordinator.
Handler = Callable[[Context, M], Iterator[Output]]

HANDLERS: dict[type[Message], Handler[Any]] = {}
FROM_NODES: set[type[Message]] = set()
TERMS: dict[type[Query], Callable[[Context, Any], Floats]] = {}


def handles(kind: type[M], *, from_nodes: bool = False) -> Callable[[Handler[M]], Handler[M]]:
    """Registers the handler of a message that only the coordinator, or only nodes, may send."""

    def register(handler: Handler[M]) -> Handler[M]:
        HANDLERS[kind] = handler
        if from_nodes:
            FROM_NODES.add(kind)
        return handler

    return register


def term_of(kind: type[Q]) -> Callable[[Callable[[Context, Q], Floats]], Callable[..., Floats]]:
    """Registers the function that gives this node's term of a sum over the nodes."""

    def register(term: Callable[[Context, Q], Floats]) -> Callable[..., Floats]:
        TERMS[kind] = term
        return term

    return register
