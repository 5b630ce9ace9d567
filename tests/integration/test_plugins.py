"""Spatial models, separators and topologies of one's own, in this process and in others."""

import sys
import tomllib
from functools import cache

import numpy as np
import pytest

import dalas
from dalas.plugins import SEPARATORS, SPATIAL_MODELS, TOPOLOGIES, Separator
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.rounds import run_round
from dalas_node.machine import NodeMachine
from dalas_protocol.in_process import InProcessTransport, Medium
from tests.support.rounds import ROOT, assert_found, assert_same, small_scene

EXAMPLES = ROOT / "examples/plugins"
ALL_THREE = {"spatial_model": "cauchy", "separator": "masked-sum", "topology": "star"}


@pytest.fixture(autouse=True)
def forgotten_afterwards(monkeypatch):
    for plugins in (SEPARATORS, SPATIAL_MODELS, TOPOLOGIES):
        monkeypatch.setattr(plugins, "_loaded", dict(plugins._loaded))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Declares entry points as pip does, for this process and for those that it starts."""

    def declare(package, groups):
        (info := tmp_path / "site" / f"{package}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        with (info / "entry_points.txt").open("w") as file:
            for group, points in groups.items():
                file.write(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items()))
        monkeypatch.syspath_prepend(info.parent)

    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{EXAMPLES}")
    return declare


@pytest.fixture
def examples(install):
    project = tomllib.loads((EXAMPLES / "pyproject.toml").read_text())["project"]
    install("examples", project["entry-points"])


@cache
def usual():
    return dalas.run(small_scene().network)


def round_on_nodes_that_share(share, **settings):
    """As with nodes on other hosts, of whose plug-ins the coordinator knows nothing."""
    network = small_scene().network
    machines = {node.id: NodeMachine(node, 1.0, share) for node in network.nodes}
    plan = Plan(network, dalas.settings(**settings))
    return run_round(plan, InProcessTransport(machines, Medium()))


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize("choice", [*ALL_THREE.items(), ("spatial_model", "gaussian")], ids=str)
def test_each_plugin_is_used_and_does_its_job(choice):
    scene = small_scene()
    result = dalas.run(scene.network, settings=dict([choice]))
    assert_found([speaker.position for speaker in result.speakers], scene.truth.positions_m)
    assert dalas.score(result, scene).summary()["sdr_gain_db"] > 2
    assert not np.array_equal(result.speakers[0].audio, usual().speakers[0].audio)


@pytest.mark.usefixtures("examples")
def test_the_examples_give_the_same_in_node_processes(tmp_path):
    network = small_scene().write(tmp_path / "scene")
    apart = dalas.run(network, processes=True, out=tmp_path / "out", **ALL_THREE)
    assert_same(apart, dalas.run(network, **ALL_THREE))
    assert dalas.load(tmp_path / "out").settings.separator == "masked-sum"
    assert "lap of the ring" not in (tmp_path / "out/report.html").read_text()


def test_what_a_plugin_prints_in_a_node_process_is_shown(install, tmp_path, capfd):
    install("chatty", {"dalas.spatial_models": {"chatty": "chatty:model"}})
    (tmp_path / "site/chatty.py").write_text(
        "def model(p, _):\n    print('asked', flush=True)\n    return p.coherence_ratios()"
    )
    network = small_scene().write(tmp_path / "scene")
    assert len(dalas.run(network, processes=True, spatial_model="chatty").speakers) == 2
    assert "asked" in capfd.readouterr().err


def test_the_papers_preset_takes_a_separator_too():
    SEPARATORS.add("nothing", Separator(lambda excerpt, _: 0 * excerpt.channels[0], separates=True))
    result = dalas.run(small_scene().network, preset="paper", speakers=2, separator="nothing")
    assert [speaker.audio.any() for speaker in result.speakers] == [False, False]


def test_a_node_process_that_lacks_a_plugin_says_so(tmp_path):
    SPATIAL_MODELS.add("only-here", SPATIAL_MODELS["gaussian"])
    network = small_scene().write(tmp_path / "scene")
    with pytest.raises(dalas.RunError, match=r"node 'n0\d': no spatial model named 'only-here' is"):
        dalas.run(network, processes=True, spatial_model="only-here")


@pytest.mark.usefixtures("install")
@pytest.mark.parametrize("setting", ["spatial_model", "separator"])
def test_a_node_never_imports_what_a_coordinator_names(setting, monkeypatch):
    monkeypatch.delitem(sys.modules, "dalas_examples.topology", raising=False)
    with pytest.raises(dalas.RunError, match="its owner must install a package"):
        round_on_nodes_that_share("voices", **{setting: "dalas_examples.topology:star"})
    assert "dalas_examples.topology" not in sys.modules


def test_a_separator_that_passes_a_microphone_on_needs_a_node_that_shares_audio():
    SEPARATORS.add("first", Separator(lambda excerpt, _: excerpt.channels[0]))
    with pytest.raises(dalas.RunError, match=r"--share voices, not audio, and the separator"):
        round_on_nodes_that_share("voices", separator="first")
    allowed = round_on_nodes_that_share("audio", separator="first")
    assert {f.kind for f in allowed.traffic.flows if f.category == "audio"} == {"Unseparated"}
    assert_same(dalas.run(small_scene().network, separator="first"), allowed)


@pytest.mark.usefixtures("examples")
def test_no_separator_runs_on_a_node_that_shares_nothing():
    assert round_on_nodes_that_share("voices", separator="masked-sum").speakers[0].audio.any()
    with pytest.raises(dalas.RunError, match="--share none"):
        round_on_nodes_that_share("none", separator="masked-sum")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"topology": "Tree"}, "unknown topology 'Tree'; did you mean 'tree'"),
        ({"separator": "x"}, "unknown separator 'x'; known: guided"),
        ({"spatial_model": "gauss"}, "did you mean 'gaussian'"),
        ({"spatial_model": "gaussian", "preset": "paper"}, "needs the robust preset"),
    ],
)
def test_a_wrong_name_is_refused_at_once(settings, complaint):
    with pytest.raises(dalas.InputError, match=complaint):
        dalas.run(small_scene().network, **settings)


@pytest.mark.parametrize(
    ("setting", "plugin", "complaint"),
    [
        ("spatial_model", lambda phases, _: phases.observed_rad, r"shape \(source, onset\)"),
        ("spatial_model", lambda phases, _: phases.errors_rad, "finite ratios from 0 up"),
        ("spatial_model", lambda phases, _: phases.errors_rad * np.nan, "finite ratios"),
        ("separator", Separator(lambda e, _: e.channels[0].T), r"shape \(bin, frame\)"),
        ("separator", lambda e, _: e.channels[0], "must be a dalas.plugins.Separator"),
        ("topology", lambda nodes: {node.id: node.id for node in nodes}, "in one ring or"),
        ("topology", lambda nodes: {node.id: nodes[0].id for node in nodes}, "in one ring or"),
        ("topology", lambda nodes: {node.id: None for node in nodes[1:]}, "each of n01, n02"),
    ],
)
def test_a_plugin_that_breaks_its_contract_is_named(setting, plugin, complaint):
    kinds = {"spatial_model": SPATIAL_MODELS, "separator": SEPARATORS, "topology": TOPOLOGIES}
    kinds[setting].add("mine", plugin)
    with pytest.raises(dalas.RunError, match=f"'mine'.*{complaint}"):
        dalas.run(small_scene().network, settings={setting: "mine"})


def test_broken_and_rival_packages_are_named_and_none_replaces_a_built_in(install):
    install("one", {"dalas.topologies": {"a": "gone:a", "b": "one:b", "ring": "gone:ring"}})
    install("two", {"dalas.topologies": {"b": "two:b"}})
    with pytest.raises(dalas.RunError, match=r"'a' \(gone:a\) cannot be loaded: ModuleNotFound"):
        TOPOLOGIES["a"]
    with pytest.raises(dalas.RunError, match="declared as one:b and two:b"):
        TOPOLOGIES["b"]
    assert TOPOLOGIES.names() == ["ring", "tree", "a", "b"]
    assert TOPOLOGIES["ring"](small_scene().network.nodes[:2]) == {"n01": "n02", "n02": "n01"}
