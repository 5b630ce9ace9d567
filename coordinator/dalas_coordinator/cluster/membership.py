"""Runs a round's work on whichever nodes are fit, and again on the survivors when one is lost."""

from __future__ import annotations

import itertools
import secrets
import statistics
from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from dalas_coordinator.cluster.eligibility import require_two_microphones, without_loners
from dalas_coordinator.cluster.exchange import Exchange, NodesLost
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.results import NodeReport, Outcome
from dalas_dsp.errors import RunError
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.link import Link
from dalas_protocol.messages.base import Peer
from dalas_protocol.messages.membership import Open, Status, Tallied, Tally
from dalas_protocol.sharing import NEEDED_BY_SEPARATION, SHARED_SOUND, SHARES, exceeds
from dalas_protocol.traffic import COORDINATOR, Meter, Traffic
from dalas_protocol.transport import Transport

MIN_NODES = 2  # One pair gives only a bearing, which is no answer for a larger network.
_NOISY_DB = 12.0
_GATINGS = 3  # Fewer silences are a mute button, or packets that were lost.
_GATED_SHARE = 0.02  # Even a gate in a lively meeting is shut for more of the time than this,
_HISSING_SHARE = 0.002  # and a microphone that hears a room's noise is silent for less than this.
_RAW_BYTES_PER_S = 2 * RATE_HZ  # For each microphone.

T = TypeVar("T")


def conduct(plan: Plan, transport: Transport, work: Callable[[Session], T]) -> tuple[T, Outcome]:
    """One round: link the nodes, do `work`, which must `focus` it, and collect the byte counts."""
    roster, started_s = _Roster(plan, transport), transport.now_s()
    session: Session | None = None
    while True:
        exchange = roster.new_epoch()
        try:
            earlier_clocks = session.earlier_clocks | session.clocks if session else {}
            session = roster.assemble(exchange)
            session.earlier_clocks = earlier_clocks
            session.configure()
            product = work(session)
            # Links that take no time at all leave only the computing to report.
            elapsed_s = transport.now_s() - started_s or sum(session.timings_s.values())
            return product, roster.outcome(session, elapsed_s)
        except NodesLost as lost:
            roster.drop(lost)
        finally:
            exchange.release(exchange.peers)


def roll_call(plan: Plan, transport: Transport) -> tuple[NodeReport, ...]:
    """Who answers, and what each can tell about its own audio."""
    roster = _Roster(plan, transport)
    exchange = roster.new_epoch()
    try:
        statuses = roster.open(exchange)
    finally:
        exchange.release(exchange.peers)
    return roster.reports(Session(plan, exchange, statuses), {})


