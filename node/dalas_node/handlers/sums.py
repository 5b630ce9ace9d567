"""Sums over nodes. Every node computes its term at once; then the total goes round the ring.

Terms are rounded to integers, so the total is exact whatever the order of the ring.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Ints, narrowest
from dalas_node.context import TERMS, Context, Output, handles
from dalas_protocol.messages.base import ProtocolError, Query
from dalas_protocol.messages.ring import Partial


@dataclass
class _Sums:
    """A term and the running total come over different links, so either may be first."""

    lap: int = 0
    term: Ints | None = None
    total: Ints | None = None


@handles(Query)
def compute_term(context: Context, query: Query) -> Iterator[Output]:
    sums = context.kept(_Sums, _Sums)
    if query.lap != sums.lap or type(query) not in TERMS:
        raise ProtocolError(f"expected a known query for sum {sums.lap}")
    sums.term = np.rint(TERMS[type(query)](context, query) / query.step).astype(np.int64)
    if context.place == 0:
        sums.total = np.zeros_like(sums.term)
    return _pass_on(context, sums)


@handles(Partial, from_nodes=True)
def add_term(context: Context, message: Partial) -> Iterator[Output]:
    sums = context.kept(_Sums, _Sums)
    if (message.lap, message.hop) != (sums.lap, context.place) or sums.total is not None:
        raise ProtocolError(f"expected hop {context.place} of sum {sums.lap}")
    sums.total = message.total
    return _pass_on(context, sums)


def _pass_on(context: Context, sums: _Sums) -> Iterator[Output]:
    if sums.term is None or sums.total is None:
        return
    total, sums.total = sums.total, None
    if total.shape != sums.term.shape:
        raise ProtocolError(f"a total of shape {total.shape}; expected {sums.term.shape}")
    message = Partial(sums.lap, context.place + 1, narrowest(total + sums.term))
    sums.lap, sums.term = sums.lap + 1, None
    yield message if message.hop == context.ring_size else (context.successor, message)
