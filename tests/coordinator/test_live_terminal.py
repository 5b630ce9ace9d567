"""A stream in a terminal: redrawn, and as lines."""

import io
import threading

import pytest
from rich.cells import cell_len
from rich.console import Console

from dalas_coordinator.live.events import Merge, Note, Sounding, Start, Stop
from dalas_coordinator.output.live.dashboard import Dashboard
from dalas_coordinator.output.live.terminal import line_view, terminal_view
from tests.support.live_events import NETWORKS, frames, health, meeting
from tests.support.outcomes import oval_network

ROOM = NETWORKS["position"]
ABSENT = ("absent", "it has not answered for 3 s")


def drawn(network, events, width=100, height=30):
    dashboard = Dashboard(network)
    for event in events:
        dashboard.take(event)
    Console(file=(file := io.StringIO()), width=width, height=height).print(dashboard)
    return file.getvalue()


def shown(view, network, events, file=None, terminal=False):
    file = file or io.StringIO()
    screen = Console(file=file, force_terminal=terminal, _environ={"TERM": "xterm"})
    with view(network, screen) as take:
        for event in events:
            take(event)
    file.seek(0)
    return file.read()


def cell_of(text, mark):
    return next((row, line.index(mark)) for row, line in enumerate(text) if mark in line)


def test_the_map_has_x_to_the_right_and_y_up_and_marks_who_speaks():
    text = drawn(ROOM, meeting(ROOM, 9, n01=ABSENT))
    headline, *lines = text.splitlines()
    (row, column), (low_row, right_column) = cell_of(lines, " s1 "), cell_of(lines, "[s2]")
    assert row < low_row
    assert column < right_column
    assert headline == "Listening 0:09  s2 speaks"
    for part in ("(n01)", "<x1>", "(6.0, 1.5) m", ABSENT[1], "1 absent, 5 listening"):
        assert part in text


def test_one_array_gets_a_compass():
    network = NETWORKS["bearing"]
    lines = drawn(network, frames(0, 1, Sounding("s1", None, 90))).splitlines()
    assert cell_of(lines, "[s1]")[0] < cell_of(lines, "90°")[0] < cell_of(lines, "270°")[0]


def test_without_a_layout_there_is_no_map():
    network = NETWORKS["nothing"]
    text = drawn(network, meeting(network, 9, "nothing"))
    assert "+--" not in text
    assert "where" not in text
    assert "laptop" in text


def test_a_lane_shows_when_its_speaker_spoke():
    text = drawn(ROOM, [*frames(0, 10), *frames(10, 13, Sounding("s1")), *frames(13, 15)])
    assert f" {'▇' * 6}{' ' * 4}\n" in text


@pytest.mark.parametrize("size", [(12, 4), (40, 12), (60, 9), (80, 24), (250, 70)])
@pytest.mark.parametrize("nodes", [1, 12, 256])
def test_it_fits_any_window(size, nodes):
    network = oval_network(nodes, ids=["会議室のマイク" * 20])
    crowd = [Sounding(f"s{n}", (n - 5, 2, 1.5)) for n in range(1, 21)]  # Some are outside.
    events = [*frames(0, 1, *crowd), health(network, n02=ABSENT), Note(1, "long " * 200)]
    for count in (0, len(events)):
        lines = drawn(network, events[:count], *size).splitlines()
        assert 0 < len(lines) <= size[1]
        assert max(map(cell_len, lines)) <= size[0]


def test_in_a_large_network_a_node_in_trouble_is_still_named():
    network = oval_network(200)
    assert "n150 absent" in drawn(network, [health(network, n150=ABSENT)], 80, 24)


@pytest.mark.parametrize("view", [terminal_view, line_view])
def test_only_changes_are_printed_to_a_pipe(view):
    events = [Start(), health(ROOM), *frames(0, 2), *frames(2, 4, Sounding("s2", (6, 1.5, 1.5)))]
    events += [*frames(4, 5), health(ROOM, 5, n02=ABSENT), health(ROOM, 6, n02=ABSENT)]
    events += [health(ROOM, 7), Merge(7, "s2", "s1"), Note(7, "all is well"), *frames(5, 8)]
    events += [*frames(8, 9, Sounding("s1")), Stop(9)]
    assert [line.strip() for line in shown(view, ROOM, events).splitlines()] == [
        "0:00  listening with 6 nodes",
        "0:02  s2 starts speaking at (6.0, 1.5) m",
        "0:04  s2 stops speaking",
        "0:05  node n02 is absent: it has not answered for 3 s",
        "0:07  node n02 is listening",
        "0:07  s2 turns out to be s1",
        "0:07  all is well",
        "0:08  s1 starts speaking at (6.0, 1.5) m",
        "0:09  s1 stops speaking",
        "0:09  stopped",
    ]


def test_a_terminal_keeps_the_last_view_and_gets_its_cursor_back():
    text = shown(terminal_view, ROOM, [*meeting(ROOM, 2), Stop(2)], terminal=True)
    assert "Stopped 0:02" in text
    assert text.endswith("\x1b[?25h")


def test_a_terminal_without_unicode_gets_lines():
    file = io.TextIOWrapper(io.BytesIO(), "latin-1")
    assert "s1 starts speaking" in shown(terminal_view, ROOM, meeting(ROOM, 2), file, True)


def test_a_view_on_another_stream_leaves_stdout_alone(capsys):
    screen = Console(file=io.StringIO(), force_terminal=True, _environ={"TERM": "xterm"})
    with terminal_view(ROOM, screen):
        print("{}")
    assert capsys.readouterr().out == "{}\n"


@pytest.mark.parametrize("view", [terminal_view, line_view])
def test_users_text_stays_text(view):
    network = oval_network(2, ids=["[/b]"])
    trouble = health(network, **{"[/b]": ("slow", "\x1b]0;title\x07")})
    text = shown(view, network, [trouble, Note(0, "[red]:cat:\x1b[2J\nx")], terminal=True)
    assert "[/b]" in text
    assert "[red]:cat: [2J x" in text
    assert "\x1b]0" not in text


@pytest.mark.parametrize("view", [terminal_view, line_view])
def test_output_that_is_stuck_does_not_hold_up_the_stream(view):
    stuck, freed = threading.Event(), threading.Event()

    class Paused(io.StringIO):
        def write(self, text):
            if "first" in text:
                stuck.set()
                assert freed.wait(30)
            return super().write(text)

    def events():
        yield Note(0, "first")
        assert stuck.wait(30)
        yield from [*meeting(ROOM, 10), Note(10, "last")]
        freed.set()

    assert "last" in shown(view, ROOM, events(), Paused(), terminal=True)
