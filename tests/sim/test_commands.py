import json

import pytest
from click.testing import CliRunner

from dalas import InputError
from dalas.cli import dalas


def command(*arguments):
    result = CliRunner().invoke(dalas, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_simulate_run_and_score(tmp_path):
    scene, out = tmp_path / "scene", tmp_path / "out"
    options = "--nodes 6 --duration 2 --room 5,4,3 --at 1.5,1.4,1.5 --at 3.6,2.7,1.5 --t60 .2"
    printed = command("simulate", "--out", scene, *options.split(), "--rates", "16000,8000")
    assert "T60: 0.20 s measured." in printed
    assert "s2 stands at (3.60, 2.70, 1.50) m" in printed
    command("run", scene / "network.toml", "--out", out, "--in-process", "--no-report")
    figures = json.loads(command("score", out, "--truth", scene / "truth", "--json"))
    assert (figures["count"], figures["count_right"]) == (2, 1)
    assert figures["error_m"] < 0.1
    assert figures["sir_out_db"] > figures["sir_in_db"] + 3
    assert "Found 2 of 2 speakers" in command("score", out, "--truth", scene)


def test_simulate_names_a_bad_value(tmp_path):
    with pytest.raises(InputError, match=r"at = .*length 3"):
        command("simulate", "--out", tmp_path / "scene", "--at", "1,2")
    assert not list(tmp_path.iterdir())


def test_sweep_reads_a_file_as_windows_saves_it(tmp_path):
    command("simulate", "--out", tmp_path / "salle é", "--duration", 0.2)
    text = 'methods = "srp-phat"\r\n[scene]\r\nlayout = "salle é/network.toml"\r\nduration = 1\r\n'
    (spec := tmp_path / "spec.toml").write_bytes(text.encode("utf-8-sig"))
    assert "srp-phat" in command("sweep", spec, "--out", tmp_path / "out")
    report = json.loads(command("sweep", spec, "--out", tmp_path / "out", "--json"))
    assert (report["rows"], report["failed"]) == (1, 0)
    assert {row["metric"]: row["mean"] for row in report["summary"]}["count_right"] == 1
