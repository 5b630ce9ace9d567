"""The complex angular central Gaussian mixture model (cACGMM; Ito, Araki and Nakatani, 2016).

In each bin, the direction of the vector of channels is drawn from one of several classes, each with
a shape matrix B. The classes' weights vary with time and are shared by the bins, which keeps a
class on one source throughout. Equations (S2) and (S3) are in docs/separation.md.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.covariances import OuterProducts, inverted, trace
from dalas_dsp.elementary import raised
from dalas_dsp.spectral import TINY, band_means, by_band, loaded

_LOADING = 1e-3  # Keeps a shape invertible in single precision, even for identical channels.
_LEAST_FORM = 1e-7  # Of a bin's mean power.
_LEAST_RATIO = 1e-12  # Of two likelihoods. Less would lead to subnormal numbers, which are slow.
_LEAST_WEIGHT = 1e-3  # A class that has lost a frame can still win it back.


def posteriors(
    products: OuterProducts, start: Floats, guide: Floats, steps: int, bands: int = 1
) -> Floats:
    """Each class's share (bin, class, frame) after some EM steps from the shares `start`.

    The spectra have a mean power near 1. `guide`, of the same shape, multiplies the weights: it
    is small where a class is thought to be silent. The bins fall into equal `bands`, and each
    has its own weights.
    """
    shares, forms = start, products.power[:, None] + _LEAST_FORM
    guide = by_band(np.broadcast_to(guide, start.shape), bands)
    for _ in range(steps):
        weights = (band_means(shares, bands) + _LEAST_WEIGHT) * guide
        shapes = _shapes(products, shares, forms)
        shares, forms = _e_step(products, shapes, weights.reshape(shares.shape))
    return shares


def _shapes(products: OuterProducts, shares: Floats, forms: Floats) -> Complexes:
    """(S3): B ∝ Σₜ γ z zᴴ / (zᴴ B⁻¹ z), with a trace of 1."""
    shapes = products.covariances(shares / forms)
    shapes *= 1 / (trace(shapes) + TINY)[..., None, None]
    return loaded(shapes, _LOADING)


def _e_step(products: OuterProducts, shapes: Complexes, weights: Floats) -> tuple[Floats, Floats]:
    """(S2): γ ∝ π / (det B · (zᴴ B⁻¹ z)ᴹ). Also returns those quadratic forms."""
    inverses, log_determinants = inverted(shapes)
    # With the determinant taken into the form, the class with the least form fits best.
    inverses *= np.exp(log_determinants / products.channels)[..., None, None]
    forms = products.forms(inverses)
    forms.clip(_LEAST_FORM, np.inf, out=forms)
    fits = forms.min(axis=1, keepdims=True) / forms
    shares = raised(fits.clip(_LEAST_RATIO ** (1 / products.channels), 1, fits), products.channels)
    shares *= weights
    shares *= 1 / shares.sum(axis=1, keepdims=True)
    return shares, forms
