"""Topologies: to whom each node passes ψ and sums. Only the coordinator needs to know them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dalas_dsp.errors import RunError
from dalas_protocol.network import NodeSpec
from dalas_protocol.plugins import Plugins

Successors = Mapping[str, str | None]  # By id. None is the coordinator.
Topology = Callable[[Sequence[NodeSpec]], Successors]


def ring(nodes: Sequence[NodeSpec]) -> Successors:
    """In the order of the network file."""
    return {node.id: nodes[(index + 1) % len(nodes)].id for index, node in enumerate(nodes)}


def tree(nodes: Sequence[NodeSpec]) -> Successors:
    """Binary and balanced, with the first node at its root."""
    return {node.id: nodes[(n - 1) // 2].id if n else None for n, node in enumerate(nodes)}


TOPOLOGIES = Plugins[Topology]("topology", "dalas.topologies", {"ring": ring, "tree": tree})


@dataclass(frozen=True)
class Routes:
    """A checked topology. A node's place is the number of nodes whose terms pass through it."""

    successors: Successors
    places: Mapping[str, int]

    @classmethod
    def of(cls, name: str, nodes: Sequence[NodeSpec]) -> Routes:
        ids, successors = [node.id for node in nodes], dict(TOPOLOGIES[name](tuple(nodes)))
        if successors.keys() == set(ids) and {*successors.values()} <= {*ids, None}:
            ways = [_way(node_id, successors) for node_id in ids]
            if all(len(way) == len(ids) and successors[way[-1]] == way[0] for way in ways):
                return cls(successors, {node_id: place for place, node_id in enumerate(ways[0])})
            if all(successors[way[-1]] is None for way in ways):
                return cls(successors, {i: sum(i in way[1:] for way in ways) for i in ids})
        raise RunError(
            f"the topology {name!r} must map each of {', '.join(ids)} to the next, in one ring or "
            f"along a tree that ends at None, and gave {successors}"
        )

    @property
    def first(self) -> str | None:
        """The node at which ψ enters a ring. A tree has none."""
        return None if None in self.successors.values() else next(iter(self.places))


def _way(node_id: str, successors: Successors) -> list[str]:
    """From a node up to the coordinator, or until it would come round."""
    way = [node_id]
    while (onward := successors[way[-1]]) is not None and onward not in way:
        way.append(onward)
    return way
