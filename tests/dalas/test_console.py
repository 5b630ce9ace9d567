import json
import os
import pty
import select
import subprocess

import pytest

import dalas
from dalas_coordinator.output.console.text_map import floor_plan
from tests.support.rounds import DALAS, command, scene, small_scene


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    path = small_scene().write(tmp_path_factory.mktemp("console") / "scene")
    path.write_text(path.read_text().replace('id = "n02"', 'id = "[red]Küche 2"'))
    return path


def test_a_script_runs_every_command(network, tmp_path):
    script = """\ufeff# A comment, then a blank line.

        help
        nodes
        set laps 3
        drop [red]Küche 2
        round 0.2 1.8
        speakers
        map
        traffic
        save first one
        restore "[red]Küche 2"
        set preset=paper
        set
        round
        save second
        quit
        never reached
    """.replace("\n", "\r\n")
    done = command("console", network, input=script, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    for text in (
        "lap 3 of 3",
        "2 speakers",
        "[s1]",
        "[red]Küche 2 dropped",
        "Weights",
        "raw audio",
    ):
        assert text in done.stdout
    first, second = (
        json.loads((tmp_path / d / "result.json").read_text()) for d in ("first one", "second")
    )
    assert (first["span_s"], first["nodes"][1]["status"]) == ([0.2, 1.8], "dropped")
    assert (second["span_s"], second["nodes"][1]["status"]) == ([0, 2], "ok")
    assert (second["settings"]["laps"], second["settings"]["variance"]) == (3, 0.04)
    assert (tmp_path / "first one" / "report.html").exists()


def test_each_failure_is_named_and_the_exit_status_tells(network, tmp_path):
    complaints = {
        "rund": "did you mean 'round'?",
        "speakers": "`round` has to succeed first",
        "set laps many": "laps = 'many'",
        "set laps": "needs a key and a value",
        "drop n99": "unknown node 'n99'",
        "map now": "takes no argument",
        "round\nround soon": "up to two times",
        "round 5 6": "the recordings end at 2.00 s",
        "save out": "`round` has to succeed first",
    }
    done = command("console", network, "--in-process", input="\n".join(complaints), cwd=tmp_path)
    assert done.returncode == 2
    for line, complaint in zip(done.stderr.splitlines(), complaints.values(), strict=True):
        assert complaint in line
    assert list(tmp_path.iterdir()) == []


def test_a_terminal_gets_completion_and_history(network, tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"HOME": str(tmp_path), "TERM": "xterm"}
    environment.pop("XDG_CONFIG_HOME", None)

    def answer(prompt, keys):
        seen = b""
        while prompt not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 4096)
        os.write(ours, keys)

    line = [DALAS, "console", network, "--in-process"]
    with subprocess.Popen(line, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as run:
        try:
            answer(b"dalas>", b"nod")
            answer(b"nodes", b"\t\r")
            answer(b"rate Hz", b"quit\r")
            assert run.wait(60) == 0
        finally:
            run.kill()
    assert "+nodes\n" in next(tmp_path.rglob("history")).read_text()


def test_the_map_has_the_axes_of_the_json():
    result = dalas.run(
        scene(room=(8, 4, 3), at=((6.5, 1.2, 1.5),), nodes=8).network, separation="none"
    )
    rows = [
        row for row in floor_plan(result.network, result, 82).plain.splitlines() if row[0] == "|"
    ]
    (row,) = [number for number, text in enumerate(rows) if "[s1]" in text]
    assert (rows[row].index("[s1]") + 1) / 80 * 8 == pytest.approx(6.5, abs=0.2)
    assert 4 - (row + 0.5) / len(rows) * 4 == pytest.approx(1.2, abs=0.2)
