from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import dalas
from dalas_coordinator.scene.turns import within
from dalas_sim.baselines.locating import CentralEm, Evidence
from dalas_sim.scoring import Scorer
from dalas_sim.sweeps.methods import BASELINES


@pytest.fixture(scope="module")
def scene():
    return dalas.simulate(nodes=8, duration_s=3)


@pytest.fixture(scope="module")
def figures(scene):
    scorer = Scorer(scene.truth)
    return lambda name: scorer.score(BASELINES[name].call(scene, {}, {})).summary()


@pytest.mark.parametrize("name", ["srp-phat", "voting-srp-phat", "batch-em", "incremental-em"])
def test_a_locator_finds_both_speakers_to_a_cell(figures, name):
    found = figures(name)
    assert found["count_right"]
    assert found["error_m"] < 0.1


@pytest.mark.parametrize("name", ["auxiva", "ilrma", "oracle-mask", "oracle-wiener"])
def test_a_separator_beats_the_nearest_microphone(figures, name):
    assert figures(name)["sdr_gain_db"] > 2


def test_the_nearest_microphone_gains_nothing(figures):
    assert figures("nearest-microphone")["sdr_gain_db"] == 0


def test_baselines_take_devices_of_any_width():
    scene = dalas.simulate(nodes=4, mics="3,respeaker-usb,2", duration_s=1.5, t60=0, speakers=2)
    scorer = Scorer(scene.truth)
    assert scorer.score(BASELINES["srp-phat"].call(scene, {}, {})).error_m < 0.1
    for name in ("auxiva", "oracle-mask"):
        assert scorer.score(BASELINES[name].call(scene, {}, {})).summary()["sir_gain_db"] > 3


@pytest.mark.parametrize(
    ("name", "options"),
    [("srp-phat", {"mics": 1}), ("batch-em", {"told": "shapes"}), ("gss", {"mics": 1})],
)
def test_a_baseline_that_cannot_apply_says_why(name, options):
    scene = dalas.simulate(nodes=1, duration_s=0.5, t60=0, **options)
    with pytest.raises(dalas.InputError, match=r"needs .*at least two microphones"):
        BASELINES[name].call(scene, {}, {})


def test_gss_separates_people_who_overlap():
    scene = dalas.simulate(table=True, nodes=4, mics=1, duration_s=5, turns=True, overlap_s=1.5)
    voices = BASELINES["gss"].call(scene, {}, {})
    separated = dalas.score(voices, scene).summary()
    gated = []  # Knowing the turns is worth much by itself, and GSS must do better than that.
    for talker in scene.truth.speakers:
        speaking = within(scene.truth.turns[talker.id], np.arange(80_000) / 16_000)
        gated.append(replace(talker, audio=talker.microphone.read() * speaking))
    plain = dalas.score(dalas.Account(gated), scene).summary()
    assert separated["sdr_out_db"] > plain["sdr_out_db"] + 2


def test_batch_em_always_climbs_and_incremental_em_climbs_faster(scene):
    settings = dalas.settings("paper")
    em = CentralEm(Evidence(scene, settings), settings)
    batch, incremental = (
        np.array([em.log_likelihood(psi) for psi in islice(em.laps(incremental=way), 5)])
        for way in (False, True)
    )
    assert (np.diff(batch) > 0).all()
    assert incremental[0] == batch[0]
    assert (incremental[1:] > batch[1:]).all()


def test_the_incremental_baseline_is_what_the_ring_computes(scene):
    settings = dalas.settings("paper")
    laps = CentralEm(Evidence(scene, settings), settings).laps(incremental=True)
    ring = dalas.run(scene.network, preset="paper", separation="none").psi
    assert np.abs(ring.ravel() - next(islice(laps, settings.laps, None))).sum() < 1e-3


def test_the_oracle_wiener_filter_takes_out_echoes_too():
    scene = dalas.simulate(nodes=6, speakers=3, t60=0.4, snr_db=20)
    found = dalas.score(BASELINES["oracle-wiener"].call(scene, {}, {}), scene).summary()
    assert (found["sdr_gain_db"] > 15, found["stoi_out"] > 0.95) == (True, True)


def test_voting_finds_a_crowd_that_plain_srp_phat_does_not():
    scene = dalas.simulate(nodes=8, speakers=4, t60=0.3, snr_db=20, level_spread_db=3, seed=1)
    voting, plain = (
        dalas.score(BASELINES[name].call(scene, {}, {}).positions_m, scene.truth.positions_m)
        for name in ("voting-srp-phat", "srp-phat")
    )
    assert (voting.count_right, plain.count_right) == (True, False)
