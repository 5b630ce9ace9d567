"""One stream at one node: each beat is answered once, on time, with whatever the node then has."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from dalas_dsp.arrays import Floats, Numbers
from dalas_node.listener import Listener
from dalas_node.live.ear import Ear, judged
from dalas_node.live.features import Features
from dalas_node.live.turn import Turn
from dalas_protocol.geometry import ArrayGeometry
from dalas_protocol.link import Datagram
from dalas_protocol.messages.base import Peer
from dalas_protocol.messages.live import BEAT_S, LAPS, PATIENCE_S, Beat, Hop, Join, Report, Vitals
from dalas_protocol.post import Post
from dalas_protocol.sharing import Share
from dalas_protocol.traffic import COORDINATOR

_SOUND_POLL_S = 0.005
_LOAD_BEATS = 8  # The load is a mean over about so many.
_BUSY = 0.5  # Above this load, a node leaves out traits and its sources' own curves,
_OVERLOADED = 0.8  # and above this, whole beats.
_FIRST_BEAT = -2  # Those before it only settle the clocks, and find out how late the sound is.
_EARLY_BEATS = 4  # ψ may arrive before its beat. It is kept for so many.


@dataclass
class _Pending:
    number: int
    beat: Beat
    deadline_s: float
    turn: Turn | None = None
    samples: Floats | None = None
    envelope: Floats = field(default_factory=lambda: np.zeros(0))


class Stream:
    """`timer` measures the time that the work takes. `epoch` and `join` are the latest."""

    def __init__(
        self,
        post: Post,
        join: Join,
        array: ArrayGeometry,
        ear: Ear,
        share: Share,
        timer: Callable[[], float],
    ) -> None:
        self.post, self.join, self.epoch, self.array, self.ear = post, join, -1, array, ear
        self._share, self._timer = share, timer
        self._features = Features(join.settings, array)
        self._pending: _Pending | None = None
        self._latest = -math.inf
        self._hops: dict[int, Hop] = {}
        self._before: tuple[int, Listener] | None = None
        self._level_db, self._trouble = -200.0, ""
        self._load, self._busy_s, self._beats, self._shed = 0.0, 0.0, 0, 0

    def take_beat(self, number: int, beat: Beat, now_s: float) -> None:
        """A newer beat replaces one that is still at hand."""
        self.ear.network.add(now_s, now_s - beat.now_s)
        if number > self._latest:
            self._beats, self._shed = self._beats + 1, self._shed + (self._pending is not None)
            self._latest, self.ear.late_s = number, beat.late_s
            self._pending = _Pending(number, beat, now_s + PATIENCE_S)
            self._hops = {each: hop for each, hop in self._hops.items() if each >= number}
            self._load += (self._busy_s / BEAT_S - self._load) / _LOAD_BEATS
            self._busy_s = 0.0

    def take_hop(self, number: int, hop: Hop) -> None:
        if self._latest <= number <= self._latest + _EARLY_BEATS:
            self._hops[number] = hop

    def wait_s(self, now_s: float) -> float:
        if self._pending is None:
            return BEAT_S
        return max(self._pending.deadline_s - now_s, 0) if self._pending.turn else _SOUND_POLL_S

    def poll(self, now_s: float) -> list[Datagram]:
        """Frames for the coordinator are addressed to `COORDINATOR`."""
        started_s = self._timer()
        if self.ear.network:
            self.ear.listen(now_s)
        pending, self._pending = self._pending, None  # An error ends the beat.
        outbox = list(self._advance(pending, now_s)) if pending else []
        self._busy_s += min(self._timer() - started_s, 2 * BEAT_S)  # A freeze is no load.
        return outbox

    def _advance(self, pending: _Pending, now_s: float) -> Iterator[Datagram]:
        join, overdue = self.join, now_s >= pending.deadline_s
        if (turn := pending.turn or self._begun(pending, overdue)) is None:
            self._pending = pending
            return
        while turn.hops < LAPS and (psi := self._arrived(pending.number, turn)) is not None:
            turn.step(psi)
            turn.hops += 1
            hop = (turn.hops - 1) * join.ring_size + join.place + 1
            if join.successor and hop < LAPS * join.ring_size and psi.size:
                yield self.post.frame(
                    join.successor, self.epoch, pending.number, Hop(hop, turn.psi)
                )
        if turn.hops < LAPS and not overdue:
            self._pending = pending
            return
        if turn.hops < LAPS:
            turn.step(turn.psi)
        report = self._report(pending, turn)
        yield self.post.frame(Peer(COORDINATOR), self.epoch, pending.number, report)

    def _begun(self, pending: _Pending, overdue: bool) -> Turn | None:
        """The beat's turn, once its sound is there or can no longer be waited for."""
        samples, listener = self.ear.read(*self._features.span(pending.number)), None
        if samples is not None:
            self._level_db, self._trouble, usable = judged(samples)
            self._shed += self._load > _BUSY
            if usable and self._load <= _OVERLOADED and pending.number >= _FIRST_BEAT:
                listener, pending.envelope = self._features.listener(samples)
        elif overdue or not self.join.successor:
            self._trouble = "no sound comes from its device"
        else:
            return None
        pending.samples, pending.turn = (
            samples,
            Turn(pending.beat, self.join, self.array.spacings_m, listener),
        )
        return pending.turn

    def _arrived(self, number: int, turn: Turn) -> Numbers | None:
        """ψ for this node's next hop. Without sources, or a ring, there is nothing to wait for."""
        due = turn.hops * self.join.ring_size + self.join.place
        if not due or not turn.psi.size or self.join.successor is None:
            return turn.psi
        hop = self._hops.get(number)
        return hop.psi if hop and hop.hop == due else None

    def _report(self, pending: _Pending, turn: Turn) -> Report:
        before, traits, at_ease = self._before, {}, self._load <= _BUSY
        if at_ease and before and before[0] == pending.number - 1 and pending.samples is not None:
            traits = self._features.traits(pending.samples, pending.number, before[1])
        self._before = (pending.number, turn.listener) if turn.listener else None
        with_psi = turn.hops < LAPS or self.join.place == self.join.ring_size - 1
        findings = turn.findings(pending.envelope, traits, with_psi=with_psi, curves=at_ease)
        return Report(self._vitals(), findings)

    def _vitals(self) -> Vitals:
        ear, tape, drift = self.ear, self.ear.tape, self.ear.drift
        return Vitals(
            share=self._share,
            keeps=ear.keeps or self.join.replay is not None,
            rate_hz=tape.rate_hz if tape else 0,
            level_db=round(self._level_db),
            lag_ms=round(1000 * ear.lag_s),
            load_percent=round(100 * self._load),
            beats=self._beats,
            shed=self._shed,
            drift_ppm=None if drift is None else round(1e6 * drift),
            overruns=tape.overruns if tape else 0,
            gaps=tape.gaps if tape else 0,
            lost_ms=round(1000 * tape.lost_s) if tape else 0,
            trouble=ear.trouble or self._trouble,
        )
