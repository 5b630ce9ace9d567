import numpy as np
import pytest

from dalas_dsp.synchronisation import ENVELOPE_S, flattened, match_clock
from dalas_protocol.clock import Clock

TRAVEL_S = 0.025


def envelope(clock, duration_s, talk=0):
    """What a recorder with this clock hears of a talk, with noise of its own."""
    rng = np.random.default_rng(talk)
    starts_s = rng.uniform(0, 8000, 30_000)
    times_s = clock.to_local(starts_s)
    points = round(duration_s / ENVELOPE_S)
    onsets = np.histogram(times_s / ENVELOPE_S + 0.5, points, (0, points))[0]
    noise = np.random.default_rng(points).integers(0, 4, points)
    return flattened(np.convolve(onsets, [3, 8, 3], "same") + noise)


@pytest.mark.parametrize("clock", [Clock(29.37, 180e-6), Clock(0.0, -60e-6), Clock(3.1, 0.0)])
def test_offset_and_drift_over_two_hours(clock):
    found = Clock(*match_clock(envelope(clock, 7200), envelope(Clock(), 7300), 0, TRAVEL_S))
    assert found.offset_s == pytest.approx(clock.offset_s, abs=0.005)
    assert found.drift == pytest.approx(clock.drift, abs=1e-6)


def test_travel_time_is_not_an_offset():
    assert match_clock(envelope(Clock(0.012), 600), envelope(Clock(), 601), 0, TRAVEL_S) == (0, 0)


@pytest.mark.parametrize("duration_s", [5, 600])
def test_another_talk_does_not_match(duration_s):
    other = envelope(Clock(), duration_s, talk=1)
    assert match_clock(other, envelope(Clock(), duration_s + 1), 0, TRAVEL_S) is None
