"""Which sources exist, and when they speak, from evidence whose causes are known."""

import numpy as np
import pytest

from dalas_coordinator.scene.deaths import distinct, survivors
from dalas_coordinator.scene.turns import turns_s
from dalas_dsp.onsets import FRAME_S
from tests.support.sources import LAYOUT, made_source

PLACES = (2, 2), (6, 3), (4, 1.5), (3, 3.5)
SECTION = 320


def syllables(seed, level=15):
    rng = np.random.default_rng(seed)
    return level * rng.random(SECTION) * (rng.random(SECTION) < 0.3)


def surviving(*tracks):
    """Chance adds to each source's evidence."""
    evidence = np.array(tracks) + np.random.default_rng(9).normal(0, 0.25, np.shape(tracks))
    sources = [made_source(n, PLACES[n], own) for n, own in enumerate(evidence)]
    return {source.id for source in survivors(sources, range(SECTION), LAYOUT)}


def test_a_loud_echo_loses_and_a_quiet_speaker_wins():
    loud, quiet = syllables(0, level=25), syllables(1, level=9)
    assert surviving(0.8 * loud, quiet, loud, np.zeros(SECTION)) == {1, 2}


def test_chance_alone_is_nobody():
    assert surviving(*np.zeros((3, SECTION))) == set()


def test_one_click_is_nobody():
    assert surviving(30.0 * (np.arange(SECTION) == 100)) == set()


def test_of_two_candidates_for_one_voice_one_stays():
    assert surviving(0.95 * syllables(0), syllables(0)) == {1}


def test_sources_with_one_signature_are_one():
    places = (2, 2), (2.005, 2), (2.3, 2)
    sources = [made_source(n, place, syllables(n)) for n, place in enumerate(places)]
    assert [source.id for source in distinct(sources, LAYOUT)] == [0, 2]


def test_turns_bridge_short_pauses_and_ignore_blips():
    lead = np.full(400, -1.0)
    lead[30:60] = lead[72:100] = lead[200:240] = 10
    lead[330] = 2
    expected_s = np.array([[30, 100], [200, 240]]) * FRAME_S + 32
    assert np.array(turns_s(lead, 1000, (32, 45))) == pytest.approx(expected_s, abs=0.26)
