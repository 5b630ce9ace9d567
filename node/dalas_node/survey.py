"""One pass over a recording, which measures what the checks of its channels need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal, spans, zero_damage
from dalas_protocol.clock import RATE_HZ

FRAME_S = 0.02
_BLOCK_FRAMES = 800  # Over all channels.


@dataclass(frozen=True)
class Survey:
    powers: Floats  # (channel, frame), of sample-to-sample differences, which mutes DC and hum
    gram: Floats  # (channel, channel), of the same
    dynamics_db: Floats  # (channel,): how far the loud frames rise above the quiet ones
    peaks: Floats  # (channel,)
    clipped_shares: Floats  # (channel,)
    damaged_samples: int

    def likeness(self, one: int, two: int) -> float:
        """The squared correlation of two channels that are not silent."""
        return float(self.gram[one, two] ** 2 / (self.gram[one, one] * self.gram[two, two]))

    def loud_moments(self, channels: Sequence[int]) -> list[int]:
        """The loudest sample of all, and that of the last third, where drift has grown most."""
        powers = self.powers[list(channels)].sum(axis=0)
        late = 2 * len(powers) // 3
        frames = dict.fromkeys([powers.argmax(), late + powers[late:].argmax()])
        return [int(frame * FRAME_S * RATE_HZ) for frame in frames]


def take_survey(raw: Signal) -> Survey:
    frame, count = round(FRAME_S * raw.rate_hz), raw.channels
    blocks, gram, damaged_samples = [], np.zeros((count, count)), 0
    peaks, flat = np.zeros(count), np.zeros(count)
    for start, stop in spans(0, raw.length, frame * (_BLOCK_FRAMES // count)):
        block = np.ascontiguousarray(raw.stored(start, stop))
        damaged_samples += zero_damage(block)
        steps = np.zeros_like(block)
        np.subtract(block[:, 1:], block[:, :-1], steps[:, 1:])
        for channel, magnitudes in enumerate(np.abs(block)):
            if (peak := magnitudes.max()) > 1.02 * peaks[channel]:
                flat[channel] = 0
            peaks[channel] = max(peak, peaks[channel])
            on_rail = np.flatnonzero(magnitudes > 0.98 * peaks[channel])
            flat[channel] += np.count_nonzero(steps[channel, on_rail[on_rail > 0]] == 0)
        frames = steps[:, : (stop - start) // frame * frame].reshape(count, -1, frame)
        blocks.append(np.vecdot(frames, frames))
        wide = steps.astype(float)
        gram += np.vecdot(wide[:, None], wide)  # BLAS is slow on so flat a product of matrices.
    powers = np.hstack(blocks)
    dynamics_db = np.array([_dynamic_db(row) for row in powers])
    return Survey(powers, gram, dynamics_db, peaks, flat / raw.length, damaged_samples)


def _dynamic_db(powers: Floats) -> float:
    return float(10 * np.log10(_ranked(powers, 0.99) / _ranked(powers, 0.1)))


def _ranked(powers: Floats, share: float) -> float:
    """A quantile. Digital silence does not count as quiet."""
    sounding = np.sort(powers[powers > 0])
    return float(sounding[int(share * len(sounding))]) if len(sounding) else 1.0


def levels_db(powers: Floats) -> Floats:
    """(channel, frame): each channel's power over its own floor, in decibels from 0 up."""
    floors = [_ranked(row, 0.1) for row in powers]
    levels: Floats = 10 * np.log10(1 + powers / np.array(floors, np.float32)[:, None])
    return levels
