"""Sums over nodes. Every node computes its term at once; then totals go from node to node.

Terms are rounded to integers, so the total is exact whatever the topology.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Ints, narrowest
from dalas_node.context import TERMS, Context, Output, handles
from dalas_protocol.messages.base import Partial, ProtocolError, Query


@dataclass
class _Sum:
    """The node's term and the totals from before it come over different links, in any order."""

    lap: int = 0
    nodes: int = 0  # Whose terms are in `total`.
    asked: bool = False
    total: Ints | None = None


@handles(Query)
def compute_term(context: Context, query: Query) -> Iterator[Output]:
    current = context.kept(_Sum, _Sum)
    if query.lap != current.lap or current.asked or type(query) not in TERMS:
        raise ProtocolError(f"expected a known query for sum {current.lap}")
    term, current.asked = np.rint(TERMS[type(query)](context, query) / query.step), True
    return _added(context, current, term.astype(np.int64), 1)


@handles(Partial, from_nodes=True)
def add_total(context: Context, message: Partial) -> Iterator[Output]:
    current = context.kept(_Sum, _Sum)
    awaited = context.place + current.asked - current.nodes
    if message.lap != current.lap or not 0 < message.hop <= awaited:
        raise ProtocolError(f"expected the terms of up to {awaited} nodes for sum {current.lap}")
    return _added(context, current, message.total.astype(np.int64), message.hop)


def _added(context: Context, current: _Sum, values: Ints, nodes: int) -> Iterator[Output]:
    if current.total is not None and values.shape != current.total.shape:
        raise ProtocolError(f"a total of shape {values.shape}; expected {current.total.shape}")
    current.total = values if current.total is None else current.total + values
    current.nodes += nodes
    if current.nodes > context.place:
        context.keep(_Sum(current.lap + 1))
        message = Partial(current.lap, current.nodes, narrowest(current.total))
        yield context.onward(message, last=current.nodes == context.ring_size)
