"""The last seconds of a device's sound, with silence where it lost some, so that time is right."""

from __future__ import annotations

import threading
from collections import deque

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal, spans
from dalas_node.live.capture import Block
from dalas_node.live.clocks import LeastDelay
from dalas_protocol.messages.live import HISTORY_S

_WINDOW_S = 4.0
_LATE_S = 0.04  # A block that is later than this follows a gap, or was only held up on its way.
_LASTING_S = 0.4  # It is a gap if no block makes up for it in this time.
_LAG_BLOCKS, _RARE = 256, 8


class Tape(Signal):
    """A ring buffer, which any thread may read. What is older than `HISTORY_S` reads as silence.

    Sample 0 was heard at `clock.offset_s`, on the clock of the blocks.
    """

    def __init__(self, rate_hz: int, channels: int) -> None:
        self.rate_hz, self.channels, self.length = rate_hz, channels, 0
        self.clock = LeastDelay(_WINDOW_S)
        self.overruns, self.gaps, self.lost_s = 0, 0, 0.0
        self._ring = np.zeros((channels, round(HISTORY_S * rate_hz)), np.float32)
        self._held: list[tuple[Block, float]] = []  # With the time that each gives to sample 0.
        self._held_samples = 0
        self._lags_s: deque[float] = deque([0.0], _LAG_BLOCKS)
        self._lock = threading.Lock()

    @property
    def lag_s(self) -> float:
        """How long after a sound it is here, but for the few blocks that are held up most."""
        return sorted(self._lags_s)[-1 - len(self._lags_s) // _RARE]

    @property
    def oldest(self) -> int:
        """The first sample that it still holds, or less than 0."""
        return self.length - self._ring.shape[1]

    def add(self, block: Block) -> None:
        self.overruns += block.overrun
        self._held_samples += block.samples.shape[1]
        origin_s = block.end_s - (self.length + self._held_samples) / self.rate_hz
        self._held.append((block, origin_s))
        lost_s = 0.0
        if self.clock and origin_s > self.clock.offset_s + _LATE_S:
            if block.end_s < self._held[0][0].end_s + _LASTING_S:
                return
            lost_s = min(each for _, each in self._held) - self.clock.offset_s
            self.gaps, self.lost_s = self.gaps + 1, self.lost_s + lost_s
            for first, stop in spans(0, round(lost_s * self.rate_hz), self.rate_hz):
                self._write(np.zeros((self.channels, stop - first), np.float32))
        for each, origin_s in self._held:
            self._write(each.samples)
            self.clock.add(each.end_s, origin_s - lost_s)
            late_s = origin_s - lost_s - self.clock.offset_s
            self._lags_s.append(each.samples.shape[1] / self.rate_hz + late_s)
        self._held, self._held_samples = [], 0

    def stored(self, start: int, stop: int) -> Floats:
        samples = np.zeros((self.channels, stop - start), np.float32)
        with self._lock:
            first = min(max(start, self.oldest), stop)
            for ours, theirs in self._pieces(first, stop):
                samples[:, first - start :][:, theirs] = self._ring[:, ours]
        return samples

    def _write(self, samples: Floats) -> None:
        with self._lock:
            for ours, theirs in self._pieces(self.length, self.length + samples.shape[1]):
                self._ring[:, ours] = samples[:, theirs]
            self.length += samples.shape[1]

    def _pieces(self, start: int, stop: int) -> list[tuple[slice, slice]]:
        """Where these samples lie in the ring, and where in an array that starts with them."""
        size, pieces = self._ring.shape[1], []
        for lap in range(start // size * size, stop, size):
            first, last = max(start, lap), min(stop, lap + size)
            pieces.append((slice(first - lap, last - lap), slice(first - start, last - start)))
        return pieces
