import numpy as np
import pytest

import dalas
from dalas_node.em import Mixture, band_bins, phase_histogram, prp_angles
from dalas_node.incremental import Share
from dalas_node.prps import analysis_stft
from dalas_protocol.geometry import Grid, tdoa_s
from dalas_protocol.messages.paper import pack_psi, unpack_psi
from tests.support import literal
from tests.support.rounds import scene

PAPER = dalas.settings("paper")


@pytest.mark.parametrize(
    ("options", "cell_m"),
    [
        ({"nodes": 6, "duration_s": 0.5, "room": (4, 4, 3)}, 0.2),
        pytest.param({}, 0.1, marks=pytest.mark.soak),
    ],
)
def test_psi_after_four_laps_is_the_literal_algorithms(options, cell_m):
    network = scene(**options).network
    result = dalas.run(network, preset="paper", cell_m=cell_m, separation="none")
    recordings = [node.audio.read().astype(float) for node in network.nodes]
    oracle = literal.idem(recordings, network.mics_m, result.grid.points_m)
    distance = np.abs(result.psi.ravel() - oracle).sum()
    print(f"L1 distance from the oracle: {distance:.4f}")
    assert distance < 0.02
    assert np.abs(oracle - 1 / len(oracle)).sum() > 0.3  # ψ did move, so the match means something.


def test_hidden_variables_expand_to_the_literal_ones():
    room = scene(nodes=6, duration_s=0.5, room=(4, 4, 3))
    node, grid = room.network.nodes[0], Grid(room.network.room, 0.2)
    samples, mics_m = node.audio.read(), np.array(node.mics_m)
    psi = np.random.default_rng(0).dirichlet(np.full(grid.size, 0.05)) + 1e-5
    angles, weights = prp_angles(analysis_stft(PAPER).analyse(samples))
    mixture = Mixture(tdoa_s(grid.points_m, mics_m, 343.0), PAPER)
    _, _, hidden = mixture.e_step(psi, phase_histogram(np.arange(513), angles, weights, 513))
    mean = literal.means(grid.points_m, mics_m, 1024)
    oracle = literal.hidden(literal.prps(samples.astype(float), 1024), mean, psi, 0.04)
    cell = psi.argmax()
    assert oracle[..., cell].max() > 0.5
    assert np.nanmean(np.abs(mixture.posterior(hidden, angles, [cell]) - oracle[..., cell])) < 0.01


def test_batch_em_recovers_known_weights_and_its_likelihood_rises():
    rng, delays_s, truth = np.random.default_rng(1), np.linspace(-1e-3, 1e-3, 9), np.zeros(9)
    truth[[2, 7]] = 0.7, 0.3
    bins = rng.integers(band_bins(PAPER).stop, size=50_000)
    angles = -2 * np.pi * bins * 16_000 / 1024 * rng.choice(delays_s, len(bins), p=truth)
    angles += rng.vonmises(0, 2 / PAPER.variance, len(bins))
    histogram = phase_histogram(bins, angles, np.ones(len(bins)), 513)
    mixture, psi, likelihoods = Mixture(delays_s, PAPER), np.ones(9), []
    for _ in range(6):
        counts, likelihood, _ = mixture.e_step(psi, histogram)
        psi = counts / len(bins)
        likelihoods.append(likelihood)
        assert psi.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(psi, truth, atol=0.01)
    assert (np.diff(likelihoods) > 0).all()


def test_quantised_psi_does_not_drift():
    rng, nodes, cells = np.random.default_rng(2), 12, 500
    terms = np.zeros((nodes, cells), np.float32)
    shares = [Share(term.copy()) for term in terms]
    psi, errors = np.zeros(cells, np.float32), []
    for hop in range(500 * nodes):
        terms[hop % nodes] = rng.dirichlet(np.full(cells, 0.3)) / nodes
        psi = shares[hop % nodes].m_step(
            psi, terms[hop % nodes], lambda x: unpack_psi(pack_psi(x, 0, 8))
        )
        errors.append(np.abs(psi - terms.sum(axis=0)).sum())
    early, late = np.mean(errors[2 * nodes : 12 * nodes]), np.mean(errors[-10 * nodes :])
    assert late < 0.06
    assert late == pytest.approx(early, rel=0.1)
