"""A stream's messages as frames that are sent once. No I/O.

A frame's sequence is the number of its beat, and its payload is the whole message, deflated.
"""

from __future__ import annotations

import zlib

from dalas_protocol.codec import VERSION, Frame, decode, encode, encode_frame
from dalas_protocol.link import Datagram
from dalas_protocol.messages.base import KINDS, Message, Peer, ProtocolError
from dalas_protocol.messages.live import BEAT_S, StreamMessage
from dalas_protocol.traffic import Meter

LEAD_BEATS = 8  # Sequences count from so many beats before time zero, while the clocks settle.
LEAD_S = (LEAD_BEATS - 1) * BEAT_S  # The first is called as it ends.

_RAW = -15  # A deflate stream without a header or a checksum.
_MOST_BYTES = 1 << 20


class Post:
    """One party's end of one stream."""

    def __init__(self, own_id: str, stream_id: bytes) -> None:
        self.own_id, self.stream_id, self.meter = own_id, stream_id, Meter()

    def frame(self, peer: Peer, epoch: int, beat: int, message: StreamMessage) -> Datagram:
        kind, payload = type(message).__name__, zlib.compress(encode(message), wbits=_RAW)
        head = VERSION, self.stream_id, epoch, beat + LEAD_BEATS
        data = encode_frame(Frame(*head, kind, False, payload))
        self.meter.add(self.own_id, peer.id, kind, len(data))
        return peer, data


def of_a_stream(frame: Frame) -> bool:
    return issubclass(KINDS.get(frame.kind, Message), StreamMessage)


def opened(frame: Frame) -> tuple[int, Message]:
    """The number of a frame's beat, and its message."""
    try:
        payload = zlib.decompressobj(_RAW).decompress(frame.payload, _MOST_BYTES)
    except zlib.error as error:
        raise ProtocolError(f"malformed {frame.kind[:40]}: {error}") from None
    return frame.sequence - LEAD_BEATS, decode(frame.kind, payload)
