"""The stream's loop: it calls each beat, feeds the estimator, and tells the events."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dalas_coordinator.live.beats import Beats
from dalas_coordinator.live.company import Company
from dalas_coordinator.live.estimator import Estimator
from dalas_coordinator.live.events import Event, Health, NodeHealth, Note, Start
from dalas_coordinator.live.lateness import Lateness
from dalas_dsp.errors import RunError
from dalas_protocol.messages.live import BEAT_S, Findings
from dalas_protocol.post import LEAD_BEATS

_HEALTH_BEATS = 2
_BEHIND_S = 1.0  # An older beat is left out, so that the stream catches up with the room.


class Follower:
    """`heard_s` is the time up to which the events have told."""

    def __init__(self, beats: Beats, company: Company, estimator: Estimator) -> None:
        self.beats, self.company, self.estimator = beats, company, estimator
        self.heard_s = 0.0
        self._lateness = Lateness(list(beats.members))
        self._beat, self._skipping = -LEAD_BEATS, False

    def lead_in(self) -> None:
        """The beats before time zero, in which devices start and clocks settle."""
        while self.beats.due_s(self._beat) < 0:
            self._call()
            self._beat += 1

    def events(self, stopped: Callable[[], bool]) -> Iterator[Event]:
        beats, end_s = self.beats, self.company.end_s
        beats.wait_until(0)
        yield Start()
        for node_id, reason in self.company.left_out.items():
            yield Note(0.0, f"Node {node_id!r} takes no part: {reason}.")
        while self.heard_s < end_s and not stopped():
            behind = beats.now_s() - beats.due_s(self._beat) > _BEHIND_S
            found = {} if behind else self._call()
            if behind and not self._skipping:
                yield Note(self.heard_s, "The coordinator fell behind, and skips to the present.")
            self._skipping = behind
            if self._beat >= 0:
                self.heard_s = min((self._beat + 1) * BEAT_S, end_s)
                told = self.estimator.step(self._beat, found)
                yield from (event for event in told if event.t_s <= end_s)
                if self._beat % _HEALTH_BEATS and not behind:
                    yield Health(round(self.heard_s, 3), self.health())
            self._beat += 1

    def health(self) -> tuple[NodeHealth, ...]:
        beats = self.beats
        return tuple(
            member.health(beats.called, beats.now_s()) for member in beats.members.values()
        )

    def _call(self) -> dict[str, Findings]:
        beats, tracker = self.beats, self.estimator.tracker
        beats.wait_until(beats.due_s(self._beat))
        found = beats.call(self._beat, *tracker.supposed(self._beat))
        if all(member.refusal for member in beats.members.values()):
            reasons = "; ".join(f"{i}: {member.refusal}" for i, member in beats.members.items())
            raise RunError(f"no node can listen: {reasons}")
        for node_id, findings in list(found.items()):
            if not self.estimator.adder.fits(node_id, findings, len(tracker.tracks)):
                beats.members[node_id].misfit = self._beat
                del found[node_id]
        envelopes = {node_id: findings.envelope for node_id, findings in found.items()}
        for node_id, late_s in self._lateness.update(envelopes).items():
            beats.members[node_id].late_s += late_s
        return found
