"""Lines a signal up with the dry speech that it holds, whatever its delay and clock drift."""

from __future__ import annotations

import numpy as np
from scipy import fft

from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.signals import Signal
from dalas_protocol.clock import RATE_HZ, Clock
from dalas_sim.recorders import Reclocked
from dalas_sim.truth import frame_powers

MAX_SHIFT_S = 2
_REACH = MAX_SHIFT_S * RATE_HZ
_WINDOW = RATE_HZ // 2  # Short enough that drift does not smear a window's peak.
_PROBES = 16
_PROMINENCE = 12  # Peak over RMS of a correlation; unrelated speech stays below it.
_MAX_DRIFT = 0.02
_WANDER = RATE_HZ // 10  # A speaker's delay changes by less than this: 34 m of travel.
_CLOCK_DRIFT = 1e-3  # No working recorder's clock errs by more.
_HARMLESS_SAMPLES = 0.3  # Drift that adds up to less than this is left alone.


def probe_starts(dry: Signal) -> list[int]:
    """The starts of the loudest windows of a dry signal, spread over the time that it speaks."""
    energies = frame_powers(dry, _WINDOW)
    loud = np.flatnonzero(energies > 0.02 * energies.max())
    groups = [group for group in np.array_split(loud, _PROBES) if len(group)]
    return [int(group[energies[group].argmax()]) * _WINDOW for group in groups]


def alignments(dry: Signal, starts: list[int], signal: Signal) -> tuple[list[Signal], bool]:
    """`signal` moved into the time of `dry`, and whether `dry` was recognised in it.

    The first candidate is only shifted. If the delay seems to drift, a second is resampled too.
    """
    correlations = np.array([_correlation(dry, signal, start) for start in starts])
    clear = _prominent(correlations)
    times = np.array(starts)[clear] + _WINDOW / 2
    line = _consensus_line(times, np.array([_peak(row) for row in correlations[clear]]))
    total = correlations.sum(0)
    recognised = bool(line or _prominent(total))
    lag = int(np.abs(total).argmax()) - _REACH if recognised else 0
    candidates = [signal.cut(lag, lag + dry.length + _WINDOW)]
    if line and abs(line[0]) * dry.length > _HARMLESS_SAMPLES:
        candidates.append(Reclocked(signal, Clock(line[1] / RATE_HZ, line[0])))
    return candidates, recognised


def delays(dry: Signal, starts: list[int], signal: Signal, when: Ints) -> Floats:
    """By how many samples `signal` follows `dry` at these samples; 0 if it is not recognised.

    The delay is interpolated between the probes, so it may change as a speaker moves.
    """
    correlations = np.array([_correlation(dry, signal, start) for start in starts])
    if not (clear := _prominent(correlations)).any():
        return np.zeros(len(when))
    heights = np.abs(correlations[clear])
    times, lags = np.array(starts)[clear] + _WINDOW / 2, heights.argmax(1) - _REACH
    best = heights.max(1).argmax()  # Beside digital silence, chance peaks are prominent too.
    near = np.abs(lags - lags[best]) <= _WANDER + _CLOCK_DRIFT * np.abs(times - times[best])
    return np.asarray(np.interp(when, times[near], lags[near]))


def _correlation(dry: Signal, signal: Signal, start: int) -> Floats:
    """Partly whitened, so that the direct path gives a sharp peak; lags -_REACH to _REACH."""
    size = fft.next_fast_len(_WINDOW + 2 * _REACH, real=True)
    probe = fft.rfft(dry.read(start, start + _WINDOW)[0], size)
    heard = fft.rfft(signal.read(start - _REACH, start + _WINDOW + _REACH)[0], size)
    cross = heard * probe.conj()
    whitened = cross / (np.abs(cross) + np.float32(1e-20)) ** np.float32(0.75)
    return np.asarray(fft.irfft(whitened, size)[: 2 * _REACH + 1])


def _prominent(correlations: Floats) -> Bools:
    return np.asarray(np.abs(correlations).max(-1) > _PROMINENCE * correlations.std(-1))


def _peak(correlation: Floats) -> float:
    """The lag of the highest peak, to a fraction of a sample."""
    top = int(np.abs(correlation[1:-1]).argmax()) + 1
    before, at, after = correlation[top - 1 : top + 2].astype(float)
    return float(top - _REACH + 0.5 * (before - after) / (before - 2 * at + after or 1))


def _consensus_line(times: Floats, lags: Floats) -> tuple[float, float] | None:
    """Slope and intercept of the line that most lags lie on; the others are echoes."""
    if len(times) < 3:
        return None
    first, second = np.triu_indices(len(times), 1)
    slopes = (lags[second] - lags[first]) / (times[second] - times[first])
    lines = lags[first, None] + slopes[:, None] * (times - times[first, None])
    agreeing = (np.abs(lags - lines) < 1) & (np.abs(slopes) < _MAX_DRIFT)[:, None]
    best = agreeing[agreeing.sum(1).argmax()]
    if best.sum() < 3:
        return None
    slope, intercept = np.polyfit(times[best], lags[best], 1)
    return float(slope), float(intercept)
