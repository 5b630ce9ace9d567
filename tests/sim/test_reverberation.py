import numpy as np
import pytest
from pyroomacoustics.experimental import measure_rt60

import dalas
from dalas_sim.reverberation import measured_t60_s

ROOMS = {
    "paper": {},
    "booth": {"room": (3, 2.5, 2.4), "nodes": 1, "speakers": 1},
    "table": {"room": (7, 5, 2.8), "table": True, "directional": True, "speakers": 5},
    "corridor": {"room": (12, 3, 2.5), "nodes": 4},
    "hall": {"room": (20, 20, 4), "nodes": 6, "speakers": 3},
}


@pytest.mark.parametrize(
    ("room", "t60"),
    [("paper", t60) for t60 in (0.1, 0.15, 0.3, 0.6)]
    + [(room, t60) for room in ("booth", "table", "corridor") for t60 in (0.15, 0.35)]
    + [("hall", 0.3), ("hall", 1.0)],
)
def test_the_room_measures_the_t60_that_was_asked(room, t60):
    scene = dalas.simulate(t60=t60, duration_s=0.2, seed=3, **ROOMS[room])
    responses = np.vstack([source.responses for source in scene.sources])
    theirs_s = np.median([measure_rt60(one, 16_000, decay_db=30) for one in responses])
    assert theirs_s == pytest.approx(t60, rel=0.1)
    assert scene.measured_t60_s == pytest.approx(t60, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"t60": 0.05}, "t60 = 0.05: a room of 6 x 6 x 4 m allows 0.07 to 1.45 s, or 0"),
        ({"t60": 5}, "allows 0.07 to 1.45 s"),
        ({"sabine_t60": 0.1}, "sabine_t60 = 0.1: a room of 6 x 6 x 4 m allows 0.14 to 1.45 s"),
        ({"t60": 0.3, "room": (50, 30, 10), "nodes": 2}, "too few echoes"),
    ],
)
def test_a_t60_that_the_room_cannot_have_is_refused(options, message):
    with pytest.raises(dalas.InputError, match=message):
        dalas.simulate(duration_s=0.2, **options)


@pytest.mark.parametrize("options", [{}, {"t60": 0.2}, {"sabine_t60": 0.2}, {"speakers": 0}])
def test_a_scenes_description_gives_the_same_room_again(options):
    scene = dalas.simulate(nodes=2, duration_s=0.2, **options)
    assert dalas.simulate(**scene.describe()["options"]).describe() == scene.describe()


def test_t60_is_measured_from_the_decay():
    decay = 10 ** (-3 * np.arange(16000) / 16000 / 0.5)
    responses = np.random.default_rng(0).standard_normal((4, 16000)) * decay
    assert measured_t60_s(responses) == pytest.approx(0.5, rel=0.03)
