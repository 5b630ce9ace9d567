"""Puts the nodes' recordings on one timeline."""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection, Mapping

import numpy as np

from dalas_coordinator.cluster.exchange import NodesLost
from dalas_coordinator.cluster.session import Session
from dalas_dsp.arrays import Floats
from dalas_dsp.synchronisation import (
    ENVELOPE_S,
    MAX_DRIFT,
    MAX_OFFSET_S,
    flattened,
    liveliness,
    match_clock,
    placed,
)
from dalas_protocol.clock import Clock
from dalas_protocol.messages.clocks import Envelope, Listen
from dalas_protocol.network import NodeSpec

_ANCHORS = 3  # How many nodes are tried as the one that the others are laid on.
_LIVELY = 1.0  # The spread of an envelope above which it is more than noise,
_AS_LIVELY = 0.4  # and the share of the others' that a stranger's must reach.


def align_clocks(session: Session) -> None:
    """The first step of a round's work: give every node its clock, and the round its span."""
    with session.step("aligning clocks"):
        session.focus(_clocks(session))


def _clocks(session: Session) -> dict[str, Clock]:
    """Each node's clock: from what the nodes heard in common, and otherwise from `start_s`."""
    clocks = {node.id: Clock(node.start_s) for node in session.nodes}
    if session.settings.preset != "paper" and len(clocks) > 1:
        replies = session.ask_all(Listen(), Envelope)
        envelopes = {node_id: flattened(reply.levels) for node_id, reply in replies.items()}
        heard: dict[str, Clock] = {}
        for anchor in sorted(session.nodes, key=lambda n: -envelopes[n.id].var())[:_ANCHORS]:
            heard = max(heard, _laid_on(anchor, session, envelopes), key=len)
            if len(heard) > len(clocks) / 2:
                break
        clocks |= heard
        _name_strangers(session, envelopes, heard)
    zero = min(clocks.values(), key=lambda clock: clock.offset_s)
    return {
        node_id: Clock(zero.to_local(clock.offset_s), (clock.drift - zero.drift) / (1 + zero.drift))
        for node_id, clock in clocks.items()
    }


def _name_strangers(
    session: Session, envelopes: Mapping[str, Floats], heard: Collection[str]
) -> None:
    """Nodes that heard sounds, but not the others' sounds, would put words at the wrong times."""
    levels = {node_id: liveliness(envelope) for node_id, envelope in envelopes.items()}
    lively = max(statistics.median(levels[node_id] for node_id in heard) * _AS_LIVELY, _LIVELY)
    strangers = [i for i, level in levels.items() if i not in heard and level >= lively]
    advice = f"another recording, or one that starts over {MAX_OFFSET_S:.0f} s from its start_s?"
    if strangers and len(heard) > len(strangers):
        reason = f"what it heard matches no other node: is it {advice}"
        raise NodesLost(dict.fromkeys(strangers, reason))
    if strangers:
        names = ", ".join(map(repr, strangers))
        session.notes.append(f"What {names} heard matches no other node. Is each {advice}")


def _laid_on(
    anchor: NodeSpec, session: Session, envelopes: Mapping[str, Floats]
) -> dict[str, Clock]:
    """The clocks of all nodes that can be tied to the anchor, on the timeline of `start_s`.

    Each node, nearest first, is matched to the sum of those before it, and then joins that sum.
    """
    origin_s = min(node.start_s for node in session.nodes) - MAX_OFFSET_S
    end_s = max(n.start_s + len(envelopes[n.id]) * ENVELOPE_S for n in session.nodes) + MAX_OFFSET_S
    length = math.ceil((end_s - origin_s) * (1 + MAX_DRIFT) / ENVELOPE_S)
    clocks = {anchor.id: Clock(anchor.start_s - origin_s)}
    reference = placed(envelopes[anchor.id], anchor.start_s - origin_s, 0.0, length)
    mics_m = np.array([node.mics_m[0] for node in session.nodes])
    nearest = sorted(session.nodes, key=lambda node: math.dist(node.mics_m[0], anchor.mics_m[0]))
    for node in nearest * 2:  # A node may overlap only with one that joined after its first turn.
        if node.id in clocks:
            continue
        farthest_m = float(np.linalg.norm(mics_m - node.mics_m[0], axis=1).max())
        travel_s = farthest_m / session.settings.sound_speed + ENVELOPE_S / 2
        if line := match_clock(envelopes[node.id], reference, node.start_s - origin_s, travel_s):
            clocks[node.id] = Clock(*line)
            reference += placed(envelopes[node.id], *line, length)
    starts_s = {node.id: node.start_s for node in session.nodes}
    return {
        node_id: Clock(starts_s[node_id] + (c.offset_s - (starts_s[node_id] - origin_s)), c.drift)
        for node_id, c in clocks.items()
    }
