"""Ordered, exactly-once messages over frames that may be lost, repeated or reordered.

No I/O: frames and the time come in, frames go out. One `Link` serves one party for one epoch.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field

from dalas_protocol.codec import MAX_MESSAGE_BYTES, VERSION, Frame, decode, encode, encode_frame
from dalas_protocol.messages.base import KINDS, Message, Peer, ProtocolError
from dalas_protocol.messages.membership import Failure
from dalas_protocol.traffic import Meter

ACK, PING, CLOSE = "Ack", "Ping", "Close"  # Frames of the link itself, with no payload.
CHUNK_BYTES = 16_384
WINDOW_FRAMES = 32

Datagram = tuple[Peer, bytes]


@dataclass
class _Channel:
    peer: Peer
    waiting: deque[Frame] = field(default_factory=deque)
    in_flight: dict[int, tuple[str, bytes]] = field(default_factory=dict)
    next_sent: int = 0
    quiet_since_s: float = 0.0
    resend_at_s: float = math.inf
    resends: int = 0
    longest_wait_s: float = 0.0
    early: dict[int, Frame] = field(default_factory=dict)
    next_expected: int = 0
    pieces: bytearray = field(default_factory=bytearray)


class Link:
    def __init__(self, own_id: str, round_id: bytes, epoch: int, meter: Meter, resend_s: float):
        self.own_id, self.round_id, self.epoch, self.meter = own_id, round_id, epoch, meter
        self.rejected = 0
        self._resend_s = resend_s
        self._channels: dict[str, _Channel] = {}
        self._outbox: list[Datagram] = []

    def send(self, peer: Peer, message: Message, now_s: float) -> int:
        """Return the message's size in bytes."""
        payload = encode(message)
        self._queue(peer, type(message).__name__, payload, now_s)
        return len(payload)

    def ping(self, peer: Peer, now_s: float) -> None:
        """Make the peer acknowledge something, unless it already has to."""
        if not self._channel(peer).in_flight:
            self._queue(peer, PING, b"", now_s)

    def close(self, peer: Peer) -> None:
        """Tell the peer, once and unacknowledged, that the epoch is over, and forget it."""
        self._signal(peer, CLOSE, 0)
        self.forget(peer.id)

    def forget(self, peer_id: str) -> None:
        self._channels.pop(peer_id, None)

    def receive(self, sender: str, frame: Frame, size: int, now_s: float) -> list[Message]:
        """Take a frame of this epoch, `size` bytes long; return the messages that it completes.

        One that cannot be decoded comes as a `Failure`, since somebody is waiting for it.
        """
        if frame.kind not in KINDS and frame.kind not in (ACK, PING):
            self.rejected += 1
            return []
        channel = self._channel(Peer(sender))
        if frame.kind == ACK:
            self._acknowledged(channel, frame.sequence, size, now_s)
            return []
        if frame.sequence >= channel.next_expected + WINDOW_FRAMES:
            self.rejected += 1
            return []
        self._signal(Peer(sender), ACK, frame.sequence)
        if frame.sequence < channel.next_expected or frame.sequence in channel.early:
            self.rejected += 1
            return []
        self.meter.add(sender, self.own_id, frame.kind, size)
        channel.early[frame.sequence] = frame
        return self._deliver(channel)

    def resend(self, now_s: float) -> None:
        """Send again the oldest frame of each channel whose acknowledgement is overdue."""
        for channel in self._channels.values():
            if now_s >= channel.resend_at_s:
                self._emit(channel.peer, *next(iter(channel.in_flight.values())), resent=True)
                channel.resend_at_s = now_s + self._resend_s
                channel.resends += 1

    def silent(self, now_s: float, limit_s: float) -> list[str]:
        """Peers that have owed an acknowledgement for `limit_s`.

        They must also have ignored a resend, so a pause of this process condemns nobody.
        """
        return [
            peer_id
            for peer_id, channel in self._channels.items()
            if channel.resends > 1 and now_s - channel.quiet_since_s >= limit_s
        ]

    def usual_wait_s(self) -> float:
        """A wait for an acknowledgement that over a quarter of the peers have each caused."""
        waits_s = sorted(channel.longest_wait_s for channel in self._channels.values())
        return waits_s[(len(waits_s) - 1) * 3 // 4] if waits_s else 0.0

    def flush(self) -> list[Datagram]:
        outbox, self._outbox = self._outbox, []
        return outbox

    def _channel(self, peer: Peer) -> _Channel:
        channel = self._channels.get(peer.id)
        if channel is None:
            channel = self._channels[peer.id] = _Channel(peer)
        if peer.address:
            channel.peer = peer
        return channel

    def _queue(self, peer: Peer, kind: str, payload: bytes, now_s: float) -> None:
        channel = self._channel(peer)
        for start in range(0, len(payload) or 1, CHUNK_BYTES):
            stop = start + CHUNK_BYTES
            head = (VERSION, self.round_id, self.epoch, channel.next_sent)
            channel.waiting.append(Frame(*head, kind, stop < len(payload), payload[start:stop]))
            channel.next_sent += 1
        if not channel.in_flight:
            self._progress(channel, now_s)
        self._fill_window(channel)

    def _acknowledged(self, channel: _Channel, sequence: int, size: int, now_s: float) -> None:
        if channel.in_flight.pop(sequence, None):
            self.meter.add(channel.peer.id, self.own_id, ACK, size)
            channel.longest_wait_s = max(channel.longest_wait_s, now_s - channel.quiet_since_s)
            self._progress(channel, now_s)
            self._fill_window(channel)
            if not channel.in_flight:
                channel.resend_at_s = math.inf

    def _progress(self, channel: _Channel, now_s: float) -> None:
        channel.quiet_since_s, channel.resends = now_s, 0
        channel.resend_at_s = now_s + self._resend_s

    def _fill_window(self, channel: _Channel) -> None:
        while channel.waiting:
            frame = channel.waiting[0]
            if frame.sequence >= next(iter(channel.in_flight), frame.sequence) + WINDOW_FRAMES:
                return
            entry = frame.kind, encode_frame(channel.waiting.popleft())
            channel.in_flight[frame.sequence] = entry
            self._emit(channel.peer, *entry)

    def _deliver(self, channel: _Channel) -> list[Message]:
        messages = []
        while frame := channel.early.pop(channel.next_expected, None):
            channel.next_expected += 1
            if len(channel.pieces) <= MAX_MESSAGE_BYTES:  # Past that, it fails to decode.
                channel.pieces += frame.payload
            if not frame.more and frame.kind != PING:
                try:
                    messages.append(decode(frame.kind, bytes(channel.pieces)))
                except ProtocolError as error:
                    messages.append(Failure(str(error)))
                channel.pieces.clear()
        return messages

    def _signal(self, peer: Peer, kind: str, sequence: int) -> None:
        frame = Frame(VERSION, self.round_id, self.epoch, sequence, kind, False, b"")
        self._emit(peer, kind, encode_frame(frame))

    def _emit(self, peer: Peer, kind: str, data: bytes, resent: bool = False) -> None:
        """The one place that sends, and so the one that counts what is sent."""
        self.meter.add(self.own_id, peer.id, kind, len(data), resent)
        self._outbox.append((peer, data))
