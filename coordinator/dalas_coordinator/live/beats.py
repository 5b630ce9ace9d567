"""The coordinator's end of a stream: it calls each beat, and takes the reports that come in time.

The ring of a beat is the nodes that were in time for the one before. The others get the beat too,
as a ring of one each, and so show when they are fit again. Nobody waits for them.
"""

from __future__ import annotations

import itertools
import secrets
import time
from collections.abc import Callable, Mapping, Sequence

from dalas_coordinator.live.members import Member
from dalas_protocol.codec import decode_frame
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.estimator import Hypothesis
from dalas_protocol.messages.live import (
    BEAT_S,
    LAPS,
    PATIENCE_S,
    Beat,
    Findings,
    Join,
    Leave,
    Refusal,
    Report,
    StreamMessage,
)
from dalas_protocol.post import LEAD_BEATS, LEAD_S, Post, opened
from dalas_protocol.settings import Settings
from dalas_protocol.traffic import COORDINATOR, Flow
from dalas_protocol.transport import Transport

_IN_TIME_S = PATIENCE_S + 0.08  # A report may take so long, which is less than a beat.
_MARGIN_S = 0.01  # After the last node's sound should be ready.
_LEAVE_TRIES, _LEAVE_S = 4, 0.25


class Beats:
    """Times are network time. `pace`, if given, is called with it whenever it has moved on.

    `called` is the number of the last beat that was called.
    """

    def __init__(
        self,
        transport: Transport,
        settings: Settings,
        members: Sequence[Member],
        pace: Callable[[float], None] | None = None,
    ) -> None:
        self.members = {member.peer.id: member for member in members}
        self._transport, self._settings, self._pace = transport, settings, pace
        self._post = Post(COORDINATOR, int(time.time()).to_bytes(4) + secrets.token_bytes(4))
        self._zero_s = transport.now_s() + LEAD_S
        self._ring: list[str] = []
        self._epoch, self.called, self._sent_s = 0, -LEAD_BEATS, 0.0
        self._answers: dict[str, Findings | None] = {}
        self._flows: dict[str, list[Flow]] = {}

    def now_s(self) -> float:
        return self._transport.now_s() - self._zero_s

    def wait_until(self, time_s: float, done: Callable[[], bool] = lambda: False) -> None:
        """Frames that are already there are taken even if the time has passed."""
        while not done():
            left_s = time_s - self.now_s()
            for sender, data in self._transport.receive(max(left_s, 0)):
                if sender in self.members:
                    self._take(self.members[sender], data)
            if self._pace:
                self._pace(self.now_s())
            if left_s <= 1e-9:
                return

    def due_s(self, beat: int) -> float:
        """When every node on the ring should have the sound of a beat."""
        lags_s = (m.lag_s for m in self.members.values() if self.now_s() - m.heard_s < 2 * BEAT_S)
        return (beat + 1) * BEAT_S + max(lags_s, default=0) + _MARGIN_S

    def call(
        self, beat: int, sources: Mapping[str, list[Hypothesis]], psi: list[int], young: list[int]
    ) -> dict[str, Findings]:
        """The findings of the ring's nodes, in its order. `sources` has each node's part."""
        ring = [i for i, member in self.members.items() if member.punctual == self.called]
        if ring != self._ring:
            self._ring, self._epoch = ring, self._epoch + 1
        self.called, self._sent_s, self._answers = beat, self.now_s(), {}
        for node_id, member in self.members.items():
            if member.epoch != self._epoch:
                self._send(member, self._join(member))
            self._send(member, Beat(self.now_s(), member.late_s, sources[node_id], psi, young))
        self.wait_until(self._sent_s + _IN_TIME_S, lambda: self._answers.keys() >= set(ring))
        found = {i: findings for i in ring if (findings := self._answers.get(i))}
        for node_id, findings in found.items():
            member = self.members[node_id]
            member.alone = (member.alone + 1) * (findings.hops < LAPS)
            member.heard_for_s += BEAT_S * (beat >= 0)
        return found

    def leave(self) -> list[Flow]:
        """End the stream at the nodes. Returns the frames that were sent, by all who can say."""
        present = {i for i, m in self.members.items() if self.now_s() - m.heard_s < 4 * BEAT_S}
        for _ in range(_LEAVE_TRIES):
            for node_id in self.members.keys() - self._flows.keys():
                self._send(self.members[node_id], Leave([]))
            self.wait_until(self.now_s() + _LEAVE_S, lambda: self._flows.keys() >= present)
            if self._flows.keys() >= present:
                break
        return self.flows()

    def flows(self) -> list[Flow]:
        return list(itertools.chain(self._post.meter.flows(), *self._flows.values()))

    def _join(self, member: Member) -> Join:
        ring = self._ring if member.peer.id in self._ring else [member.peer.id]
        place = ring.index(member.peer.id)
        successor = self.members[ring[(place + 1) % len(ring)]].peer if len(ring) > 1 else None
        return Join(
            self._settings,
            member.mics_m,
            member.replay,
            len(self.members),
            place,
            len(ring),
            successor,
        )

    def _send(self, member: Member, message: StreamMessage) -> None:
        self._transport.send(*self._post.frame(member.peer, self._epoch, self.called, message))

    def _take(self, member: Member, data: bytes) -> None:
        try:
            frame = decode_frame(data)
            beat, message = opened(frame)
        except ProtocolError:
            return
        if frame.round_id != self._post.stream_id:
            return
        node_id, now_s = member.peer.id, self.now_s()
        self._post.meter.add(node_id, COORDINATOR, frame.kind, len(data))
        if isinstance(message, Leave):
            self._flows.setdefault(node_id, message.flows)
        elif isinstance(message, Refusal):
            member.refusal = message.reason
        elif isinstance(message, Report) and beat >= member.beat:
            member.heard_s, member.beat = now_s, beat
            if message.vitals is None:
                member.epoch = -1
            else:
                member.epoch = frame.epoch
                member.take(message.vitals, beat)
            if beat == self.called:
                self._answers[node_id] = message.findings
                if message.findings and now_s <= self._sent_s + _IN_TIME_S + _MARGIN_S:
                    member.punctual = beat
