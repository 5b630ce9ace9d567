"""What the coordinator knows of each node of a stream, from its reports alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from dalas_coordinator.cluster.exchange import NEVER_ANSWERED, STOPPED_ANSWERING
from dalas_coordinator.live.events import NodeHealth, State
from dalas_protocol.clock import Clock
from dalas_protocol.geometry import Mics
from dalas_protocol.messages.base import Peer
from dalas_protocol.messages.live import BEAT_S, Vitals

_ABSENT_S = 4 * BEAT_S
_SLOW_BEATS = 8  # A node counts as slow for so many beats after it has shed work.
_MISSED_BEATS = 2  # After so many late answers in a row, a node that does answer is slow too.
_LONGEST_LAG_S = 1.0  # Nobody waits longer than this for a node's sound.


@dataclass
class Member:
    """`epoch` is that of the last `Join` that it is known to have."""

    peer: Peer
    mics_m: Mics | None
    replay: Clock | None = None
    late_s: float = 0.0
    epoch: int = -1
    vitals: Vitals | None = None
    refusal: str = ""
    heard_s: float = -math.inf
    beat: float = -math.inf  # The last that it answered.
    punctual: float = -math.inf  # The last beat for which its findings came in time.
    shed: float = -math.inf  # The last beat in which it said that it had shed work.
    misfit: float = -math.inf  # The last for which its findings had other shapes than were asked.
    alone: int = 0  # For so many beats in a row, ψ has not reached it in time.
    heard_for_s: float = 0.0  # The time for which it has taken part.
    keeps_from_s: float = math.inf  # About when its own recording of the stream begins.
    earlier: list[Vitals] = field(default_factory=list)  # Its last, before each restart.

    @property
    def lag_s(self) -> float:
        return min(max(self.vitals.lag_ms / 1000, 0), _LONGEST_LAG_S) if self.vitals else 0.0

    def take(self, vitals: Vitals, beat: int) -> None:
        old = self.vitals
        if old and vitals.beats < old.beats:  # It was started again, and its counts with it.
            self.earlier.append(old)
        elif old and vitals.shed > old.shed:
            self.shed = beat
        if vitals.keeps:
            self.keeps_from_s = min(self.keeps_from_s, beat * BEAT_S)
        self.vitals, self.refusal = vitals, ""

    def health(self, beat: int, now_s: float) -> NodeHealth:
        state, reason = self._state(beat, now_s)
        lives = [*self.earlier, *filter(None, [self.vitals])]
        vitals = self.vitals if state != "absent" else None
        return NodeHealth(
            self.peer.id,
            state,
            reason,
            level_db=vitals.level_db if vitals and vitals.rate_hz else None,
            load=vitals.load_percent / 100 if vitals else None,
            drift_ppm=self.vitals.drift_ppm if self.vitals else None,
            overruns=sum(each.overruns for each in lives),
            gaps=sum(each.gaps for each in lives),
            lost_s=sum(each.lost_ms for each in lives) / 1000,
        )

    def _state(self, beat: int, now_s: float) -> tuple[State, str]:
        if self.refusal:
            return "absent", self.refusal
        if self.vitals is None or now_s - self.heard_s > _ABSENT_S:
            return "absent", STOPPED_ANSWERING if self.vitals else NEVER_ANSWERED
        if beat - self.misfit < _SLOW_BEATS:
            return "silent", "its findings do not fit: has it another network file?"
        missing = beat - self.punctual >= _MISSED_BEATS
        if missing and self.vitals.trouble:
            return "silent", self.vitals.trouble
        if beat - self.shed < _SLOW_BEATS:
            return "slow", "cannot keep up, and leaves out work"
        if missing:
            return "slow", "answers too late"
        cut_off = "ψ does not reach it in time" * (self.alone >= _SLOW_BEATS)
        return "listening", self.vitals.trouble or cut_off
