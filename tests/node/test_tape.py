"""The tape: what a device gave, in its right place in time."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalas_node.live.capture import Block
from dalas_node.live.clocks import LeastDelay
from dalas_node.live.tape import Tape

RATE_HZ = 1000


def ramp(start, stop):
    return np.arange(start, stop, dtype=np.float32)[None]


@given(st.lists(st.integers(1, 30_000), min_size=1, max_size=8))
def test_it_holds_the_last_twenty_seconds_however_they_were_cut(sizes):
    tape, stop = Tape(RATE_HZ, 1), 0
    for size in sizes:
        tape.add(Block(ramp(stop, stop := stop + size), 5 + stop / RATE_HZ))
    expected = ramp(0, stop) * (np.arange(stop) >= stop - 20 * RATE_HZ)
    np.testing.assert_array_equal(tape.read(), expected)
    assert (tape.gaps, tape.clock.offset_s) == (0, pytest.approx(5))


def test_blocks_that_were_only_held_up_are_no_gap_and_lost_ones_are():
    tape = Tape(RATE_HZ, 1)
    for start in range(0, 6000, 20):
        end_s = (start + 20) / RATE_HZ
        if not 3000 <= start < 3500:
            tape.add(Block(ramp(start, start + 20), 1.3 if 1 < end_s < 1.3 else end_s))
    assert (tape.gaps, tape.lost_s) == (1, pytest.approx(0.5))
    expected = ramp(0, 6000)
    expected[:, 3000:3500] = 0
    np.testing.assert_array_equal(tape.read(), expected)


def test_drift_is_measured_through_jitter():
    tape, rng = Tape(RATE_HZ, 1), np.random.default_rng(0)
    for start in range(0, 120_000, 20):
        end_s = (start + 20) / RATE_HZ * (1 + 80e-6) + rng.exponential(0.004)
        tape.add(Block(ramp(start, start + 20), end_s))
    assert (tape.gaps, tape.clock.drift) == (0, pytest.approx(80e-6, abs=2e-6))


def test_another_thread_finds_an_offset_at_every_line_of_an_update():
    clock, seen, earlier = LeastDelay(4), set(), sys.gettrace()
    clock.add(0, 2.0)

    def look(*_):
        seen.add(clock.offset_s if clock else None)
        return look

    sys.settrace(look)
    try:
        clock.add(1, 1.0)
    finally:
        sys.settrace(earlier)
    assert seen == {2.0, 1.0}
