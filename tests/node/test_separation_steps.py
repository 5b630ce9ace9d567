"""Each step of the default separation, against signals whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import soxr

from dalas_dsp.covariance_mixture import CovarianceMixture, Motion, stokes
from dalas_dsp.mvdr import mvdr
from dalas_dsp.signals import ArraySignal
from dalas_dsp.spectral import adjoint, power
from dalas_dsp.wpe import wpe
from dalas_node.separation.beamformer import beamform
from dalas_node.separation.local import separate, turn_gains
from dalas_node.separation.rewiring import Rewired
from dalas_node.separation.spectra import FREQUENCIES_HZ, Timeline, spectra_at
from dalas_node.separation.synchronisation import Synchroniser
from dalas_node.separation.talkers import Talkers
from dalas_protocol.clock import Clock, Gap
from dalas_protocol.geometry import distances_m, tdoa_s
from dalas_protocol.messages.estimator import Wiring

RATE = 16_000
MICS = np.array([[-0.25, 0, 0], [0.25, 0, 0]])


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def complex_noise(seed, *shape):
    return noise(seed, *shape) + 1j * noise(seed + 1000, *shape)


def bursts(seed, seconds):
    """Noise below 6 kHz that comes and goes like syllables."""
    samples = soxr.resample(noise(seed, seconds * 12_000), 12_000, RATE)
    return samples * np.repeat(noise(seed + 1, seconds * 8) ** 2, RATE // 8)


def spectra_of(samples, times_s):
    return spectra_at(ArraySignal(samples, RATE), times_s)


def error_db(estimate, truth):
    return 10 * np.log10(power(estimate - truth).sum() / power(truth).sum())


def talkers_at(positions, times_s):
    """People who keep still and speak throughout."""
    points_m, ones = np.array(positions), np.ones((len(positions), len(times_s)), np.float32)
    ranges_m, tdoas_s = distances_m(points_m, MICS).clip(0.1), tdoa_s(points_m, MICS, 343.0)
    rows = np.zeros(len(FREQUENCIES_HZ), int)
    return Talkers(ranges_m, tdoas_s[:, None] * ones, ones, ones[None], rows, 0.5 / 343)


def heard_from(talkers, voice):
    """The first talker's direct sound (bin, 2, frame)."""
    return talkers.steering(slice(None)) * voice[:, None]


def test_spans_come_back_as_they_were_read():
    samples = np.diff(bursts(0, 3), n=2)  # The bin at 0 Hz is not kept.
    timeline = Timeline([(100, 9000), (9500, 9501), (30_000, 41_111)])
    back = timeline.samples(spectra_of(samples, timeline.times_s)[:, 0])
    assert error_db(back, np.concatenate([samples[a:b] for a, b in timeline.spans])) < -80


def test_frames_between_samples_shift_the_signal_by_that_fraction():
    timeline, tone = Timeline([(4000, 8000)]), lambda n: np.sin(0.9 * n)
    spectra = spectra_of(tone(np.arange(RATE)), timeline.times_s + 0.3 / RATE)
    np.testing.assert_allclose(
        timeline.samples(spectra[:, 0]), tone(np.arange(4000, 8000) + 0.3), atol=1e-3
    )


def test_dereverberation_removes_a_known_echo_but_not_from_too_few_frames():
    direct = complex_noise(0, 4, 2, 4000)
    heard = direct.copy()
    for frame in range(3, 4000):
        heard[..., frame] += 0.7j * heard[:, ::-1, frame - 3]
    variance = np.ones((4, 4000), np.float32)
    assert error_db(wpe(heard, variance, range(2, 5)), direct) < -25
    brief = heard[..., :10]
    np.testing.assert_array_equal(wpe(brief, variance[:, :10], range(2, 5)), brief)


@pytest.mark.parametrize("moving", [[], [1], [0, 1]])
def test_the_wiener_image_equals_plain_matrix_algebra(moving):
    paths, spectra = complex_noise(1, 5, 2, 4), complex_noise(2, 5, 2, 30)
    prior = stokes(paths).swapaxes(1, 2) + np.float32([0.1, 0, 0, 0])
    motion = Motion(np.array(moving, int), angles := noise(3, 5, len(moving), 30))
    mixture = CovarianceMixture(spectra, prior, np.ones((5, 2, 30), np.float32), motion)
    turned = np.repeat(paths[..., None], 30, axis=-1)
    turned[:, 0, moving] *= np.exp(1j * angles)
    covariances = np.einsum("bicf,bjcf->cbfij", turned, turned.conj()) + 0.1 * np.eye(2)
    parts = mixture.variances.swapaxes(0, 1)[..., None, None] * covariances
    literal = parts[0] @ np.linalg.solve(parts.sum(axis=0), spectra.swapaxes(1, 2)[..., None])
    np.testing.assert_allclose(mixture.image(), literal[..., 0].swapaxes(1, 2), atol=1e-4)


def test_mvdr_passes_its_source_unchanged_and_cancels_a_loud_other():
    wanted, other = complex_noise(0, 3, 4, 1), complex_noise(1, 3, 4, 1)
    taps, _ = mvdr(1000 * other @ adjoint(other) + np.eye(4), wanted)
    np.testing.assert_allclose(taps @ wanted, 1, atol=1e-4)
    assert np.abs(taps @ other).max() < 0.01


