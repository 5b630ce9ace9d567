"""Smoothing for sources that move."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats, Ints
from dalas_protocol.messages.estimator import BLOCK_FRAMES

KNOT_BLOCKS = 3  # A moving source has a knot every 0.4 s, which holds a syllable or two.

_SMOOTHING_BLOCKS = 3.0
_STIFFNESS = 0.5  # Blocks squared: a few close blocks cannot set a steep slope.


def block_centres(blocks: Ints, frames: range) -> Floats:
    """The frame in the middle of each of a section's blocks."""
    return np.asarray(frames.start + (blocks + 0.5) * BLOCK_FRAMES - 0.5)


def local_lines(blocks: Ints | Floats, values: Ints | Floats, weights: Floats) -> Floats:
    """Local linear regression of `values` (block, ...), which does not lag at a path's ends."""
    lags = blocks - blocks[:, None]
    kernel = weights / (1 + (lags / _SMOOTHING_BLOCKS) ** 2) ** 3  # Its tails reach across pauses.
    kernel /= kernel.sum(axis=1, keepdims=True)
    mean_lag = (kernel * lags).sum(axis=1, keepdims=True)
    tilt = kernel * (lags - mean_lag)
    slopes = tilt @ values / ((tilt * (lags - mean_lag)).sum(axis=1, keepdims=True) + _STIFFNESS)
    return np.asarray(kernel @ values - mean_lag * slopes)
