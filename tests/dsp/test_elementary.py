"""The quick elementary functions and transforms, against numpy's and SciPy's own."""

import numpy as np
import pytest
from scipy import fft, signal

from dalas_dsp.elementary import angle, asinh, raised, sinh
from dalas_dsp.fourier import correlation, fast_size, rfft
from dalas_dsp.spectral import advances

RNG = np.random.default_rng(0)
VALUES = np.float32([0, *RNG.standard_normal(2000) * 10 ** RNG.uniform(-6, 3, 2000)])


def test_the_hyperbolic_functions_are_numpys_and_keep_zero():
    np.testing.assert_allclose(asinh(VALUES), np.arcsinh(VALUES), atol=2e-6)
    np.testing.assert_allclose(sinh(np.arcsinh(VALUES)), VALUES, 1e-5, 1e-6)
    assert asinh(VALUES)[0] == sinh(VALUES[:1])[0] == 0


@pytest.mark.parametrize("exponent", [-0.9, 0.4, 1, 2, 2.5, 5])
def test_powers_are_numpys(exponent):
    sizes = np.abs(VALUES[1:]) + np.float32(1e-6)
    assert raised(sizes, exponent).dtype == np.float32
    np.testing.assert_allclose(raised(sizes, exponent), sizes**exponent, 1e-5)


def test_angles_are_numpys_at_any_size_and_on_the_axes():
    values = np.complex64([*(VALUES + 1j * RNG.permutation(VALUES)), 0, 1, 1j, -1, -1j])
    for scale in np.float32([1e-20, 1, 1e20]):
        np.testing.assert_allclose(angle(values * scale), np.angle(values), atol=2e-5)


def test_transforms_stay_in_single_precision_and_are_scipys():
    rows = RNG.standard_normal((5, 301), np.float32)
    assert rfft(rows).dtype == np.complex64
    np.testing.assert_allclose(rfft(rows, 400), fft.rfft(rows, 400), atol=1e-4)
    expected = signal.correlate(rows[0], rows[1, :40], "valid")
    np.testing.assert_allclose(correlation(rows[0], rows[1, :40]), expected, atol=1e-4)
    for length in range(1, 6000, 7):
        assert fast_size(length) == fft.next_fast_len(length, real=True)


@pytest.mark.parametrize("bins", [1, 16, 513])
def test_advances_are_the_plain_exponentials(bins):
    hz, times_s = 30 + 15.625 * np.arange(bins), RNG.uniform(-1e-3, 1e-3, 7)
    expected = np.exp(2j * np.pi * np.outer(hz, times_s))
    np.testing.assert_allclose(advances(hz, times_s), expected, atol=2e-5)
