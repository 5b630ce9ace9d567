import csv
import subprocess
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from scipy import stats

import dalas
from dalas import InputError
from dalas_sim.sweeps.results import Sweep, tabulate
from dalas_sim.truth import Account

TINY = {"nodes": 1, "speakers": 1, "duration_s": 0.2, "t60": 0}


def sweep(spec, out=None, **options):
    spec = {"methods": []} | spec | {"scene": TINY | spec.get("scene", {})}
    with ThreadPoolExecutor(1) as executor:
        return dalas.sweep(spec, out, executor=executor, progress=False, **options)


def cheat(scene):
    return scene.truth.positions_m + np.array([scene.options.spacing / 10, 0, 0])


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("dalas_sim.sweeps.plots.plotted", lambda _: {})


def test_lists_are_axes_and_methods_share_scenes():
    seen = []

    def told(scene, settings):
        seen.append(scene)
        return Account((), figures={"told": settings["speakers"], "laps": settings["laps"]})

    spec = {
        "seeds": [4, 7],
        "scene": {"spacing": [0.2, 0.4], "room": [5, 4, 3], "at": [[1, 2, 1.5]]},
        "run": {"speakers": "known", "laps": [1, 3]},
    }
    found = sweep(spec, methods={"cheat": cheat, "told": told})
    assert found.axes == ("scene.spacing", "run.laps")
    assert (len(found.rows), len(seen), len(set(map(id, seen)))) == (16, 8, 4)
    assert {scene.network.room.size_m for scene in seen} == {(5, 4, 3)}
    for row in found.rows:
        if row["method"] == "cheat":
            assert row["error_m"] == pytest.approx(row["scene.spacing"] / 10)
        else:
            assert (row["told"], row["laps"], row["count_right"]) == (1, row["run.laps"], 0)


def test_dalas_runs_over_faulty_links_beside_a_baseline():
    spec = {
        "methods": ["dalas", "nearest-microphone"],
        "scene": {"nodes": 6, "duration_s": 2, "speakers": 2},
        "radio": {"loss": [0.0, 0.2]},
    }
    clean, baseline, lossy, _ = sweep(spec).rows
    assert clean["count_right"] == 1
    assert lossy["error_m"] == clean["error_m"] < 0.1
    assert lossy["resent_bytes"] > clean["resent_bytes"] == 0
    assert lossy["latency_s"] > clean["latency_s"]
    assert baseline["sdr_in_db"] == clean["sdr_in_db"]
    assert baseline["error_m"] is None  # It was told the positions.


def test_tracks_are_scored_too():
    scene = {"nodes": 8, "duration_s": 4, "walkers": 1}
    (row,) = sweep({"methods": "dalas-track", "scene": scene}).rows
    assert row["count_right"] == 1
    assert row["followed"] > 0.9
    assert row["error_m"] < 0.1


def test_failures_are_rows_and_text_stays_text(tmp_path):
    def moody(scene):
        if scene.options.seed:
            raise ValueError("no,\nthanks")
        return Account((), figures={"../$x^{": -1.5})

    spec = {"seeds": 2, "scene": {"t60": [0, 0.05]}}
    found = sweep(spec, tmp_path, methods={"=1+$é^{$": moody})
    rows = read_csv(tmp_path / "results.csv")
    assert [row["status"] for row in rows] == ["ok", "failed", "failed", "failed"]
    assert "allows 0.07 to" in rows[1]["error"]
    assert rows[2]["error"] == "ValueError: no, thanks"
    assert (rows[0]["method"], rows[0]["../$x^{"]) == ("'=1+$é^{$", "-1.5")
    assert len(found.failed) == 3
    assert {row["failed"] for row in read_csv(tmp_path / "summary.csv")} == {"1"}
    assert (tmp_path / "plots/count_right.png").exists()
    assert len(list(tmp_path.glob("plots/x-[0-9].png"))) == 1


@pytest.mark.usefixtures("no_plots")
def test_a_sweep_resumes_after_a_stop_and_can_grow(tmp_path):
    ran, stops = deque(), {2}  # Lists would count as part of the method.

    def method(scene):
        if scene.options.seed in stops:
            raise SystemError
        ran.append(scene.options.seed)
        return []

    sweep({"seeds": 3}, tmp_path, methods={"m": method})
    journal = tmp_path / "journal.jsonl"
    header, first, second, third = journal.read_text().splitlines()
    journal.write_text("\n".join([header, third, first, second[:-20]]))
    ran.clear()
    stops.clear()
    (own := tmp_path / "plots" / "mine.svg").write_text("kept")
    found = sweep({"seeds": 4}, tmp_path, methods={"m": method})
    assert list(ran) == [1, 2, 3]
    assert [(row["seed"], row["status"]) for row in found.rows] == [(s, "ok") for s in range(4)]
    assert sweep({"seeds": 4}, tmp_path, methods={"m": method}) == found
    assert list(ran) == [1, 2, 3]
    assert own.read_text() == "kept"


