"""A pair's spectra as a sum of Gaussian classes: sources, reverberation and steady noise.

This is the full-rank spatial covariance model of Duong, Vincent and Gribonval (2010):
x ~ N(0, Σⱼ vⱼ Rⱼ). Equations (S2) to (S5) are in docs/separation.md.

Each class has a variance v per bin and frame, and a 2 × 2 covariance R per bin. A Hermitian
[[a + b, c + jd], [c - jd, a - b]] is held as its Stokes vector (a, b, c, d). Its determinant is
then a² - b² - c² - d² and its adjugate is (a, -b, -c, -d), so that all the algebra is real.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Ints
from dalas_dsp.spectral import TINY, power, smoothed

_ADJUGATE = np.array([1, -1, -1, -1], np.float32)
_SENSOR_NOISE = 1e-6  # Of a bin's mean power.
_IMPURITY = 1e-4  # Keeps determinants well above float32's rounding, even for identical channels.
_PRIOR_FRAMES = 0.7  # The geometry counts for as much as this many frames.
_NEIGHBOUR = 0.7  # The weight of an adjacent bin's evidence.
_BAND_POOLING = 0.5  # The power of a band's evidence. Much more, and the steps overshoot.
_START_REVERBERATION = 0.1  # Of the power two frames earlier.
_NOISE_QUANTILE = 0.1  # Even talk that never stops leaves a bin empty this often.


def stokes(spectra: Complexes) -> Floats:
    """The outer products x xᴴ of (bin, 2, ...), as (bin, 4, ...)."""
    first, second = (power(spectra) * 0.5).swapaxes(0, 1)
    cross = spectra[:, 0] * spectra[:, 1].conj()
    return np.stack([first + second, first - second, cross.real, cross.imag], axis=1)


def _times(matrices: Floats, vectors: Complexes) -> Complexes:
    """Stokes vectors (bin, 4, frame or 1) times vectors (bin, 2, frame)."""
    a, b, c, d = matrices.swapaxes(0, 1)
    cross, first, second = c + 1j * d, vectors[:, 0], vectors[:, 1]
    return np.stack([(a + b) * first + cross * second, (a - b) * second + cross.conj() * first], 1)


def _sandwich(outer: Floats, inner: Floats) -> Floats:
    """outer · adj(inner) · outer, for Stokes vectors (..., 4)."""
    mixed, determinant = (outer * inner) @ _ADJUGATE, (outer * outer) @ _ADJUGATE
    return np.asarray(2 * mixed[..., None] * outer - determinant[..., None] * inner)


def _inverse(parts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """adj(Σ⁻¹) as (bin, 4, frame), and 1 / det Σ, where Σ is the weighted sum of the parts."""
    total = parts.swapaxes(1, 2) @ weights
    scale = 1 / (_ADJUGATE @ np.square(total))
    total *= scale[:, None]
    return total, scale


class Motion:
    """Turns the covariances of the `moving` classes by `angles` (bin, moving class, frame).

    A change of TDOA multiplies c + jd by exp(jφ). So v·R becomes the sum of three fixed parts,
    v·(a, b, 0, 0) + v·cos φ·(0, 0, c, d) + v·sin φ·(0, 0, -d, c), and sums over classes are still
    products of matrices. A class that keeps still is one part.
    """

    def __init__(self, moving: Ints, angles: Floats) -> None:
        self._moving, self._cos, self._sin = moving, np.cos(angles), np.sin(angles)

    def parts(self, covariances: Floats) -> Floats:
        """(bin, part, 4) from (bin, class, 4)."""
        along = covariances[:, self._moving] * np.array([0, 0, 1, 1], np.float32)
        across = along[..., [0, 1, 3, 2]] * np.array([0, 0, -1, 1], np.float32)
        parts = np.concatenate([covariances, along, across], axis=1)
        parts[:, self._moving, 2:] = 0
        return parts

    def weights(self, variances: Floats) -> Floats:
        """(bin, part, frame) from (bin, class, frame)."""
        if not len(self._moving):
            return variances
        own = variances[:, self._moving]
        return np.concatenate([variances, own * self._cos, own * self._sin], axis=1)

    def summed(self, terms: Floats) -> Floats:
        """(bin, class, frame): each class's sum of (bin, part, frame), which is overwritten."""
        classes, along, across = self._split(terms)
        classes[:, self._moving] += along + across
        return classes

    def turned_back(self, sums: Floats) -> Floats:
        """(bin, class, 4) as if each class had kept still, from weighted sums (bin, part, 4)."""
        classes, along, across = self._split(sums)
        classes[:, self._moving, 2] = along[..., 2] + across[..., 3]
        classes[:, self._moving, 3] = along[..., 3] - across[..., 2]
        return classes

    def first(self, covariances: Floats) -> Floats:
        """Class 0's covariance in each frame, (bin, 4, frame or 1)."""
        own = covariances[:, 0, :, None]
        if 0 not in self._moving:
            return own
        (a, b, c, d), cos, sin = own.swapaxes(0, 1), self._cos[:, 0], self._sin[:, 0]
        return np.stack(np.broadcast_arrays(a, b, c * cos - d * sin, d * cos + c * sin), axis=1)

    def _split(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        across = values.shape[1] - len(self._moving)
        along = across - len(self._moving)
        return values[:, :along], values[:, along:across], values[:, across:]


class CovarianceMixture:
    """One band's model. `variances` is (bin, class, frame); the wanted source is class 0.

    `spectra` (bin, 2, frame) have a mean power near 1 in each bin. `prior` (bin, class, 4) is the
    covariances that the geometry predicts, and `masks` (bin, source, frame) is the share of the
    power that each source starts with.
    """

    def __init__(self, spectra: Complexes, prior: Floats, masks: Floats, motion: Motion) -> None:
        self._prior, self._covariances, self._motion = prior, prior, motion
        self.observe(spectra)
        level = smoothed(self._observed[:, 0], _NEIGHBOUR)
        rank = int(_NOISE_QUANTILE * level.shape[1])
        self.variances = np.empty((*prior.shape[:2], level.shape[1]), np.float32)
        self.variances[:, :-2] = level[:, None] * masks
        self.variances[:, -2] = _START_REVERBERATION * np.roll(smoothed(level, 1), 2, axis=1)
        self.variances[:, -1] = np.partition(level, rank)[:, rank, None]

    def observe(self, spectra: Complexes) -> None:
        """Go on with a better dereverberated version of the same spectra."""
        self._spectra, self._observed = spectra, stokes(spectra)
        self._observed[:, 0] *= 1 + _IMPURITY
        self._observed[:, 0] += _SENSOR_NOISE

    def improve(self) -> Floats:
        """One step up the likelihood (S2).

        Returns the sources' observed and expected shares of each frame, (2, source, frame).
        """
        parts, weights = self._parts()
        inverse, scale = _inverse(parts, weights)
        distance = (2 * _ADJUGATE) @ (inverse * self._observed)
        whitened = distance[:, None] * inverse  # adj(Σ⁻¹ x xᴴ Σ⁻¹)
        whitened -= scale[:, None] * self._observed
        adjugates = parts * _ADJUGATE
        observed, expected = adjugates @ whitened, adjugates @ inverse
        observed *= weights
        expected *= weights
        observed, expected = self._motion.summed(observed), self._motion.summed(expected)
        for each in (observed, expected):
            np.maximum(each, TINY, out=each)
        whitened -= inverse
        gradient = self._motion.turned_back(weights @ whitened.swapaxes(1, 2))
        self._improve_covariances(gradient, expected)
        return self._improve_variances(observed, expected)

    @property
    def powers(self) -> Floats:
        """(class,): the sum of each one's variances."""
        return np.asarray(self.variances.sum(axis=(0, 2)))

    def rescale(self, gains: Floats) -> None:
        """Multiply the sources' variances by (source, frame)."""
        self.variances[:, :-2] *= gains

    def image(self, caution: float = 1.0) -> Complexes:
        """(S5): the Wiener estimate of class 0 at both microphones, (bin, 2, frame).

        All other classes are taken to be `caution` times as strong as they were fitted.
        """
        self.variances[:, 0] /= caution
        inverse = _inverse(*self._parts())[0] * _ADJUGATE[:, None] * self.variances[:, :1]
        self.variances[:, 0] *= caution
        return _times(self._motion.first(self._covariances), _times(inverse, self._spectra))

    def _parts(self) -> tuple[Floats, Floats]:
        np.maximum(self.variances, _SENSOR_NOISE / 10, out=self.variances)
        return self._motion.parts(self._covariances), self._motion.weights(self.variances)

    def _improve_covariances(self, gradient: Floats, expected: Floats) -> None:
        """(S3): an EM step over the frames that a class owns, drawn towards the geometry."""
        frames = 2 * np.einsum("bcf->bc", expected)[..., None] + TINY
        fitted = self._covariances + _sandwich(self._covariances, gradient) / frames
        length = np.linalg.norm(fitted[..., 1:], axis=-1, keepdims=True)
        fitted /= np.maximum(fitted[..., :1], length * (1 + _IMPURITY) + TINY)
        fitted[..., 0] = 1
        trust = frames / (frames + _PRIOR_FRAMES)
        self._covariances = trust * fitted + (1 - trust) * self._prior

    def _improve_variances(self, observed: Floats, expected: Floats) -> Floats:
        """(S4): one bin says little, so the evidence of its neighbours and its band is pooled."""
        shares = np.stack([observed[:, :-2].sum(axis=0), expected[:, :-2].sum(axis=0)])
        gains = smoothed(observed, _NEIGHBOUR)
        gains /= smoothed(expected, _NEIGHBOUR)
        gains[:, :-2] *= (shares[0] / shares[1]) ** _BAND_POOLING
        gains[:, -1] = np.sqrt(observed[:, -1].sum(axis=1) / expected[:, -1].sum(axis=1))[:, None]
        self.variances *= gains
        return shares
