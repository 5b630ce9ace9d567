import numpy as np
import pytest

from dalas_dsp import onsets
from dalas_dsp.baseline import LAG_M, Baseline, at_every_lag
from dalas_dsp.onsets import Onsets
from dalas_dsp.signals import ArraySignal

RATE = 16_000


def bursts(seconds, delay):
    """Noise for 0.1 s in every 0.5 s, which reaches microphone 2 `delay` samples later."""
    rng, samples = np.random.default_rng(0), np.arange(seconds * RATE)
    source = rng.normal(size=len(samples)) * (samples % 8000 >= 6400)
    return np.array([source, np.roll(source, delay)]) + rng.normal(0, 0.01, (2, len(samples)))


def features(samples):
    found = Onsets(ArraySignal(samples, RATE), 384, "hann", slice(4, 169))
    return found, *found.read(np.arange(found.frame_count))


@pytest.mark.parametrize("delay", [-9, 0, 4])
def test_the_best_match_is_at_the_true_path(delay):
    found, phasors, weights = features(bursts(3, delay))
    pair = Baseline(0.3, 2 * np.pi * found.frequencies_hz / 343, 0)
    sums = (phasors - weights * pair.diffuse_prps, weights, weights**2)
    (curve,) = at_every_lag(pair.pooled_gcc_phat(*(x.sum(axis=0, keepdims=True) for x in sums)))
    best_m = (curve.argmax() - len(curve) // 2) * LAG_M
    assert best_m == pytest.approx(delay / RATE * 343, abs=LAG_M)


def test_the_weight_is_where_sounds_start():
    per_frame = features(bursts(3, 2))[2].sum(axis=1)
    phases_s = np.arange(len(per_frame)) * 0.032 % 0.5
    assert per_frame[np.abs(phases_s - 0.41) < 0.04].sum() > 0.8 * per_frame.sum()


def test_the_gain_does_not_matter():
    samples = bursts(2, 3)
    for gain in (2.0**-24, 2.0**24):
        np.testing.assert_array_equal(features(samples * gain)[1], features(samples)[1])


def test_blocks_past_the_cache_are_computed_again_alike(monkeypatch):
    samples = bursts(40, 3)
    expected = features(samples)[1]
    monkeypatch.setattr(onsets, "CACHE_BYTES", 300_000)
    found, phasors, _ = features(samples)
    frames = np.array([-5, 3, 511, 512, 1200, 99_999])
    np.testing.assert_array_equal(phasors, expected)
    np.testing.assert_array_equal(found.read(frames)[0][1:-1], expected[frames[1:-1]])
    assert not found.read(frames)[1][[0, -1]].any()
    assert 0 < sum(block.nbytes for block in found._cache.values()) <= 300_000
