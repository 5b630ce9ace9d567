"""The coordinator's end of one epoch: sends messages, waits for replies, and notices losses."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from typing import TypeVar

from dalas_dsp.errors import RunError
from dalas_protocol.codec import decode_frame
from dalas_protocol.link import Link
from dalas_protocol.messages.base import Message, Peer, ProtocolError
from dalas_protocol.messages.membership import Failure, Unreachable
from dalas_protocol.transport import TICK_S, Transport

PING_S = 0.5
SILENCE_S = 3.5  # With the gap between pings, a lost node is noticed within 4 s.
FIRST_CONTACT_S = 15.0  # How long to wait while no node at all has answered yet.
PATIENCE_S = 600.0  # For a node that is alive but does not reply, besides the audio's duration.
_CONGESTION = 6  # Where many nodes are slow to answer, the slowest may take this much longer.

STOPPED_ANSWERING = "stopped answering"
NEVER_ANSWERED = "never answered: it is down, out of reach, or has other keys"

M = TypeVar("M", bound=Message)


class NodesLost(Exception):
    """Ends the epoch. `accuser` is the node that could not reach them, if it was one."""

    def __init__(self, reasons: Mapping[str, str], accuser: str | None = None) -> None:
        super().__init__(reasons)
        self.reasons, self.accuser = reasons, accuser


class Exchange:
    """`met` holds the nodes that have answered in this round, and is shared by its epochs."""

    def __init__(
        self, transport: Transport, link: Link, peers: Iterable[Peer], met: set[str]
    ) -> None:
        self.peers = {peer.id: peer for peer in peers}
        self.patience_s, self.silence_s = PATIENCE_S, SILENCE_S
        self._transport, self._link, self._met = transport, link, met
        self._inbox: deque[tuple[str, Message]] = deque()
        now_s = transport.now_s()
        self._next_ping_s = now_s + PING_S
        # Nodes may still be starting: each newcomer gives the others a little longer.
        self._roll_call_ends_s = now_s + (0 if met else FIRST_CONTACT_S)

    def tell(self, node_id: str, message: Message) -> None:
        self._link.send(self.peers[node_id], message, self._transport.now_s())
        self._flush()

    def expect(self, *kinds: type[M]) -> tuple[str, M]:
        """The next message from any node, which must be of one of these kinds."""
        deadline_s = self._transport.now_s() + self.patience_s
        while not self._inbox:
            self._pump()
            if self._transport.now_s() > deadline_s:
                awaited = " or ".join(kind.__name__ for kind in kinds)
                raise RunError(
                    f"the nodes are alive, but sent no {awaited} in {self.patience_s:.0f} s"
                )
        sender, message = self._inbox.popleft()
        if isinstance(message, Failure):
            if message.fatal:
                raise RunError(f"the round failed at node {sender!r}: {message.reason}")
            raise NodesLost({sender: message.reason})
        if isinstance(message, Unreachable) and message.node in self.peers:
            raise NodesLost({message.node: f"cannot be reached from node {sender!r}"}, sender)
        if not isinstance(message, kinds):
            raise NodesLost({sender: f"sent {type(message).__name__} out of turn"})
        return sender, message

    def ask(self, requests: Mapping[str, Message], reply: type[M]) -> dict[str, M]:
        """Send each node its request; return the replies, in the order of the requests."""
        for node_id, request in requests.items():
            self.tell(node_id, request)
        replies: dict[str, M] = {}
        while len(replies) < len(requests):
            sender, message = self.expect(reply)
            if sender not in requests or sender in replies:
                raise NodesLost({sender: f"sent {reply.__name__} out of turn"})
            replies[sender] = message
        return {node_id: replies[node_id] for node_id in requests}

    def poll_all(
        self, requests: Mapping[str, Message], reply: type[M]
    ) -> tuple[dict[str, M], dict[str, str]]:
        """Like `ask`, but goes on without lost nodes, and returns the reasons for those too."""
        for node_id, request in requests.items():
            self.tell(node_id, request)
        replies: dict[str, M] = {}
        lost: dict[str, str] = {}
        while any(node_id in self.peers and node_id not in replies for node_id in requests):
            try:
                sender, message = self.expect(reply)
                replies[sender] = message
            except NodesLost as error:
                lost |= error.reasons
                self.release(error.reasons)
        return {i: replies[i] for i in requests if i in replies and i not in lost}, lost

    def release(self, node_ids: Iterable[str]) -> None:
        """End the epoch at these nodes, and stop listening to them."""
        for node_id in list(node_ids):
            self._link.close(self.peers.pop(node_id))
        self._inbox = deque(entry for entry in self._inbox if entry[0] in self.peers)
        self._flush()

    def _pump(self) -> None:
        arrived = self._transport.receive(TICK_S)
        link, now_s = self._link, self._transport.now_s()
        for sender, data in arrived:
            try:
                frame = decode_frame(data)
            except ProtocolError:
                continue
            if sender in self.peers and (frame.round_id, frame.epoch) == (
                link.round_id,
                link.epoch,
            ):
                if sender not in self._met:
                    self._met.add(sender)
                    self._roll_call_ends_s = now_s + SILENCE_S
                self._inbox += ((sender, m) for m in link.receive(sender, frame, len(data), now_s))
        if now_s >= self._next_ping_s:
            self._next_ping_s = now_s + PING_S
            for peer in self.peers.values():
                link.ping(peer, now_s)
        link.resend(now_s)
        self._flush()
        if not self._inbox and self._silent(now_s, self.silence_s):
            limit_s = max(self.silence_s, _CONGESTION * link.usual_wait_s())
            if self._silent(now_s, limit_s):
                # Nodes that failed together were pinged at different times: take them all at once.
                raise NodesLost(self._silent(now_s, limit_s - PING_S - TICK_S))

    def _silent(self, now_s: float, limit_s: float) -> dict[str, str]:
        return {
            node_id: STOPPED_ANSWERING if node_id in self._met else NEVER_ANSWERED
            for node_id in self._link.silent(now_s, limit_s)
            if node_id in self._met or now_s >= self._roll_call_ends_s
        }

    def _flush(self) -> None:
        for peer, data in self._link.flush():
            self._transport.send(self.peers.get(peer.id, peer), data)
