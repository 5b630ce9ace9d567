"""Algorithm 1 at one node: take ψ, do the partial E-step and the M-step, and pass ψ on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_node.context import Context, Output, handles, term_of
from dalas_node.em import Hidden, Mixture
from dalas_node.incremental import Share
from dalas_node.prps import every_bin_histogram
from dalas_protocol.geometry import tdoa_s
from dalas_protocol.messages.base import Done, ProtocolError
from dalas_protocol.messages.ring import (
    LIKELIHOOD_SCALE,
    Begin,
    Converged,
    ExpectCells,
    Prepare,
    Psi,
    Stepped,
    pack_psi,
    unpack_psi,
)


@dataclass
class EmState:
    mixture: Mixture
    histogram: Floats
    share: Share
    next_hop: int
    hidden: Hidden | None = None

    def e_step(self, psi: Floats, ring_size: int) -> tuple[Floats, float]:
        """This node's term of ψ, and the log-likelihood of its PRPs."""
        counts, log_likelihood, self.hidden = self.mixture.e_step(psi, self.histogram)
        return counts / np.float32(ring_size * self.histogram.sum() or 1), log_likelihood


@handles(Prepare)
def prepare(context: Context, _: Prepare) -> Iterator[Output]:
    settings, span = context.settings, context.local_span()
    histogram = context.recording.remember(
        ("histogram", settings, span), lambda: every_bin_histogram(context.signal, span, settings)
    )
    delays_s = tdoa_s(context.grid.points_m, context.mics_m, settings.sound_speed)
    mixture = Mixture(delays_s, settings)
    context.keep(
        EmState(mixture, histogram, Share(np.zeros(context.grid.size, np.float32)), context.place)
    )
    yield Done()


@handles(Begin)
def begin(context: Context, _: Begin) -> Iterator[Output]:
    return step(context, Psi(0, np.zeros(context.grid.size, np.float32), 0.0))


@handles(Psi, from_nodes=True)
def step(context: Context, message: Psi) -> Iterator[Output]:
    state, size, hop = context.kept(EmState), context.ring_size, message.hop
    last_hop = (context.settings.laps + 1) * size - 1
    if hop != state.next_hop or hop > last_hop or message.cells.shape != (context.grid.size,):
        raise ProtocolError(f"expected ψ of {context.grid.size} cells for hop {state.next_hop}")
    psi = unpack_psi(message)
    # In the start-up lap every node assumes a uniform ψ, and the ring only gathers their terms.
    assumed = psi if hop >= size else np.ones(len(psi), np.float32)
    term, log_likelihood = state.e_step(assumed, size)
    bits = 32 if hop == last_hop else context.settings.psi_bits
    updated = state.share.m_step(psi, term, lambda each: unpack_psi(pack_psi(each, hop, bits)))
    onward = pack_psi(updated, hop + 1, bits)
    state.next_hop += size
    last = hop == last_hop
    yield context.onward(Converged(np.maximum(onward.cells, 0)) if last else onward, last=last)
    yield Stepped(hop, log_likelihood)


@term_of(ExpectCells)
def expectation(context: Context, query: ExpectCells) -> Floats:
    if query.cells.shape != (context.grid.size,):
        raise ProtocolError(f"expected ψ of {context.grid.size} cells")
    term, log_likelihood = context.kept(EmState).e_step(unpack_psi(query), context.ring_size)
    return np.append(term, log_likelihood * LIKELIHOOD_SCALE)
