"""The memory of a stream over eight simulated hours. It takes half an hour, on Linux."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import dalas
from benchmarks.meter import header, row
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.events import Event
from dalas_coordinator.live.listening import Listening, Wishes
from dalas_protocol.in_process import InProcessTransport, Medium
from dalas_sim.cards import Card, with_card

_HOURS = (0.25, 1, 2, 4, 6, 8)


def main() -> None:
    network = dalas.simulate(scene="meeting", nodes=2, duration_s=120, seed=100).network
    cards = (Card(node.audio, drift_ppm=80 * n - 40) for n, node in enumerate(network.nodes))  # type: ignore[arg-type]
    machines = {node.id: card.node(node) for node, card in zip(network.nodes, cards, strict=True)}
    streams = {node_id: machine.streams for node_id, machine in machines.items()}
    network = replace(network, nodes=tuple(map(with_card, network.nodes)))
    plan = Plan(network, dalas.settings(separation="none"), to_s=3600 * _HOURS[-1])
    resident_mb: list[str] = []

    def look(event: Event) -> None:
        if isinstance(event, dalas.Health | dalas.Stop):
            for _ in _HOURS[len(resident_mb) : sum(event.t_s >= 3600 * hours for hours in _HOURS)]:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                resident_mb.append(f"{pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.0f}")

    with tempfile.TemporaryDirectory() as out:
        transport = InProcessTransport(machines, Medium(), streams=streams)
        Listening(plan, transport, Wishes(paced=False, out=Path(out)), look).result()
    header("After", [f"{hours:g} h" for hours in _HOURS])
    row("Memory, MB", resident_mb)
