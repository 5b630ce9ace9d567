"""Array types, and the project's one axis order.

Axes always run (speaker or other class, channel, frame, bin) for spectra and
(speaker or other class, channel, sample) for signals; any may be absent.
Positions end in (x, y, z).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Numbers = NDArray[Any]

_INTEGERS = [
    (name, np.iinfo(name).min, np.iinfo(name).max) for name in ("u1", "i1", "u2", "i2", "i4")
]


def reuse_freed_memory() -> None:
    """Spares block-wise work the page faults of getting each temporary array anew from the system.

    glibc keeps freed blocks up to the size of the largest that it has seen, to at most 32 MiB.
    """
    np.empty(24 << 20, np.uint8)


def narrowest(values: Ints) -> Ints:
    """The same numbers in the smallest type that holds them."""
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    for dtype, least, most in _INTEGERS:
        if least <= low and high <= most:
            return values.astype(dtype)
    return values
