"""What holds for a whole recording: its channels' polarity and level, and the reference."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.beam.onset_gcc import OnsetWindows
from dalas_dsp.beam.settings import Framing
from dalas_dsp.gcc_phat import gcc_phat
from dalas_dsp.signals import Signal

_REFERENCE_WINDOWS = 40
_REVERSAL_RATIO = 1.5  # In power. Echoes and noise bring troughs up to the peaks, but not past.
_REVERSAL_SIGNIFICANCE = 6.0  # Standard deviations.
_QUALITY_EXCERPTS = 200


def unskewed(signal: Signal, skews: Ints) -> Signal:
    """Channel c is read `skews[c]` samples later."""
    return _Unskewed(signal, skews) if skews.any() else signal


class _Unskewed(Signal):
    def __init__(self, source: Signal, skews: Ints) -> None:
        self._source, self._skews = source, skews
        self.rate_hz, self.channels, self.length = source.rate_hz, source.channels, source.length

    def stored(self, start: int, stop: int) -> Floats:
        least = int(self._skews.min())
        block = self._source.read(start + least, stop + int(self._skews.max()))
        rows = zip(block, self._skews - least, strict=True)
        return np.array([row[skew : skew + stop - start] for row, skew in rows])


def upright(signal: Signal, reversed_: Bools) -> Signal:
    """With the polarity of these channels put right."""
    return signal.mixed(np.diag(np.where(reversed_, -1, 1))) if reversed_.any() else signal


def reference_and_polarity(
    signal: Signal, framing: Framing, fixed: int | None
) -> tuple[int, Bools]:
    """The reference, and the channels whose correlation with it has troughs instead of peaks.

    Unless it is `fixed`, it is the one whose highest peaks with all the others sum to the most.
    """
    candidates = range(signal.channels) if fixed is None else [fixed]
    totals, powers = np.zeros((2, 2, len(candidates), signal.channels))  # Of peaks, of troughs.
    spread = (np.arange(_REFERENCE_WINDOWS) + 0.5) * framing.count / _REFERENCE_WINDOWS
    for frame in np.unique(spread.astype(int)):
        windows = OnsetWindows(signal, framing, frame, frame + 1)
        for row, channel in enumerate(candidates):
            values = windows.against(channel).values[:, 0]
            extremes = np.array([values.max(-1), -values.min(-1)])
            extremes[:, channel] = 0
            totals[:, row] += extremes
            powers[:, row] += 2 * windows.counts * extremes**2
    reversed_ = powers[1] > _REVERSAL_RATIO * powers[0] + _REVERSAL_SIGNIFICANCE**2
    sums = np.where(reversed_, totals[1], totals[0]).sum(1)
    best = int(np.argmax(sums >= sums.max() * (1 - 1e-4)))  # Ties go to the first.
    return candidates[best], reversed_[best]


def typical_peak(signal: Signal) -> float:
    """The median peak of up to ten 10 s excerpts, averaged over the channels that hold sound."""
    length = 10 * signal.rate_hz
    count = min(max(signal.length // length, 1), 10)
    starts = [n * (signal.length // count) for n in range(count)]
    peaks = np.sort([np.abs(signal.read(start, start + length)).max(1) for start in starts], 0)
    medians = peaks[count // 2][peaks[count // 2] > 0]
    return float(medians.mean()) if len(medians) else 0.0


def likeness(signal: Signal, reference: int, margin: float) -> Floats:
    """Each channel's highest GCC-PHAT peak with the reference, averaged over 1 s excerpts."""
    length = min(signal.rate_hz, signal.length)
    count = min(_QUALITY_EXCERPTS, signal.length // length)
    starts = np.linspace(0, signal.length - length, count, dtype=int)
    found = (gcc_phat(signal.read(start, start + length), reference, margin) for start in starts)
    return np.asarray(np.mean([each.values.max(-1) for each in found], 0))
