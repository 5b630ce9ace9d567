"""Where a node's sound comes from while it listens: a sound card, or a recording in its place."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from dalas_dsp.arrays import Floats


class Block(NamedTuple):
    """Samples that follow those of the block before, unless some were lost in between."""

    samples: Floats  # Float32 (microphone, sample), of any length.
    end_s: float  # When the last of them was heard, by `time.monotonic`. It may only err late.
    overrun: bool = False  # The device says that samples were lost before these.


class Capture(Protocol):
    """The node's microphones alone, in the order of its shape. It listens once it is made."""

    rate_hz: int
    channels: int

    def take(self, now_s: float) -> list[Block]:
        """What has come since the last call. It never waits.

        Raises `InputError` once the device is gone. Another may then be opened in its place.
        """

    def close(self) -> None: ...
