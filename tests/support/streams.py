"""Streams on simulated sound cards, on a virtual clock."""

from dataclasses import dataclass, replace

import numpy as np

import dalas
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.listening import Listening, Wishes
from dalas_protocol.in_process import InProcessTransport, Medium
from dalas_sim.cards import Card, with_card
from tests.support.rounds import scene

SEATS = ((1.3, 1.5, 1.5), (2.8, 2.6, 1.5))


def talk(duration_s=8.0, **options):
    """Two people who take turns, and four pairs."""
    usual = {"nodes": 4, "room": (4, 4, 3), "t60": 0.25, "snr_db": 25, "at": SEATS, "turns": True}
    return scene(duration_s=duration_s, **(usual | options))


@dataclass
class Heard:
    events: list
    result: dalas.Result
    late_s: dict  # The delay that each node was last told to allow for.

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def health(self, node_id, at_s=np.inf):
        last = [event for event in self.of(dalas.Health) if event.t_s <= at_s][-1]
        return next(node for node in last.nodes if node.id == node_id)

    def places_m(self, from_s=0):
        """Where each id usually spoke."""
        rows = {}
        for frame in self.of(dalas.Frame):
            for one in frame.speaking * (frame.t_s >= from_s):
                rows.setdefault(one.id, []).append(one.position)
        return {i: np.median(own, axis=0) for i, own in rows.items()}


def listen(
    network,
    to_s,
    cards=None,
    medium=None,
    *,
    shares=None,
    tamper=None,
    restarts=(),
    out=None,
    tell=None,
    **settings,
):
    """`cards`, `shares` and `tamper` are by a node's id. `restarts` has times and ids."""

    def started(node_id):
        node = network.node(node_id)
        card = Card(node.audio, **(cards or {}).get(node_id, {}))
        machines[node_id] = card.node(node, (shares or {}).get(node_id, "audio"))
        (tamper or {}).get(node_id, lambda _: None)(machines[node_id])
        streams[node_id] = machines[node_id].streams

    def take(event):
        events.append(event)
        while due and getattr(event, "t_s", 0) >= due[0][0]:
            started(due.pop(0)[1])
        late_s.update({i: each.stream.ear.late_s for i, each in streams.items() if each.stream})
        if tell:
            tell(event)

    machines, streams, late_s, events, due = {}, {}, {}, [], sorted(restarts)
    for node in network.nodes:
        started(node.id)
    plan = Plan(
        replace(network, nodes=tuple(map(with_card, network.nodes))),
        dalas.settings(**({"separation": "none"} | settings)),
        to_s=to_s,
    )
    transport = InProcessTransport(machines, medium or Medium(), streams=streams)
    listening = Listening(plan, transport, Wishes(paced=False, out=out), take)
    listening.ended.result(timeout=120)
    return Heard(events, listening.result(), late_s)
