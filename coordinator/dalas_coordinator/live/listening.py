"""One stream from start to result, for the command line, the console and Python alike.

One thread follows the beats. A second keeps the folder, so neither a voice nor a disk delays them.
"""

from __future__ import annotations

import math
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.beats import Beats
from dalas_coordinator.live.company import company_of
from dalas_coordinator.live.estimator import Estimator
from dalas_coordinator.live.events import Event, Note, Stop
from dalas_coordinator.live.folder import LiveFolder
from dalas_coordinator.live.following import Follower
from dalas_coordinator.live.minutes import Minutes, node_report
from dalas_coordinator.live.scribe import Scribe
from dalas_coordinator.live.sequel import round_after
from dalas_coordinator.live.voices import Separation
from dalas_coordinator.output.result_files import write_result
from dalas_coordinator.results import NodeReport, Result
from dalas_dsp.errors import InputError
from dalas_dsp.folders import changing, new_folder
from dalas_dsp.outputs import has_transcript, result_kind
from dalas_protocol.in_process import InProcessTransport
from dalas_protocol.sharing import Share
from dalas_protocol.traffic import RAW_BYTES_PER_S, Traffic
from dalas_protocol.transport import Transport

_STEP_S = 2.0  # The folder is brought up to date this often.
_LATE_S = 0.5  # A recording that seems to begin sooner than this is there from time zero.
_CUT_SHORT = "The stream had not been stopped when this was written."


@dataclass(frozen=True)
class Wishes:
    """`report` writes report.html, and `inputs` are files that must not be replaced.

    Unless it is `paced`, a replay in one process goes as fast as it can.
    """

    replay: bool = False
    paced: bool = True
    then_round: bool = True
    out: Path | None = None
    force: bool = False
    report: Callable[[Result, Path], object] | None = None
    inputs: Sequence[Path] = ()


