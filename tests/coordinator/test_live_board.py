"""What the live views remember of a stream."""

import json

import numpy as np
import pytest

from dalas_coordinator.live.events import Frame, Merge, Note, Sounding, Stop
from dalas_coordinator.output.live.board import MOST_BINS, MOST_NOTES, MOST_SOURCES, Board, bin_s
from dalas_coordinator.output.live.page import board_json
from tests.support.live_events import NETWORKS, folded, frames, meeting

S1, S2 = Sounding("s1", (2, 3, 1.5)), Sounding("s2", (6, 1, 1.5))


def test_a_breath_does_not_end_a_turn_but_a_pause_does():
    spoken = [*frames(0, 1, S1), *frames(1, 1.25), *frames(1.25, 2, S1), *frames(2, 3)]
    (silent,) = folded(spoken).sources
    (again,) = folded([*spoken, *frames(3, 4, S1)]).sources
    assert (silent.sounding, again.sounding) == (False, True)
    assert (again.turns_s, again.total_s) == (((0, 2), (3, 4)), 3)


def test_a_merge_counts_shared_time_once_and_keeps_the_latest_place():
    spoken = [*frames(0, 2, S1), *frames(2, 3, S1, S2), *frames(3, 5, S2)]
    (one,) = folded([*spoken, Merge(5, "s2", "s1")]).sources
    assert (one.id, one.turns_s, one.total_s) == ("s1", ((0, 5),), 5)
    assert (one.position, one.sounding) == (S2.position, True)


def test_a_merge_may_name_speakers_that_were_never_shown():
    board = folded([*frames(0, 1, S2), Merge(1, "s7", "s2"), Merge(1, "s2", "s1")])
    assert [(one.id, one.total_s) for one in board.sources] == [("s1", 1)]


def test_a_speaker_stays_where_they_were_last_placed():
    (one,) = folded([*frames(0, 1, S1), *frames(1, 2, Sounding("s1"))]).sources
    assert one.position == S1.position


def test_people_come_by_number_and_before_noises():
    board = folded(frames(0, 1, Sounding("s10"), S2, noises=(Sounding("x1"),)))
    assert [one.id for one in board.sources] == ["s2", "s10", "x1"]


@pytest.mark.parametrize(("stop_s", "width_s"), [(128, 1), (128.1, 2), (1000, 8)])
def test_the_history_keeps_its_times_as_its_bins_widen(stop_s, width_s):
    board = folded([*frames(0, 32), *frames(32, 48, S1), *frames(48, 128), Stop(stop_s)])
    assert bin_s(board.t_s) == width_s
    assert board.sources[0].history_s == (0,) * (32 // width_s) + (width_s,) * (16 // width_s)


def test_a_board_does_not_grow_in_nine_hours():
    def hour(number):
        for t_s in range(3600 * number + 2, 3600 * (number + 1) + 1, 2):
            yield Frame(t_s, (S1,) if t_s % 4 else (S2,))
            yield Note(t_s, "a node left")

    first = folded(hour(0))
    last = folded((event for number in range(1, 9) for event in hour(number)), first)
    assert len(board_json(last)) < 1.3 * len(board_json(first)) < 10_000
    assert len(last.notes) == MOST_NOTES
    for one in last.sources:
        assert len(one.history_s) <= MOST_BINS
        assert one.total_s == sum(one.history_s) == 9 * 3600 / 2


def test_of_too_many_sources_those_silent_longest_are_forgotten():
    board = folded(Frame(n, (S1,), (Sounding(f"x{n}"),)) for n in range(1, 101))
    noises = [f"x{n}" for n in range(102 - MOST_SOURCES, 101)]
    assert [one.id for one in board.sources] == ["s1", *noises]


@pytest.mark.parametrize(
    ("knows", "chart"), [("position", "plan"), ("bearing", "compass"), ("nothing", None)]
)
def test_the_chart_follows_what_is_known(knows, chart):
    assert folded(meeting(NETWORKS[knows], 1, knows)).chart == chart


def test_numpy_numbers_and_undecodable_bytes_reach_the_page():
    heard = Sounding("s1", tuple(np.float32([1, 2, 1.5])), np.float64(90))
    board = folded([Frame(np.float64(1), (heard,)), Note(1, "caf\udce9.wav")], Board())
    sent = json.loads(board_json(board))
    assert (sent["sources"][0]["position"], sent["notes"][0]["text"]) == ([1, 2, 1.5], "caf .wav")
