"""The nodes that take part, as the steps of a round see it."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from dalas_coordinator.cluster.exchange import Exchange, NodesLost
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.topologies import Routes
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_protocol.clock import Clock
from dalas_protocol.geometry import ArrayGeometry, Grid
from dalas_protocol.messages.base import Done, Message, Partial, Query
from dalas_protocol.messages.bridges import Relay
from dalas_protocol.messages.membership import Condition, Configure, Focus, Status
from dalas_protocol.network import Network, NodeSpec

M = TypeVar("M", bound=Message)


_LENDERS = 2  # Every microphone is then compared with four others, so that work grows linearly.


def _lenders(ids: Sequence[str]) -> dict[str, list[str]]:
    """Each node's predecessors in the file, with no two nodes lending to each other."""
    lenders: dict[str, list[str]] = {node_id: [] for node_id in ids}
    for back, (place, node_id) in itertools.product(range(1, _LENDERS + 1), enumerate(ids)):
        other = ids[(place - back) % len(ids)]
        if other != node_id and node_id not in lenders[other] and other not in lenders[node_id]:
            lenders[node_id].append(other)
    return lenders


class Session:
    """Any wait may raise `NodesLost`. Steps let it pass: the round then starts again."""

    def __init__(self, plan: Plan, exchange: Exchange, statuses: Mapping[str, Status]) -> None:
        self.plan, self.settings, self.exchange = plan, plan.settings, exchange
        self.nodes = [node for node in plan.network.nodes if node.id in statuses]
        self.statuses = dict(statuses)
        self.arrays = {node.id: statuses[node.id].array(node.shape_m) for node in self.nodes}
        self.lenders: dict[str, list[str]] = {}  # See `relay`.
        self.bridge(not plan.network.measured)
        self.calibrated: Network | None = None  # As the speech placed it, if that differs.
        self.clocks: dict[str, Clock] = {}
        self.earlier_clocks: dict[str, Clock] = {}  # Those from before the round started again.
        self.span_s = (0.0, 0.0)
        self.notes: list[str] = []
        self.timings_s: dict[str, float] = {}
        self._sums = 0

    @property
    def network(self) -> Network:
        """The one in whose frame the positions are."""
        return self.calibrated or self.plan.network

    @property
    def grid(self) -> Grid:
        if (room := self.network.region) is None:
            raise InputError("this needs the places of the microphones")
        return Grid(room, self.settings.cell_m)

    @property
    def fit_nodes(self) -> list[NodeSpec]:
        """Less the nodes that were dropped during the round, and stay in it muted."""
        return [node for node in self.nodes if self.statuses[node.id].condition != "dropped"]

    def bridge(self, wanted: bool) -> None:
        """Choose `lenders` among the nodes that share their audio, or have none."""
        sharing = [n.id for n in self.nodes if wanted and self.statuses[n.id].share == "audio"]
        self.lenders = {node.id: [] for node in self.nodes} | _lenders(sharing)

    def place(self, calibrated: Network | None) -> None:
        """From now on the nodes stand where this network says, or with None, as they were given."""
        self.calibrated = calibrated
        self.nodes = [self.network.node(node.id) for node in self.nodes]
        for node in self.nodes:
            if node.shape_m and self.arrays[node.id].mics_m is not None:
                # The distances stay as they are to the last digit, as they choose the baselines.
                mics_m = self.statuses[node.id].array(node.shape_m).mics_m
                self.arrays[node.id] = ArrayGeometry(self.arrays[node.id].gaps_m, mics_m)

    @cached_property
    def routes(self) -> Routes:
        return Routes.of(self.settings.topology, self.nodes)

    def configure(self) -> None:
        """Give every node the settings, and its part in the topology."""
        room, size, requests = self.plan.network.region, len(self.nodes), {}
        for node_id, place in self.routes.places.items():
            onward = self.routes.successors[node_id]
            successor = None if onward is None else self.exchange.peers[onward]
            requests[node_id] = Configure(self.settings, room, place, size, successor)
        self.exchange.ask(requests, Done)

    def focus(self, clocks: Mapping[str, Clock]) -> None:
        """Give every node its clock and the span of the round."""
        end_s = max(clocks[n.id].to_network(self.statuses[n.id].duration_s) for n in self.nodes)
        if self.plan.from_s >= end_s:
            raise InputError(
                f"the window starts at {self.plan.from_s:g} s, "
                f"but the recordings end at {end_s:.2f} s"
            )
        self.clocks, self.span_s = dict(clocks), (self.plan.from_s, min(self.plan.to_s, end_s))
        self.exchange.ask({n.id: Focus(clocks[n.id], self.span_s) for n in self.nodes}, Done)

    def recorded_spans_s(self, node_id: str) -> list[tuple[float, float]]:
        """The spans of network time that a node has on its recording, in order.

        They leave out its gaps, with their margins, and are not cut to the round's span.
        """
        return self.clocks[node_id].recorded_spans_s(self.statuses[node_id].duration_s)

    def recorded_s(self, node_id: str, spans_s: Iterable[tuple[float, float]]) -> float:
        """How much of these spans of network time a node has on its recording."""
        own = self.recorded_spans_s(node_id)
        return sum(max(min(b, stop) - max(a, start), 0) for a, b in spans_s for start, stop in own)

    def ask_all(self, request: Message, reply: type[M]) -> dict[str, M]:
        return self.exchange.ask({node.id: request for node in self.nodes}, reply)

    def relay(self, start: int, stop: int) -> None:
        """Give each node its `lenders`' first microphones, over these samples of network time."""
        requests = {}
        for node_id, lenders in self.lenders.items():
            to = [self.exchange.peers[i] for i, theirs in self.lenders.items() if node_id in theirs]
            if to or lenders:
                requests[node_id] = Relay(start, stop - start, to, lenders)
        self.exchange.ask(requests, Done)

    def sum(self, query: Query, length: int) -> Floats:
        """The sum (length,) of all nodes' terms. They add it up among themselves."""
        query = replace(query, lap=self._sums)
        self._sums += 1
        for node in self.nodes:
            self.exchange.tell(node.id, query)
        total, missing = np.zeros(length, np.int64), len(self.nodes)
        while missing > 0:  # Several roots each send their part.
            sender, part = self.exchange.expect(Partial)
            expected = query.lap, self.routes.places[sender] + 1, (length,)
            if (part.lap, part.hop, part.total.shape) != expected:
                raise NodesLost({sender: "sent a sum that is not of this round"})
            total, missing = total + part.total, missing - part.hop
        return np.asarray(total * float(query.step))

    def mark(self, node_id: str, condition: Condition, reason: str) -> None:
        self.statuses[node_id] = self.statuses[node_id].marked(condition, reason)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Report a step as progress, and time it."""
        self.plan.progress(name)
        start_s = time.perf_counter()
        yield
        self.timings_s[name] = time.perf_counter() - start_s
