import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dalas
import dalas_sim
from dalas import InputError
from dalas_dsp.audio_files import open_audio

LAYOUT = """
[room]
size = [5, 4, 3]
origin = [-2, -2, 0]
speaker_height = [1.1, 1.7]
[[nodes]]
id = "../tür"
mics = [[-1.5, 0, 1], [-1.5, 0.2, 1]]
audio = "not-there.wav"
[[nodes]]
id = "desk"
mics = [[2, 1, 1], [2.2, 1, 1]]
"""


def small(**options):
    return dalas.simulate(**{"nodes": 2, "duration_s": 1} | options)


def audio(scene, node=0):
    return scene.network.nodes[node].audio.read()


def lag(early, late):
    """By how many samples `late` follows `early`."""
    size = 2 * len(early)
    cross = np.fft.rfft(late, size) * np.fft.rfft(early, size).conj()
    fine = np.fft.irfft(cross / np.abs(cross) * (np.arange(len(cross)) < 0.3 * size), 16 * size)
    return (np.fft.fftshift(fine).argmax() - 8 * size) / 16


def level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples)))


@pytest.fixture
def layout(tmp_path):
    (path := tmp_path / "layout.toml").write_text(LAYOUT, encoding="utf-8")
    return path


def test_the_default_is_the_papers_room_and_has_not_changed():
    scene = dalas.simulate()
    assert scene.network.room.size_m == (6, 6, 4)
    assert scene.network.mics_m.shape == (12, 2, 3)
    assert scene.network.nodes[0].mics_m == ((1.25, 0.5, 1.5), (1.75, 0.5, 1.5))
    assert scene.truth.positions_m[0] == pytest.approx([4.55896, 3.22855, 1.5], abs=1e-5)
    assert scene.measured_t60_s == pytest.approx(0.075, abs=0.002)
    assert audio(scene)[0, 20000:20003] * 32768 == pytest.approx([48, 109, 117], abs=1.5)


@pytest.mark.parametrize(("name", "table_1"), [("distant", [9, 14]), ("close", [-1, 4])])
def test_the_papers_cases_have_its_input_sirs(name, table_1):
    speakers = dalas.score([], dalas.simulate(f"paper-{name}")).speakers
    assert [speaker.sir_in_db for speaker in speakers] == pytest.approx(table_1, abs=1)


def test_the_seed_decides_the_scene_and_other_options_leave_it_be():
    assert np.array_equal(audio(small(seed=3)), audio(small(seed=3)))
    assert not np.array_equal(audio(small(seed=3)), audio(small(seed=4)))
    first, second = small(seed=3).truth, small(seed=3, t60=0.3, fan_db=0, snr=5).truth
    assert np.array_equal(first.positions_m, second.positions_m)
    assert np.array_equal(first.speakers[1].audio.read(), second.speakers[1].audio.read())


def test_a_written_scene_is_the_scene_in_memory(tmp_path):
    scene = small(rates_hz=[16000, 44100], seed=2)
    network = dalas.load_network(scene.write(tmp_path / "scene"))
    assert np.array_equal(network.mics_m, scene.network.mics_m)
    for index, (node, rate_hz) in enumerate(zip(network.nodes, (16000, 44100), strict=True)):
        assert open_audio(node.audio).rate_hz == rate_hz
        assert np.array_equal(open_audio(node.audio).read(), audio(scene, index))
    made = json.loads((tmp_path / "scene/truth/scene.json").read_text())
    assert (made["options"]["seed"], made["asked_t60_s"]) == (2, 0.15)
    assert made["measured_t60_s"] == scene.measured_t60_s
    assert made["versions"]["numpy"] == np.__version__
    with pytest.raises(InputError, match="is not empty"):
        scene.write(tmp_path / "scene")


def test_an_hour_is_computed_only_where_it_is_read():
    tracemalloc.start()
    scene = dalas.simulate(duration_s=3600, speakers=1, turns=True)
    signal, middle = scene.network.nodes[3].audio, 220 * 2**17
    across = signal.read(middle - 40000, middle + 40000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6
    assert signal.duration_s == 3600
    assert np.array_equal(signal.read(middle - 5, middle + 9), across[:, 39995:40009])
    clean = scene.image(0, 3).read(middle - 40000, middle + 40000)
    assert level_db(across - clean) < level_db(clean) - 25


def test_snr_and_the_levels_of_noises_are_relative_to_a_speaker():
    options = {"nodes": 4, "duration_s": 4, "speakers": 1, "t60": 0}
    for name, value, expected in (("snr_db", 10, -10), ("fan_db", -6, -6), ("hum_db", 3, 3)):
        scene = dalas.simulate(**options, **{name: value})
        speech = np.array([scene.image(0, node).read() for node in range(4)])
        rest = np.array([audio(scene, node) for node in range(4)]) - speech
        assert level_db(rest) - level_db(speech) == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"speakers": 12, "level_spread_db": 20},
        {"speakers": 0, "fan_db": 40},
        {"at": [2.75, 0.56, 1.5]},
        {"snr_db": -30, "rates_hz": 192000},
        {"nodes": 256, "duration_s": 0.1, "spacing": 1, "room": (1, 1, 2), "t60": 0},
    ],
)
def test_recordings_neither_clip_nor_vanish(options):
    scene = small(**options)
    assert 0.01 < max(np.abs(node.audio.read()).max() for node in scene.network.nodes) < 0.99


