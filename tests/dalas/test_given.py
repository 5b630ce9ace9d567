"""Separation from given positions or given turns."""

import json
from functools import cache

import numpy as np
import pytest

import dalas
from dalas_coordinator.output.rttm import read_rttm
from dalas_coordinator.scene.turns import seconds, within
from dalas_dsp.signals import ArraySignal
from tests.support.rounds import command, scene, small_scene

RTTM = (
    "SPEAKER talk 1 0.5 2.0 <NA> <NA> Zoë <NA> <NA>\n"
    "SPEAKER talk 1 3.0 1.5 <NA> <NA> Bo <NA> <NA>\n"
    "SPEAKER talk 1 5.0 1.0 <NA> <NA> Zoë <NA> <NA>\n"
)
TURNS = {"Zoë": ((0.5, 2.5), (5.0, 6.0)), "Bo": ((3.0, 4.5),)}


def talk():
    return scene(nodes=5, speakers=2, duration_s=8.0, room=(4, 4, 3), t60=0.15, turns=True, seed=1)


@cache
def found():
    """The small scene's speakers as the estimator has them."""
    return dalas.run(small_scene().network).speakers


def likeness(speaker, other):
    return np.corrcoef(speaker.audio, other.audio)[0, 1]


def level(voice, turns_s):
    sound = voice.read()[0]
    return np.sqrt(np.mean(sound[within(turns_s, np.arange(len(sound)) / 16_000)] ** 2))


def test_rough_positions_give_their_speakers_in_their_order():
    first, second = found()
    taped = [np.add(second.position[:2], 0.15), np.add(first.position, [-0.2, 0.1, 0])]
    one, two = dalas.run(small_scene().network, positions=taped).speakers
    assert (one.id, one.position, two.id, two.position) == (
        "s1",
        (*taped[0], 1.5),
        "s2",
        (*taped[1],),
    )
    assert min(likeness(one, second), likeness(two, first)) > 0.98
    assert one.uncertainty_m == pytest.approx(0.21, abs=0.02)


def test_someone_who_is_not_given_is_cancelled_and_kept_as_nobodys():
    wanted, other = found()
    result = dalas.run(small_scene().network, positions={"Ana": wanted.position})
    (ana,) = result.speakers
    assert ana.name == "Ana"
    assert likeness(ana, wanted) > 0.98
    assert np.corrcoef(result.unassigned.voice.read()[0], other.audio)[0, 1] > 0.95


def test_a_position_finds_someone_whom_the_estimator_missed(monkeypatch):
    expected = found()
    monkeypatch.setattr("dalas_coordinator.scene.pipeline.proposals", lambda *_: [])
    assert not dalas.run(small_scene().network).speakers
    result = dalas.run(small_scene().network, positions=[each.position for each in expected])
    assert min(map(likeness, result.speakers, expected)) > 0.95
    assert all(speaker.turns_s for speaker in result.speakers)


def test_an_empty_seat_has_no_turn_and_its_result_opens(tmp_path):
    places = [found()[0].position, (0.8, 3.2), found()[1].position]
    result = dalas.run(small_scene().network, positions=places, out=tmp_path / "out")
    assert "s2 has no turn: none was heard at that position." in result.notes
    assert [bool(s.turns_s) for s in dalas.load(tmp_path / "out").speakers] == [True, False, True]


def test_the_papers_method_masks_at_the_given_positions():
    paper = scene(seed=2).network
    expected = dalas.run(paper, preset="paper", speakers=2).speakers[::-1]
    result = dalas.run(paper, preset="paper", positions=[each.position for each in expected])
    assert all(each.audio.any() for each in expected)
    for ours, theirs in zip(result.speakers, expected, strict=True):
        np.testing.assert_array_equal(ours.audio, theirs.audio)


