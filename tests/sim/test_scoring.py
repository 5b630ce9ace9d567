import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from pystoi import stoi
from rich.console import Console

import dalas
from dalas import InputError
from dalas.api.figures import known_people
from dalas_coordinator.output.report.people import cast_of
from dalas_coordinator.output.result_files import write_result
from dalas_dsp.signals import ArraySignal
from dalas_protocol.clock import Clock
from dalas_sim.diarization import diarization_error
from dalas_sim.quality import References
from dalas_sim.recorders import Reclocked
from dalas_sim.score_table import score_table
from dalas_sim.scoring import Scorer
from dalas_sim.truth import Account, Noise, Talker
from tests.support.outcomes import made_result


@pytest.fixture(scope="module")
def scene():
    return dalas.simulate(nodes=4)


@pytest.fixture(scope="module")
def judge(scene):
    """Scores a signal as the voice of the first speaker."""
    scorer = Scorer(scene.truth)

    def judge(voice):
        voice = ArraySignal(voice, 16000) if isinstance(voice, np.ndarray) else voice
        return scorer.score(Account((replace(scene.truth.speakers[0], audio=voice),)))

    return judge


@pytest.fixture(scope="module")
def images(scene):
    """Both speakers at one microphone, at one energy."""
    images = np.array([scene.image(speaker, 1).read()[0] for speaker in (0, 1)])
    return images / np.linalg.norm(images, axis=1, keepdims=True)


def turns(**labels):
    return {label: np.reshape(own, (-1, 2)).astype(float) for label, own in labels.items()}


@pytest.mark.parametrize("sir_db", [-10, 0, 20])
def test_sir_is_the_ratio_of_the_speakers_energies(judge, images, sir_db):
    speaker = judge(images[0] + images[1] * 10 ** (-sir_db / 20)).speakers[0]
    assert speaker.sir_out_db == pytest.approx(sir_db, abs=0.6)


def test_interference_counts_even_if_it_arrives_first(judge, images):
    speaker = judge(np.roll(images[0], 350) + images[1] / 10).speakers[0]
    assert speaker.sir_out_db == pytest.approx(20, abs=1)


def test_noise_lowers_sdr_and_not_sir(judge, images):
    noise = np.random.default_rng(0).standard_normal(64000) / np.sqrt(64000)
    speaker = judge(images[0] + noise / np.sqrt(10)).speakers[0]
    assert speaker.sdr_out_db == pytest.approx(10, abs=0.3)
    assert speaker.sir_out_db > 28


@pytest.mark.parametrize(
    "change",
    [
        lambda dry: dry.cut(-40 - 137, dry.length),
        lambda dry: dry.cut(-24000, dry.length).mixed([[-0.01]]),
        lambda dry: dry.at_rate(48000),
        lambda dry: Reclocked(dry.cut(-800, dry.length), Clock(0.01, 200e-6)),
    ],
    ids=["delayed", "late, quiet and inverted", "resampled", "drifting"],
)
def test_a_perfect_voice_scores_so_however_it_is_timed(scene, judge, change):
    score = judge(change(scene.truth.speakers[0].audio))
    assert score.speakers[0].sdr_out_db > 25
    assert score.speakers[0].stoi_out > 0.99
    assert not score.notes


def test_the_wrong_voice_scores_badly_and_says_why(judge, images):
    score = judge(images[1])
    assert score.speakers[0].sir_out_db < -15
    assert "not recognised" in score.notes[0]


def test_a_silent_or_missing_voice_counts_as_the_microphone(judge, images):
    silent = judge(np.zeros(64000))
    assert silent.speakers[0].sdr_out_db is None
    assert silent.notes == ("s1: the separated voice is silent",)
    assert silent.summary()["sdr_gain_db"] == 0
    one = judge(images[0])
    gain_db = one.speakers[0].sdr_out_db - one.speakers[0].sdr_in_db
    assert one.summary()["sdr_gain_db"] == pytest.approx(gain_db / 2)


