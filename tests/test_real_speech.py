"""Whole rounds on recorded voices, which pause, breathe and hiss as the built-in ones do not.

DALAS_TEST_SPEECH names a folder with a file or subfolder per voice, such as part of LibriSpeech.
"""

import os

import pytest

import dalas

SPEECH = os.environ.get("DALAS_TEST_SPEECH")
pytestmark = pytest.mark.skipif(not SPEECH, reason="DALAS_TEST_SPEECH names no folder of speech")


def office(**options):
    return dalas.simulate(speech=SPEECH, nodes=8, room=(6, 5, 3), t60=0.3, snr_db=25, **options)


@pytest.mark.parametrize(("separation", "gain_db"), [("local", 3), ("cooperative", 6)])
def test_two_people_who_talk_at_once_are_found_and_separated(separation, gain_db):
    scene = office(speakers=2, seed=1)
    figures = dalas.score(dalas.run(scene.network, separation=separation), scene).summary()
    assert figures["count_right"]
    assert figures["error_m"] < 0.05
    assert figures["sdr_gain_db"] > gain_db
    assert figures["stoi_gain"] > 0


def test_a_conversation_on_unsynchronised_recorders_is_diarized():
    recorders = {"offset_s": 1, "drift_ppm": 60, "rates_hz": (16000, 44100)}
    scene = office(speakers=3, turns=True, duration_s=15, seed=2, **recorders)
    score = dalas.score(dalas.run(scene.network, separation="none"), scene)
    assert score.count_right
    assert score.der < 0.15


def test_a_walker_is_followed():
    scene = office(speakers=1, walkers=1, duration_s=5, seed=3)
    figures = dalas.score(dalas.track(scene.network), scene).summary()
    assert figures["count_right"]
    assert figures["followed"] > 0.8
