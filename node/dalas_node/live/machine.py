"""A node's state machine for streams: frames and the time come in, frames go out.

A beat takes a few milliseconds, so it is done in the thread that moves frames. Rounds are computed
in another, and so a voice that is being separated delays no beat. No sound leaves by this way.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial

from dalas_dsp.errors import DalasError, InputError
from dalas_dsp.signals import ArraySignal
from dalas_node.live.capture import Capture
from dalas_node.live.clocks import LeastDelay
from dalas_node.live.ear import Ear
from dalas_node.live.keeping import take_name
from dalas_node.live.replay import Replay
from dalas_node.live.sound_card import open_card
from dalas_node.live.stream import Stream
from dalas_node.recorder import Recorder, Recording
from dalas_node.spatial_models import SPATIAL_MODELS
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.codec import Frame, decode_frame
from dalas_protocol.geometry import ArrayGeometry
from dalas_protocol.link import Datagram
from dalas_protocol.messages.base import Message, Peer, ProtocolError
from dalas_protocol.messages.live import (
    HISTORY_S,
    Beat,
    Heard,
    Hop,
    Join,
    Leave,
    Refusal,
    Report,
    StreamMessage,
    card_array,
)
from dalas_protocol.messages.membership import Status
from dalas_protocol.network import NodeSpec
from dalas_protocol.post import Post, of_a_stream, opened
from dalas_protocol.sharing import Share
from dalas_protocol.traffic import COORDINATOR
from dalas_protocol.transport import is_coordinator

LEASE_S = 30.0  # A node stops listening when its coordinator has been silent this long,
EVICT_S = 2.0  # or this long, if another wants it.
_HEARD_BEATS = 4

_log = logging.getLogger("dalas.node")


class StreamMachine:
    """It serves one stream at a time, and its device is open only then."""

    has_work = False

    def __init__(self, spec: NodeSpec, recorder: Recorder, share: Share) -> None:
        self._spec, self._recorder, self._share = spec, recorder, share
        self.timer: Callable[[], float] = lambda: 0.0  # On a virtual clock, work takes no time.
        self.open_card: Callable[[NodeSpec], Capture] = open_card
        self.stream: Stream | None = None
        self._coordinator, self._heard_s = COORDINATOR, 0.0
        self._left = b""  # The last stream that ended. Its late frames must not start it again.
        self._outbox: list[Datagram] = []
        recorder.recent = self._recent

    def work(self) -> None:
        """All is done in `poll`."""

    def receive(self, sender: str, data: bytes, now_s: float) -> bool:
        """False for a frame that is not of a stream, or is malformed."""
        try:
            frame = decode_frame(data)
            if of_a_stream(frame):
                self._take(sender, frame, *opened(frame), now_s)
                return True
        except ProtocolError:
            pass
        return False

    def wait_s(self, now_s: float, most_s: float) -> float:
        """How long there is nothing to do, unless a frame comes."""
        return min(self.stream.wait_s(now_s), most_s) if self.stream else most_s

    def poll(self, now_s: float) -> list[Datagram]:
        if self.stream and now_s - self._heard_s > LEASE_S:
            self.close()
        outbox, self._outbox = self._outbox, []
        if stream := self.stream:
            try:
                sent = stream.poll(now_s)
            except (ProtocolError, DalasError) as error:
                sent = [stream.post.frame(Peer(COORDINATOR), stream.epoch, 0, Refusal(str(error)))]
            back = Peer(self._coordinator)
            outbox += [(back if peer.id == COORDINATOR else peer, data) for peer, data in sent]
        return outbox

    def close(self) -> None:
        """Stop listening, and finish any recording."""
        if stream := self.stream:
            self.stream = None
            stream.ear.close()
            _log.info("stream %s: stopped listening", stream.post.stream_id.hex())

    def _recent(self, span_s: tuple[float, float]) -> tuple[Recording, Stream]:
        """A span of the stream as a recording, for a round in another thread."""
        start, stop = (round(time_s * RATE_HZ) for time_s in span_s)
        if not 0 < stop - start <= HISTORY_S * RATE_HZ:
            raise ProtocolError(f"a node holds only the last {HISTORY_S:g} s")
        stream = self.stream
        if stream is None or (samples := stream.ear.read(start, stop, whole=False)) is None:
            raise InputError("it is not listening")
        signal = ArraySignal(samples, RATE_HZ)
        status = Status("ok", "", signal.duration_s, RATE_HZ, not samples.any(), 0.0, b"")
        return Recording(status, signal), stream

    def _take(self, sender: str, frame: Frame, beat: int, message: Message, now_s: float) -> None:
        def answer(reply: StreamMessage) -> None:
            post = Post(self._spec.id, frame.round_id)
            self._outbox.append(post.frame(Peer(sender), frame.epoch, beat, reply))

        stream = (
            self.stream if self.stream and self.stream.post.stream_id == frame.round_id else None
        )
        if isinstance(message, Hop | Heard) == is_coordinator(sender):
            raise ProtocolError("from the wrong kind of sender")
        if isinstance(message, Hop | Heard):
            if stream and isinstance(message, Hop):
                stream.take_hop(beat, message)
                if beat % _HEARD_BEATS == 0 and message.hop <= stream.join.ring_size:
                    self._outbox.append(stream.post.frame(Peer(sender), frame.epoch, beat, Heard()))
            return
        if isinstance(message, Leave):
            answer(Leave(stream.post.meter.flows() if stream else []))
            if stream:
                self._left = frame.round_id
                self.close()
            return
        if frame.round_id == self._left:
            return
        if isinstance(message, Join):
            try:
                stream = stream or self._started(frame.round_id, message, now_s)
            except DalasError as error:
                answer(Refusal(str(error)))
            if stream and frame.epoch > stream.epoch:
                stream.join, stream.epoch = message, frame.epoch
        elif isinstance(message, Beat) and stream and frame.epoch == stream.epoch:
            stream.take_beat(beat, message, now_s)
        elif isinstance(message, Beat):
            answer(Report())
        if stream:
            self._coordinator, self._heard_s = sender, now_s

    def _started(self, stream_id: bytes, join: Join, now_s: float) -> Stream:
        if self.stream and now_s - self._heard_s < EVICT_S:
            raise InputError("it is listening for another coordinator")
        self.close()
        SPATIAL_MODELS[join.settings.spatial_model]  # Refuses a plug-in that is missing.
        array, opener = self._source(join)
        folder = None if join.replay else self._recorder.keep
        ear = Ear(opener, (folder, take_name(self._spec.id, stream_id)) if folder else None)
        post = Post(self._spec.id, stream_id)
        self.stream = Stream(post, join, array, ear, self._share, self.timer)
        _log.info("stream %s: listening", stream_id.hex())
        return self.stream

    def _source(self, join: Join) -> tuple[ArrayGeometry, Callable[[LeastDelay], Capture]]:
        spec, clock = self._spec, join.replay
        if clock is not None:
            recording = self._recorder.recording(join.mics_m, join.settings.sound_speed)
            array = recording.status.array(join.mics_m)
            return array, partial(Replay, recording.signal, clock)
        if spec.device is None:
            raise InputError("it has a recording and no sound card; to play that, give --replay")
        own = card_array(spec)
        array = own if join.mics_m is None else ArrayGeometry.of(join.mics_m)
        if len(array) != len(own):
            raise InputError("its own network file gives it another number of microphones")
        return array, lambda _: self.open_card(spec)