def test_speakers_are_matched_one_to_one_in_any_order():
    truth = [[1, 1, 1.5], [1.4, 1, 1.5], [5, 5, 1.5]]
    score = dalas.score([[3, 3, 1.5], [1.7, 1, 1.2], [1.3, 1, 1.5]], truth)
    assert [speaker.match for speaker in score.speakers] == ["s3", "s2", None]
    assert (score.count, score.misses, score.extras) == (3, ("s3",), ("s1",))
    assert not score.count_right
    assert score.error_m == pytest.approx(0.3)
    assert score.speakers[1].height_error_m == pytest.approx(0.3)
    assert score.summary()["sdr_out_db"] is None
    assert dalas.score([], []).count_right


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (turns(y=[10, 20], x=[0.2, 9.9]), 0),
        (turns(x=[0, 20]), 0.5),
        (turns(), 1),
        (turns(x=[[0, 10], [3, 6]], y=[10, 20], z=[[1, 2], [30, 30.9]]), 0.1),
    ],
)
def test_diarization_error(found, expected):
    assert diarization_error(turns(a=[0, 10], b=[10, 20]), found) == pytest.approx(expected)


def test_a_track_is_scored_while_its_speaker_talks():
    path = np.array([[0, 1, 1, 1.5], [10, 6, 1, 1.5]])
    truth = Account((Talker("a", (1, 1, 1.5), path),), turns(a=[0, 8]))
    seen = np.array([[t, 1 + t / 2, 1.1, 1.5] for t in np.arange(0, 3.8, 0.25)])
    score = dalas.score(Account((Talker("t", (1, 1.1, 1.5), seen),), tracked=True), truth)
    assert score.error_m == pytest.approx(0.1)
    assert score.speakers[0].followed == pytest.approx(0.5, abs=0.02)
    assert dalas.score(Account((), tracked=True), truth).summary()["followed"] == 0


def test_a_window_is_scored_against_that_part_of_the_truth():
    truth = dalas.simulate(nodes=1, turns=True, duration_s=14, overlap_s=0).truth
    start_s, stop_s = truth.turns["s2"][0]
    voice = truth.speakers[1].audio.cut(round(start_s * 16000), round(stop_s * 16000))
    found = replace(truth.speakers[1], audio=voice)
    score = dalas.score(
        Account((found,), turns(s2=[start_s, stop_s]), span_s=(start_s, stop_s)), truth
    )
    assert score.count_right
    assert score.der == 0
    assert score.speakers[0].sdr_out_db > 60


def test_folders_score_as_memory_does(scene, images, judge, tmp_path):
    scene.write(tmp_path / "scene")
    soundfile.write(tmp_path / "v.wav", images[0] + images[1] / 5, 16000, "FLOAT")
    entry = {"id": "[red]x", "position": scene.truth.speakers[0].position, "audio": "v.wav"}
    (tmp_path / "result.json").write_text(json.dumps({"speakers": [entry]}))
    expected = judge(images[0] + images[1] / 5).summary()
    for truth in ("scene", "scene/truth", "scene/truth/truth.json"):
        score = dalas.score(tmp_path, tmp_path / truth)
        assert score.summary() == pytest.approx(expected, abs=0.01)
    with (console := Console(width=80)).capture() as printed:
        console.print(score_table(score))
    assert "[red]x" in printed.get()
    assert "Found 1 of 2 speakers, and nobody else." in printed.get()


def test_a_truth_typed_on_windows_needs_only_positions(tmp_path):
    text = '{"speakers": [\r\n{"id": "Zoë", "position": [1, 2, 1.5]}]}'
    (tmp_path / "truth.json").write_bytes(text.encode("utf-8-sig"))
    rttm = ";; by ear\r\nSPEAKER take 1 1 4.5 <NA> <NA> Zoë <NA> <NA>\r\n"
    (tmp_path / "speakers.rttm").write_bytes(rttm.encode("utf-8-sig"))
    score = dalas.score(Account((Talker("s1", (1, 2.1, 1.5)),), turns(s1=[0.9, 3.25])), tmp_path)
    assert (score.speakers[0].id, score.error_m, score.der) == ("Zoë", pytest.approx(0.1), 0.5)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("truth.json", '{"speakers": [{"position": [1, 2]}]}', r"speakers\[0\].position"),
        ("truth.json", '{"speakers": [', "truncated"),
        ("truth.json", '{"people": []}', 'needs a list of "speakers"'),
        ("truth.json", '{"format": 2, "speakers": []}', "has format 2"),
        ("truth.json", '{\n"speakers": [],\n}', "line 3: .*trailing comma"),
        ("truth.json", '{"speakers": [{"position": [1, 2, 1], "Audio": "a"}]}', "mean 'audio'"),
        ("truth.json", '{"speakers": [], "track": []}', "mean 'tracks'"),
        ("speakers.rttm", "SPEAKER,x,1,0.5,2,<NA>,<NA>,a", "line 1 must be SPEAKER"),
        ("speakers.rttm", "0.5\t2.0\tAna", "line 1 must be SPEAKER"),
        ("speakers.rttm", "SPEAKER x 1 0 2 <NA> <NA> Ana Lee <NA> <NA>", "none within a label"),
        ("speakers.rttm", "SPEAKER x 1 0 2 - - a\nSPEAKER y 1 0 2 - - a", "2 recordings"),
        ("speakers.rttm", "SPEAKER x 1 0,5 2 <NA> <NA> a", "line 1 must have a start"),
    ],
)
def test_a_bad_truth_is_named(tmp_path, name, text, message):
    (tmp_path / "truth.json").write_text('{"speakers": []}')
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        dalas.score([], tmp_path)


