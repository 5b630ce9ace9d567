"""A node's statistics, on a device with four microphones."""

from types import SimpleNamespace

import numpy as np
import pytest

from dalas_dsp.baseline import COARSE_LAGS, LAG_M, at_every_lag
from dalas_dsp.onsets import FRAME_S
from dalas_dsp.signals import ArraySignal
from dalas_node.listener import SectionListener
from dalas_node.traits import Voicings, describe
from dalas_protocol.clock import Clock
from dalas_protocol.geometry import ArrayGeometry, distances_m
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.estimator import (
    NEARNESS_STEP,
    TDOA_STEP_M,
    TIMBRE,
    VOICED,
    Hypothesis,
    Section,
)
from dalas_protocol.settings import Settings

RATE, FRAMES = 16_000, 124
MICS_M = np.array([[0, 0, 0], [0.2, 0, 0], [0.22, 0.15, 0], [0, 0.17, 0.03]])
BASELINES = ArrayGeometry.of(MICS_M).baselines
RANGES_M = distances_m(np.array([[2, 0.5, 0.3], [-0.7, 1.5, 0.3]]), MICS_M)
TDOAS_M = np.diff(RANGES_M[:, BASELINES])[..., 0]  # (source, baseline)


def recording():
    """Of bursts of noise: from the first source for two seconds, and then from the second."""
    rng, samples = np.random.default_rng(0), np.arange(4 * RATE)
    turns = samples // (2 * RATE) == [[0], [1]]
    sounds = np.fft.rfft(rng.normal(size=turns.shape) * turns * (samples % 4000 >= 2400))
    delays = np.exp(-2j * np.pi * RANGES_M[..., None] / 343 * np.fft.rfftfreq(4 * RATE, 1 / RATE))
    audio = np.fft.irfft((sounds[:, None] * delays).sum(axis=0))
    return ArraySignal(audio + rng.normal(0, 0.01, audio.shape), RATE)


def listener(baselines=BASELINES):
    context = SimpleNamespace(
        settings=Settings(),
        signal=recording(),
        array=ArrayGeometry.of(MICS_M),
        clock=Clock(),
        recording=SimpleNamespace(remember=lambda _, make: make()),
    )
    return SectionListener(context, Section(0, FRAMES, [[] for _ in baselines]))


def peaks_m(curves, step_m):
    """(baseline, row)."""
    return np.array([own.argmax(axis=1) - own.shape[1] // 2 for own in curves]) * step_m


@pytest.mark.parametrize("count", [2, 3, 4, 7, 16])
def test_baselines_use_every_microphone_and_grow_with_their_number(count):
    array = ArrayGeometry.of(np.random.default_rng(count).random((count, 3)))
    assert set(np.ravel(array.baselines)) == set(range(count))
    assert count - 1 <= len(set(array.baselines)) == len(array.spacings_m) <= 2 * count


def test_every_baseline_hears_its_own_tdoa():
    curves = [own[:14].sum(axis=0, keepdims=True) for own in listener().residual_curves()]
    step_m = COARSE_LAGS * LAG_M
    np.testing.assert_allclose(peaks_m(curves, step_m)[:, 0], TDOAS_M[0], atol=step_m)


def test_evidence_and_signatures_go_to_the_source_that_sounds():
    node, near = listener(), [[round(1 / NEARNESS_STEP)]] * len(BASELINES)
    guesses = np.rint((TDOAS_M + 0.008) / TDOA_STEP_M).astype(int)[..., None].tolist()
    node.suppose([Hypothesis(n, 0, FRAMES, [0], own, near) for n, own in enumerate(guesses)])
    psi = np.full((2, FRAMES), 0.03)
    for _ in range(8):
        psi = psi + node.e_step(psi)
    first = np.arange(FRAMES) * FRAME_S < 2.06
    for values in (psi, node.evidence()):
        early, late = values[:, first].max(axis=1), values[:, ~first].max(axis=1)
        assert min(early[0], late[1]) > 4 * max(early[1], late[0])
    curves = [at_every_lag(each) for each in node.own_curves([0, 1])]
    np.testing.assert_allclose(peaks_m(curves, LAG_M).T, TDOAS_M, atol=LAG_M)


def test_a_request_for_another_array_is_refused():
    with pytest.raises(ProtocolError, match=f"{len(BASELINES)} baseline"):
        listener(BASELINES[:1])


def test_a_source_of_one_frame_shows_only_the_mean_spectrum_of_half_a_second():
    """Otherwise a coordinator could collect a spectrogram from a node that shares nothing."""
    node, near = listener(), [[round(1 / NEARNESS_STEP)]] * len(BASELINES)
    tdoas = np.rint(TDOAS_M[0] / TDOA_STEP_M).astype(int)[:, None].tolist()
    frames = [21, 22, 29, 37]  # Each has onsets. Half a second is 16 frames.
    times_s = np.arange(4 * RATE) / RATE
    sawtooth = 2 * np.pi * np.cumsum(120 + 40 * times_s) / RATE % (2 * np.pi)
    voice = ArraySignal(np.tile(sawtooth, (len(MICS_M), 1)) - np.pi, RATE)
    timbres = []
    for frame in frames:
        node.suppose([Hypothesis(frame, frame, frame + 1, [0], tdoas, near)])
        node.e_step(np.full((1, FRAMES), 0.5))
        (traits,) = describe(Voicings(voice), node).voices
        timbres.append(traits[TIMBRE] / traits[VOICED])
    np.testing.assert_allclose(timbres[1:3], [timbres[0]] * 2, atol=0.01)
    assert np.abs(timbres[3] - timbres[0]).max() > 0.1