class _Roster:
    """What a round knows about its nodes, from epoch to epoch."""

    def __init__(self, plan: Plan, transport: Transport) -> None:
        self._plan, self._transport = plan, transport
        self._round_id, self._epochs, self._meter = (
            secrets.token_bytes(8),
            itertools.count(),
            Meter(),
        )
        self._met: set[str] = set()
        self._dropped = dict.fromkeys(plan.excluded, "left out on request")
        self._accused: dict[str, str] = {}

    def new_epoch(self) -> Exchange:
        epoch, resend_s = next(self._epochs), self._transport.resend_s
        link = Link(COORDINATOR, self._round_id, epoch, self._meter, resend_s)
        nodes = [node for node in self._plan.network.nodes if node.id not in self._dropped]
        peers = [Peer(node.id, self._plan.addresses.get(node.id, node.address)) for node in nodes]
        return Exchange(self._transport, link, peers, self._met)

    def open(self, exchange: Exchange) -> dict[str, Status]:
        self._plan.progress("calling nodes")
        speed = self._plan.settings.sound_speed
        nodes = [node for node in self._plan.network.nodes if node.id in exchange.peers]
        statuses, lost = exchange.poll_all({n.id: Open(n.shape_m, speed) for n in nodes}, Status)
        self._dropped |= lost
        return without_loners(self._plan.network, _compared(statuses))

    def assemble(self, exchange: Exchange) -> Session:
        statuses = self.open(exchange)
        unfit = {
            i: status.reason for i, status in statuses.items() if status.condition == "dropped"
        }
        self._dropped |= unfit
        exchange.release(unfit)
        count, total = len(exchange.peers), len(self._plan.network.nodes)
        if len(statuses) == total:
            require_two_microphones(statuses)
        an_array = any(len(statuses[i].mics) > 1 for i in exchange.peers)
        enough = 1 if an_array and not self._plan.network.measured else MIN_NODES
        if count < (needed := min(enough, total)):
            raise RunError(
                f"{count} of {total} nodes are left, and a round needs {needed}: {self._why()}"
            )
        _require_consent(self._plan, {i: statuses[i] for i in exchange.peers})
        exchange.patience_s += max(status.duration_s for status in statuses.values())
        return Session(self._plan, exchange, {i: statuses[i] for i in exchange.peers})

    def drop(self, lost: NodesLost) -> None:
        """A node that cannot reach two others in a row is itself the one at fault."""
        reasons = lost.reasons
        if lost.accuser is not None and lost.accuser in self._accused:
            self._dropped.pop(self._accused.pop(lost.accuser), None)
            reasons = {lost.accuser: "cannot reach the other nodes"}
        elif lost.accuser is not None:
            self._accused[lost.accuser] = next(iter(reasons))
        self._dropped |= reasons
        for node_id, reason in reasons.items():
            self._plan.progress(f"dropped {node_id} ({reason}); starting again")

    def outcome(self, session: Session, elapsed_s: float) -> Outcome:
        """The work is done, so a node that is lost now has still played its part."""
        tallies, _ = session.exchange.poll_all({n.id: Tally() for n in session.nodes}, Tallied)
        session.exchange.release(session.exchange.peers)
        flows = itertools.chain(self._meter.flows(), *(tally.flows for tally in tallies.values()))
        recorded_s = sum(
            session.recorded_s(i, [session.span_s]) * len(array)
            for i, array in session.arrays.items()
        )
        return Outcome(
            network=self._plan.network,
            settings=session.settings,
            span_s=session.span_s,
            nodes=self.reports(session, tallies),
            traffic=Traffic.merged(flows, round(recorded_s * _RAW_BYTES_PER_S)),
            notes=tuple(session.notes),
            elapsed_s=elapsed_s,
            timings_s=session.timings_s,
            calibrated=session.calibrated,
        )

    def reports(self, session: Session, tallies: Mapping[str, Tallied]) -> tuple[NodeReport, ...]:
        def report(node_id: str) -> NodeReport:
            if node_id in self._dropped:
                return NodeReport(node_id, "dropped", self._dropped[node_id])
            status, clock = session.statuses[node_id], session.clocks.get(node_id)
            return NodeReport(
                node_id,
                status.condition,
                status.reason,
                offset_s=clock.offset_s if clock else None,
                drift_ppm=clock.drift * 1e6 if clock else None,
                duration_s=status.duration_s,
                rate_hz=status.rate_hz,
                rejected=tallies[node_id].rejected if node_id in tallies else None,
            )

        return tuple(report(node.id) for node in self._plan.network.nodes)

    def _why(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for node_id, reason in sorted(self._dropped.items()):
            by_reason.setdefault(reason, []).append(node_id)
        return "; ".join(f"{', '.join(ids)}: {reason}" for reason, ids in by_reason.items())


def _require_consent(plan: Plan, statuses: Mapping[str, Status]) -> None:
    """Nodes refuse by themselves. Asking first spares a round that would fail at its end."""
    refusing = {i: s.share for i, s in statuses.items() if exceeds(plan.share, s.share)}
    if refusing:
        least = min(refusing.values(), key=SHARES.index)
        possible = next(name for name, share in NEEDED_BY_SEPARATION.items() if share == least)
        nodes = ", ".join(f"node {i!r} (--share {share})" for i, share in refusing.items())
        raise RunError(
            f"separation = {plan.settings.separation} needs {SHARED_SOUND[plan.share]}, which "
            f"are refused by {nodes}; use separation = {possible}, or have each owner start "
            f"`dalas node` with --share {plan.share}"
        )


def _compared(statuses: Mapping[str, Status]) -> dict[str, Status]:
    """Adds what shows only when the nodes' reports lie side by side."""
    if all(status.silent for status in statuses.values()):  # Then nobody spoke: that is an answer.
        return {i: replace(status, condition="degraded") for i, status in statuses.items()}
    typical_db = statistics.median(status.dynamic_db for status in statuses.values())
    shares = [status.silent_share for status in statuses.values() if status.condition != "dropped"]
    hissing = 3 * sum(share < _HISSING_SHARE for share in shares) >= len(shares)  # Not a dry room.
    owners: dict[bytes, str] = {}
    compared = dict(statuses)
    for node_id, status in statuses.items():
        if status.condition == "dropped":
            continue
        if (owner := owners.setdefault(status.fingerprint, node_id)) != node_id:
            reason = f"its recording is a duplicate of that of node {owner!r}"
            compared[node_id] = replace(status, condition="dropped", reason=reason)
        elif status.silences >= _GATINGS and status.silent_share >= _GATED_SHARE and hissing:
            reason = (
                f"gated: {status.silent_share:.0%} of it is digital silence, where others hear "
                "the room; is a denoiser on?"
            )
            reasons = "; ".join(filter(None, [status.reason, reason]))
            compared[node_id] = replace(status, condition="degraded", reason=reasons)
        elif status.condition == "ok" and status.dynamic_db < min(
            typical_db - _NOISY_DB, _NOISY_DB
        ):
            reason = (
                f"noisy: sound rises {status.dynamic_db:.0f} dB here, {typical_db:.0f} elsewhere"
            )
            compared[node_id] = replace(status, condition="degraded", reason=reason)
    return compared