@pytest.mark.parametrize("placed", [False, True], ids=["turns", "and positions"])
def test_given_turns_give_each_label_its_own_voice(placed):
    truth = talk().truth
    turns = {f"P{talker.id}": truth.turns[talker.id] for talker in truth.speakers}
    positions = {f"P{t.id}": t.position for t in truth.speakers} if placed else None
    result = dalas.run(talk().network, turns=turns, positions=positions)
    assert {speaker.name for speaker in result.speakers} == turns.keys()
    for speaker in result.speakers:
        (talker,) = (each for each in truth.speakers if speaker.name == f"P{each.id}")
        np.testing.assert_allclose(speaker.turns_s, turns[speaker.name])
        np.testing.assert_allclose(speaker.position[:2], talker.position[:2], atol=0.1)
    assert dalas.score(result, talk()).summary()["sdr_gain_db"] > 3
    assert not result.unassigned.times_s


def test_two_labels_may_share_a_seat_and_one_may_have_two():
    usual = dalas.run(talk().network).speakers
    (start_s, stop_s), *later = (turns_s := max((s.turns_s for s in usual), key=seconds))
    middle_s = (start_s + stop_s) / 2
    split = {"a": [(start_s, middle_s - 0.5)], "b": [(middle_s + 0.5, stop_s), *later]}
    a, b = dalas.run(talk().network, turns=split).speakers
    assert a.position == b.position == next(s.position for s in usual if s.turns_s == turns_s)
    assert level(a.voice, b.turns_s) == level(b.voice, a.turns_s) == 0
    assert min(level(a.voice, a.turns_s), level(b.voice, b.turns_s)) > 0.02

    (both,) = dalas.run(talk().network, turns={"a": usual[0].turns_s + usual[1].turns_s}).speakers
    assert both.moves
    for speaker in usual:
        assert likeness(both, speaker) > 0.4


def test_labels_who_always_speak_at_once_get_a_voice_each():
    result = dalas.run(small_scene().network, turns={"a": [(0, 2)], "b": [(0, 2)]})
    matches = [[likeness(ours, theirs) > 0.95 for ours in result.speakers] for theirs in found()]
    assert np.sum(matches, axis=0).tolist() == np.sum(matches, axis=1).tolist() == [1, 1]


def test_turns_in_which_no_source_is_found_still_get_their_sound(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, (1, 2, 48_000))
    options = {"audio": noise, "rate_hz": 16_000, "out": tmp_path / "out"}
    (speaker,) = dalas.run(turns={"s7": [(1, 2)]}, **options).speakers
    assert (speaker.id, speaker.name, speaker.position) == ("s7", None, None)
    assert level(speaker.voice, [(0, 0.5)]) == 0 < level(speaker.voice, [(1, 2)])
    assert dalas.load(tmp_path / "out").speakers[0].turns_s == ((1, 2),)