def test_clocks_shift_and_stretch_the_recordings():
    options = {"duration_s": 6, "speakers": 0, "fan_db": 0}
    perfect, scene = small(**options), small(**options, offset_s=1, drift_ppm=500)
    assert min(clock.offset_s for clock in scene.clocks) == 0
    assert max(clock.offset_s for clock in scene.clocks) > 0.01
    for node, clock in enumerate(scene.clocks):
        assert 1e-5 < abs(clock.drift) <= 500e-6
        for local in (4000, 70000):
            exact = clock.to_network((local + 1000) / 16000) * 16000 - 1000
            ours, true = audio(scene, node)[0, local:], audio(perfect, node)[0, int(exact) :]
            assert lag(ours[:2000], true[:2000]) == pytest.approx(exact % 1, abs=0.15)


def test_layout_error_moves_the_real_pairs_and_not_the_declared():
    exact = small(nodes=40, speakers=0)
    scene = small(nodes=40, speakers=0, layout_error=0.02, heading_error_deg=5)
    assert np.array_equal(scene.network.mics_m, exact.mics_m)
    assert (scene.mics_m - exact.mics_m).mean(1)[:, :2].std() == pytest.approx(0.02, rel=0.25)
    turned = (
        np.diff(scene.mics_m, axis=1) @ [1, 1j, 0] / (np.diff(exact.mics_m, axis=1) @ [1, 1j, 0])
    )
    assert np.abs(turned) == pytest.approx(1)
    assert np.angle(turned, deg=True).std() == pytest.approx(5, rel=0.25)


def test_a_gap_is_exact():
    first, second = small(gap=0.4).truth.positions_m
    assert np.linalg.norm(first - second) == pytest.approx(0.4)


@pytest.mark.parametrize("duration_s", [4, 40])
def test_everybody_gets_a_turn_and_is_silent_outside_it(duration_s):
    truth = small(speakers=4, turns=True, overlap_s=0, duration_s=duration_s, nodes=1).truth
    talking = []
    for speaker in truth.speakers:
        dry, inside = speaker.audio.read()[0], np.zeros(duration_s * 16000, bool)
        for start, stop in np.rint(truth.turns[speaker.id] * 16000).astype(int):
            inside[start:stop] = True
        assert np.sum(dry[~inside] ** 2) < 1e-3 * np.sum(dry**2)
        talking.append(dry != 0)
    assert np.sum(talking, axis=0).max() == 1


def test_a_walker_is_heard_from_their_path():
    scene = small(speakers=1, walkers=1, duration_s=8, t60=0)
    (walker,), heard = scene.truth.speakers, audio(scene)
    speeds = np.linalg.norm(np.diff(walker.path[:, 1:], axis=0), axis=1) / np.diff(
        walker.path[:, 0]
    )
    assert np.median(speeds) == pytest.approx(0.5)
    windows = heard.reshape(2, -1, 2000)
    ranges_m = np.linalg.norm(
        walker.positions_m(np.arange(0.5, 64) / 8)[:, None] - scene.mics_m[0], axis=-1
    )
    expected = np.diff(ranges_m).ravel() / 343 * 16000
    errors = np.array([lag(a, b) for a, b in zip(*windows, strict=True)]) - expected
    assert np.ptp(expected) > 3
    assert np.median(np.abs(errors)) < 0.2


def test_a_walker_makes_no_clicks(tmp_path):
    soundfile.write(tmp_path / "tone.wav", np.sin(np.arange(16000) * np.pi / 16) / 2, 16000)
    scene = small(
        speakers=1, walkers=1, duration_s=10, t60=0.2, speech=tmp_path, snr_db=99, nodes=1
    )
    windows = audio(scene)[0, 8000:-8000].reshape(-1, 400) * np.hanning(400)
    spectra = np.abs(np.fft.rfft(windows)) ** 2
    assert spectra[:, 50:].sum(1).max() < 1e-5 * spectra.sum(1).mean()  # Above 2 kHz.


