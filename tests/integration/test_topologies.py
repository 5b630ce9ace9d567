"""Rings and trees: the links that they use, what they find, and what they cost."""

from dataclasses import replace

import numpy as np
import pytest

import dalas
from dalas.plugins import TOPOLOGIES
from dalas_coordinator.scene import ring as estimator
from dalas_node.differences import Differences
from dalas_sim.baselines.locating import CentralEm, Evidence
from tests.support.rounds import assert_found, assert_same, scene, small_scene


@pytest.fixture
def run_on(monkeypatch):
    def run(topology, **settings):
        monkeypatch.setitem(TOPOLOGIES._loaded, "mine", topology)
        return dalas.run(small_scene().network, topology="mine", **settings)

    return run


def links(result):
    flows = (f for f in result.traffic.flows if f.category == "ring" and f.kind != "Ack")
    return {f"{flow.sender[-1]}>{flow.receiver[-1]}" for flow in flows}


def test_a_tree_finds_what_the_ring_finds_and_sooner():
    ring, tree = (
        dalas.run(small_scene().network, topology=name, radio={"delay_s": 0.01})
        for name in ("ring", "tree")
    )
    assert links(tree) == {"2>1", "3>1", "4>2", "5>2"}
    places = [[speaker.position for speaker in each.speakers] for each in (tree, ring)]
    assert_found(places[0], np.array(places[1]), within_m=0.02)
    assert tree.elapsed_s < ring.elapsed_s


def test_a_tree_and_a_ring_converge_to_one_likelihood():
    ring, tree = (dalas.run(small_scene().network, topology=t, laps=8) for t in ("ring", "tree"))
    assert tree.log_likelihood[-1] == pytest.approx(ring.log_likelihood[-1], rel=0.05)


def test_the_shape_of_a_tree_changes_nothing(run_on):
    flat = run_on(lambda nodes: {node.id: None for node in nodes})
    assert links(flat) == set()
    assert_same(flat, dalas.run(small_scene().network, topology="tree"))


@pytest.mark.parametrize("preset", ["robust", "paper"])
def test_a_ring_may_run_in_any_order(run_on, preset):
    result = run_on(lambda nodes: TOPOLOGIES["ring"](nodes[::-1]), preset=preset, speakers=2)
    assert links(result) == {"5>4", "4>3", "3>2", "2>1", "1>5"}
    network = small_scene().network
    reordered = replace(network, nodes=network.nodes[:1] + network.nodes[:0:-1])
    expected = dalas.run(reordered, preset=preset, speakers=2)
    np.testing.assert_allclose(result.log_likelihood, expected.log_likelihood, rtol=0.002)


def test_on_a_tree_the_papers_method_is_batch_em():
    settings = dalas.settings("paper", laps=20)
    result = dalas.run(small_scene().network, preset="paper", topology="tree", speakers=2, laps=20)
    laps = CentralEm(Evidence(small_scene(), settings), settings).laps(incremental=False)
    expected = [next(laps) for _ in range(settings.laps + 1)][-1]
    np.testing.assert_allclose(result.psi.ravel(), expected / expected.sum(), rtol=0.01, atol=1e-6)
    assert any(speaker.audio.any() for speaker in result.speakers)


@pytest.mark.parametrize(("topology", "growth"), [("ring", 1.5), ("tree", 1.3)])
def test_a_nodes_bytes_hardly_grow_with_the_network_though_people_move(
    topology, growth, monkeypatch
):
    """With four times the nodes. More of them propose more sources, so bytes are for each of those.

    A longer ring also needs finer levels of ψ.
    """
    fitted, rows, costs = estimator.fitted, [], []

    def counted(session, fits, psi, trace):
        rows.append(len(psi) * (next(iter(fits.values())).laps + 1))
        return fitted(session, fits, psi, trace)

    monkeypatch.setattr(estimator, "fitted", counted)
    for nodes in (6, 24):
        rows.clear()
        walk = scene(nodes=nodes, speakers=2, walkers=1, duration_s=3.0, t60=0.15, seed=1)
        result = dalas.track(walk.network, topology=topology)
        assert max(np.ptp(track.path[:, 1:3], axis=0).max() for track in result.tracks) > 0.5
        costs.append(np.array([1, 1 / sum(rows)]) * result.traffic.ring_bytes / nodes)
    in_all, for_each_source = costs[1] / costs[0]
    assert in_all < 2
    assert for_each_source < growth


def test_differences_save_bytes_on_the_ring_and_change_nothing(monkeypatch):
    coded = dalas.run(small_scene().network)
    for name in ("encoded", "decoded"):
        monkeypatch.setattr(Differences, name, lambda _, ids, message: message)
    plain = dalas.run(small_scene().network)
    assert_same(coded, plain)
    assert coded.traffic.ring_bytes < 0.9 * plain.traffic.ring_bytes