def test_rttm_labels_are_tied_to_ids_or_named(tmp_path):
    person = '{"id": "Ana Lee", "position": [1, 2, 1.5], "seat": "window"}'
    (tmp_path / "truth.json").write_text(f'{{"speakers": [{person}]}}')
    lines = (
        "SPKR-INFO x 1 - - - unknown Bo",
        "speaker x 1 0 2 - - Ana_Lee",
        "SPEAKER x 1 5 1 - - Bo",
    )
    (tmp_path / "speakers.rttm").write_text("\n".join(lines))
    path = np.array([[time_s, 1, 2, 1.5] for time_s in np.arange(0, 0.8, 0.125)])
    score = dalas.score(Account((Talker("s1", (1, 2, 1.5), path),), tracked=True), tmp_path)
    assert score.speakers[0].followed == 0.5
    assert "'Bo' match no id" in score.notes[0]


@pytest.mark.parametrize(("scale", "unit"), [(100, "centimetres"), (1000, "millimetres")])
def test_a_truth_in_other_units_is_refused(scale, unit):
    found = np.array([[1.6, 2.3, 1.5]])
    with pytest.raises(InputError, match=unit):
        dalas.score(found, (found + 0.1) * scale)
    assert dalas.score(found, found + 50).misses == ("s1",)


def test_an_account_of_plain_arrays_and_lists():
    truth = dalas.simulate(nodes=2, duration_s=2, t60=0).truth
    talkers = [Talker(t.id, list(t.position), audio=t.audio.read()[0]) for t in truth.speakers]
    turns = {label: own.tolist() for label, own in truth.turns.items()}
    score = dalas.score(Account(talkers, turns), truth)
    assert (score.count_right, score.der) == (True, 0)
    assert score.summary()["sdr_out_db"] > 60


@pytest.mark.parametrize(
    ("talkers", "message"),
    [
        ([Talker("a", (1, 2, 1)), Talker("a", (3, 2, 1))], "'a' is used twice"),
        ([Talker("a", (1, 2))], "'a': position needs"),
        ([Talker("a", (1, np.nan, 1))], "'a': position needs finite"),
        ([Talker("a", (1, 2, 1), audio=np.zeros((2, 99)))], "has 2 channels"),
    ],
)
def test_a_bad_account_is_named(talkers, message):
    with pytest.raises(InputError, match=message):
        dalas.score(Account(talkers), [(1, 2, 1)])


def test_stoi_is_the_same_on_threads_beside_speech_too_short_for_it(images, scene):
    dry = scene.truth.speakers[0].audio
    long, brief = References([dry]), References([dry.cut(0, 4000).cut(0, 16000)])
    heard = ArraySignal(images.sum(0), 16000)
    expected = stoi(dry.read()[0].astype(float), heard.cut(0, dry.length).read()[0], 16000)
    alone = long.quality(0, heard).stoi
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(4) as threads:
        values = list(threads.map(lambda one: one.quality(0, heard).stoi, [long, brief] * 4))
    assert values == [alone, None] * 4
    assert alone == pytest.approx(expected, abs=0.1)


def test_the_report_pairs_people_as_the_scorer_does():
    """Nearest first would pair the middle two, and leave the outer two unmatched."""
    result = made_result(at=[(1.3, 1), (1.8, 1)])
    truth = Account((Talker("a", (1, 1, 1.5)), Talker("b", (1.4, 1, 1.5))))
    scored = {s.match: (s.id, s.error_m) for s in dalas.score(result, truth).speakers}
    drawn = cast_of(result, known_people(truth)).matches
    assert {one.id: (true.id, error_m) for one, (true, error_m) in drawn.items()} == scored
    assert [name for name, _ in scored.values()] == ["a", "b"]


WALK = np.array([[0, 1, 1, 1.5], [10, 6, 1, 1.5]])