class Listening:
    """It starts at once, or raises. `tell` gets each event in its thread, and must not wait."""

    def __init__(
        self, plan: Plan, transport: Transport, wishes: Wishes, tell: Callable[[Event], None]
    ) -> None:
        self._plan, self._transport, self._wishes, self._tell = plan, transport, wishes, tell
        self._virtual = isinstance(transport, InProcessTransport)
        if not (self._virtual or wishes.paced):
            raise InputError("only a replay in one process can go faster than real time")
        self._notes: list[str] = []
        self._until_s = math.inf
        self._kind = result_kind(
            wishes.report is not None,
            over_transcript=bool(wishes.out and has_transcript(wishes.out)),
        )
        with ExitStack() as stack:
            self._out = wishes.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._opening = stack.enter_context(ExitStack())
            self._opening.enter_context(
                new_folder(self._out, self._kind, force=wishes.force, inputs=wishes.inputs)
            )
            self._company = company_of(plan, transport, replay=wishes.replay)
            self._estimator = Estimator(plan, self._company.arrays)
            self._stack = stack.pop_all()
        self.ended: Future[Result] = Future()
        threading.Thread(target=self._run, name="stream", daemon=True).start()

    def stop(self, at_s: float = 0.0) -> None:
        """Ask it to end, now or at a network time. Any thread may."""
        self._until_s = min(self._until_s, at_s)

    def result(self, *, then_round: bool = True) -> Result:
        """Wait for the end. Any round follows in this thread, so that Ctrl-C can abandon it."""
        live, members = self.ended.result(), self._company.members
        kept = {m.peer.id for m in members if m.vitals and m.vitals.keeps}
        heard = {member.peer.id for member in members if member.heard_for_s}
        # The round finds a restarted node's gap only by a recording that has none.
        unbroken = self._wishes.replay or any(m.peer.id in heard and not m.earlier for m in members)
        if not (then_round and self._wishes.then_round and heard and kept >= heard and unbroken):
            return live
        unkept = () if self._wishes.replay else {n.id for n in self._plan.network.nodes} - kept
        plan = replace(self._plan, excluded=self._plan.excluded.union(unkept))
        zero_s = min(m.keeps_from_s for m in members if m.peer.id in kept)
        zero_s *= zero_s > _LATE_S and not self._wishes.replay
        named = self._estimator.cast.named
        return self._saved(round_after(live, plan, self._transport, named, zero_s))

    def _run(self) -> None:
        try:
            with self._stack, self._transport.for_stream() as way:
                result = self._saved(self._listened(way))
            self.ended.set_result(result)
        except BaseException as error:
            self.ended.set_exception(error)

    def _listened(self, way: Transport) -> Result:
        plan, company, estimator = self._plan, self._company, self._estimator
        folder = LiveFolder(self._out)
        separation = Separation(plan, self._transport, company, estimator.layout)
        scribe = Scribe(plan, folder, separation, estimator.locator)
        pace = _real_time() if self._virtual and self._wishes.paced else None
        follower = Follower(Beats(way, plan.settings, company.members, pace), company, estimator)
        try:
            follower.lead_in()
            self._opening.close()  # An earlier result goes only now that the stream has begun.
            with (
                changing(self._out, self._kind, lambda: folder.names),
                closing(folder),
                ThreadPoolExecutor(1, "scribe") as pool,
            ):
                self._follow(follower, scribe, pool)
        finally:
            follower.beats.leave()
        return scribe.result(self._minutes(follower))

    def _follow(self, follower: Follower, scribe: Scribe, pool: ThreadPoolExecutor) -> None:
        def mention(note: str) -> None:
            if note and note not in self._notes:
                self._say(Note(round(follower.heard_s, 3), note))

        job, noted_s = pool.submit(str), -math.inf
        for event in follower.events(lambda: follower.heard_s >= self._until_s):
            self._say(event)
            if job.done() and follower.heard_s >= noted_s + _STEP_S:
                mention(job.result())
                noted_s, minutes = follower.heard_s, self._minutes(follower, _CUT_SHORT)
                job = pool.submit(scribe.note_down, minutes, self._shares(follower))
                if not self._wishes.paced:
                    job.result()
        shares = self._shares(follower)
        mention(job.result())
        mention(scribe.note_down(self._minutes(follower), shares, last=True))
        self._say(Stop(round(follower.heard_s, 3)))

    def _say(self, event: Event) -> None:
        if isinstance(event, Note) and event.text not in self._notes:
            self._notes.append(event.text)
        self._tell(event)

    def _shares(self, follower: Follower) -> dict[str, Share]:
        """Of the nodes that have sound. One that is slow is spared the work."""
        states = {node.id: node.state for node in follower.health()}
        fit = "listening" if "listening" in states.values() else "slow"
        members = self._company.members
        return {m.peer.id: m.vitals.share for m in members if m.vitals and states[m.peer.id] == fit}

    def _minutes(self, follower: Follower, *notes: str) -> Minutes:
        company, cast = self._company, self._estimator.cast
        nodes = {i: NodeReport(i, "dropped", reason) for i, reason in company.left_out.items()}
        for member, health in zip(company.members, follower.health(), strict=True):
            nodes[health.id] = node_report(member, health, follower.heard_s)
        heard_s = sum(m.heard_for_s * len(company.arrays[m.peer.id]) for m in company.members)
        traffic = Traffic.merged(follower.beats.flows(), round(heard_s * RAW_BYTES_PER_S))
        return Minutes(
            follower.heard_s, cast.so_far(), [*cast.merges], nodes, traffic, (*self._notes, *notes)
        )

    def _saved(self, result: Result) -> Result:
        if self._wishes.out:
            with new_folder(self._out, self._kind, force=True) as staged:
                write_result(result, staged)
                if self._wishes.report:
                    self._wishes.report(result, staged)
        return result


def _real_time() -> Callable[[float], None]:
    """A function that holds a virtual clock back to the speed of the real one."""
    zero_s = math.inf

    def pace(now_s: float) -> None:
        nonlocal zero_s
        zero_s = time.monotonic() - now_s if math.isinf(zero_s) else zero_s
        time.sleep(max(zero_s + now_s - time.monotonic(), 0))

    return pace
