"""A voice's spectrogram, at a cost that does not grow with its length."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal

ROWS = 96
RANGE_DB = 50
_FRAME = 512
_LEAST_HOP = 96
_WHOLE_SAMPLES = 1 << 20  # A shorter voice is read at once.


def spectrogram(voice: Signal, speech_s: Floats, most_columns: int) -> Floats:
    """Levels from 0 to 1 over `RANGE_DB`, as (row, column), highest frequency first.

    Row heights go with the square root of frequency. A column is one frame, so most of a long
    voice is never read. That frame is at the column's centre, or at one of the times `speech_s`
    into the voice if it holds any, so that a brief turn is not stepped over.
    """
    columns = int(np.clip(voice.length // _LEAST_HOP, 1, most_columns))
    starts = ((np.arange(columns) + 0.5) * voice.length / columns).astype(int) - _FRAME // 2
    if voice.length <= _WHOLE_SAMPLES:
        samples = voice.read(-_FRAME, voice.length + _FRAME)[0]
        frames = samples[starts[:, None] + _FRAME + np.arange(_FRAME)]
    else:
        spoken = np.clip(speech_s * voice.rate_hz, 0, voice.length - 1).astype(int)
        starts[spoken * columns // voice.length] = spoken - _FRAME // 2
        frames = np.concatenate([voice.read(start, start + _FRAME) for start in starts.tolist()])
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME).astype(np.float32))) ** 2
    firsts = np.rint((np.arange(ROWS) / ROWS) ** 2 * (_FRAME // 2)).astype(int)
    # Summing each row's bins lifts the high rows, which offsets the fall of speech with frequency.
    rows = np.add.reduceat(power, firsts, axis=1).T[::-1]
    level_db = 10 * np.log10(np.maximum(rows, 1e-20) / max(np.quantile(rows, 0.995), 1e-10))
    return np.asarray(np.clip(1 + level_db / RANGE_DB, 0, 1) ** 1.5)


def height_share(frequency_hz: float, rate_hz: int) -> float:
    """How far up the spectrogram a frequency lies."""
    return float(np.sqrt(2 * frequency_hz / rate_hz))