def test_a_layout_gives_the_room_and_the_microphones(layout, tmp_path):
    scene = dalas.simulate(layout=layout, duration_s=1, speakers=3)
    network = dalas.load_network(scene.write(tmp_path / "scene"))
    assert [node.id for node in network.nodes] == ["../tür", "desk"]
    assert [node.audio[0].name for node in network.nodes] == ["n01.wav", "n02.wav"]
    assert network.room == dalas.load_network(layout).room
    positions_m = scene.truth.positions_m
    assert (positions_m >= [-1, -1, 1.1]).all()
    assert (positions_m <= [2, 1, 1.7]).all()


def test_measured_responses_replace_the_room(layout, tmp_path):
    responses = np.zeros((3000, 4))
    responses[[300, 330, 600, 570], range(4)] = 0.5
    soundfile.write(path := tmp_path / "rir.wav", responses, 48000)
    scene = dalas.simulate(layout=layout, rirs=path, at=(0, 0, 1.5), duration_s=1)
    dry = scene.truth.speakers[0].audio.read()[0]
    lags = [lag(dry, heard) for node in (0, 1) for heard in audio(scene, node)]
    assert lags == pytest.approx([100, 110, 200, 190], abs=0.1)
    assert scene.describe()["asked_t60_s"] is None
    soundfile.write(path, responses[:, :3], 48000)
    with pytest.raises(InputError, match="has 3 channels, and the layout has 4"):
        dalas.simulate(layout=layout, rirs=path, at=(0, 0, 1.5))


def test_a_users_voices_are_files_or_subfolders_at_any_rate(tmp_path):
    (tmp_path / "b").mkdir()
    for name, rate, pitch in (
        ("a.FLAC", 44100, 300),
        ("b/1.wav", 8000, 700),
        ("b/2.wav", 16000, 700),
    ):
        soundfile.write(
            tmp_path / name, np.sin(2 * np.pi * pitch * np.arange(rate) / rate) / 9, rate
        )
    (tmp_path / "notes.txt").write_text("not a voice")
    (tmp_path / "._a.wav").write_text("nor this")
    speakers = small(speech=tmp_path).truth.speakers
    assert {np.abs(np.fft.rfft(s.audio.read()[0])).argmax() for s in speakers} == {300, 700}
    with pytest.raises(InputError, match="holds 2 voices, and 3 speakers"):
        small(speech=tmp_path, speakers=3)


def test_the_built_in_voices_are_small():
    clips = list((Path(dalas_sim.__file__).parent / "voices").glob("*.flac"))
    assert len(clips) == 6
    assert sum(clip.stat().st_size for clip in clips) < 1.5e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speaker": 2}, "unknown key 'speaker'; did you mean 'speakers'"),
        ({"nodes": 257}, "nodes = 257: expected int <= 256"),
        ({"t60": 0, "sabine_t60": 0.3}, "t60 cannot be combined with sabine_t60"),
        ({"t60": float("nan")}, "must be finite"),
        ({"room": (600, 600, 400)}, r"room = \[600, 600, 400\]"),
        ({"duration_s": 50000}, "duration_s = 50000"),
        ({"scene": "hall"}, "must be one of meeting, paper, paper-close, paper-distant"),
        ({"at": [(7, 1, 1)]}, "outside the room"),
        ({"at": [(2.75, 0.5, 1.5)]}, "within 0.05 m of a microphone"),
        ({"at": [(1, 1, 1), (2, 2, 2)], "speakers": 1}, "2 positions for 1 speakers"),
        ({"speaker_height": 170}, "ceiling at 4 m"),
        ({"walkers": 3}, "only 2 speakers"),
        ({"gap": 9}, "do not fit"),
        ({"offset_s": 5}, "less than the scene's 1 s"),
        ({"layout": "x.toml"}, "nodes cannot be combined with layout"),
        ({"rirs": "x.wav"}, "needs a layout"),
        ({"speech": "nowhere"}, "no such folder"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        small(**options)


def test_force_replaces_a_scene_but_not_a_users_layout(tmp_path):
    made = dalas.simulate(nodes=2, duration_s=0.2, t60=0)
    made.write(tmp_path / "scene")
    assert made.write(tmp_path / "scene", force=True).is_file()
    (tmp_path / "network.toml").write_text("# as taped")
    with pytest.raises(InputError, match="not part of an earlier scene"):
        made.write(tmp_path, force=True)
    assert (tmp_path / "network.toml").read_text() == "# as taped"


def test_an_option_under_both_its_names_is_refused():
    with pytest.raises(InputError, match="duration and duration_s are the same"):
        dalas.simulate(duration=1, duration_s=2)
    with pytest.raises(InputError, match="snr and snr_db are the same"):
        dalas.sweep({"scene": {"snr": [0, 10], "snr_db": 20}})
