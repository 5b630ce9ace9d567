"""A voice as it arrives, passage by passage."""

from __future__ import annotations

import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import ArraySignal, Signal
from dalas_protocol.clock import RATE_HZ

_PEAK = 0.9
_IN_MEMORY_BYTES = 16 << 20  # About four minutes. A longer voice goes to an unnamed file.


class Voice(Signal):
    """Silent until sound is added. Reads back scaled so that its peak is just under full scale."""

    def __init__(self, length: int) -> None:
        self.rate_hz, self.channels, self.length = RATE_HZ, 1, length
        self.peak, self._lock = 0.0, threading.Lock()
        self._store = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        if 4 * length > _IN_MEMORY_BYTES:
            self._store.rollover()
        weakref.finalize(self, self._store.close)

    def add(self, start: int, samples: Floats) -> None:
        """Mix in samples from `start` on. Those that fall outside the voice are left out."""
        first, stop = max(start, 0), min(start + len(samples), self.length)
        if first < stop:
            total = self.unscaled(first, stop)
            total += samples[first - start : stop - start]
            self._store.seek(4 * first)
            self._store.write(total.tobytes())
            self.peak = max(self.peak, float(np.abs(total).max()))

    def stored(self, start: int, stop: int) -> Floats:
        return self.unscaled(start, stop)[None] / np.float32((self.peak or 1) / _PEAK)

    def unscaled(self, start: int, stop: int) -> Floats:
        """(sample,), at the level at which it was added."""
        samples = np.zeros(stop - start, np.float32)
        with self._lock:
            self._store.seek(4 * start)
            self._store.readinto(samples.data)
        return samples

    def __reduce__(self) -> tuple[Any, ...]:
        return ArraySignal, (self.read(), self.rate_hz)
