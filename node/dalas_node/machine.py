"""A node as a state machine: frames and the time come in, frames go out.

`receive` and `poll` are quick. `work` does the computing and may run in another thread, so a busy
node still acknowledges, and is never taken for a dead one.

Every message in or out passes here, so this is where the owner's `share` is enforced.
"""

from __future__ import annotations

import logging
import os
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

import dalas_node.handlers  # noqa: F401  (registers them)
from dalas_dsp.arrays import reuse_freed_memory
from dalas_dsp.errors import DalasError, InputError
from dalas_node.context import FROM_NODES, HANDLERS, Context, Output
from dalas_node.disclosure import log_sent, log_totals, refusal_to_answer, refusal_to_send
from dalas_node.live.machine import StreamMachine
from dalas_node.recorder import Recorder
from dalas_protocol.codec import Frame, decode_frame
from dalas_protocol.link import CLOSE, Datagram, Link
from dalas_protocol.messages.base import Done, Message, Peer, ProtocolError, Query
from dalas_protocol.messages.membership import Failure, Open, Status, Tallied, Tally, Unreachable
from dalas_protocol.network import NodeSpec
from dalas_protocol.sharing import Share
from dalas_protocol.shortages import cause, shortage
from dalas_protocol.traffic import COORDINATOR, Meter
from dalas_protocol.transport import is_coordinator

MAX_ROUNDS = 4  # At once. Each has its own state, so coordinators cannot disturb each other.
LEASE_S = 120.0  # A round whose coordinator is silent this long is forgotten,
EVICT_S = 2.0  # or this long, if a new round needs its place.
UNREACHABLE_S = 4.5  # Longer than the coordinator takes to notice a dead node by itself.
STRICT_VARIABLE = "DALAS_STRICT"
_REMEMBERED_ROUNDS = 1024

_log = logging.getLogger("dalas.node")


@dataclass
class _Visit:
    """One epoch of one round."""

    link: Link
    context: Context
    coordinator: str
    heard_s: float
    open: bool = True
    failed: bool = False