def test_a_walker_is_followed_by_the_tdoa_of_each_frame():
    times_s = Timeline([(0, 3 * RATE)]).times_s
    voice, other = (spectra_of(bursts(seed, 3), times_s)[:, 0] for seed in (0, 2))
    fixed = talkers_at([[0, 1, 0], [2, 1, 0]], times_s)
    walking = replace(fixed, tdoas_s=fixed.tdoas_s + np.outer([4e-4, 0], times_s - 1.5))
    spectra = heard_from(walking, voice) + heard_from(talkers_at([[2, 1, 0]], times_s), other)
    followed_db, fixed_db = (error_db(separate(spectra, each), voice) for each in (walking, fixed))
    assert followed_db < min(fixed_db - 6, -5)


def test_a_microphone_with_less_gain_does_not_spoil_the_voice():
    times_s = Timeline([(0, 3 * RATE)]).times_s
    talkers, voice = talkers_at([[0, 1, 0]], times_s), spectra_of(bursts(0, 3), times_s)[:, 0]
    spectra = heard_from(talkers, voice) * np.float32([[1], [0.25]])
    assert error_db(separate(spectra, talkers), voice) < -10


def test_faulty_stretches_are_put_right_or_silenced():
    signal = ArraySignal(np.float32([[1], [2]]) * np.ones(8 * RATE, np.float32), RATE)
    clock = Clock(offset_s=1.0, gaps=(Gap(8.0, 1.0, (7.9, 9.1)),))
    changes = [(64, Wiring.SWAPPED), (96, Wiring.REVERSED), (128, Wiring.BOTH), (160, Wiring.UNFIT)]
    samples = Rewired(signal, clock, [*changes, (192, Wiring.AS_GIVEN)]).read(RATE // 2)
    expected = [[1, 2], [2, 1], [1, -2], [2, -1], [0, 0], [1, 2], [1, 2], [1, 2]]
    assert samples[:, ::RATE].T.tolist() == expected
    assert not samples[:, round(6.41 * RATE) : round(6.59 * RATE)].any()


@pytest.mark.parametrize(("offset_s", "drift"), [(0.0, 0.0), (0.04, 150e-6), (-0.0213, -300e-6)])
def test_a_helper_is_lined_up_despite_offset_drift_and_polarity(offset_s, drift):
    source, times_s = bursts(0, 6), Timeline([(RATE, 3 * RATE), (4 * RATE, 5 * RATE)]).times_s
    voice = spectra_of(source, times_s)[:, 0]
    theirs = np.roll(soxr.resample(source, 1, 1 + drift), round(offset_s * RATE))
    helper = ArraySignal([theirs, -theirs], RATE)
    channels = Synchroniser(voice).channels(helper, np.array([times_s] * 2), same_clock=False)
    assert len(channels) == 2
    assert max(error_db(channel, voice) for channel in channels) < -15


def test_a_helper_that_heard_something_else_is_left_out():
    times_s = Timeline([(0, 4 * RATE)]).times_s
    synchroniser = Synchroniser(spectra_of(bursts(0, 4), times_s)[:, 0])
    for samples in (noise(5, 2, 4 * RATE), np.zeros((2, RATE))):
        helper = ArraySignal(samples, RATE)
        assert synchroniser.channels(helper, np.array([times_s] * 2), same_clock=True) == []


def test_leakage_outside_a_turn_is_lowered_and_missed_speech_is_not():
    voice = np.repeat(np.complex64([0.1, 0.1, 0.9]), 50)[None]
    gains = turn_gains(voice, np.ones(150), np.repeat([1.0, 0.0, 0.0], 50))
    assert gains[[25, 75, 125]] == pytest.approx([1, 0.11, 0.99], abs=0.01)


AWKWARD = {
    "identical channels": lambda x: x[[0, 0]],
    "a dead channel": lambda x: x * np.float32([[1], [0]]),
    "silence": lambda x: 0 * x,
    "silent at first": lambda x: x * (np.arange(x.shape[1]) > RATE // 2),
    "a constant": lambda x: np.ones_like(x),
    "a pure tone": lambda x: np.ones_like(x) * np.sin(np.arange(x.shape[1]) * np.pi / 8),
    "one click": lambda x: x * (np.arange(x.shape[1]) == 5000),
    "integer scale": lambda x: x * 1e8,
    "very faint": lambda x: x * 1e-9,
    "three samples": lambda x: x[:, :3],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_input_gives_finite_voices_no_louder_than_it(change):
    samples = change(np.array([bursts(0, 1), bursts(2, 1)]))
    times_s = Timeline([(0, samples.shape[1])]).times_s
    spectra = spectra_of(samples, times_s)
    limit = 4 * power(spectra.astype(complex)).sum()
    voice = separate(spectra, talkers_at([[0, 1, 0], [0, 2, 0], MICS[0]], times_s))
    signal, both_s = ArraySignal(samples, RATE), np.array([times_s] * 2)
    channels = Synchroniser(voice).channels(signal, both_s, same_clock=True)
    for output in (voice, beamform(channels * 2, voice, post_filter=True)):
        assert power(output.astype(complex)).sum() <= limit
    assert voice.any() == samples.any()
