"""The ring against the tree: bytes, latency and accuracy as the network grows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import dalas
from benchmarks.meter import header, row

SCENE = {"speakers": 2, "walkers": 1, "t60": 0.3, "duration_s": 6}
RADIO = {"delay_s": 0.005, "bandwidth_kbps": 1000}
COLUMNS = {
    "Node to node, kB a node": ".1f",
    "All, kB a node": ".1f",
    "Latency, s": ".1f",
    "Count right": ".0%",
    "DER": ".1%",
}


def main(sizes: Sequence[int] = (4, 8, 16, 32), seeds: Sequence[int] = range(10, 14)) -> None:
    header("Network", list(COLUMNS))
    for size in sizes:
        scenes = [dalas.simulate(nodes=size, seed=seed, **SCENE) for seed in seeds]
        for topology in ("ring", "tree"):
            means = np.mean([_figures(scene, topology) for scene in scenes], axis=0)
            row(f"{size} nodes, {topology}", map(format, means, COLUMNS.values()))


def _figures(scene: dalas.Scene, topology: str) -> list[float]:
    result = dalas.run(scene.network, topology=topology, radio=RADIO, separation="none")
    traffic, score = result.traffic, dalas.score(result, scene).summary()
    sent = np.array([traffic.ring_bytes, traffic.ring_bytes + traffic.control_bytes])
    return [*sent / 1000 / len(result.nodes), result.elapsed_s, score["count_right"], score["der"]]
