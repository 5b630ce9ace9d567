"""A node's sound while it listens: the device, the tape, and their place on the network's clock."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_node.live.capture import Capture
from dalas_node.live.clocks import LeastDelay
from dalas_node.live.keeping import Keeper
from dalas_node.live.tape import Tape
from dalas_protocol.clock import RATE_HZ

_NETWORK_WINDOW_S = 10.0
_RETRY_S = 1.0  # A device that is gone is sought this often.
_RESAMPLER_S = 0.03  # How far the resampler looks ahead.
_DEAD_DB = 50.0  # This far below the loudest channel is no microphone.
_CLIPPED, _CLIPPED_SHARE = 0.999, 0.002


class Ear:
    """`opener` starts the device, and is given the network's clock.

    With `keep`, a folder and a name, the sound from time zero on is also written there.
    """

    def __init__(
        self, opener: Callable[[LeastDelay], Capture], keep: tuple[Path, str] | None
    ) -> None:
        self._opener, self._keep = opener, keep
        self.network = LeastDelay(_NETWORK_WINDOW_S)  # Its offset is when time zero was.
        self.late_s = 0.0
        self.tape: Tape | None = None
        self._capture: Capture | None = None
        self._keeper: Keeper | None = None
        self._trouble, self._retry_s = "", -math.inf

    @property
    def trouble(self) -> str:
        return self._trouble or (self._keeper.trouble if self._keeper else "")

    @property
    def keeps(self) -> bool:
        return bool(self._keeper and not self._keeper.trouble)

    @property
    def lag_s(self) -> float:
        """How long after a sound it can usually be read."""
        return self.tape.lag_s + _ahead_s(self.tape) + self.late_s if self.tape else 0.0

    @property
    def drift(self) -> float | None:
        """How much slower the samples come than the network's clock says they should."""
        own, network = self.tape.clock.drift if self.tape else None, self.network.drift
        return None if own is None or network is None else own - network

    def listen(self, now_s: float) -> None:
        """Put what the device has heard on the tape."""
        try:
            if self._capture is None and now_s >= self._retry_s:
                self._capture, self._trouble = self._opened(), ""
            if self._capture and (tape := self.tape):
                for block in self._capture.take(now_s):
                    tape.add(block)
                self._keep_up(tape)
        except InputError as error:
            self._stop_capture()
            if self._keeper:  # The gap may be longer than the tape, and would then erase the rest.
                self._keeper.follow(0)
            self._trouble, self._retry_s = str(error), now_s + _RETRY_S

    def read(self, start: int, stop: int, *, whole: bool = True) -> Floats | None:
        """(channel, sample) of network time. If it must be `whole`, None until it is."""
        if (tape := self.tape) is None or not tape.clock:
            return None
        first = start + round(self._zero_s(tape) * RATE_HZ)
        if whole and (first + stop - start) / RATE_HZ > tape.duration_s - _ahead_s(tape):
            return None
        return tape.at_rate(RATE_HZ).read(first, first + stop - start)

    def close(self) -> None:
        self._stop_capture()
        if self._keeper:
            self._keeper.close()

    def _zero_s(self, tape: Tape) -> float:
        """Network time zero, on the tape."""
        return self.network.offset_s + self.late_s - tape.clock.offset_s

    def _opened(self) -> Capture:
        capture = self._opener(self.network)
        self.tape = tape = self.tape or Tape(capture.rate_hz, capture.channels)
        if (capture.rate_hz, capture.channels) != (tape.rate_hz, tape.channels):
            capture.close()
            raise InputError(
                f"its device came back with {capture.channels} channel(s) at {capture.rate_hz} Hz, "
                f"not {tape.channels} at {tape.rate_hz} Hz"
            )
        return capture

    def _keep_up(self, tape: Tape) -> None:
        if self._keeper:
            self._keeper.follow()
        elif self._keep and tape.clock and tape.duration_s > (zero_s := self._zero_s(tape)):
            self._keeper = Keeper(*self._keep, tape, max(round(zero_s * tape.rate_hz), 0))

    def _stop_capture(self) -> None:
        if self._capture:
            self._capture.close()
        self._capture = None


def _ahead_s(tape: Tape) -> float:
    return _RESAMPLER_S * (tape.rate_hz != RATE_HZ)


def judged(samples: Floats) -> tuple[float, str, bool]:
    """The level of (channel, sample) in dB, what is wrong with it, and whether it is of use."""
    levels_db = 10 * np.log10(np.einsum("cn,cn->c", samples, samples) / samples.shape[1] + 1e-20)
    level_db = float(levels_db.max())
    if not samples.any():
        return level_db, "its sound is digital silence", False
    if len(dead := np.flatnonzero(levels_db < level_db - _DEAD_DB)):
        return level_db, f"microphone {dead[0] + 1} is dead", len(samples) - len(dead) > 1
    clipped = np.count_nonzero(np.abs(samples) > _CLIPPED) > _CLIPPED_SHARE * samples.size
    return level_db, "its sound is clipped" if clipped else "", True
