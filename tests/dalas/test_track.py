import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner

from dalas.api.simulate import simulate
from dalas.api.track import track as follow
from dalas.cli.track import track as command


@cache
def scene(**options):
    return simulate(**{"nodes": 8, "sabine_t60": 0.2, "snr_db": 25, "duration_s": 6} | options)


def errors_m(track, talker):
    return np.linalg.norm(track.path[:, 1:3] - talker.positions_m(track.path[:, 0])[:, :2], axis=1)


def assert_one_track_each(result, truth, within_m=0.1):
    errors = np.array(
        [[np.quantile(errors_m(t, s), 0.8) for t in result.tracks] for s in truth.speakers]
    )
    assert sorted(errors.argmin(1)) == list(range(len(result.tracks)))
    assert errors.min(1).max() < within_m


def with_audio(network, index, change):
    nodes = list(network.nodes)
    nodes[index] = replace(nodes[index], audio=change(nodes[index].audio))
    return replace(network, nodes=tuple(nodes))


def test_a_walker_and_a_stander_from_a_little_of_the_audios_bytes():
    made = scene(speakers=2, walkers=1)
    result = follow(made.network)
    assert_one_track_each(result, made.truth)
    assert all(len(track.path) > 4 * 5 for track in result.tracks)
    assert result.traffic.audio_bytes == 0
    assert 0 < result.traffic.ring_bytes < 0.1 * result.traffic.raw_audio_bytes
    assert {node.status for node in result.nodes} == {"ok"}


def test_the_thesis_decoder_follows_a_walker():
    made = scene(speakers=1, walkers=1)
    thesis, default = (follow(made.network, decoder=d) for d in ("thesis", "position"))
    assert_one_track_each(thesis, made.truth)
    assert not np.array_equal(thesis.tracks[0].path, default.tracks[0].path)


def test_turns_on_recorders_that_started_apart():
    made = scene(speakers=3, turns=True, duration_s=20, offset_s=1, nodes=6)
    result = follow(made.network)
    assert_one_track_each(result, made.truth)
    spoken_s = sum(np.diff(turns).sum() for turns in made.truth.turns.values())
    assert sum(track.speech_s for track in result.tracks) == pytest.approx(spoken_s, rel=0.15)


@pytest.mark.parametrize("noise", [{}, {"fan_db": 0}, {"hum_db": 0}])
def test_nobody_is_tracked_where_nobody_speaks(noise):
    assert follow(scene(speakers=0, nodes=6, **noise).network).tracks == ()


@pytest.mark.parametrize("seconds", [0.1, 2])
def test_digital_silence(seconds):
    audio = np.zeros((8, 2, int(16_000 * seconds)))
    network = scene(speakers=1, walkers=1).network
    assert follow(network, audio=audio, rate_hz=16_000).tracks == ()


def test_swapped_channels_are_corrected():
    made = scene(speakers=1, walkers=1)
    result = follow(with_audio(made.network, 2, lambda audio: audio.mixed([[0, 1], [1, 0]])))
    assert_one_track_each(result, made.truth)
    assert [node.status for node in result.nodes] == ["ok", "ok", "corrected"] + ["ok"] * 5


@pytest.mark.parametrize("wiring", [[[1, 0], [0, -1]], [[0, 1], [-1, 0]]])
def test_reversed_polarity_in_a_wide_pair_is_corrected(wiring):
    network = scene(speakers=1, walkers=1).network
    result = follow(with_audio(network, 2, lambda audio: audio.mixed(wiring)))
    assert result.tracks[0].path == pytest.approx(follow(network).tracks[0].path, abs=0.02)
    assert [node.status for node in result.nodes] == ["ok", "ok", "corrected"] + ["ok"] * 5
    assert "reversed polarity" in result.nodes[2].reason
    assert ("swapped" in result.nodes[2].reason) == (wiring[0][0] == 0)


def test_left_taken_for_right_throughout_is_corrected():
    made = scene(speakers=2, walkers=1)
    audio = [node.audio.read()[::-1] for node in made.network.nodes]
    result = follow(made.network, audio=audio, rate_hz=16_000)
    assert_one_track_each(result, made.truth)
    assert {node.reason for node in result.nodes} == {"its channels were swapped"}


def test_a_misplaced_node_is_not_taken_for_a_reversed_one():
    made = scene(speakers=1, walkers=1)
    nodes = list(made.network.nodes)
    nodes[2] = replace(nodes[2], mics_m=tuple(map(tuple, np.add(nodes[2].mics_m, [0, 1.5, 0]))))
    result = follow(replace(made.network, nodes=tuple(nodes)))
    assert_one_track_each(result, made.truth)
    assert not any("polarity" in node.reason for node in result.nodes)


def test_losses_change_nothing_and_a_dead_node_is_as_if_absent():
    network = scene(speakers=1, walkers=1).network
    lossy = follow(network, radio={"loss": 0.1, "deaths": {network.nodes[0].id: 0.01}})
    without = follow(replace(network, nodes=network.nodes[1:]))
    assert lossy.nodes[0].status == "dropped"
    assert np.array_equal(lossy.tracks[0].path, without.tracks[0].path)


def test_a_window_keeps_network_time_and_a_count_joins_people():
    made = scene(speakers=2, walkers=1)
    result = follow(made.network, from_s=2, to_s=5, speakers=1)
    (track,) = result.tracks
    assert 2 <= track.path[0, 0] < track.path[-1, 0] <= 5
    assert np.median(np.min([errors_m(track, each) for each in made.truth.speakers], 0)) < 0.05
    assert any("2 speakers stood out" in note and "joined" in note for note in result.notes)


def test_the_command_over_processes_writes_what_one_process_finds(tmp_path):
    path = scene(speakers=1, walkers=1, nodes=4).write(tmp_path / "scene")
    printed = CliRunner().invoke(command, [str(path), "--out", str(tmp_path / "out")])
    assert "1 track" in printed.output
    (written,) = json.loads((tmp_path / "out/tracks.json").read_text())["tracks"]
    (found,) = follow(path).tracks
    assert (written["id"], written["path"]) == ("s1", found.path.round(3).tolist())
    rows = [line.split() for line in (tmp_path / "out/speakers.rttm").read_text().splitlines()]
    assert {row[7] for row in rows} == {"s1"}
    assert sum(float(row[4]) for row in rows) == pytest.approx(found.speech_s, abs=0.01)


@pytest.mark.soak
def test_identities_last_through_a_long_meeting():
    made = scene(speakers=4, turns=True, duration_s=900, sabine_t60=0.35, fan_db=-10)
    assert_one_track_each(follow(made.network), made.truth)
