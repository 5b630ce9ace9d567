"""How a node recorded the room. A voice that passes between nodes is corrected by it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dalas_dsp.fourier import rfft
from dalas_dsp.spectral import power
from dalas_node.context import Context
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.voices import TONE_HZ

_MOMENTS, _SAMPLES = 48, 2048
_RANGE = 1e-4  # An octave that is this far below the loudest is empty.


@dataclass(frozen=True)
class RoomSound:
    """All nodes sample the same moments, so they differ by little but their gain and tone."""

    amplitude: float = 1.0
    tone_db: tuple[float, ...] = (0.0,) * len(TONE_HZ)

    @classmethod
    def of(cls, context: Context) -> RoomSound:
        moments_s = np.linspace(*context.span_s, _MOMENTS, endpoint=False)
        starts = np.rint(context.clock.to_local(moments_s) * RATE_HZ).astype(int).tolist()
        pieces = np.array([context.signal.read(start, start + _SAMPLES) for start in starts], float)
        powers = power(rfft(pieces * np.hanning(_SAMPLES))).mean(axis=1)
        firsts = np.rint(np.divide(TONE_HZ, 2**0.5) * _SAMPLES / RATE_HZ).astype(int)
        # A mean of amplitudes is ruled neither by a few knocks nor by the noise in pauses.
        octaves = np.sqrt(np.add.reduceat(powers, firsts, axis=1))
        if not octaves.any():
            return cls()
        sizes = octaves[octaves.any(axis=1)].mean(axis=0)
        levels_db = 20 * np.log10(sizes + _RANGE * sizes.max())
        middle_db = float(np.median(levels_db))
        return cls(10 ** (middle_db / 20), tuple((levels_db - middle_db).tolist()))
