"""ψ on the ring is the incremental EM, it decides the answer, and it works on a stream."""

import numpy as np
import pytest

import dalas
from dalas_coordinator.scene import smoothing
from dalas_coordinator.scene.census import layout_of
from dalas_coordinator.scene.pipeline import Pipeline
from dalas_coordinator.scene.ring import hypotheses
from dalas_coordinator.scene.search.births import still
from dalas_dsp.baseline import Baseline
from dalas_dsp.onsets import FRAME_S, Onsets
from dalas_dsp.source_mixture import SourceMixture
from dalas_node import listener
from dalas_node.em import band_bins
from dalas_protocol.messages.estimator import (
    EVIDENCE_STEP,
    FIRST_WEIGHT,
    NEARNESS_STEP,
    TDOA_STEP_M,
)
from tests.support.literal_estimator import LiteralMixture, incremental_em
from tests.support.sources import in_session
from tests.support.talk import SEATS, locate, playing, recordings, room

RATE = 16_000
FRAMES = range(30, 54)
SETTINGS = dalas.settings()


def fitted_on_the_ring(network, psi_bits):
    """The two speakers' sources after one fit, its trace, and what each node was told."""

    def fit(session):
        pipeline, trace = (
            Pipeline(session, layout_of(session)),
            np.zeros((SETTINGS.laps + 1) * len(network.nodes)),
        )
        sources = [still(pipeline.space, np.array(at), FRAMES, n) for n, at in enumerate(SEATS)]
        pipeline.ring.attend(FRAMES, [[] for _ in network.nodes])
        told = hypotheses(sources, pipeline.layout, FRAMES, [node.id for node in network.nodes])
        return pipeline.ring.fit(sources, trace), trace, told

    return in_session(network, fit, psi_bits=psi_bits)


def literal_node(node, told):
    onsets = Onsets(node.audio, SETTINGS.frame_samples, SETTINGS.window, band_bins(SETTINGS))
    wavenumbers = 2 * np.pi * onsets.frequencies_hz / SETTINGS.sound_speed
    tdoas, nearness = (
        np.repeat(np.float32([getattr(each, name)[0] for each in told]), len(FRAMES), axis=1)
        for name in ("tdoas", "nearness")
    )
    return LiteralMixture(
        Baseline(0.5, wavenumbers, SETTINGS.blur_m),
        *onsets.read(np.array(FRAMES)),
        tdoas * np.float32(TDOA_STEP_M),
        (nearness * NEARNESS_STEP) ** listener._GAIN_POWER,
    )


def test_the_ring_is_the_literal_incremental_em():
    network = room(nodes=4).network
    sources, trace, told = fitted_on_the_ring(network, psi_bits=32)
    nodes = [literal_node(node, told[node.id]) for node in network.nodes]
    start = np.full((2, len(FRAMES)), FIRST_WEIGHT)
    psi, likelihoods = incremental_em(nodes, start, SETTINGS.laps, listener._OVER_RELAXATION)
    assert np.ptp(psi, axis=1).min() > 0.3  # ψ did move, so the match means something.
    np.testing.assert_allclose([source.psi for source in sources], psi, atol=0.002)
    np.testing.assert_allclose(trace, likelihoods, atol=0.2)

    knee, root = listener._LINEAR_UP_TO, len(nodes) ** 0.5
    evidence = sum(
        knee * np.arcsinh(node.evidence() / knee) * node.nearness ** (1 / listener._GAIN_POWER)
        for node in nodes
    )
    rounding = len(nodes) * EVIDENCE_STEP / 2 / root
    np.testing.assert_allclose([s.evidence for s in sources], evidence / root, atol=rounding)


@pytest.mark.parametrize("nodes", [4, 8])
def test_eight_bits_cost_little_of_the_fit(nodes):
    coarse, exact = (fitted_on_the_ring(room(nodes=nodes).network, bits)[1] for bits in (8, 32))
    assert coarse[-nodes:].sum() > 0.8 * exact[-nodes:].sum()


def test_the_answer_needs_the_updates_of_psi(monkeypatch):
    scene = room(sabine_t60=0.5, speakers=3, at=(), level_spread_db=3)
    score, e_step = dalas.score(locate(scene.network), scene), SourceMixture.e_step
    assert score.count_right
    assert score.der < 0.15
    monkeypatch.setattr(SourceMixture, "e_step", lambda self, psi: 0 * e_step(self, psi))
    frozen = dalas.score(locate(scene.network), scene)
    assert not frozen.count_right or frozen.der > score.der + 0.1


def test_the_map_and_the_likelihood_are_those_of_the_answer():
    result = locate(room().network)
    gaps_m = np.linalg.norm(result.grid.points_m[:, None] - SEATS, axis=-1)
    shares = result.psi.ravel() @ (gaps_m < 0.4)
    assert shares.min() > 0.2
    assert shares.sum() == pytest.approx(1, abs=0.01)
    by_lap = result.log_likelihood[:: len(result.nodes)]
    assert len(by_lap) == SETTINGS.laps + 1
    assert 0 < by_lap[0] < by_lap[-1]


def test_a_step_needs_nothing_of_later_sound():
    """Only the steady noise under the onsets is judged from ahead, within its block of 16 s."""
    audio, blocks = np.tile(recordings(room().network), 5), [range(80), range(80, 160)]
    network, other = playing(room().network, audio), audio.copy()
    later = round((blocks[-1].stop * FRAME_S + 13) * RATE)
    other[..., later:] = np.tile(recordings(room(at=(), seed=3).network), 5)[..., later:]

    def steps(session):
        pipeline = Pipeline(session, layout_of(session))
        return [pipeline.step(frames).sources for frames in blocks]

    ours, theirs = (in_session(each, steps) for each in (network, playing(network, other)))
    for sources, same in zip(ours, theirs, strict=True):
        found_m = np.array([source.positions_m[0, :2] for source in sources])
        assert all(np.hypot(*(found_m - seat[:2]).T).min() < 0.1 for seat in SEATS)
        assert [source.id for source in sources] == [source.id for source in same]
        for source, twin in zip(sources, same, strict=True):
            np.testing.assert_allclose(source.positions_m, twin.positions_m, atol=0.005)
            assert np.abs(source.psi - twin.psi).mean() < 0.01


def test_someone_who_is_left_out_of_a_sections_fit_has_no_turn_in_it(monkeypatch):
    """Only so many of the silent are fitted. Here that is none."""
    monkeypatch.setattr(smoothing, "_MOST_SILENT", 0)
    parts = [np.tile(recordings(room(speakers=1, at=(seat,)).network), 3) for seat in SEATS]
    first, second = locate(playing(room().network, np.concatenate(parts, axis=-1))).speakers
    assert first.turns_s[-1][1] < 12.5
    assert second.turns_s[0][0] > 11.5


def test_run_and_track_agree():
    network = room(at=(), speakers=2, walkers=1, sabine_t60=0.2, duration_s=6.0).network
    speakers = sorted(locate(network).speakers, key=lambda speaker: speaker.turns_s[0])
    tracks = dalas.track(network).tracks
    assert sorted(speaker.moves for speaker in speakers) == [False, True]
    for speaker, track in zip(speakers, tracks, strict=True):
        assert speaker.turns_s == track.turns_s
        np.testing.assert_array_equal(speaker.path, track.path)
