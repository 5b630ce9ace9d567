"""A node's share of ψ: the incremental M-step of Algorithm 1."""

from __future__ import annotations

from collections.abc import Callable

from dalas_dsp.arrays import Floats


class Share:
    """What this node has put into ψ.

    It books what it really added, rounding included, and takes exactly that out on its next turn.
    So ψ is always the sum of the nodes' latest terms plus one rounding each, and cannot drift.
    """

    def __init__(self, added: Floats) -> None:
        self.added = added

    def m_step(self, psi: Floats, term: Floats, rounded: Callable[[Floats], Floats]) -> Floats:
        """Replace this node's earlier term, Σ v / (M·T·K), by the new one.

        `rounded` gives the values that the wire can carry.
        """
        others = psi - self.added
        onward = rounded(others + term)
        self.added = onward - others
        return onward
