"""A recording that stands in for a sound card: each block comes when it would have been heard."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal
from dalas_node.live.capture import Block
from dalas_node.live.clocks import LeastDelay
from dalas_protocol.clock import Clock
from dalas_protocol.messages.live import HISTORY_S

BLOCK_SAMPLES = 512
_AHEAD_S = 2  # So much is read from the file at a time.


class Replay:
    """`clock` says when its samples were heard, on the time that `network` follows.

    So its late start, its drift and its gaps reach the node just as a device's would.
    """

    def __init__(self, signal: Signal, clock: Clock, network: LeastDelay) -> None:
        self.rate_hz, self.channels = signal.rate_hz, signal.channels
        self._signal, self._clock, self._network = signal, clock, network
        self._next = 0
        self._ahead: Floats = np.zeros((self.channels, 0), np.float32)

    def take(self, now_s: float) -> list[Block]:
        zero_s = self._network.offset_s
        oldest, heard = (
            int(self._clock.to_local(now_s - zero_s - back_s) * self.rate_hz)
            for back_s in (HISTORY_S, 0)
        )
        if self._next < oldest:  # A node that joins late does not hear what went before.
            self._next, self._ahead = oldest, self._ahead[:, :0]
        blocks = []
        while (stop := self._next + BLOCK_SAMPLES) <= min(heard, self._signal.length):
            if self._ahead.shape[1] < BLOCK_SAMPLES:
                self._ahead = self._signal.read(self._next, stop + _AHEAD_S * self.rate_hz)
            end_s = zero_s + self._clock.to_network(stop / self.rate_hz)
            blocks.append(Block(self._ahead[:, :BLOCK_SAMPLES], end_s))
            self._next, self._ahead = stop, self._ahead[:, BLOCK_SAMPLES:]
        return blocks

    def close(self) -> None:
        """There is no device to free."""
