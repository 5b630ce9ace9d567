"""Streams between real processes, in real time."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import dalas
from dalas_protocol.network_file import network_toml
from tests.support.deployment import deploy
from tests.support.pulse import pulse_audio
from tests.support.rounds import DALAS, assert_found, command
from tests.support.streams import talk
from tests.support.talk import recordings


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return talk(30.0).write(tmp_path_factory.mktemp("live") / "scene")


@contextmanager
def listening(*arguments, **options):
    line = [DALAS, "live", "--json", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, map(json.loads, process.stdout)
        finally:
            process.kill()


def until(events, wanted):
    return next(event for event in events if wanted(event))


def test_ctrl_c_writes_the_usual_result(network, tmp_path):
    with listening(
        network, "--replay", "--out", tmp_path, "--serve", stderr=subprocess.PIPE
    ) as both:
        process, events = both
        assert next(events) == {"event": "start"}
        (first,) = until(events, lambda event: event.get("speaking"))["speaking"]
        until(events, lambda event: event["t_s"] > 3)  # One word is too little for a result.
        process.send_signal(signal.SIGINT)
        *_, last = events
        assert (process.wait(), last["event"]) == (0, "stop")
        assert process.stderr.readline().startswith("Open http://127.0.0.1:")
    result = dalas.load(tmp_path)
    assert result.span_s[1] == pytest.approx(last["t_s"], abs=0.001)
    (speaker,) = (each for each in result.speakers if each.id == first["id"])
    assert np.linalg.norm(np.subtract(speaker.position, first["position"])[:2]) < 0.4
    assert speaker.voice.duration_s == pytest.approx(last["t_s"], abs=0.001)
    assert (tmp_path / "report.html").exists()


def test_a_kill_leaves_a_folder_that_opens_with_all_but_the_last_seconds(network, tmp_path):
    with listening(network, "--replay", "--out", tmp_path) as (_, events):
        last_s = until(events, lambda event: event.get("t_s", 0) > 7)["t_s"]
    result = dalas.load(tmp_path)
    assert result.span_s[1] > last_s - 5
    assert result.speakers[0].voice.duration_s > last_s - 5
    assert result.speakers[0].audio.any()


def test_a_frozen_node_returns_and_the_counted_bytes_are_those_on_the_sockets(tmp_path):
    with deploy(talk(30.0), tmp_path, relayed=True) as nodes:
        options = {"keys": nodes.keys, "separation": "none", "then_round": False}
        with dalas.live(nodes.network, replay=True, **options) as stream:
            until(stream, lambda e: isinstance(e, dalas.Health) and e.nodes[1].state == "listening")
            os.kill(nodes.pids["n02"], signal.SIGSTOP)
            try:
                until(
                    stream, lambda e: isinstance(e, dalas.Health) and e.nodes[1].state == "absent"
                )
            finally:
                os.kill(nodes.pids["n02"], signal.SIGCONT)
            until(stream, lambda e: isinstance(e, dalas.Health) and e.nodes[1].state == "listening")
            before = sum(relay.total for relay in nodes.relays.values())
            start_s = until(stream, lambda e: isinstance(e, dalas.Frame)).t_s
            stop_s = until(stream, lambda e: isinstance(e, dalas.Frame) and e.t_s > start_s + 4).t_s
            on_sockets = sum(relay.total for relay in nodes.relays.values()) - before
    traffic = stream.result.traffic
    frames = sum(flow.frames for flow in traffic.flows)
    counted_per_s = (traffic.ring_bytes + traffic.control_bytes + 38 * frames) / (stop_s + 2)
    assert on_sockets / (stop_s - start_s) == pytest.approx(counted_per_s, rel=0.5)
    assert stream.result.speakers
    assert "Heard" in {flow.kind for flow in traffic.flows}


def test_the_console_listens_and_stops(network, tmp_path):
    script = "stop\nlisten first one\nround\nstop soon\nstop 4\nspeakers\nlisten second\n"
    done = command("console", network, input=script, cwd=tmp_path)
    assert done.returncode == 2
    assert [line.split(": ", 1)[1] for line in done.stderr.splitlines()] == [
        "there is nothing to stop: `listen` comes first",
        "the nodes are listening; `stop` comes before `round`",
        "stop takes a time in seconds or nothing, not 'soon'",
    ]
    assert "s1 starts speaking at" in done.stdout
    assert dalas.load(tmp_path / "first one").span_s[1] == pytest.approx(4, abs=0.3)
    assert dalas.load(tmp_path / "second").speakers == ()


@pytest.mark.soundcard
@pytest.mark.parametrize("keep", [False, True], ids=["alone", "then a round"])
def test_node_processes_find_the_speakers_through_sound_cards(keep, tmp_path):
    scene = talk()
    with pulse_audio(sinks=4, channels=2) as pulse:
        both = zip(scene.network.nodes, pulse.devices, strict=True)
        nodes = tuple(replace(node, audio=None, device=device) for node, device in both)
        path = tmp_path / "network.toml"
        path.write_text(network_toml(replace(scene.network, nodes=nodes), tmp_path))
        options = ["--out", tmp_path / "out", *["--keep", tmp_path / "kept"] * keep]
        with listening(path, *options, env=pulse.env) as (process, events):
            assert next(events) == {"event": "start"}
            pulse.play(np.vstack(recordings(scene.network)), 16_000).wait()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            said = [one for event in events for one in event.get("speaking", ())]
            assert process.wait() == 0
    result = dalas.load(tmp_path / "out")
    assert {one["id"] for one in said} == {speaker.id for speaker in result.speakers}
    assert_found([speaker.position for speaker in result.speakers], scene.truth.positions_m)
    assert all(speaker.audio.any() for speaker in result.speakers)
    assert any("round on the stream's recordings" in note for note in result.notes) == keep
    kept = [soundfile.info(path).duration for path in tmp_path.glob("kept/*.wav")]
    assert kept == pytest.approx([result.span_s[1]] * 4 * keep, abs=2)
