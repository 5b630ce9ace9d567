"""What all messages have in common."""

from __future__ import annotations

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from dalas_dsp.arrays import Ints
from dalas_dsp.errors import DalasError
from dalas_protocol.sharing import Share

Count = Annotated[int, Meta(ge=0)]

KINDS: dict[str, type[Message]] = {}


class ProtocolError(DalasError):
    """A peer sent something that the protocol does not allow."""


class Peer(Struct, frozen=True):
    """Someone to send to. Without an address, frames go back the way the peer's own came."""

    id: str
    address: str | None = None


class Message(Struct, frozen=True):
    """A message's kind, on the wire and in byte counts, is its class's name.

    A node sends no message that `discloses` more than its owner shares, and takes no request that
    `asks_for` more. Any message from which sound can be rebuilt must say so here.
    """

    discloses: ClassVar[Share] = "none"
    asks_for: ClassVar[Share] = "none"

    def __init_subclass__(cls) -> None:
        if KINDS.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two kinds of message are named {cls.__name__}")


class Done(Message, frozen=True):
    """The reply to a request that has nothing to report."""


class Query(Message, frozen=True, kw_only=True):
    """Asks every node for its term of a sum, which is passed on in multiples of `step`."""

    step: Annotated[float, Meta(gt=0)]
    lap: Count = 0


class Partial(Message, frozen=True):
    """The running total of sum number `lap`, over `hop` nodes."""

    lap: Count
    hop: Count
    total: Ints
