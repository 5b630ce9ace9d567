"""People who move, rooms that clatter, devices that fail, and how sure the answer is."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import dalas
from dalas_coordinator.scene import census
from tests.support.rounds import scene
from tests.support.talk import SEATS, errors_m, locate, room, statuses

NOISES = ("typing", "dishes", "knocks", "coughs")


def meeting(**options):
    return scene(**{"scene": "meeting", "speakers": 3, "duration_s": 16.0} | options)


@cache
def heard(count="auto", **options):
    made = meeting(**options)
    result = locate(made.network, speakers=count)
    return made, result, dalas.score(result, made)


def test_a_walker_has_one_label_a_path_and_one_voice(tmp_path):
    made = room(at=(), speakers=2, walkers=1, duration_s=12.0, turns=True)
    result = dalas.run(made.network, out=tmp_path)
    score = dalas.score(result, made)
    walker, sitter = (next(s for s in result.speakers if s.id == t.match) for t in score.speakers)
    assert score.count_right
    assert (walker.moves, sitter.moves) == (True, False)
    assert score.speakers[0].followed > 0.9
    assert score.speakers[0].lost < 0.1
    assert len(walker.path) >= 4 * np.diff(walker.turns_s).sum()
    written = {s["id"]: s for s in json.loads((tmp_path / "result.json").read_text())["speakers"]}
    assert written[walker.id]["path"] == walker.path.round(3).tolist()
    assert "path" not in written[sitter.id]


def test_someone_who_changes_seat_in_silence_keeps_their_label():
    _, result, score = heard(speakers=2, seat_changes=1, duration_s=30.0)
    assert score.count_right
    assert score.der < 0.1
    assert sorted(speaker.moves for speaker in result.speakers) == [False, True]


@pytest.mark.parametrize("seed", range(2))
def test_two_who_talk_at_once_from_30_cm_apart_are_two(seed):
    made = room(at=(), speakers=2, gap=0.3, seed=seed)
    assert errors_m(locate(made.network), made.truth.positions_m).max() < 0.1


@pytest.mark.parametrize("kind", NOISES)
def test_a_noise_is_listed_and_is_no_speaker(kind):
    _, _, score = heard(noises=(kind,), noise_db=-5, noise_share=0.3)
    assert score.count_right
    assert score.der < 0.15
    assert score.summary()["noises_found"] == 1


def test_noises_alone_are_nobody():
    result = locate(room(speakers=0, at=(), noises=NOISES, noise_db=0, duration_s=10.0).network)
    assert not result.speakers
    assert result.noises


@pytest.mark.parametrize("count", [3, 2])
def test_a_given_count_takes_no_noise_for_a_speaker_and_loses_no_turn(count):
    made, result, score = heard(count, noises=NOISES[:2], noise_db=-5, noise_share=0.3)
    assert (len(result.speakers), score.extras) == (count, ())
    assert result.noises
    times_s = np.arange(0, 16, 0.01)[:, None]

    def during(turns_s):
        return ((turns_s[:, 0] <= times_s) & (times_s < turns_s[:, 1])).any(axis=1)

    given = during(np.concatenate([speaker.turns_s for speaker in result.speakers]))
    assert min(given[during(own)].mean() for own in made.truth.turns.values()) > 0.85


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"swapped_nodes": 1}, "swapped"),
        ({"turned_nodes": 1, "duration_s": 45.0}, "turned"),
        ({"moved_nodes": 1, "node_move": 0.6, "seed": 1}, "moved"),
        ({"dropout_nodes": 1, "dropouts_each": 1, "dropout_s": 0.8}, "lost"),
        ({"gated_nodes": 1}, "gate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_device_is_named_and_spoils_nothing(fault, words):
    made, result, score = heard(**{"nodes": 6, "duration_s": 24.0} | fault)
    named = {node.id: node.reason for node in result.nodes if node.status != "ok"}
    assert list(named) == [made.faults[0].node]
    assert words in named[made.faults[0].node]
    assert score.count_right
    assert score.der < 0.13


@pytest.mark.parametrize("seed", range(4))
def test_three_sound_pairs_of_3_cm_are_never_rewired(seed):
    made = room(
        nodes=3,
        spacing=0.03,
        at=(),
        sabine_t60=0.5,
        phase_mismatch_deg=3,
        directional=True,
        seed=seed,
    )
    assert not statuses(dalas.check(made.network))


def test_the_uncertainty_covers_the_error_and_is_not_far_above_it():
    ratios = []
    for seed in range(4):
        made = room(at=(), speakers=3, layout_error=0.02, heading_error_deg=2, seed=seed)
        result = locate(made.network)
        claimed_m = {speaker.id: speaker.uncertainty_m for speaker in result.speakers}
        ratios += [
            s.error_m / claimed_m[s.match] for s in dalas.score(result, made).speakers if s.match
        ]
    assert len(ratios) >= 10
    assert np.mean(np.less(ratios, 2)) >= 0.85
    assert np.median(ratios) > 0.25


def test_a_mirror_image_is_ambiguous():
    """The pairs lie on one line across the middle of the room."""
    made = room(speakers=1, at=SEATS[:1])
    mics = [((x - 0.2, 2.5, 1.5), (x + 0.2, 2.5, 1.5)) for x in (1, 2.5, 4)]
    nodes = tuple(dalas.NodeSpec(f"n{n}", own) for n, own in enumerate(mics))
    dry = np.fft.rfft(made.truth.speakers[0].audio.read()[0])
    ranges_m = np.linalg.norm(np.subtract(mics, SEATS[0]), axis=-1)[..., None]
    audio = np.fft.irfft(dry * np.exp(-2j * np.pi * ranges_m / 343 * np.arange(len(dry)) / 4))
    audio += np.random.default_rng(0).normal(0, 0.03 * audio.std(), audio.shape)
    (speaker,) = locate(replace(made.network, nodes=nodes), audio=audio, rate_hz=16_000).speakers
    assert speaker.ambiguous
    assert speaker.uncertainty_m > 0.4
    assert abs(speaker.position[1] - 2.5) == pytest.approx(2.5 - SEATS[0][1], abs=0.15)


def test_a_doubtful_count_has_a_note_and_candidates_and_loses_no_speech(monkeypatch, tmp_path):
    """The bar is put just above the fainter speaker's proof."""
    network, proofs = room(turns=True, duration_s=8.0).network, []
    roles_of = census.roles_of

    def noted(*arguments):
        roles = roles_of(*arguments)
        proofs.extend(group[0].standing for group in roles.speakers)
        return roles

    monkeypatch.setattr(census, "roles_of", noted)
    dalas.check(network)
    bar = 1.01 * min(proofs)
    monkeypatch.setattr(census, "needed_proof", lambda *_: bar)
    result = dalas.run(network, out=tmp_path)
    (speaker,), (candidate,) = result.speakers, result.candidates
    np.testing.assert_allclose(sorted([speaker.position, candidate.position]), SEATS, atol=0.15)
    assert 0.9 < candidate.proof < 1
    assert any("in doubt" in note for note in result.notes)
    assert np.diff(result.unassigned.times_s).sum() > 1
    assert any("nobody's" in note for note in result.notes)
    written = json.loads((tmp_path / "result.json").read_text())
    assert written["candidates"][0].keys() == {"position", "proof"}
    assert written["unassigned"]["audio"] == "unassigned.wav"
    assert (tmp_path / "unassigned.wav").is_file()
