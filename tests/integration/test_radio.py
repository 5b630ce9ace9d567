"""The real state machines over simulated links that lose, repeat, reorder and die."""

import itertools
import random
from functools import cache

import pytest

import dalas
from tests.support.rounds import assert_same, dropped, scene, small_scene, without

LOSSY = {"loss": 0.1, "duplication": 0.1, "reordering": 0.2, "delay_s": 0.005, "jitter_s": 0.01}


def tiny():
    return scene(
        nodes=4, speakers=2, duration_s=1.5, room=(3.5, 3.5, 2.5), sabine_t60=0.15, seed=1
    ).network


@cache
def ideal(dead, **settings):
    return dalas.run(without(tiny(), dead), **settings)


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 1030), marks=pytest.mark.soak)], ids=["few", "many"]
)
def test_under_any_schedule_the_result_is_that_of_the_survivors(seeds):
    ids, seen = [node.id for node in tiny().nodes], set()
    for seed in seeds:
        rng = random.Random(seed)
        separation = rng.choice(["local", "local", "cooperative"])
        deaths = {
            i: rng.uniform(0, 8) * rng.random() for i in rng.sample(ids, rng.choice([0, 1, 2, 3]))
        }
        radio = LOSSY | {"seed": seed, "deaths": deaths, "bandwidth_kbps": rng.choice([None, 2000])}
        settings = {"separation": separation, "topology": ("ring", "tree")[seed % 2]}
        try:
            result = dalas.run(tiny(), radio=radio, **settings)
        except dalas.RunError as error:
            assert len(deaths) == 3, (seed, error)  # noqa: PT017
            seen.add("too few")
            continue
        assert dropped(result) <= deaths.keys(), seed
        assert_same(result, ideal(frozenset(dropped(result)), **settings))
        seen.add((settings["topology"], len(dropped(result))))
    assert seen == {"too few", *itertools.product(["ring", "tree"], range(3))}


def test_latency_and_resent_bytes_are_reported_and_seeded():
    clean, again, lossy = (
        dalas.run(tiny(), radio=radio) for radio in ({"delay_s": 0.005}, LOSSY, LOSSY)
    )
    assert clean.traffic.resent_bytes == 0 < lossy.traffic.resent_bytes
    assert 0.1 < clean.elapsed_s < lossy.elapsed_s
    assert (again.elapsed_s, again.traffic) == (lossy.elapsed_s, lossy.traffic)


def test_bandwidth_bounds_the_rings_speed():
    result = dalas.run(tiny(), radio={"bandwidth_kbps": 250}, preset="paper", separation="none")
    airtime_s = result.traffic.ring_bytes * 8 / 250_000
    assert airtime_s < result.elapsed_s < 1.2 * airtime_s


@pytest.mark.parametrize("death_s", [0, 0.03, 0.1, 0.2])
def test_a_death_is_noticed_within_five_seconds(death_s):
    usual = dalas.run(tiny(), radio={"delay_s": 0.005})
    result = dalas.run(tiny(), radio={"delay_s": 0.005, "deaths": {"n02": death_s}})
    assert dropped(result) == {"n02"}
    assert result.elapsed_s < death_s + 5 + usual.elapsed_s


@pytest.mark.parametrize(
    ("links", "lost"),
    [
        (["n02>n03"], "n03"),
        (["n02>*", "*>n02"], "n02"),
        (["n02>n03", "n02>n04", "n02>n05"], "n02"),
    ],
)
def test_cut_links_cost_one_node(links, lost):
    network = small_scene().network
    result = dalas.run(network, radio={"links": {link: {"loss": 1} for link in links}})
    assert dropped(result) == {lost}
    assert_same(result, dalas.run(without(network, {lost})))


def test_the_next_best_node_separates():
    network = small_scene().network
    best = dalas.run(network).speakers[0].node
    speaker = dalas.run(network, radio={"delay_s": 0.005, "deaths": {best: 0.2}}).speakers[0]
    assert speaker.node != best
    assert speaker.audio.any()


def test_too_few_nodes_is_a_clear_failure():
    with pytest.raises(
        dalas.RunError, match=r"1 of 4 nodes are left.*n01, n02, n03: never answered"
    ):
        dalas.run(tiny(), radio={"deaths": {"n01": 0, "n02": 0, "n03": 0}})


@pytest.mark.parametrize(
    ("radio", "complaint"),
    [
        ({"loss": 10}, "loss = 10: expected float <= 1"),
        ({"deaths": {"n99": 1}}, "unknown node 'n99'"),
        ({"links": {"n01-n02": {}}}, "SENDER>RECEIVER"),
    ],
)
def test_bad_radio_options_are_named(radio, complaint):
    with pytest.raises(dalas.InputError, match=complaint):
        dalas.run(tiny(), radio=radio)
