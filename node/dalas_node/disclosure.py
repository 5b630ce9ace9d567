"""What may leave a node, and the log of what did."""

from __future__ import annotations

import logging
from collections import defaultdict

from dalas_protocol.link import Link
from dalas_protocol.messages.base import Message, Peer
from dalas_protocol.messages.voices import Unprocessed, Unseparated
from dalas_protocol.sharing import SHARED_SOUND, Share, exceeds
from dalas_protocol.traffic import COORDINATOR
from dalas_protocol.transport import is_coordinator

_log = logging.getLogger("dalas.node")


def refusal_to_answer(request: Message, share: Share) -> str | None:
    return _beyond(request.asks_for, share)


def refusal_to_send(
    message: Message, peer: Peer, share: Share, *, over_sockets: bool
) -> str | None:
    """Microphone signals go only to a node that is dialled, and so has to prove its key.

    Without an address they would go back by a routing id, which any caller can take over.
    The exceptions, `Unprocessed` and `Unseparated`, are one channel for the coordinator.
    """
    if refusal := _beyond(message.discloses, share):
        why = ", and the separator does not say that it separates"
        return refusal + why * isinstance(message, Unseparated)
    to_a_node = not is_coordinator(peer.id) and (peer.address or not over_sockets)
    one_channel = isinstance(message, Unprocessed | Unseparated) and is_coordinator(peer.id)
    if message.discloses == "audio" and not (to_a_node or one_channel):
        return f"refuses to send {SHARED_SOUND['audio']} anywhere but to another node's address"
    return None


def log_sent(link: Link, peer: Peer, message: Message, size_bytes: int) -> None:
    """Each message with sound gets a line, before it goes."""
    if message.discloses != "none":
        sound, where = SHARED_SOUND[message.discloses], f" at {peer.address!r}" * bool(peer.address)
        to = _name(peer.id) + where
        _log.info(
            "round %s: sending %d bytes of %s to %s", link.round_id.hex(), size_bytes, sound, to
        )


def log_totals(link: Link) -> None:
    """A line for each receiver, with the round's bytes so far by kind of message."""
    sent: defaultdict[str, list[str]] = defaultdict(list)
    for flow in link.meter.flows():
        if flow.sender == link.own_id:
            sent[flow.receiver].append(f"{flow.kind} {flow.bytes}")
    for receiver, kinds in sent.items():
        to = _name(receiver)
        _log.info("round %s: bytes sent to %s: %s", link.round_id.hex(), to, ", ".join(kinds))


def _beyond(level: Share, share: Share) -> str | None:
    if exceeds(level, share):
        return f"refuses to send {SHARED_SOUND[level]}: it runs with --share {share}, not {level}"
    return None


def _name(party: str) -> str:
    return "the coordinator" if party == COORDINATOR else f"node {party!r}"
