import numpy as np
import pyroomacoustics as pra
import pytest
from scipy import signal

from dalas_protocol.geometry import Room
from dalas_sim.reverberation import sabine_box
from dalas_sim.room import LEAD, power_gains

ROOM = Room((6.0, 5.0, 3.0), (1.5, 1.5))
SOURCE = np.array([1.3, 3.1, 1.6])
MICS = np.array([[4.0, 0.5, 1.2], [2.2, 4.4, 1.5]])


def test_responses_agree_with_those_that_pyroomacoustics_builds():
    absorption, order = pra.inverse_sabine(0.3, ROOM.size_m)
    box = pra.ShoeBox(ROOM.size_m, fs=16000, materials=pra.Material(absorption), max_order=order)
    box.add_source(SOURCE)
    box.add_microphone_array(MICS.T)
    box.compute_rir()
    band = signal.butter(6, [300, 6500], "bandpass", fs=16000, output="sos")
    high_pass = signal.butter(2, 20, "highpass", fs=16000, output="sos")
    for ours, (theirs,) in zip(
        sabine_box(ROOM, 0.3, 343).responses(SOURCE, MICS), box.rir, strict=True
    ):
        ours = signal.sosfilt(band, ours)[LEAD:][:4000]
        theirs = signal.sosfilt(np.vstack([band, high_pass]), theirs)[40:][:4000]
        assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)


def test_without_echoes_sound_takes_its_travel_time_and_falls_with_distance():
    responses = sabine_box(ROOM, 0, 343).responses(SOURCE, MICS)
    ranges_m = np.linalg.norm(MICS - SOURCE, axis=1)
    assert responses.argmax(1).tolist() == np.rint(LEAD + ranges_m / 343 * 16000).tolist()
    assert power_gains(responses) == pytest.approx(ranges_m**-2, rel=0.01)


def test_a_room_with_an_origin_sounds_the_same():
    origin = np.array([-3.0, 10.0, 1.0])
    moved = sabine_box(Room(ROOM.size_m, (2, 2), tuple(origin)), 0.2, 343)
    expected = sabine_box(ROOM, 0.2, 343).responses(SOURCE, MICS)
    assert np.allclose(moved.responses(SOURCE + origin, MICS + origin), expected, atol=1e-4)