def test_the_command_takes_positions_and_then_the_rttm_that_it_wrote(tmp_path):
    network, (first, second) = talk().write(tmp_path / "scene"), talk().truth.positions_m
    at = ["--at", "Ana Lee=({}, {})".format(*second), "--at", "{},{},{}".format(*first)]
    options = ["--in-process", "--no-report", "--json"]
    one = command("run", network, *at, "--out", tmp_path / "one", *options)
    rttm = tmp_path / "one/speakers.rttm"
    two = command("run", network, "--rttm", rttm, "--out", tmp_path / "two", *options[1:])
    for done, name in ((one, "Ana Lee"), (two, "Ana_Lee")):
        speakers = {s["id"]: s for s in json.loads(done.stdout)["speakers"]}
        assert (speakers["s1"]["name"], speakers["s2"]["name"]) == (name, None)
        np.testing.assert_allclose(speakers["s2"]["position"], first, atol=0.1)
    assert (tmp_path / "two/speakers.rttm").read_text() == rttm.read_text()
    wrong = command("run", network, "--at", "1,5;2,5", "--out", tmp_path / "three")
    assert (wrong.returncode, "must be X,Y or X,Y,Z" in wrong.stderr) == (2, True)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + RTTM.replace("\n", "\r\n"),
        RTTM.replace(" ", "\t").replace("\n", "\t\n\n"),
        ";; by ear\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown Bo <NA>\n"
        + RTTM.replace("> <NA>\n", ">\n"),
        "".join(reversed(RTTM.replace("SPEAKER", "  speaker").splitlines(keepends=True))),
        RTTM.replace(" <NA> <NA>\n", " 0.93 NA\n").replace("0.5", ".5").strip(),
        RTTM.replace("ë", "e\u0308", 1),
        RTTM + "SPEAKER other 1 0 9 <NA> <NA> Cy <NA> <NA>",
    ],
)
def test_an_rttm_is_read_however_it_was_saved(text, tmp_path):
    (path := tmp_path / "a.rttm").write_bytes(text.encode())
    assert read_rttm(path, "talk") == TURNS


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "has 0 speakers"),
        (RTTM.encode("utf-16"), "save it as UTF-8"),
        (RTTM.replace("Bo <NA> <NA>", "Bo Ek <NA>"), "line 2 must be .* none within a label"),
        (RTTM.replace("3.0", "3,0"), "line 2 must have a start .* seconds such as 1.25"),
        (RTTM.replace("Bo", "zoë"), "'Zoë' and 'zoë' are one name"),
        (RTTM.replace("Bo", "<NA>"), "'<NA>' cannot be a name"),
        (RTTM.replace("talk", "b", 1), "2 recordings, .* the setting recording_id"),
        (RTTM, "Zoë is given a turn from 5 s, but the recordings end at 2.00 s"),
    ],
)
def test_an_rttm_that_cannot_be_used_is_refused_with_the_cause(content, complaint, tmp_path):
    (path := tmp_path / "a.rttm").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    with pytest.raises(dalas.InputError, match=complaint):
        dalas.run(small_scene().network, turns=path)


def test_a_window_cuts_the_turns():
    result = dalas.run(small_scene().network, turns=TURNS, to_s=2)
    assert [speaker.turns_s for speaker in result.speakers] == [((0.5, 2.0),), ()]
    assert "Bo has no turn: none was given within the window." in result.notes


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"positions": [1.0, 2.0]}, "position of s1 must be x, y or x, y, z"),
        ({"positions": [(1, np.nan)]}, "position of s1 must be"),
        ({"positions": []}, "has 0 speakers"),
        (
            {"positions": {"Ana": (150, 200)}},
            "Ana is outside the room: x = 150 must be from 0 to 4",
        ),
        ({"positions": [(1, 1), (1, 1)]}, "s1 and s2 are given positions under 0.1 m apart"),
        ({"positions": [(1, 1)], "speakers": 2}, "speakers = 2, but 1 are given"),
        ({"positions": [(1, 1), (2, 2)], "turns": TURNS}, "each position needs the name"),
        ({"turns": {"a": [(2, 1)]}}, "turns of a must be .* rising seconds"),
        ({"turns": [(0, 1)]}, "must be an RTTM file, or map each name"),
        ({"turns": "missing.rttm"}, "missing.rttm: cannot be read"),
        ({"turns": TURNS, "preset": "paper"}, "takes no turns"),
    ],
)
def test_bad_positions_and_turns_are_named(options, complaint):
    with pytest.raises(dalas.InputError, match=complaint):
        dalas.run(small_scene().network, **options)


def test_positions_need_a_layout_that_can_fix_them():
    sound = np.random.default_rng(0).normal(0, 0.01, (3, 16_000))
    with pytest.raises(dalas.InputError, match="places of all microphones"):
        dalas.run(audio=[sound], rate_hz=16_000, positions=[(1, 1)])
    mics = (1, 1, 1), (1.1, 1, 1), (1, 1.1, 1)
    puck = dalas.Network(None, (dalas.NodeSpec("puck", mics, ArraySignal(sound, 16_000)),))
    with pytest.raises(dalas.InputError, match="directions and not positions"):
        dalas.run(puck, positions=[(1, 2)])
