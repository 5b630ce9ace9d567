"""What release 0.1.0 stored opens whole, and can be used again."""

import csv
import json
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dalas
from dalas_protocol.keys import load_keyring
from tests.support.deployment import deploy

STORED = Path(__file__).parent / "stored" / "0.1.0"
IDS = ["n01", "n02", "n03", "n04"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture(scope="module")
def scene():
    """Today's scene from the stored options, after the upgrade step for `t60`."""
    options = json.loads((STORED / "scene/truth/scene.json").read_text())["options"]
    return dalas.simulate(sabine_t60=options.pop("t60"), **options)


def test_the_network_file_opens_with_all_of_its_audio():
    network = dalas.load_network(STORED / "scene/network.toml")
    assert (network.room.size_m, network.room.height_m) == ((4, 4, 3), (1.5, 1.5))
    assert network.nodes[1].mics_m == ((3.5, 1.75, 1.5), (3.5, 2.25, 1.5))
    nodes = [(n.id, n.status, n.duration_s, n.rate_hz) for n in dalas.check(network).nodes]
    assert nodes == [(name, "ok", 1.5, 8000) for name in IDS]


def test_the_stored_options_give_the_stored_scene(scene):
    for node in scene.network.nodes:
        samples = soundfile.read(STORED / f"scene/{node.id}.wav")[0].T
        np.testing.assert_allclose(node.audio.read(), samples, atol=2 / 32768)


def test_the_truth_holds_its_positions_paths_turns_and_audio(scene):
    score = dalas.score(scene.truth, STORED / "scene")
    assert [speaker.match for speaker in score.speakers] == ["s1", "s2"]
    assert (score.error_m, score.der) == pytest.approx((0, 0), abs=1e-3)
    assert score.speakers[1].sdr_out_db > 60
    assert score.speakers[1].sdr_in_db == pytest.approx(3.87, abs=0.01)


def test_the_result_scores_as_it_did():
    score = dalas.score(STORED / "result", STORED / "scene")
    assert (score.count, score.extras, score.der) == (3, ("s1",), pytest.approx(0.193))
    still = score.speakers[1]
    assert (still.match, still.found_position) == ("s3", (2.6658, 1.3491, 1.5))
    figures = still.sir_out_db, still.sdr_out_db, still.stoi_out
    assert figures == pytest.approx((15.76, 11.38, 0.902), abs=0.01)


def test_the_tracks_score_as_they_did():
    score = dalas.score(STORED / "tracks", STORED / "scene")
    assert (score.count_right, score.der, score.summary()["followed"]) == (True, 0, 1)
    assert [s.error_m for s in score.speakers] == pytest.approx([0.0246, 0.0067], abs=1e-4)


@pytest.mark.parametrize(("work", "name"), [(dalas.run, "result"), (dalas.track, "tracks")])
def test_a_result_folder_is_replaced_and_loses_no_key(stored, work, name):
    file, notes = stored / name / f"{name}.json", stored / name / "notes.txt"
    before = json.loads(file.read_text())
    notes.write_text("mine")
    work(stored / "scene/network.toml", out=file.parent, force=True, report=False)
    after = json.loads(file.read_text())
    people = "speakers" if name == "result" else "tracks"
    assert after != before
    assert after.keys() >= before.keys()
    assert after[people][0].keys() >= before[people][0].keys()
    assert notes.read_text() == "mine"


def test_a_scene_folder_is_replaced(stored):
    network = dalas.simulate(nodes=2, duration_s=0.2, t60=0).write(stored / "scene", force=True)
    assert len(dalas.load_network(network).nodes) == 2


def test_the_keys_still_join_a_ring(scene, tmp_path):
    shutil.copytree(STORED / "test-keys", tmp_path / "keys")
    with deploy(scene, tmp_path) as deployment:
        outcome = dalas.check(deployment.network, keys=deployment.keys)
    assert [node.status for node in outcome.nodes] == ["ok"] * 4
    for party, folder in [("", "coordinator"), *((name, f"node-{name}") for name in IDS)]:
        written = json.loads((STORED / "test-keys" / folder / "key.json").read_text())
        ring = load_keyring(deployment.keys, party)
        assert (ring.secret, ring.public) == (written["secret"], written["public"])


def test_the_sweep_resumes_without_running_anything_again(stored):
    with (STORED / "sweep/results.csv").open(newline="") as file:
        before = list(csv.DictReader(file))
    with ThreadPoolExecutor(1) as executor:
        sweep = dalas.sweep(stored / "sweep.toml", stored / "sweep", executor=executor)
    assert len(before) == 8
    for old, row in zip(before, sweep.rows, strict=True):
        assert {key: "" if row[key] is None else str(row[key]) for key in old} == old
    assert sweep.versions == ("0.1.0",)
    assert "All rows were made by dalas 0.1.0" in sweep.notes[0]


def test_the_sweep_grows_and_no_mean_mixes_old_rows_with_new(stored, capsys):
    spec = tomllib.loads((stored / "sweep.toml").read_text()) | {"seeds": 3}
    with ThreadPoolExecutor(1) as executor:
        sweep = dalas.sweep(spec, stored / "sweep", executor=executor, progress=False)
    old, new = sweep.versions
    assert [row["dalas_version"] for row in sweep.rows] == [old] * 8 + [new] * 4
    counts = {(r["method"], r["n"]) for r in sweep.summary if r["metric"] == "count"}
    assert counts >= {("dalas (0.1.0)", 2), (f"dalas ({new})", 1)}
    assert "Some rows were made by dalas 0.1.0" in capsys.readouterr().err


def test_a_stored_sweep_keeps_sabines_t60_under_either_name_until_it_starts_again(
    stored, monkeypatch
):
    monkeypatch.setattr("dalas_sim.sweeps.plots.plotted", lambda _: {})

    def swept(name, **options):
        spec = tomllib.loads((stored / "sweep.toml").read_text().replace("t60", name))
        with ThreadPoolExecutor(1) as executor:
            sweep = dalas.sweep(spec | {"seeds": 3}, stored / "sweep", executor=executor, **options)
        return sweep, [row["measured_t60_s"] for row in sweep.rows if row[f"scene.{name}"]]

    grown, measured_s = swept("t60")
    assert measured_s == pytest.approx([0.107] * 6, rel=0.05)
    assert "t60 was Sabine's" in grown.notes[1]
    renamed, same_s = swept("sabine_t60")
    assert (same_s, len(renamed.notes)) == (measured_s, 1)
    fresh, measured_s = swept("t60", force=True)
    assert (measured_s, fresh.notes) == (pytest.approx([0.15] * 6, rel=0.05), ())
    with pytest.raises(dalas.InputError, match="holds 12 results that this sweep does not"):
        swept("sabine_t60")
