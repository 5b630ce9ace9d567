"""Scenes as meetings are: a table, people who turn and move, clatter, and recorders that fail."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

import dalas
from dalas import InputError
from dalas_coordinator.scene.turns import within
from dalas_protocol.geometry import Room
from dalas_sim.reverberation import measured_t60_s, sabine_box
from dalas_sim.room import power_gains
from dalas_sim.truth_files import read_account
from tests.sim.test_commands import command
from tests.sim.test_scenes import audio, lag, level_db


@pytest.fixture(scope="module")
def hiss(tmp_path_factory):
    """Voices that fill the band and never pause, so that any stretch can be measured."""
    folder = tmp_path_factory.mktemp("hiss")
    for seed in range(2):
        samples = np.random.default_rng(seed).normal(0, 0.1, 160000)
        soundfile.write(folder / f"{seed}.wav", samples, 16000)
    return folder


def dry(**options):
    return dalas.simulate(**{"nodes": 2, "speakers": 1, "t60": 0, "snr_db": 70} | options)


def band_db(samples, low_hz, high_hz):
    spectrum = np.abs(np.fft.rfft(samples))
    hertz = np.fft.rfftfreq(samples.shape[-1], 1 / 16000)
    return level_db(spectrum[..., (hertz >= low_hz) & (hertz < high_hz)])


def expected_lag(point_m, pair_m):
    return np.diff(np.linalg.norm(np.subtract(point_m, pair_m), axis=1))[0] / 343 * 16000


def lag_at(samples, time_s):
    return lag(*samples[:, round(time_s * 16000) - 400 :][:, :800])


@pytest.mark.parametrize("speakers", [4, 12])
def test_people_sit_apart_round_a_table_with_small_recorders_on_it(speakers):
    scene = dalas.simulate(table=True, speakers=speakers, duration_s=0.2, t60=0)
    mics_m, people_m = scene.mics_m, scene.truth.positions_m
    assert mics_m.shape == (5, 2, 3)
    assert np.linalg.norm(np.diff(mics_m, axis=1), axis=2) == pytest.approx(0.12, abs=1e-3)
    assert (mics_m[..., 2] == 0.78).all()
    assert np.abs(mics_m[..., 1] - 3).max() < 0.55
    gaps_m = np.linalg.norm(people_m[:, None, :2] - people_m[:, :2], axis=-1)
    assert np.sort(gaps_m)[:, 1].min() > 0.69
    assert ((people_m[:, 2] >= 1.1) & (people_m[:, 2] <= 1.3)).all()


@pytest.mark.parametrize("moving", [{}, {"sway": 1e-6}], ids=["still", "moving"])
def test_a_mouth_is_quieter_and_duller_from_behind(hiss, moving):
    options = {"nodes": 1, "at": (3, 4, 1.5), "duration_s": 1, "speech": hiss} | moving
    scenes = [dry(**options, facing_deg=heading) for heading in (-90, 90)]
    front, back = (audio(scene) / scene.gain for scene in scenes)
    shadow_db = [band_db(front, *b) - band_db(back, *b) for b in ((200, 300), (3800, 4200))]
    assert shadow_db == pytest.approx([3, 15], abs=0.5)


def test_thinned_echoes_keep_the_rooms_decay_and_level():
    box = sabine_box(Room((7, 5, 2.8), (1.2, 1.2)), 0.4, 343)
    mouth_m, mics_m = np.array([2.1, 1.7, 1.2]), np.array([[3.5, 2.4, 0.8], [5.2, 3.3, 1.1]])
    full = box.responses(mouth_m, mics_m)
    thin = box.mouth_responses(mouth_m, None, mics_m)
    np.testing.assert_allclose(thin[:, :500], full[:, :500], atol=2e-3)
    assert power_gains(thin) == pytest.approx(power_gains(full), rel=0.1)
    assert measured_t60_s(thin) == pytest.approx(measured_t60_s(full), rel=0.1)


def test_someone_who_hardly_moves_sounds_like_someone_still_however_they_are_read():
    options = {"t60": 0.3, "directional": True, "duration_s": 3}
    still, moving = (dry(**options, sway=sway) for sway in (0, 1e-7))
    expected, heard = (scene.image(0, 1).read() / scene.gain for scene in (still, moving))
    assert band_db(heard - expected, 300, 6000) < band_db(expected, 300, 6000) - 22
    part = moving.image(0, 1).read(20001, 20999) / moving.gain
    np.testing.assert_allclose(part, heard[:, 20001:20999], atol=1e-5)


@pytest.mark.parametrize("moves", [{"sway": 0.15}, {"walkers": 1, "directional": True}])
def test_someone_who_sways_or_walks_is_heard_from_their_path(hiss, moves):
    scene = dry(**moves, duration_s=8, speech=hiss)
    times_s, heard = np.arange(0.5, 8, 0.5), audio(scene)
    points_m = scene.truth.speakers[0].positions_m(times_s)
    expected = [expected_lag(point_m, scene.mics_m[0]) for point_m in points_m]
    assert np.ptp(expected) > 1
    assert [lag_at(heard, time_s) for time_s in times_s] == pytest.approx(expected, abs=0.2)


def test_sway_and_head_turns_have_the_sizes_asked_for():
    (motion,) = dry(sway=0.05, head_turn_deg=30, duration_s=0.2).motions
    points_m, headings = motion.poses(np.arange(0, 3000, 0.3))
    assert points_m.std(0) == pytest.approx([0.05, 0.05, 0.05 / 3], rel=0.1)
    assert np.degrees(headings.std()) == pytest.approx(30, rel=0.1)


def test_a_walker_keeps_clear_of_the_table_and_faces_their_way():
    scene = dalas.simulate("meeting", walkers=1, sway=0, head_turn_deg=0, t60=0, duration_s=10)
    points_m, headings = scene.motions[0].poses(np.array([1, 1.1, 9, 9.1]))
    steps = np.diff(points_m, axis=0)[::2] @ [1, 1j, 0]
    assert steps == pytest.approx(0.05 * np.exp(1j * headings[::2]))
    off_m = np.abs(scene.truth.speakers[0].path[:, 1:3] - [3.5, 2.5])
    assert (off_m > [1.2, 0.55]).any(1).all()


def test_a_seat_is_changed_in_silence(hiss):
    scene = dry(speakers=2, seat_changes=1, table=True, duration_s=16, speech=hiss)
    (mover,) = (talker for talker in scene.truth.speakers if talker.path is not None)
    turns = scene.truth.turns[mover.id]
    seats_m = mover.path[within(turns, mover.path[:, 0]), 1:].round(6)
    assert len(np.unique(seats_m, axis=0)) == 2
    assert np.linalg.norm(seats_m[0] - seats_m[-1]) > 0.69
    for time_s, seat_m in zip(turns[[0, -1]].mean(1), seats_m[[0, -1]], strict=True):
        expected = expected_lag(seat_m, scene.mics_m[0])
        assert lag_at(audio(scene), time_s) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("kind", "centroid_hz"),
    [
        ("typing", (1500, 5000)),
        ("dishes", (2500, 7000)),
        ("knocks", (100, 900)),
        ("coughs", (500, 2000)),
    ],
)
def test_a_noise_sounds_when_where_and_as_loud_as_the_truth_says(hiss, kind, centroid_hz):
    scene = dry(noises=kind, noise_db=-6, noise_share=0.4, duration_s=8, speech=hiss, nodes=4)
    (noise,) = scene.truth.noises
    speech = np.array([scene.image(0, node).read() for node in range(4)])
    rest = np.array([audio(scene, node) for node in range(4)]) - speech
    sounding = within(noise.times_s + np.array([0, 0.03]), np.arange(128000) / 16000)
    assert noise.kind == kind
    assert 0.2 < sounding.mean() < 0.42
    assert np.sum(rest[..., ~sounding] ** 2) < 1e-3 * np.sum(rest**2)
    assert level_db(rest) - level_db(speech) == pytest.approx(-6 + 10 * np.log10(0.4), abs=1)
    assert lag(*rest[0]) == pytest.approx(expected_lag(noise.position, scene.mics_m[0]), abs=0.2)
    powers = np.abs(np.fft.rfft(rest[0, 0])) ** 2
    assert centroid_hz[0] < np.average(np.arange(len(powers)) / 8, weights=powers) < centroid_hz[1]


def test_a_users_noises_are_a_file_or_a_folder_of_them(tmp_path):
    with pytest.raises(InputError, match="holds 0 noises"):
        dry(noise_files=tmp_path)
    for name in ("kettle.wav", "printer.flac"):
        soundfile.write(tmp_path / name, np.sin(np.arange(44100) * 2 * np.pi / 44.1) / 2, 44100)
    scene = dry(noise_files=tmp_path, speakers=0, duration_s=1)
    assert [noise.kind for noise in scene.truth.noises] == ["kettle", "printer"]
    assert np.abs(np.fft.rfft(audio(scene)[0])).argmax() == 1000
    assert len(dry(noise_files=tmp_path / "kettle.wav", duration_s=1).truth.noises) == 1


def test_mismatch_has_the_size_asked_for(hiss):
    options = {"nodes": 40, "duration_s": 0.5, "speech": hiss}
    scenes = dry(**options), dry(**options, phase_mismatch_deg=10, gain_mismatch_db=1)
    ideal, real = (np.fft.rfft([audio(s, n) * np.hanning(8000) for n in range(40)]) for s in scenes)
    near = slice(496, 505)  # 1 kHz.
    filters = (real * ideal.conj())[..., near].sum(-1) / (np.abs(ideal[..., near]) ** 2).sum(-1)
    ratios = filters[:, 1] / filters[:, 0]
    assert np.angle(ratios, deg=True).std() == pytest.approx(10, rel=0.25)
    assert (20 * np.log10(np.abs(ratios))).std() == pytest.approx(1, rel=0.25)


def test_lost_stretches_are_cut_out_where_the_truth_says():
    options = {"rates_hz": 48000, "offset_s": 1}
    whole, scene = dry(**options), dry(**options, dropout_nodes=1, dropout_s=(0.05, 0.5))
    late = int(np.argmax([clock.offset_s for clock in scene.clocks]))
    assert [fault.node for fault in scene.faults] == [scene.network.nodes[late].id] * 3
    lost = [
        round(scene.clocks[late].to_local(fault.at_s) * 48000)
        + np.arange(round(fault.lost_s * 48e3))
        for fault in scene.faults
    ]
    assert np.array_equal(audio(scene, late), np.delete(audio(whole, late), np.hstack(lost), 1))
    assert np.array_equal(audio(scene, 1 - late), audio(whole, 1 - late))


def test_channels_swap_midway():
    whole, scene = audio(dry(), 1), dry(swapped_nodes=1)
    at = round(scene.faults[0].at_s * 16000)
    assert 0.4 <= at / 64000 <= 0.6
    assert np.array_equal(audio(scene, 1), np.hstack([whole[:, :at], whole[::-1, at:]]))


def test_a_gate_silences_pauses_and_passes_speech():
    whole, scene = audio(dry(snr_db=25), 1), dry(snr_db=25, gated_nodes=1)
    gated = audio(scene, 1)
    assert 0.02 < np.mean(~gated.any(0)) < 0.5
    assert level_db(gated - whole) < level_db(whole) - 20
    assert np.array_equal(scene.network.nodes[1].audio.read(777, 30001), gated[:, 777:30001])


@pytest.mark.parametrize(("kind", "move_m", "turn_deg"), [("moved", 0.3, 0), ("turned", 0, 60)])
def test_a_recorder_is_moved_or_turned_midway(hiss, kind, move_m, turn_deg):
    scene = dry(**{f"{kind}_nodes": 1}, speech=hiss, duration_s=2)
    (fault,) = scene.faults
    pairs_m = np.array([scene.mics_m[1], fault.mics])
    assert np.linalg.norm(np.diff(pairs_m.mean(1), axis=0)) == pytest.approx(move_m, abs=1e-5)
    before, after = np.diff(pairs_m, axis=1)[:, 0] @ [1, 1j, 0]
    assert abs(np.angle(after / before, deg=True)) == pytest.approx(turn_deg, abs=1e-3)
    expected = [expected_lag(scene.truth.positions_m[0], pair_m) for pair_m in pairs_m]
    heard = [lag_at(audio(scene, 1), fault.at_s + shift_s) for shift_s in (-0.05, 0.05)]
    assert heard == pytest.approx(expected, abs=0.15)


def test_the_command_writes_the_noises_paths_and_faults(tmp_path):
    options = "--duration 3 --t60 0 --no-turns --noises typing,coughs --noises knocks --noise -5"
    options += " --dropout-nodes 1 --dropout 0.1 --turned-nodes 1 --facing 0,180"
    printed = command("simulate", "--scene", "meeting", "--out", tmp_path, *options.split())
    for words in ("s4 sits at", "x2 is coughs at", "loses 0.100 s from", "is turned from"):
        assert words in printed
    made = json.loads((tmp_path / "truth/scene.json").read_text())
    assert [fault["kind"] for fault in made["faults"]] == ["dropout"] * 3 + ["turned"]
    truth, expected = (
        read_account(tmp_path, ("truth/truth.json",)),
        dalas.simulate(**made["options"]),
    )
    for ours, theirs in zip(truth.noises, expected.truth.noises, strict=True):
        assert (ours.id, ours.kind, ours.position) == (theirs.id, theirs.kind, theirs.position)
        np.testing.assert_allclose(ours.times_s, theirs.times_s, atol=1e-3)
    np.testing.assert_allclose(truth.speakers[0].path, expected.truth.speakers[0].path, atol=1e-4)


def test_a_sweep_varies_noises_and_faults():
    def told(scene):
        figures = {"noises": len(scene.truth.noises), "faults": len(scene.faults)}
        return dalas.Account(scene.truth.speakers, scene.truth.turns, figures=figures)

    scene = {"scene": "meeting", "duration": 2, "t60": 0, "speakers": 1}
    scene |= {"noises": ["typing", "dishes,knocks"], "swapped_nodes": [0, 1]}
    with ThreadPoolExecutor(2) as threads:
        sweep = dalas.sweep({"scene": scene, "methods": []}, methods={"m": told}, executor=threads)
    rows = [(row["noises"], row["faults"], row["followed"], row["lost"]) for row in sweep.rows]
    assert rows == [(1, 0, 1, 0), (1, 1, 1, 0), (2, 0, 1, 0), (2, 1, 1, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noises": "typing,dish"}, "unknown noise 'dish'; did you mean 'dishes'"),
        ({"noise_files": "nowhere"}, "noise_files = nowhere: no such"),
        ({"table": True, "room": (3, 3, 3)}, "at least 3.6 x 2.3 m"),
        ({"table": True, "gap": 0.3}, "cannot be combined with table"),
        ({"seat_changes": 1, "walkers": 1}, "only 0 speakers sit"),
        ({"seat_changes": 1}, "make the scene longer"),
        ({"gated_nodes": 2, "moved_nodes": 1}, r"gated_nodes \+ moved_nodes = 3: .* only 2"),
        ({"dropout_nodes": 1}, "could lose 6 s"),
        ({"moved_nodes": 1, "node_move": 30}, "outside the room"),
        ({"rirs": "x.wav", "facing_deg": 0}, "directional cannot be combined with rirs"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        dry(**options)
