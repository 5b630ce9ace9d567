"""Runs a round's work on whichever nodes are fit, and again on the survivors when one is lost."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Callable, Mapping
from typing import TypeVar

from dalas_coordinator.cluster.eligibility import (
    judged,
    require_consent,
    require_enough,
    require_two_microphones,
)
from dalas_coordinator.cluster.exchange import Exchange, NodesLost
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.results import NodeReport, Outcome
from dalas_protocol.link import Link
from dalas_protocol.messages.base import Peer
from dalas_protocol.messages.membership import Open, Status, Tallied, Tally
from dalas_protocol.traffic import COORDINATOR, RAW_BYTES_PER_S, Meter, Traffic
from dalas_protocol.transport import Transport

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
        return judged(self._plan.network, statuses)

    def assemble(self, exchange: Exchange) -> Session:
        statuses = self.open(exchange)
        unfit = {
            i: status.reason for i, status in statuses.items() if status.condition == "dropped"
        }
        self._dropped |= unfit
        exchange.release(unfit)
        if len(statuses) == len(self._plan.network.nodes):
            require_two_microphones(statuses)
        fit = {i: statuses[i] for i in exchange.peers}
        require_enough(self._plan.network, fit, self._dropped)
        require_consent(self._plan, fit)
        exchange.patience_s += max(status.duration_s for status in statuses.values())
        return Session(self._plan, exchange, fit)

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
            traffic=Traffic.merged(flows, round(recorded_s * RAW_BYTES_PER_S)),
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
