"""Which nodes a stream calls, and what is known of their microphones before it starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dalas_coordinator.clocks.alignment import align_clocks
from dalas_coordinator.cluster.membership import conduct
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.live.members import Member
from dalas_dsp.errors import InputError
from dalas_dsp.signals import MAX_DURATION_S
from dalas_protocol.clock import Clock
from dalas_protocol.geometry import ArrayGeometry
from dalas_protocol.messages.base import Peer
from dalas_protocol.messages.live import card_array
from dalas_protocol.transport import Transport

_ONE_MICROPHONE = "has one microphone, and a stream compares only those of one device"


@dataclass(frozen=True)
class Company:
    """`left_out` has the reason for each node that is not called. The stream ends by `end_s`."""

    members: list[Member]
    arrays: dict[str, ArrayGeometry]
    left_out: dict[str, str]
    end_s: float


def company_of(plan: Plan, transport: Transport, *, replay: bool) -> Company:
    """Sound cards need no call before the stream, so their nodes may come at any time."""
    if plan.settings.preset == "paper":
        raise InputError("the paper's method needs the whole recording; leave out the preset")
    if plan.settings.speakers != "auto":
        raise InputError("a stream counts the speakers as they come; leave out their number")
    if replay:
        return _of_recordings(plan, transport)
    nodes = [node for node in plan.network.nodes if node.id not in plan.excluded]
    for node in nodes:
        if node.audio is not None and not node.address:
            raise InputError(
                f"node {node.id!r} has a recording and no `device`; to play recordings in place "
                "of sound cards, give --replay"
            )
    arrays = {node.id: card_array(node) for node in nodes}
    left_out = dict.fromkeys(plan.excluded, "left out on request")
    return _company(plan, arrays, {}, left_out, MAX_DURATION_S)


def _of_recordings(plan: Plan, transport: Transport) -> Company:
    """Files do not say when they were heard, as a sound card does, so a round finds that first."""

    def aligned(session: Session) -> Session:
        align_clocks(session)
        return session

    session, outcome = conduct(replace(plan, wants_voices=False), transport, aligned)
    left_out = {node.id: node.reason for node in outcome.nodes if node.status == "dropped"}
    arrays = {i: array for i, array in session.arrays.items() if i not in left_out}
    return _company(plan, arrays, session.clocks, left_out, session.span_s[1])


def _company(
    plan: Plan,
    arrays: Mapping[str, ArrayGeometry],
    clocks: Mapping[str, Clock],
    left_out: Mapping[str, str],
    end_s: float,
) -> Company:
    lone = {node_id: _ONE_MICROPHONE for node_id, array in arrays.items() if len(array) < 2}
    if len(lone) == len(arrays):
        raise InputError(
            "listening live needs a device with two or more microphones, and none has; "
            "record with these, and use `dalas run`"
        )
    kept = {node_id: array for node_id, array in arrays.items() if node_id not in lone}
    members = [
        Member(
            Peer(node.id, plan.addresses.get(node.id, node.address)),
            node.shape_m,
            clocks.get(node.id),
        )
        for node in map(plan.network.node, kept)
    ]
    return Company(members, kept, {**left_out, **lone}, min(end_s, plan.to_s))