class NodeMachine:
    """`share` is the most that it lets out. With DALAS_STRICT=1, `work` raises a handler's bug.

    This machine serves rounds. Its twin, `streams`, is given a stream's frames, and keeps the sound
    of a sound card in the folder `keep`.
    """

    def __init__(
        self, spec: NodeSpec, resend_s: float, share: Share = "voices", keep: Path | None = None
    ) -> None:
        reuse_freed_memory()
        self._share, self._strict = share, os.environ.get(STRICT_VARIABLE) == "1"
        self._id, self._recorder, self._resend_s = spec.id, Recorder(spec, keep), resend_s
        self.streams = StreamMachine(spec, self._recorder, share)
        self._visits: dict[bytes, _Visit] = {}
        self._ended: dict[bytes, int] = {}  # The last epoch of each round that is over.
        self._last_cause = ""
        self._rejected = 0
        self._refused = 0  # Counted by `work`, which must share no counter with another thread.
        self._jobs: deque[tuple[_Visit, Message]] = deque()
        self._results: deque[tuple[_Visit, Output]] = deque()

    @property
    def rejected(self) -> int:
        """Malformed, stale, repeated and unauthorised frames and messages so far."""
        return self._rejected + self._refused + sum(v.link.rejected for v in self._visits.values())

    @property
    def rounds(self) -> int:
        return len(self._visits)

    @property
    def has_work(self) -> bool:
        return bool(self._jobs)

    def receive(self, sender: str, data: bytes, now_s: float) -> None:
        try:
            frame = decode_frame(data)
            visit = self._visit(sender, frame, now_s)
        except ProtocolError:
            self._rejected += 1
            return
        from_node = not is_coordinator(sender)
        if not from_node:
            visit.coordinator, visit.heard_s, sender = sender, now_s, COORDINATOR
            if frame.kind == CLOSE:
                self._end(visit)
                return
        for message in visit.link.receive(sender, frame, len(data), now_s):
            if isinstance(message, Failure):
                self._rejected += 1
                reply = Unreachable(sender) if from_node else replace(message, fatal=True)
                self._results.append((visit, reply))
            elif from_node != (type(message) in FROM_NODES):
                self._rejected += 1
            elif refusal := refusal_to_answer(message, self._share):
                self._rejected += 1
                self._refuse(visit, refusal)
            elif isinstance(message, Tally):
                self._results.append((visit, Tallied(visit.link.meter.flows(), self.rejected)))
            else:
                self._jobs.append((visit, message))

    def work(self) -> None:
        while self._jobs:
            visit, message = self._jobs.popleft()
            if not visit.open:
                visit.context.release()
                continue
            for output in self._handle(visit.context, message):
                if isinstance(output, tuple) and output[0].id == self._id:  # A ring of one.
                    self._jobs.append((visit, output[1]))
                else:
                    self._results.append((visit, output))

    def poll(self, now_s: float) -> list[Datagram]:
        """Look at the timers, and return what is to be sent."""
        while self._results:
            visit, output = self._results.popleft()
            peer, message = output if isinstance(output, tuple) else (Peer(COORDINATOR), output)
            if visit.open:
                self._send(visit, peer, message, now_s)
        outbox: list[Datagram] = []
        for visit in list(self._visits.values()):
            if now_s - visit.heard_s > LEASE_S:
                self._end(visit)
                continue
            for peer_id in visit.link.silent(now_s, UNREACHABLE_S):
                if peer_id != COORDINATOR:
                    visit.link.forget(peer_id)
                    visit.link.send(Peer(COORDINATOR), Unreachable(peer_id), now_s)
            visit.link.resend(now_s)
            back = Peer(visit.coordinator)
            outbox += [(back if p.id == COORDINATOR else p, data) for p, data in visit.link.flush()]
        return outbox

    def fail(self, error: Exception) -> None:
        """Something went wrong outside the handlers: end every round at hand, and say why."""
        reason, visits = cause(error), [v for v in self._visits.values() if not v.failed]
        if visits or reason != self._last_cause:  # A lasting shortage is logged once a round.
            self._log_failure(error)
        self._last_cause = reason
        for visit in visits:
            visit.failed = True
            self._results.append((visit, Failure(reason, fatal=True)))

    def _send(self, visit: _Visit, peer: Peer, message: Message, now_s: float) -> None:
        """The one way out for what handlers produce."""
        over_sockets = visit.coordinator != COORDINATOR
        if refusal := refusal_to_send(message, peer, self._share, over_sockets=over_sockets):
            self._refuse(visit, refusal)
            return
        if isinstance(message, Status):
            message = replace(message, share=self._share)
        try:
            size_bytes = visit.link.send(peer, message, now_s)
        except ProtocolError as error:
            self._results.append((visit, Failure(f"{type(message).__name__}: {error}", fatal=True)))
        else:
            log_sent(visit.link, peer, message, size_bytes)

    def _refuse(self, visit: _Visit, refusal: str) -> None:
        _log.warning("round %s: node %r %s", visit.link.round_id.hex(), self._id, refusal)
        self._results.append((visit, Failure(refusal, fatal=True)))

    def _log_failure(self, error: Exception) -> None:
        """A bug gets its traceback."""
        trace = None if shortage(error) else error
        _log.error("node %r failed: %s", self._id, cause(error), exc_info=trace)

    def _handle(self, context: Context, message: Message) -> list[Output]:
        kind = Query if isinstance(message, Query) else type(message)
        try:
            if kind not in HANDLERS:
                raise ProtocolError(f"a node does not take {kind.__name__}")
            return list(HANDLERS[kind](context, message))
        except ProtocolError as error:
            self._refused += 1
            return [] if kind in FROM_NODES else [Failure(str(error), fatal=True)]
        except Exception as error:  # The node must serve on, whatever one round does to it.
            if lacking := shortage(error):
                self._log_failure(error)
                return [Failure(lacking, fatal=True)]
            if isinstance(error, DalasError):  # A node's only input is its recording.
                return [Failure(str(error), fatal=not isinstance(error, InputError))]
            if self._strict:
                raise
            self._log_failure(error)
            return [Failure(f"{cause(error)} (on {type(message).__name__})", fatal=True)]

    def _visit(self, sender: str, frame: Frame, now_s: float) -> _Visit:
        """The visit that a frame belongs to. Only a coordinator's `Open` starts one."""
        old = self._visits.get(frame.round_id)
        if old and old.link.epoch == frame.epoch:
            return old
        latest = old.link.epoch if old else self._ended.get(frame.round_id, -1)
        opens = is_coordinator(sender) and (frame.kind, frame.sequence) == (Open.__name__, 0)
        if not opens or frame.epoch <= latest:
            raise ProtocolError("not of a current round")
        if old:
            self._end(old)
        elif len(self._visits) >= MAX_ROUNDS:
            idlest = min(self._visits.values(), key=lambda visit: visit.heard_s)
            if now_s - idlest.heard_s < EVICT_S:
                raise ProtocolError("too many rounds at once")
            self._end(idlest)
        meter = old.link.meter if old else Meter()
        link = Link(self._id, frame.round_id, frame.epoch, meter, self._resend_s)
        visit = _Visit(link, Context(self._id, self._recorder), sender, now_s)
        self._visits[frame.round_id] = visit
        return visit

    def _end(self, visit: _Visit) -> None:
        visit.open = False
        log_totals(visit.link)
        self._jobs.append((visit, Done()))  # Only `work` may touch the context, to free it.
        self._rejected += visit.link.rejected
        del self._visits[visit.link.round_id]
        self._ended[visit.link.round_id] = visit.link.epoch
        if len(self._ended) > _REMEMBERED_ROUNDS:
            del self._ended[next(iter(self._ended))]
