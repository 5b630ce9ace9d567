"""Signals that are read a block at a time, so that memory does not grow with duration."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import soxr
from numpy.typing import ArrayLike

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError

MAX_DURATION_S = 12 * 3600
MAX_RATE_HZ = 768_000
MAX_SAMPLE = 2.0**32  # Float files may hold integer scales; anything larger is damage.


class Signal(ABC):
    """Channels that share a rate and a length, with random access."""

    rate_hz: int
    channels: int
    length: int

    @abstractmethod
    def stored(self, start: int, stop: int) -> Floats:
        """A new float32 (channel, sample) array, damage included; 0 <= start < stop <= length."""

    @property
    def duration_s(self) -> float:
        return self.length / self.rate_hz

    def read(self, start: int = 0, stop: int | None = None) -> Floats:
        """A new float32 (channel, sample) array: zero outside the signal and where damaged."""
        stop = self.length if stop is None else stop
        first, last = max(start, 0), min(stop, self.length)
        if first >= last:
            return np.zeros((self.channels, stop - start), np.float32)
        inside = np.ascontiguousarray(self.stored(first, last), np.float32)
        zero_damage(inside)
        if (first, last) == (start, stop):
            return inside
        block = np.zeros((self.channels, stop - start), np.float32)
        block[:, first - start : last - start] = inside
        return block

    def at_rate(self, rate_hz: int) -> Signal:
        return self if rate_hz == self.rate_hz else _Resampled(self, rate_hz)

    def mixed(self, matrix: ArrayLike) -> Signal:
        """The channels `matrix @ self`: picks, swaps, flips and scales them."""
        matrix = np.asarray(matrix, np.float32)
        return self if np.array_equal(matrix, np.eye(self.channels)) else _Mixed(self, matrix)

    def cut(self, start: int, stop: int) -> Signal:
        """Samples `start` to `stop`, which may reach outside the signal."""
        return _Cut(self, start, stop)


def zero_damage(samples: Floats) -> int:
    """Sets those that are NaN, infinite or absurdly large to 0, and says how many there were."""
    if -MAX_SAMPLE < samples.min() <= samples.max() < MAX_SAMPLE:
        return 0
    damaged = ~(np.abs(samples) < MAX_SAMPLE)
    samples[damaged] = 0
    return int(damaged.sum())


def spans(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """Consecutive (start, stop) pairs of at most `step` that cover the range."""
    return ((first, min(first + step, stop)) for first in range(start, stop, step))


def check_extent(name: str, signal: Signal) -> None:
    """Refuse a signal that is empty or past the stated limits."""
    if not 1 <= signal.rate_hz <= MAX_RATE_HZ:
        raise InputError(f"{name}: a rate of {signal.rate_hz} Hz is outside 1 to {MAX_RATE_HZ} Hz")
    if not signal.length:
        raise InputError(f"{name}: holds no samples")
    if signal.duration_s > MAX_DURATION_S:
        hours = signal.duration_s / 3600
        raise InputError(f"{name}: lasts {hours:.2f} hours; the limit is {MAX_DURATION_S // 3600}")


def check_picked(name: str, picked: Sequence[int] | None, channels: int) -> list[int]:
    """The channels asked for, counted from 0; by default all. Refuses any that does not exist."""
    for channel in picked or ():
        if not 0 <= channel < channels:
            raise InputError(f"{name}: has no channel {channel + 1}, only {channels}")
    return list(range(channels) if picked is None else picked)


class ArraySignal(Signal):
    """Samples in memory, (channel, sample) or (sample,). Integers are scaled to full scale."""

    def __init__(self, samples: ArrayLike, rate_hz: int, name: str = "audio") -> None:
        array = np.atleast_2d(np.asarray(samples))
        if array.ndim != 2 or array.dtype.kind not in "fi" or len(array) > max(array.shape[1], 2):
            raise InputError(
                f"{name}: got {array.dtype} of shape {array.shape}; "
                "needs floats or signed integers of shape (channel, sample)"
            )
        if rate_hz != int(rate_hz):
            raise InputError(f"{name}: the rate must be a whole number of Hz, not {rate_hz}")
        self._samples = array
        self._scale = 1.0 if array.dtype.kind == "f" else -1 / np.iinfo(array.dtype).min
        self.rate_hz = int(rate_hz)
        self.channels, self.length = array.shape
        check_extent(name, self)

    def stored(self, start: int, stop: int) -> Floats:
        scaled: Floats = np.multiply(self._samples[:, start:stop], self._scale, dtype=np.float32)
        return scaled


class Stack(Signal):
    """The channels of several signals side by side, at the highest rate and greatest length."""

    def __init__(self, parts: Sequence[Signal]) -> None:
        self.rate_hz = max(part.rate_hz for part in parts)
        self._parts = [part.at_rate(self.rate_hz) for part in parts]
        self.channels = sum(part.channels for part in parts)
        self.length = max(part.length for part in self._parts)

    def stored(self, start: int, stop: int) -> Floats:
        return np.concatenate(
            [
                part.stored(start, stop) if stop <= part.length else part.read(start, stop)
                for part in self._parts
            ]
        )


class Chain(Signal):
    """Signals of one rate and one channel count, end to end."""

    def __init__(self, parts: Sequence[Signal]) -> None:
        self.rate_hz, self.channels = parts[0].rate_hz, parts[0].channels
        *starts, self.length = itertools.accumulate((part.length for part in parts), initial=0)
        self._parts = list(zip(starts, parts, strict=True))

    def stored(self, start: int, stop: int) -> Floats:
        return np.hstack(
            [
                part.stored(max(start - first, 0), min(stop - first, part.length))
                for first, part in self._parts
                if first < stop and start < first + part.length
            ]
        )


class _Mixed(Signal):
    def __init__(self, source: Signal, matrix: Floats) -> None:
        self._source, self._matrix = source, matrix
        self.rate_hz, self.channels, self.length = source.rate_hz, len(matrix), source.length

    def stored(self, start: int, stop: int) -> Floats:
        return self._matrix @ self._source.read(start, stop)


class _Cut(Signal):
    def __init__(self, source: Signal, start: int, stop: int) -> None:
        self._source, self._start = source, start
        self.rate_hz, self.channels, self.length = source.rate_hz, source.channels, stop - start

    def stored(self, start: int, stop: int) -> Floats:
        return self._source.read(self._start + start, self._start + stop)


class _Resampled(Signal):
    """Blocks start where both rates' samples coincide, so they join without a seam."""

    def __init__(self, source: Signal, rate_hz: int) -> None:
        self._source = source
        self.rate_hz, self.channels = rate_hz, source.channels
        self.length = math.ceil(source.length * rate_hz / source.rate_hz)

    def mixed(self, matrix: ArrayLike) -> Signal:
        """Channels that are not picked are not resampled."""
        return self._source.mixed(matrix).at_rate(self.rate_hz)

    def stored(self, start: int, stop: int) -> Floats:
        source = self._source
        periods_hz = math.gcd(self.rate_hz, source.rate_hz)
        ours, theirs = self.rate_hz // periods_hz, source.rate_hz // periods_hz
        margin = math.ceil(256 / min(ours, theirs))  # Periods that hold the filter's tails.
        first, last = start // ours - margin, stop // ours + 1 + margin
        block = source.read(first * theirs, last * theirs)
        resampled: Floats = soxr.resample(block.T, source.rate_hz, self.rate_hz).T
        return resampled[:, start - first * ours : stop - first * ours]
