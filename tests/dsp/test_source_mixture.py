"""One baseline's model of phases, and its share of the EM."""

import numpy as np
import pytest

from dalas_dsp import baseline as tuned
from dalas_dsp.baseline import (
    COARSE_LAGS,
    LAG_M,
    Baseline,
    at_every_lag,
    phase_codes,
    phase_density,
)
from dalas_dsp.source_mixture import SourceMixture
from tests.support.literal_estimator import LiteralMixture

SPACING_M = 0.3
WAVENUMBERS = 2 * np.pi * np.linspace(200, 7000, 160) / 343
BASELINE = Baseline(SPACING_M, WAVENUMBERS, 0)
TDOAS_M = np.array([-40, 25]) * LAG_M
DIFFUSE = tuned._DIFFUSE_COHERENCE * np.sinc(WAVENUMBERS * SPACING_M / np.pi)
DIRECT = np.exp(-1j * np.outer(TDOAS_M, WAVENUMBERS))
COHERENCES = np.vstack([DIFFUSE + tuned._DIRECT_SHARE * (DIRECT - DIFFUSE), DIFFUSE])


def prps(coherences, rng):
    """The phase between two complex Gaussians that have this coherence."""
    first, other = rng.normal(size=(2, *coherences.shape, 2)) @ [1, 1j]
    second = coherences * first + np.sqrt(1 - np.abs(coherences) ** 2) * other
    return np.exp(1j * np.angle(second * first.conj()))


def onsets(psi, seed=0):
    """Phasors and weights (frame, bin), each from a source or the background, as ψ has it."""
    rng = np.random.default_rng(seed)
    draws = rng.random((psi.shape[1], len(WAVENUMBERS)))
    owners = (draws > psi.cumsum(axis=0)[..., None]).sum(axis=0)
    weights = rng.uniform(0, 4, draws.shape).astype(np.float32)
    phasors = weights * prps(COHERENCES[owners, np.arange(len(WAVENUMBERS))], rng)
    return phasors.astype(np.complex64), weights


def fitted(truth, sources=(0, 1)):
    """A mixture of these sources, and its ψ after plain EM with gains held at 1."""
    mixture, shape = SourceMixture(BASELINE, *onsets(truth)), (len(sources), truth.shape[1])
    tdoas_m = np.broadcast_to(TDOAS_M[list(sources), None], shape)
    mixture.suppose(tdoas_m, np.ones(shape), np.ones(len(sources)))
    psi, likelihoods = np.full(shape, 0.03), []
    for _ in range(60):
        psi = np.maximum(psi + mixture.e_step(psi), 0)
        mixture.gains[:] = 1
        likelihoods.append(mixture.log_likelihood)
    return mixture, psi, likelihoods


@pytest.mark.parametrize("coherence", [0, 0.3, 0.8, 0.98])
def test_the_phase_density_integrates_to_one_and_is_that_of_two_gaussians(coherence):
    edges = np.linspace(-np.pi, np.pi, 4001)
    density = phase_density(coherence, (edges[1:] + edges[:-1]) / 2)
    assert density.mean() == pytest.approx(1, abs=1e-9)
    angles = np.angle(prps(np.full(100_000, coherence), np.random.default_rng(0)))
    shares = np.histogram(angles, edges)[0] / len(angles)
    np.testing.assert_allclose(shares.cumsum(), density.cumsum() / len(density), atol=0.005)


def test_the_table_of_likelihood_ratios_is_the_formulas():
    rng = np.random.default_rng(1)
    bins, angles = rng.integers(len(WAVENUMBERS), size=5000), rng.uniform(-np.pi, np.pi, 5000)
    exact = phase_density(np.abs(COHERENCES[:, bins]), angles - np.angle(COHERENCES[:, bins]))
    tdoas_m = np.repeat(TDOAS_M[:, None], len(bins), axis=1)
    ratios = BASELINE.likelihood_ratios(tdoas_m, bins, phase_codes(np.exp(1j * angles)))
    errors = np.abs(np.log(ratios * exact[2] / exact[:2]))
    assert errors.mean() < 0.04
    assert errors.max() < 0.2


def test_the_e_step_its_gains_and_the_evidence_are_the_literal_ones():
    rng = np.random.default_rng(2)
    phasors, weights = onsets(rng.uniform(0, 0.5, (2, 8)))
    weights[[0, 3, 7]] = 0  # Frames without any onset.
    tdoas_m = TDOAS_M[:, None] + np.outer([0, 0.002], np.arange(8))  # The second moves,
    nearness = rng.uniform(0.5, 1.5, (2, 8))
    nearness[1, :2] = 0  # and comes late.
    fast = SourceMixture(BASELINE, phasors, weights)
    fast.suppose(tdoas_m, nearness, np.ones(2))
    slow = LiteralMixture(BASELINE, phasors, weights, tdoas_m, nearness)
    for psi in (np.zeros((2, 8)), *rng.uniform(0, 0.7, (2, 2, 8))):
        np.testing.assert_allclose(fast.e_step(psi), slow.e_step(psi), atol=1e-5)
        np.testing.assert_allclose(fast.gains, slow.gains, rtol=1e-4)
        np.testing.assert_allclose(fast.hidden().T[fast.counts > 0], slow.hidden, atol=1e-5)
        np.testing.assert_allclose(fast.evidence(), slow.evidence(), atol=2e-3)
        assert fast.log_likelihood == pytest.approx(slow.log_likelihood, abs=1e-2)


def test_psi_recovers_known_weights_and_the_likelihood_rises():
    spells = np.array([[0.7, 0, 0.3, 0], [0, 0.5, 0.4, 0]])
    mixture, psi, likelihoods = fitted(spells.repeat(100, axis=1))
    np.testing.assert_allclose(psi.reshape(2, 4, -1).mean(axis=2), spells, atol=0.05)
    assert (np.diff(likelihoods[:10]) > 0).all()
    evidence = mixture.evidence().reshape(2, 4, -1).mean(axis=2)
    assert evidence[spells > 0].min() > 3 > 1 > evidence[spells == 0].max()


def test_a_baseline_learns_that_it_hears_a_source_more_weakly_than_the_network():
    mixture = SourceMixture(BASELINE, *onsets(np.array([[0.2], [0]]).repeat(100, axis=1)))
    mixture.suppose(np.full((1, 100), TDOAS_M[0]), np.ones((1, 100)), np.ones(1))
    for _ in range(60):
        mixture.e_step(np.full((1, 100), 0.5))
    assert mixture.gains[0] == pytest.approx(0.2 / 0.8, abs=0.04)  # The ratio of the odds.


def test_the_residual_shows_the_source_that_is_not_in_the_mixture():
    mixture, _, _ = fitted(np.array([[0.5], [0.2]]).repeat(32, axis=1), sources=[0])
    (curve,) = mixture.residual_gcc_phat(32)
    step_m = COARSE_LAGS * LAG_M
    assert (curve.argmax() - len(curve) // 2) * step_m == pytest.approx(TDOAS_M[1], abs=step_m)


def test_coarse_lags_give_back_the_lags_between_them():
    tdoas_m = np.arange(-60, 61) * LAG_M
    curve = np.cos(2 * np.pi * 6000 / 343 * tdoas_m + 1)
    np.testing.assert_allclose(at_every_lag(curve[::COARSE_LAGS])[12:-12], curve[12:-12], atol=0.02)
