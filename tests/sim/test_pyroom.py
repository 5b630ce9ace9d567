import numpy as np
import pyroomacoustics as pra
import pytest
from scipy import signal

import dalas
from tests.support.rounds import assert_found, scene

PAIRS = [(1, 0.4), (1.4, 0.4), (4.6, 1), (4.6, 1.4), (0.4, 2), (0.4, 2.4), (1, 4.6), (1.4, 4.6)]
PLACES = np.array([(1.4, 2.9, 1.4), (3.1, 1.6, 1.6)])


def furnished(room, signals=(None, None), delays_s=(0, 0)):
    room.add_microphone_array(np.array([(*floor, 1.5) for floor in PAIRS]).T[: room.dim])
    for place, samples, delay_s in zip(PLACES, signals, delays_s, strict=True):
        room.add_source(place[: room.dim], samples, delay_s)
    return room


def shoebox(dimensions=3, fs=16_000):
    return pra.ShoeBox((5, 5, 3)[:dimensions], fs=fs, materials=pra.Material(0.6), max_order=4)


def l_shaped():
    corners = np.array([(-1, 0), (5, 0), (5, 3), (3, 3), (3, 5), (-1, 5)]).T
    room = pra.Room.from_corners(corners, fs=16_000, materials=pra.Material(0.5), max_order=2)
    room.extrude(3, materials=pra.Material(0.5))
    return room


@pytest.mark.parametrize(
    "make", [l_shaped, lambda: shoebox(2, 8000), lambda: pra.AnechoicRoom(fs=48_000)]
)
def test_the_speakers_of_a_room_are_found_where_it_has_them(make, tmp_path):
    made = dalas.simulate(room=furnished(make()), mics=2, duration_s=3)
    result = dalas.run(made.write(tmp_path / "scene"), separation="none")
    assert_found([speaker.position for speaker in result.speakers], PLACES)
    assert dalas.score(result, tmp_path / "scene").count_right


def test_the_recordings_are_those_that_pyroomacoustics_makes():
    first, second = (t.audio.read()[0] for t in scene(nodes=1, t60=0, duration_s=1).truth.speakers)
    room = furnished(shoebox(), ((first * 30_000).astype(np.int16), second * 9000), (0, 0.5))
    room.set_sound_speed(330)
    made = dalas.simulate(room=room, mics=2, snr_db=80)
    room.simulate()
    ours = np.vstack([node.audio.read() for node in made.network.nodes])
    theirs = room.mic_array.signals[:, 40:][:, : ours.shape[1]]
    assert (ours.shape, made.network.settings) == ((8, 24_000), {"sound_speed": 330})
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.995
    assert made.truth.turns["s2"][0, 0] == pytest.approx(0.5, abs=0.05)


def test_another_rate_keeps_the_travel_time():
    room = furnished(pra.AnechoicRoom(fs=44_100))
    made = dalas.simulate(room=room, mics=1, duration_s=1)
    heard, dry = made.image(0, 0).read()[0], made.truth.speakers[0].audio.read()[0]
    lag = signal.correlate(heard, dry).argmax() - len(dry) + 1
    assert lag == pytest.approx(np.linalg.norm(PLACES[0] - (1, 0.4, 1.5)) / 343 * 16_000, abs=1)


@pytest.mark.parametrize(
    ("signals", "options", "message"),
    [
        ((None, None), {}, "say how many of the room's 8 microphones"),
        ((None, None), {"mics": [2, 2, 2, 3]}, "leaves 2 of the room's 8"),
        ((None, None), {"mics": "respeaker-usb"}, "give their counts"),
        ((None, None), {"mics": 2, "t60": 0}, "t60 cannot be combined"),
        ((None, None), {"mics": 2, "scene": "meeting"}, "named scene cannot be combined"),
        ((np.ones(9000), None), {"mics": 2}, "source 1 has no signal"),
        ((np.ones(9000), np.zeros(9000)), {"mics": 2}, "source 1 needs one channel"),
        ((np.ones(9000),) * 2, {"mics": 2, "turns": True}, "turns cannot be combined"),
    ],
)
def test_what_cannot_be_meant_is_refused(signals, options, message):
    with pytest.raises(dalas.InputError, match=message):
        dalas.simulate(room=furnished(shoebox(), signals), **options)


def test_an_empty_room_is_refused():
    with pytest.raises(dalas.InputError, match="needs its microphones"):
        dalas.simulate(room=shoebox(), mics=2)