def test_someone_who_moves_is_matched_by_their_turns():
    truth = Account((Talker("a", (1, 1, 1.5), WALK),), turns(a=[0, 8]))
    found = Talker("brief", (1.1, 1, 1.5)), Talker("main", (3.5, 1, 1.5))
    score = dalas.score(Account(found, turns(brief=[0, 1], main=[1, 8])), truth)
    assert (score.speakers[0].match, score.extras) == ("main", ("brief",))
    assert score.error_m == pytest.approx(0.875, abs=0.01)
    assert score.speakers[0].followed == pytest.approx(0.25, abs=0.02)


def test_turns_prove_nothing_where_everybody_talks_at_once():
    people = Talker("a", (1, 1, 1.5), WALK), Talker("b", (1, 4, 1.5))
    found = Account((Talker("x", (5, 5, 1.5)),), turns(x=[0, 8]))
    assert dalas.score(found, Account(people, turns(a=[0, 8], b=[0, 8]))).extras == ("x",)


@pytest.mark.parametrize(("uncertainty_m", "covered"), [(0.06, 1), (0.04, 0)])
def test_a_results_path_and_uncertainty_are_scored(tmp_path, uncertainty_m, covered):
    path = [[t, 1 + t / 2, 1.1, 1.5] for t in np.arange(0, 8, 0.25)]
    speakers = [
        {"id": "s1", "position": [3, 1.1, 1.5], "uncertainty_m": uncertainty_m, "path": path},
        {"id": "s2", "position": [5, 5, 1.5], "path": []},
    ]
    noises = [{"position": None, "turns_s": [[0, 1]]}]
    (tmp_path / "result.json").write_text(json.dumps({"speakers": speakers, "noises": noises}))
    (tmp_path / "speakers.rttm").write_text("SPEAKER x 1 0 8 - - s1")
    keys = Noise("x1", "typing", (5, 5.2, 0.8), np.array([[1, 2]]))
    truth = Account((Talker("a", (1, 1, 1.5), WALK),), turns(a=[0, 8]), noises=(keys,))
    score = dalas.score(tmp_path, truth)
    figures = score.summary()
    assert (figures["followed"], figures["covered"]) == (1, covered)
    assert figures["error_m"] == pytest.approx(0.1)
    assert score.notes == ("s2 is at the noise x1 (typing).",)


@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_the_share_of_speech_lost_is_what_was_erased(share):
    hiss = np.random.default_rng(0).standard_normal(160000)
    voice = np.pad(hiss * (np.arange(160000) >= share * 160000), (8000, 0)) / 50
    truth, found = (Account([Talker("a", (1, 1, 1), audio=x)]) for x in (hiss, voice))
    assert dalas.score(found, truth).summary()["lost"] == pytest.approx(share, abs=0.02)


def test_echoes_lose_no_speech_and_a_missed_speaker_loses_all(judge, images):
    assert [speaker.lost for speaker in judge(images[0]).speakers] == pytest.approx(
        [0, 1], abs=0.01
    )


def test_a_moving_voice_is_scored_turn_by_turn(scene):
    """Each turn has a delay of its own, which no one filter explains."""
    first, second = (np.tile(talker.audio.read()[0][:32000], 3) for talker in scene.truth.speakers)
    first[32000:64000] = 0
    mix = first + second * np.linalg.norm(first[:32000]) / np.linalg.norm(second[:32000]) / 10
    voice = np.r_[mix[:64000], np.zeros(700), mix[64000:]]
    people = [Talker("a", (1, 1, 1.5), WALK, first), Talker("b", (1, 4, 1.5), audio=second)]

    def scored(voice):
        return dalas.score(Account([replace(people[0], audio=voice)]), Account(people)).speakers[0]

    whole, half = scored(voice), scored(voice[:48000])
    assert (whole.sdr_out_db, whole.sir_out_db) == pytest.approx((20, 20), abs=1)
    assert (whole.stoi_out > 0.9, whole.lost) == (True, 0)
    assert half.sdr_out_db < 5
    assert (half.stoi_out, half.lost) == pytest.approx((0.5, 0.5), abs=0.05)


def test_the_rttm_names_the_recording_as_asked(tmp_path):
    settings = dalas.settings(recording_id="ES2004a")
    write_result(replace(made_result(), settings=settings), tmp_path)
    lines = (tmp_path / "speakers.rttm").read_text().splitlines()
    assert {line.split()[1] for line in lines} == {"ES2004a"}
    with pytest.raises(InputError, match=r"recording_id = 'take 1' must be .* without spaces"):
        dalas.settings(recording_id="take 1")
