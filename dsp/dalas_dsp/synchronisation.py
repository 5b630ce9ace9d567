"""Finds a recorder's clock by sliding its onset envelope along that of the others."""

from __future__ import annotations

import math

import numpy as np
from scipy import fft

from dalas_dsp.arrays import Floats, Ints

ENVELOPE_S = 0.016  # Point n of an onset envelope is centred on n * ENVELOPE_S.
MAX_OFFSET_S = 32.0  # From what `start_s` says.
MAX_DRIFT = 500e-6

_TREND_POINTS = 15  # A quarter of a second: slower changes say little about timing.
_PIECE_POINTS = round(40 / ENVELOPE_S)  # Drift moves a piece's ends by about one point.
_TELLING_POINTS = round(3 / ENVELOPE_S)  # A shorter recording may fail to match by chance.
_MATCH = 6.0  # Correlation times the root of its length. Unrelated speech stays below this.
_MATCH_AT_HINT = 3.5  # Less will do where `start_s` says, since only a few lags are tried.
_MOMENT_POINTS = 3
_NEARLY_AS_GOOD = 0.8
_STRAY_S = 0.05  # A piece further than this from the line matched something else.
_SHORTEST_DRIFT_S = (
    120.0  # Over less, a change of speaker would pass for more drift than clocks have.
)


def flattened(levels: Ints) -> Floats:
    """An envelope less its slow trend."""
    padded = np.pad(levels.astype(np.float32), _TREND_POINTS // 2, mode="edge")
    trend = np.convolve(padded, np.ones(_TREND_POINTS, np.float32), "valid") / _TREND_POINTS
    flat: Floats = (levels - trend).astype(np.float32)
    flat[:_TREND_POINTS] = flat[-_TREND_POINTS:] = 0  # All recordings start and end alike.
    return flat


def liveliness(envelope: Floats) -> float:
    """The spread of an envelope in its busiest few seconds; 0 if it is too short to tell."""
    totals = np.cumsum(np.pad(envelope, (1, 0)) ** 2, dtype=np.float64)
    sums = totals[_TELLING_POINTS:] - totals[:-_TELLING_POINTS]
    return math.sqrt(sums.max(initial=0) / _TELLING_POINTS)


def placed(envelope: Floats, offset_s: float, drift: float, length: int) -> Floats:
    """An envelope on the first `length` points of the timeline that its clock maps it to."""
    points = (np.arange(length) - offset_s / ENVELOPE_S) / (1 + drift)
    return np.asarray(
        np.interp(points, np.arange(len(envelope)), envelope, 0, 0).astype(np.float32)
    )


def match_clock(
    envelope: Floats, reference: Floats, hint_s: float, travel_s: float
) -> tuple[float, float] | None:
    """The clock that lays an envelope on the reference, or None if they have nothing in common.

    Sound may take up to `travel_s` longer to reach one node than another. Where that could explain
    all that is seen, the hint is taken to be exact and the drift to be none.
    """
    pieces = np.array_split(envelope, max(len(envelope) // _PIECE_POINTS, 1))
    start, found = 0, []
    for piece in pieces:
        reach = math.ceil(MAX_OFFSET_S / ENVELOPE_S + MAX_DRIFT * start)
        expected = start + round(hint_s / ENVELOPE_S)
        lag = _best_lag(piece, _window(reference, expected - reach, len(piece) + 2 * reach))
        if lag is not None:
            found.append((start + len(piece) / 2, expected + lag - start))
        start += len(piece)
    if not found:
        return None
    times_s, offsets_s = np.transpose(found) * ENVELOPE_S
    drift = _drift(times_s, offsets_s, travel_s)
    if (
        np.quantile(np.abs(offsets_s - hint_s), 0.75) <= travel_s
        and abs(drift) * np.ptp(times_s) <= 2 * travel_s
    ):
        return hint_s, 0.0
    offset_s = float(np.quantile(offsets_s - drift * times_s, 0.5, method="nearest"))
    if np.mean(np.abs(offsets_s - drift * times_s - offset_s) < _STRAY_S + travel_s) <= 0.5:
        return None
    return offset_s, drift


def _drift(times_s: Floats, offsets_s: Floats, travel_s: float) -> float:
    """The median slope between pieces far apart, which strays do not move."""
    spans_s, changes_s = times_s - times_s[:, None], offsets_s - offsets_s[:, None]
    far = spans_s >= max(spans_s.max() / 3, _SHORTEST_DRIFT_S)
    far &= np.abs(changes_s) <= MAX_DRIFT * spans_s + 2 * travel_s
    return float(np.median(changes_s[far] / spans_s[far])) if far.any() else 0.0


def _window(values: Floats, start: int, length: int) -> Floats:
    window, part = np.zeros(length), values[max(start, 0) : max(start + length, 0)]
    window[max(-start, 0) :][: len(part)] = part
    return window


def _best_lag(piece: Floats, around: Floats) -> float | None:
    """By how many points a piece lies past the middle of `around`, if it is there at all."""
    size, lags = fft.next_fast_len(len(around), real=True), len(around) - len(piece) + 1
    ours = fft.rfft([piece, piece**2, np.ones(len(piece))], size).conj()
    theirs = fft.rfft([around, around != 0, around**2], size)
    products = ours[[0, 1, 2, 2]] * theirs[[0, 1, 2, 1]]
    shared, our_energy, their_energy, overlap = fft.irfft(products, size)[:, :lags]
    energy = our_energy * their_energy
    matches = shared * np.sqrt(np.maximum(overlap, 0) / (energy + 1e-3 * energy.max() + 1))
    top, middle = _nearest_good_peak(matches), lags // 2
    # One click in common proves nothing, so the best moment is left out.
    terms = piece * around[top : top + len(piece)]
    moment = terms[max(terms.argmax() - _MOMENT_POINTS, 0) : terms.argmax() + _MOMENT_POINTS + 1]
    if terms.sum() <= 0 or matches[top] * (1 - moment.sum() / terms.sum()) < _MATCH:
        at_hint = matches[middle - _MOMENT_POINTS : middle + _MOMENT_POINTS + 1].max()
        return 0.0 if at_hint >= _MATCH_AT_HINT else None
    before, peak, after = np.pad(matches, 1)[top : top + 3]
    return float(top - middle + (after - before) / (2 * (2 * peak - before - after) or 1))


def _nearest_good_peak(matches: Floats) -> int:
    """Of peaks that are about equal, as in sound that repeats, the nearest to the hint is meant."""
    padded = np.pad(matches, 1, constant_values=-np.inf)
    good = matches >= matches.max() - (1 - _NEARLY_AS_GOOD) * abs(matches.max())
    peaks = np.flatnonzero(good & (matches >= padded[:-2]) & (matches >= padded[2:]))
    return int(peaks[np.abs(peaks - len(matches) // 2).argmin()])
