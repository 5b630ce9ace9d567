"""How much later each node's sound is than its device says, by the onsets that all hear.

Time stamps keep a node's clock from drifting, but a device hides tens of milliseconds in its own
buffers. The cross-correlation of each node's onset envelope with the others' shows those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dalas_dsp.arrays import Ints
from dalas_dsp.envelopes import ENVELOPE_S, flattened, levelled
from dalas_protocol.messages.live import BEAT_FRAMES

_BEAT_POINTS = 2 * BEAT_FRAMES
_EVERY_BEATS = 8
_WINDOW_POINTS = 256  # Four seconds.
_REACH_POINTS = 32  # Half a second each way.
_CLEAR = 0.4  # A peak must correlate this well,
_GAIN = 1.5  # and this many times better than what the travel of sound could explain.
_TRAVEL_POINTS = 1


class Lateness:
    def __init__(self, node_ids: Sequence[str]) -> None:
        self._ids = list(node_ids)
        self._levels = np.zeros((len(node_ids), _WINDOW_POINTS), np.int16)
        self._beats = np.zeros(len(node_ids), int)  # In a row, under one correction.
        self._count = 0

    def update(self, envelopes: Mapping[str, Ints]) -> dict[str, float]:
        """Take a beat's envelopes. Returns what is to be added to any node's `late_s`."""
        self._levels = np.roll(self._levels, -_BEAT_POINTS, axis=1)
        for row, node_id in enumerate(self._ids):
            self._levels[row, -_BEAT_POINTS:] = envelopes.get(node_id, 0)
            self._beats[row] = (self._beats[row] + 1) * (node_id in envelopes)
        self._count += 1
        rows = np.flatnonzero(self._beats * _BEAT_POINTS >= _WINDOW_POINTS)
        if self._count % _EVERY_BEATS or len(rows) < 2:
            return {}
        lags = self._lags(rows)
        self._beats[rows[lags != 0]] = 0
        return {
            self._ids[row]: lag * ENVELOPE_S for row, lag in zip(rows, lags, strict=True) if lag
        }

    def _lags(self, rows: Ints) -> Ints:
        """Against the node that is most like the rest. Buffers only delay, but none is known."""
        shapes = np.array([levelled(flattened(2 * self._levels[row])) for row in rows])
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-9
        reference = shapes[(shapes @ shapes.sum(axis=0)).round(6).argmax()]
        padded = np.pad(shapes, [(0, 0), (_REACH_POINTS, _REACH_POINTS)])
        correlations = sliding_window_view(padded, _WINDOW_POINTS, axis=1) @ reference
        near = correlations[:, _REACH_POINTS - _TRAVEL_POINTS :][:, : 2 * _TRAVEL_POINTS + 1]
        clear = correlations.max(axis=1) > np.maximum(_CLEAR, _GAIN * near.max(axis=1))
        return np.asarray((correlations.argmax(axis=1) - _REACH_POINTS) * clear)
