"""What the terminal and the JSON files say of paths, noises, candidates and unassigned speech."""

from dataclasses import replace

from rich.console import Console

from dalas_coordinator.output.console.text_map import floor_plan
from dalas_coordinator.output.result_files import result_json, tracks_json
from dalas_coordinator.output.tables import speakers_table, tracks_table
from tests.support.outcomes import made_meeting, made_result, made_tracks

MEETING = made_meeting()
TRACKS = replace(made_tracks(), noises=MEETING.noises)


def printed(renderable):
    with (console := Console(width=80)).capture() as captured:
        console.print(renderable)
    return " ".join(captured.get().split())


def test_the_tables_list_what_was_heard_and_nothing_empty():
    text = printed(speakers_table(MEETING))
    for words in ("s2 (moves)", "s2 2.0 s at (4.65, 3.51)", "5.50 3.75 1.50 80%"):
        assert words in text
    for each in (text, printed(tracks_table(TRACKS))):
        assert "x1 3.00 1.25 0.80 0.150 2.5" in each
    assert not {"path", "noise", "noises", "rejected"} & {
        *printed(speakers_table(made_result())).split()
    }


def test_the_consoles_map_marks_them_and_explains_its_marks():
    *rows, legend = floor_plan(MEETING.network, MEETING, 80).plain.splitlines()
    assert all(mark in "".join(rows) for mark in ("[s1]", "[s2]", "<x1>", "?", "oo"))
    assert all(key in legend for key in ("o path", "? candidate", "<noise>"))


def test_the_json_files_hold_them():
    written = result_json(MEETING)
    noise = {"id": "x1", "position": [3, 1.25, 0.8], "uncertainty_m": 0.15}
    assert written["noises"] == [noise | {"times_s": [[1, 2.5], [6, 7]]}]
    assert tracks_json(TRACKS)["noises"] == written["noises"]
    assert written["candidates"] == [{"position": [5.5, 3.75, 1.5], "proof": 0.8}]
    assert written["unassigned"] == {"times_s": [[7, 8]], "audio": "unassigned.wav"}
    assert ["path" in speaker for speaker in written["speakers"]] == [False, True]
    plain = result_json(made_result())
    assert (plain["noises"], plain["candidates"]) == ([], [])
    assert plain["unassigned"] == {"times_s": [], "audio": None}
