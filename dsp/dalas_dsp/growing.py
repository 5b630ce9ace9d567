"""A WAV file that grows, and that opens whenever its writer is killed or the power fails."""

from __future__ import annotations

import os
import wave
import weakref
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import pcm16
from dalas_dsp.signals import spans

_HEADER_BYTES = 44
_BLOCK_SAMPLES = 1 << 16


class GrowingWav:
    """16 bits. The file must be new. Its header is put right after each addition."""

    def __init__(self, path: Path, rate_hz: int, channels: int) -> None:
        self.path, self._file = path, path.open("xb")
        self._wave = wave.Wave_write(self._file)
        self._wave.setparams((channels, 2, rate_hz, 0, "NONE", ""))
        self._channels, self.length = channels, 0
        self.close = weakref.finalize(self, _close, self._wave, self._file)

    def append(self, samples: Floats, start: int = 0) -> None:
        """Add (channel, sample), after silence up to sample `start`. They are on disk at return."""
        for first, stop in spans(self.length, start, _BLOCK_SAMPLES):
            self._wave.writeframesraw(bytes(2 * self._channels * (stop - first)))
        self._wave.writeframes(np.ascontiguousarray(pcm16(samples).T).tobytes())
        self.length = self._wave.getnframes()
        self._file.flush()
        os.fsync(self._file.fileno())

    def pad(self, stop: int) -> None:
        """Add silence up to that sample."""
        self.append(np.zeros((self._channels, 0), np.float32), stop)

    def mix_in(self, other: GrowingWav) -> None:
        """Add another file's samples to these, in place. It must be no longer."""
        ours, theirs = (np.memmap(each.path, "<i2", "r+", _HEADER_BYTES) for each in (self, other))
        for start, stop in spans(0, len(theirs), _BLOCK_SAMPLES):
            if theirs[start:stop].any():
                total = ours[start:stop] + theirs[start:stop].astype(np.int32)
                ours[start:stop] = total.clip(-(1 << 15), (1 << 15) - 1)
        ours.flush()


def _close(writer: wave.Wave_write, file: BinaryIO) -> None:
    with file:
        writer.close()