@pytest.mark.usefixtures("no_plots")
def test_other_results_are_neither_mixed_in_nor_overwritten(tmp_path):
    sweep({}, tmp_path, methods={"m": cheat})
    before = (tmp_path / "results.csv").read_bytes()
    for spec, method in (({"scene": {"snr_db": 3}}, cheat), ({}, lambda scene: [])):
        with pytest.raises(InputError, match="holds 1 results that this sweep does not"):
            sweep(spec, tmp_path, methods={"m": method})
    assert (tmp_path / "results.csv").read_bytes() == before
    assert sweep({}, tmp_path, methods={"m": lambda scene: []}, force=True).rows[0]["count"] == 0
    (tmp_path / "journal.jsonl").write_text('{"format": 3}')
    with pytest.raises(InputError, match="has format 3"):
        sweep({}, tmp_path, methods={"m": cheat})
    (tmp_path / "journal.jsonl").unlink()
    with pytest.raises(InputError, match="is not empty"):
        sweep({}, tmp_path, methods={"m": cheat})


def test_intervals_are_students_for_means_and_wilsons_for_shares():
    values = [1.0, 2.5, 2.0, 4.0]
    rows = [{"method": "m", "status": "ok", "x": x, "count_right": 1} for x in values]
    found: Sweep = tabulate(rows, ())
    mean, share = ((row["low"], row["high"]) for row in found.summary)
    assert mean == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert share == pytest.approx(tuple(stats.binomtest(4, 4).proportion_ci(method="wilson")))
    (bars,) = found.figure("x").axes[0].collections
    assert tuple(bars.get_segments()[0][:, 1]) == pytest.approx(mean)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"scene": {"t6": 1}}, "did you mean 't60'"),
        ({"scene": {"nodes": [4, 400]}}, "nodes = 400"),
        ({"scene": {"t60": []}}, "at least one value"),
        ({"scene": {"seed": 3}}, "comes from `seeds`"),
        ({"scene": {"speech": "nowhere"}}, "nowhere: cannot be read"),
        ({"run": {"preset": ["paper", "best"]}}, "must be one of paper, robust"),
        ({"radio": {"loss": 10}}, "loss = 10"),
        ({"methods": ["srp"]}, "unknown method 'srp'"),
        ({"format": 2}, "has format = 2"),
        ({"seeds": 1_000_000, "run": {"laps": [1, 2]}}, "the limit is 1,000,000"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, spec, message):
    with pytest.raises(InputError, match=message):
        sweep(spec, tmp_path / "out", methods={"m": cheat})
    assert not (tmp_path / "out").exists()


def test_a_script_needs_no_main_guard_and_outlives_a_dying_worker(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, dalas\n"
        "print('once')\n"
        "crash = lambda scene: os._exit(1) if scene.options.seed else scene.truth\n"
        f"spec = dict(seeds=2, methods=[], scene={TINY})\n"
        "rows = dalas.sweep(spec, methods={'m': crash}, workers=1).rows\n"
        "print([row['error'] for row in rows])\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "once\n[None, 'the worker process died, perhaps for lack of memory']\n"


def test_a_killed_sweep_leaves_no_worker(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import time, dalas\n"
        "busy = lambda scene: (print(flush=True), time.sleep(60))\n"
        f"dalas.sweep(dict(methods=[], scene={TINY}), methods={{'m': busy}}, workers=1)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
        parent.communicate(timeout=20)  # Every child holds this pipe until it ends.
    assert children


@pytest.mark.usefixtures("no_plots")
def test_the_users_tables_and_plots_outlive_force(tmp_path):
    (tmp_path / "plots").mkdir()
    for name in ("plots/der.png", "results.csv", "journal.jsonl"):
        (tmp_path / name).write_text("mine")
    for name in ("results.csv", "journal.jsonl"):
        with pytest.raises(InputError, match=f"{name}: is not part of an earlier sweep"):
            sweep({}, tmp_path, methods={"m": cheat}, force=True)
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()
    sweep({}, tmp_path, methods={"m": cheat}, force=True)
    assert (tmp_path / "plots/der.png").read_text() == "mine"


def test_dask_gives_the_same_rows():
    distributed = pytest.importorskip("distributed")
    spec, methods = {"seeds": 3, "methods": [], "scene": TINY}, {"m": lambda s: s.truth.positions_m}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = dalas.sweep(spec, methods=methods, scheduler=cluster.scheduler_address)
    local = sweep(spec, methods=methods)
    assert [r | {"wall_s": 0} for r in remote.rows] == [r | {"wall_s": 0} for r in local.rows]
    assert [row["count_right"] for row in remote.rows] == [1, 1, 1]


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_method_whose_list_was_edited_is_not_resumed(tmp_path, kind):
    def sweep(guess):
        spec = {"methods": [], "scene": {"nodes": 1, "duration_s": 0.2, "t60": 0}}
        with ThreadPoolExecutor(1) as pool:
            methods = {"guess": lambda scene: [guess]}
            return dalas.sweep(spec, tmp_path, methods=methods, executor=pool, progress=False)

    assert sweep(kind([1, 2, 1.5])).rows == sweep(kind([1, 2, 1.5])).rows
    with pytest.raises(InputError, match="results that this sweep does not"):
        sweep(kind([3, 2, 1.5]))
