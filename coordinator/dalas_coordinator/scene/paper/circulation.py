"""Starts Algorithm 1 and waits for its result. On a ring, ψ itself goes from node to node."""

from __future__ import annotations

import numpy as np

from dalas_coordinator.cluster.exchange import NodesLost
from dalas_coordinator.cluster.session import Session
from dalas_dsp.arrays import Floats
from dalas_protocol.messages.base import Done
from dalas_protocol.messages.estimator import Stepped
from dalas_protocol.messages.paper import (
    LIKELIHOOD_SCALE,
    Begin,
    Converged,
    ExpectCells,
    Prepare,
    pack_psi,
)

_STEP = 1e-8  # Of the terms of ψ on a tree. A uniform ψ has over 1e-6 in each cell.


def circulate(session: Session) -> tuple[Floats, Floats]:
    """The final ψ (cell,), and the network's log-likelihood from the start-up lap's end onward."""
    session.ask_all(Prepare(), Done)
    first = session.routes.first
    psi, local = _on_a_tree(session) if first is None else _on_a_ring(session, first)
    # Each node's latest term stands in for it until its next turn, as in the M-step.
    return psi / (psi.sum() or 1), np.convolve(local, np.ones(len(session.nodes)), "valid")


def _on_a_ring(session: Session, first: str) -> tuple[Floats, Floats]:
    """ψ, and each hop's log-likelihood."""
    size, laps = len(session.nodes), session.settings.laps
    session.exchange.tell(first, Begin())
    psi, local = None, np.full((laps + 1) * size, np.nan)
    while psi is None or np.isnan(local).any():
        sender, message = session.exchange.expect(Stepped, Converged)
        if isinstance(message, Converged) and message.psi.shape == (session.grid.size,):
            psi = message.psi
        elif isinstance(message, Stepped) and message.hop < len(local):
            local[message.hop] = message.log_likelihood
            if message.hop and message.hop % size == 0:
                session.plan.progress(f"lap {message.hop // size} of {laps}")
        else:
            raise NodesLost({sender: "sent a ψ or a hop that is not of this round"})
    return psi, local


def _on_a_tree(session: Session) -> tuple[Floats, Floats]:
    """The same by batch EM, in which the nodes' terms add up to the next ψ."""
    psi: Floats = np.ones(session.grid.size, np.float32)
    likelihoods = []
    for _ in range(session.settings.laps + 1):
        packed = pack_psi(psi, 0, session.settings.psi_bits)
        total = session.sum(ExpectCells(packed.cells, packed.peak, step=_STEP), len(psi) + 1)
        psi = total[:-1].astype(np.float32)
        likelihoods.append(total[-1] / LIKELIHOOD_SCALE / len(session.nodes))
    return psi, np.repeat(likelihoods, len(session.nodes))
