"""Streams on a virtual clock: what they say, what they write, and what they survive."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
import soundfile

import dalas
from dalas_coordinator.live.folder import LiveFolder
from dalas_protocol.in_process import Medium
from dalas_protocol.post import LEAD_S
from tests.support.rounds import assert_found, scene
from tests.support.streams import SEATS, listen, talk
from tests.support.talk import playing, recordings


@cache
def clean():
    return listen(talk().network, 8)


def test_events_say_who_speaks_and_where_under_ids_that_last():
    heard, truth = clean(), talk().truth
    assert heard.events[0] == dalas.Start()
    assert heard.events[-1] == dalas.Stop(8)
    times_s = [0, *(frame.t_s for frame in heard.of(dalas.Frame))]
    assert 0 < np.diff(times_s).min() <= np.diff(times_s).max() < 0.25
    assert 7.75 < times_s[-1] <= 8
    assert list(heard.places_m()) == [speaker.id for speaker in heard.result.speakers]
    assert_found(list(heard.places_m().values()), truth.positions_m)
    assert_found([speaker.position for speaker in heard.result.speakers], truth.positions_m)
    assert dalas.score(heard.result, talk()).der < 0.15
    for frame in heard.of(dalas.Frame):
        for one in frame.speaking:
            turns_s = truth.turns[one.id] + [-0.3, 0.8]
            assert frame.t_s > 7.7 or any(a < frame.t_s < b for a, b in turns_s), frame


def test_a_stream_without_voices_sends_under_four_percent_of_the_raw_audio():
    traffic = clean().result.traffic
    assert traffic.audio_bytes == 0
    assert 0 < traffic.ring_bytes < traffic.control_bytes
    assert traffic.ring_bytes + traffic.control_bytes < 0.04 * traffic.raw_audio_bytes


@pytest.mark.parametrize("sizes", [(64,), (4000,), (1, 997, 160, 2048, 33)], ids=str)
def test_events_do_not_depend_on_how_the_sound_is_cut_into_blocks(sizes):
    ids = [node.id for node in talk().network.nodes]
    cards = {i: {"sizes": sizes[n:] + sizes[:n]} for n, i in enumerate(ids)}
    assert listen(talk().network, 8, cards).events == clean().events


def test_lost_samples_are_counted_and_keep_time_right():
    cards = {i: {"overruns_s": [(1.0, 1.3), (2.0, 2.1)]} for i in ("n01", "n02", "n03")}
    heard = listen(talk().network, 8, cards)
    node = heard.health("n01")
    assert (node.state, node.overruns, node.gaps) == ("listening", 2, 2)
    assert node.lost_s == pytest.approx(0.4, abs=0.04)
    assert "2 gap(s)" in heard.result.nodes[0].reason
    # Had the gaps been closed up, every later turn would be 0.4 s early.
    for ours, theirs in zip(heard.result.speakers, clean().result.speakers, strict=True):
        assert ours.turns_s[-1][1] == pytest.approx(theirs.turns_s[-1][1], abs=0.1)


def test_a_card_that_drifts_or_hides_a_delay_is_brought_into_step():
    cards = {"n01": {"drift_ppm": 3000}, "n02": {"late_s": 0.15}}
    heard = listen(talk().network, 48, cards)
    assert heard.health("n01").drift_ppm == pytest.approx(3000, abs=30)
    assert heard.health("n03").drift_ppm == pytest.approx(0, abs=1)
    assert heard.late_s == pytest.approx({"n01": 0, "n02": 0.15, "n03": 0, "n04": 0}, abs=0.02)
    assert_found(list(heard.places_m().values()), talk().truth.positions_m)


def test_a_card_that_is_unplugged_and_a_node_that_restarts_come_back():
    cards = {"n01": {"unplugged_s": [(1, 3.5)]}}
    heard = listen(talk().network, 8, cards, restarts=[(4, "n02")])
    assert heard.health("n01", 2.7).state == "silent"
    assert heard.health("n01", 2.7).reason == "its sound card is gone"
    assert {node.state for node in heard.of(dalas.Health)[-1].nodes} == {"listening"}
    assert heard.result.nodes[0].status == "degraded"
    assert_found(list(heard.places_m().values()), talk().truth.positions_m, 0.25)


def test_a_node_that_cannot_keep_up_says_so_and_sheds_work():
    ticks = iter(np.arange(0, 1e4, 0.06))

    def slow(machine):
        machine.streams.timer = lambda: next(ticks)

    heard = listen(talk().network, 8, tamper={"n03": slow})
    node = heard.health("n03")
    assert (node.state, node.reason) == ("slow", "cannot keep up, and leaves out work")
    sent = {f.sender: f.bytes for f in heard.result.traffic.flows if f.kind == "Report"}
    assert sent["n03"] < 0.7 * sent["n01"]
    assert_found(list(heard.places_m().values()), talk().truth.positions_m, 0.25)


@pytest.mark.parametrize(("separation", "sir_db"), [("local", 22), ("cooperative", 38)])
def test_the_voices_are_separated_without_seams(separation, sir_db):
    score = dalas.score(listen(talk().network, 8, separation=separation).result, talk())
    for speaker in score.speakers:
        assert speaker.sdr_out_db > speaker.sdr_in_db + 5
        assert speaker.sir_out_db > sir_db
        assert speaker.lost < 0.03


def test_no_node_sends_more_than_it_shares():
    shares = {"n01": "none", "n02": "voices", "n03": "audio", "n04": "none"}
    heard = listen(talk().network, 5, shares=shares, separation="cooperative")
    sent = {(f.sender, f.kind) for f in heard.result.traffic.flows if f.category == "audio"}
    assert ("n03", "Extracted") in sent
    assert sent <= {("n02", "Extracted"), ("n03", "Extracted"), ("n03", "Loan")}

    heard = listen(talk().network, 5, shares=dict.fromkeys(shares, "none"), separation="local")
    assert heard.result.traffic.audio_bytes == 0
    assert [speaker.voice for speaker in heard.result.speakers] == [None, None]
    (note,) = heard.of(dalas.Note)
    assert note.text.endswith("no node that is listening shares voices.")


def test_the_folder_opens_at_every_moment_and_is_never_far_behind(tmp_path):
    out, seen = tmp_path / "out", []

    def look(event):
        if isinstance(event, dalas.Health) and event.t_s > 0.5:
            result = dalas.load(out)
            assert result.span_s[1] > event.t_s - 3
            assert all(s.voice.duration_s > event.t_s - 3.5 for s in result.speakers)
            seen.append(len(result.speakers))
            if event.t_s > 7 and not (tmp_path / "killed").exists():
                shutil.copytree(out, tmp_path / "killed")

    result = listen(talk().network, 8, out=out, tell=look, separation="local").result
    assert seen == sorted(seen)
    assert set(seen) == {0, 1, 2}
    stored = dalas.load(out)
    assert stored.notes == ()
    assert [s.voice.length for s in stored.speakers] == [8 * 16_000] * 2
    np.testing.assert_allclose(stored.speakers[0].audio, result.speakers[0].audio, atol=1e-4)
    assert stored.psi.sum() == pytest.approx(1)

    assert "had not been stopped" in dalas.load(tmp_path / "killed").notes[-1]
    dalas.edit(tmp_path / "killed", names={"s1": "Ana"}, out=tmp_path / "named")
    for folder in (out, tmp_path / "killed"):
        dalas.run(talk().network, out=folder, force=True, report=False, to_s=2)


def test_two_ids_that_prove_to_be_one_leave_one_voice_and_a_folder_that_always_opens(
    tmp_path, monkeypatch
):
    folder, result = LiveFolder(tmp_path), clean().result
    folder.grow({"s1": np.full(100, 0.25), "s2": np.full(100, 0.5)}, 0, 100)
    folder.write(result)
    put = folder._put
    monkeypatch.setattr(folder, "_put", lambda *both: (put(*both), dalas.load(tmp_path)))
    folder.merge("s2", "s1")
    first, second = result.speakers
    later = first, dalas.Speaker(**vars(second) | {"id": "s3"})
    folder.write(dalas.Result(**vars(result) | {"speakers": later}))
    folder.grow({}, 0, 150)
    folder.close()
    assert sorted(path.name for path in tmp_path.glob("*.wav")) == ["s1.wav"]
    voice = soundfile.read(tmp_path / "s1.wav")[0]
    np.testing.assert_allclose(voice, [0.75] * 100 + [0] * 50, atol=1e-4)


def test_a_replay_ends_with_the_usual_round_under_the_streams_ids(tmp_path):
    swapped = talk(at=SEATS[::-1])  # A round numbers people by position, and a stream as they come.
    with dalas.live(swapped.network, replay=True, paced=False, out=tmp_path / "out") as stream:
        first = next(e for e in stream if isinstance(e, dalas.Frame) and e.speaking).speaking[0]
        assert isinstance(list(stream)[-1], dalas.Stop)
    usual = dalas.run(swapped.network)
    assert [s.position for s in stream.result.speakers] == [s.position for s in usual.speakers][
        ::-1
    ]
    assert first.id == stream.result.speakers[0].id == "s1"
    assert np.linalg.norm(np.subtract(first.position, SEATS[1])[:2]) < 0.3
    assert stream.result.traffic.audio_bytes > usual.traffic.audio_bytes
    assert json.loads((tmp_path / "out/result.json").read_text())["speakers"][0]["id"] == "s1"
    assert (tmp_path / "out/report.html").exists()


def test_the_round_keeps_the_streams_ids_when_every_node_came_late(tmp_path):
    class Late(Medium):
        def alive(self, node_id, now_s):
            return self is medium or now_s > LEAD_S + 2  # A stream has its own copy.

    def keep(machine):
        machine._recorder.keep = tmp_path

    medium, network = Late(), talk().network
    heard = listen(network, 9, medium=medium, tamper={node.id: keep for node in network.nodes})
    assert heard.result.notes[-1].endswith("about 2 s into the stream.")
    places_m = heard.places_m()
    assert [speaker.id for speaker in heard.result.speakers] == sorted(places_m) == ["s1", "s2"]
    for speaker in heard.result.speakers:
        assert np.linalg.norm((speaker.position - places_m[speaker.id])[:2]) < 0.3


def test_no_round_follows_if_every_recording_was_broken_by_a_restart(tmp_path):
    def keep(machine):
        machine._recorder.keep = tmp_path

    ids = [node.id for node in talk().network.nodes]
    restarts = [(2, node_id) for node_id in ids]
    heard = listen(talk().network, 5, tamper=dict.fromkeys(ids, keep), restarts=restarts)
    assert len(list(tmp_path.glob("*_002.wav"))) == 4
    assert list(heard.result.timings_s) == ["listening"]


def test_a_note_says_when_separation_falls_too_far_behind(monkeypatch):
    monkeypatch.setattr("dalas_coordinator.live.voices._LONGEST_S", 1.5)
    (note,) = listen(talk().network, 5, separation="local").of(dalas.Note)
    assert note.text.endswith("separation fell too far behind.")


def test_a_loop_that_fails_leaves_the_streams_result(tmp_path):
    stream = dalas.live(talk().network, replay=True, out=tmp_path / "out", separation="none")
    with pytest.raises(KeyboardInterrupt), stream:  # noqa: PT012
        assert next(stream) == dalas.Start()
        raise KeyboardInterrupt
    assert 0 <= dalas.load(tmp_path / "out").span_s[1] == stream.result.span_s[1] < 8


def test_one_array_gives_bearings_and_files_alone_give_ids():
    puck = scene(nodes=1, mics=6, table=True, speakers=2, turns=True, duration_s=8.0, t60=0.3)
    stream = dalas.live(puck.network, replay=True, paced=False, then_round=False, separation="none")
    heard = [one for e in stream if isinstance(e, dalas.Frame) for one in e.speaking]
    assert {one.position for one in heard} == {None}
    assert None not in {one.azimuth_deg for one in heard}
    assert max(s.error_deg for s in dalas.score(stream.result, puck).speakers) < 10

    audio = list(recordings(talk().network))
    result = dalas.live(audio=audio, rate_hz=16_000, replay=True, paced=False, then_round=False)
    assert isinstance(list(result)[-1], dalas.Stop)
    assert dalas.score(result.result, talk()).der < 0.25


def test_noise_and_silence_are_nobody():
    noise = np.random.default_rng(0).normal(0, 0.01, recordings(talk().network).shape)
    for audio in (noise, 0 * noise):
        heard = listen(playing(talk().network, audio), 6)
        assert (heard.places_m(), heard.result.speakers) == ({}, ())
    assert heard.health("n01").reason == "its sound is digital silence"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "has a recording and no `device`.*--replay"),
        ({"replay": True, "preset": "paper"}, "needs the whole recording"),
        ({"replay": True, "speakers": 2}, "counts the speakers as they come"),
        ({"replay": True, "from_s": 1}, "starts at time zero"),
        ({"replay": True, "keep": "kept"}, "--keep is for sound cards"),
    ],
)
def test_what_a_stream_cannot_do_is_refused_and_replaces_nothing(options, message, tmp_path):
    dalas.run(talk().network, out=tmp_path, to_s=1, report=False)
    before = (tmp_path / "result.json").read_bytes()
    with pytest.raises(dalas.InputError, match=message):
        dalas.live(talk().network, out=tmp_path, force=True, **options)
    assert (tmp_path / "result.json").read_bytes() == before


def test_devices_of_one_microphone_are_refused():
    audio = list(recordings(talk().network)[:, :1])
    with pytest.raises(dalas.InputError, match="two or more microphones"):
        dalas.live(audio=audio, rate_hz=16_000, replay=True)
