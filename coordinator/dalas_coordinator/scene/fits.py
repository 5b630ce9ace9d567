"""Fits ψ to the sources that the nodes suppose: by incremental EM on a ring, or batch EM on a tree.

Each gives ψ and the evidence, (source, frame), and adds the log-likelihoods to `trace` (hop,).
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from dalas_coordinator.cluster.exchange import NodesLost
from dalas_coordinator.cluster.session import Session
from dalas_dsp.arrays import Floats
from dalas_protocol.messages.estimator import EVIDENCE_STEP, Expect, Fit, PsiCode, Stepped, Weights


def fitted(
    session: Session, fits: Mapping[str, Fit], psi: Floats, trace: Floats | None
) -> tuple[Floats, Floats]:
    """`fits` differ only in their sources, and `psi` is where to start."""
    code, first = PsiCode(session.settings.psi_bits, len(session.nodes)), session.routes.first
    for node_id, fit in fits.items():
        start = code.packed(psi) if node_id == first else None
        session.exchange.tell(node_id, replace(fit, psi=start))
    if first is None:
        return _on_a_tree(session, psi, fit.laps, trace)
    return _on_a_ring(session, code, psi.shape, fit.number, trace)


def _on_a_ring(
    session: Session, code: PsiCode, shape: tuple[int, ...], number: int, trace: Floats | None
) -> tuple[Floats, Floats]:
    """The nodes do it all."""
    result, steps = None, 0 if trace is None else len(trace)
    while result is None or steps:
        sender, message = session.exchange.expect(Weights, Stepped)
        if isinstance(message, Stepped) and trace is not None and message.hop < len(trace):
            trace[message.hop] += message.log_likelihood
            steps -= 1
        elif (
            isinstance(message, Weights)
            and message.evidence is not None
            and (message.fit, message.psi.shape, message.evidence.shape) == (number, shape, shape)
        ):
            result = code.unpacked(message.psi), message.evidence * EVIDENCE_STEP
        else:
            raise NodesLost({sender: "sent a ψ or a hop that is not of this round"})
    return result


def _on_a_tree(
    session: Session, psi: Floats, laps: int, trace: Floats | None
) -> tuple[Floats, Floats]:
    """All nodes do the E-step at once, the tree sums it, and the M-step is done here."""
    size, cells, code = len(session.nodes), psi.size, PsiCode.for_a_tree(session.settings.psi_bits)
    for lap in range(laps + 1):
        query = Expect(code.packed(psi), weighed=lap == laps, traced=trace is not None, step=1)
        total = session.sum(query, cells * (1 + query.weighed) + query.traced)
        psi = code.unpacked(query.psi)
        rise = total[:cells].reshape(psi.shape) * code.rise_steps(psi) / size
        psi = (psi + rise).clip(0, 1).astype(np.float32)
        if trace is not None:
            trace[lap * size :][:size] += total[-1] / size
    return psi, total[cells : 2 * cells].reshape(psi.shape) * EVIDENCE_STEP
