"""Sound cards on a virtual clock, with the faults of real ones, for a stream in one process."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal
from dalas_node.live.capture import Block
from dalas_node.machine import NodeMachine
from dalas_protocol.network import NodeSpec
from dalas_protocol.post import LEAD_S
from dalas_protocol.sharing import Share


@dataclass(frozen=True)
class Card:
    """It hears `signal` again and again from time zero on, and the end of it before that.

    Its blocks have the `sizes` in turn. Its samples come `drift_ppm` too slowly, and it hides
    `late_s` in its buffers. It loses what it hears during `overruns_s`, and is gone during
    `unplugged_s`. Those are spans of network time.
    """

    signal: Signal
    sizes: Sequence[int] = (512,)
    drift_ppm: float = 0.0
    late_s: float = 0.0
    overruns_s: Sequence[tuple[float, float]] = ()
    unplugged_s: Sequence[tuple[float, float]] = ()

    def node(self, spec: NodeSpec, share: Share = "voices") -> NodeMachine:
        """A node that has this card in place of its audio. Each call starts it anew."""
        machine = NodeMachine(with_card(spec), 1.0, share)
        sound = self.signal.read()
        machine.streams.open_card = lambda _: _Capture(self, sound)
        return machine


def with_card(spec: NodeSpec) -> NodeSpec:
    return replace(spec, audio=None, device="simulated", start_s=0.0)


class _Capture:
    """A stream's virtual clock starts with it, so time zero is at `LEAD_S`."""

    def __init__(self, card: Card, sound: Floats) -> None:
        self.rate_hz, self.channels = card.signal.rate_hz, card.signal.channels
        self._card, self._sound, self._sizes = card, sound, itertools.cycle(card.sizes)
        self._sample_s = (1 + card.drift_ppm * 1e-6) / self.rate_hz
        self._next: int | None = None
        self._size, self._lost = next(self._sizes), False

    def take(self, now_s: float) -> list[Block]:
        card, time_s, blocks = self._card, now_s - LEAD_S, []
        if _during(card.unplugged_s, time_s):
            raise InputError("its sound card is gone")
        if self._next is None:
            self._next = round(time_s / self._sample_s)
        while (end_s := (self._next + self._size) * self._sample_s) <= time_s:
            first = round((self._next * self._sample_s - card.late_s) * self.rate_hz)
            if not (lost := _during(card.overruns_s, end_s)):
                samples = self._sound.take(np.arange(first, first + self._size), 1, mode="wrap")
                blocks.append(Block(samples, LEAD_S + end_s, self._lost))
            self._next, self._size, self._lost = self._next + self._size, next(self._sizes), lost
        return blocks

    def close(self) -> None:
        """There is no device to free."""


def _during(spans_s: Sequence[tuple[float, float]], time_s: float) -> bool:
    return any(start_s <= time_s < stop_s for start_s, stop_s in spans_s)
