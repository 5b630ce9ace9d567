"""Messages of the paper's Algorithm 1, in which ψ has a value for each cell of the grid."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats, Numbers
from dalas_protocol.messages.base import Count, Message, Query

LIKELIHOOD_SCALE = 1e-7  # A log-likelihood is this much smaller in a sum of terms of ψ.

_LEVELS = np.append(0, np.geomspace(1e-6, 1, 255)).astype(np.float32)  # Steps of 5.6%.
_LEVELS_PER_NEPER = 254 / np.log(1e6)


class Prepare(Message, frozen=True):
    """Asks a node to compute the histogram of its PRPs."""


class Begin(Message, frozen=True):
    """Asks the first node to start Algorithm 1."""


class Psi(Message, frozen=True):
    """ψ for step `hop`, from node to node. `cells` is float32, or uint8 levels below `peak`."""

    hop: Count
    cells: Numbers
    peak: float


def pack_psi(psi: Floats, hop: int, bits: int) -> Psi:
    peak = float(psi.max(initial=0))
    if bits == 32:
        return Psi(hop, psi.astype(np.float32), peak)
    levels = 255 + _LEVELS_PER_NEPER * np.log(np.maximum(psi / (peak or 1), 1e-7))
    return Psi(hop, np.clip(np.rint(levels), 0, 255).astype(np.uint8), peak)


class ExpectCells(Query, frozen=True):
    """On a tree: asks for the E-step under this ψ, which is as in `Psi`."""

    cells: Numbers
    peak: float


def unpack_psi(message: Psi | ExpectCells) -> Floats:
    if message.cells.dtype == np.uint8:
        return _LEVELS[message.cells] * np.float32(message.peak)
    return message.cells


class Converged(Message, frozen=True):
    """ψ after the last step: the ring's result."""

    psi: Floats
