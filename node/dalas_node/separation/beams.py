"""A beam on the source that a mask marks. It follows time, and needs no positions."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.covariances import OuterProducts, inverted
from dalas_dsp.elementary import raised
from dalas_dsp.mvdr import souden
from dalas_dsp.spectral import TINY, band_means, by_band, loaded, power, rms, smoothed
from dalas_node.separation.spectra import BAND_BINS

_KNOT_FRAMES = 110  # A beam is designed about every 1.8 s, from the 7 s round about.
_ELSEWHERE = 0.05  # The whole passage counts for this much of those seconds.
_LOADING = 3e-4  # Of a covariance's diagonal, so that errors in the RTF cancel no speech.
_LEAST_REST = 1e-5  # Of the wanted source's covariance, in case there is nothing else.
_LEAST_PRESENCE = 0.05
_VARIANCE_FLOOR = 0.002  # Of a bin's mean power.
_SHAPE = 0.9  # Flattens the weights a little, since the variance is only an estimate.
_LENT_SHARE = 0.3  # In the reference. A lent channel is lined up less exactly than the node's own.


class Knots:
    """The moments for which beams are designed. Statistics are of every `stride`-th frame."""

    def __init__(self, frames: int, stride: int) -> None:
        knots = np.arange((frames - 1) // _KNOT_FRAMES + 2)
        gaps = np.abs(np.arange(frames) / _KNOT_FRAMES - knots[:, None]).astype(np.float32)
        self.frames, self.stride = frames, stride
        self.fades = np.maximum(1 - gaps, 0)  # (knot, frame): these add up to 1.
        self.windows = np.maximum(1 - gaps[:, ::stride] / 2, 0)  # (knot, frame of the statistics)
        self.windows += 2 * _ELSEWHERE * _KNOT_FRAMES / frames

    def every_frame(self, values: Floats) -> Floats:
        """(bin, frame), interpolated between the frames of the statistics."""
        if self.stride == 1:
            return values
        held = np.pad(values, [(0, 0), (0, 1)], "edge").repeat(2, axis=1)
        return (held[:, : self.frames] + held[:, 1 : self.frames + 1]) * 0.5


def steered(
    spectra: Complexes,
    own: int,
    products: OuterProducts,
    mask: Floats,
    presence: Floats,
    knots: Knots,
) -> tuple[Complexes, Floats]:
    """The beam (bin, frame), and in the frames of the statistics, the power of what else is in it.

    It is the weighted minimum-power distortionless beam (wMPDR; Nakatani and Kinoshita, 2019), and
    learns most from the source's pauses. A first beam, from the mask, gives the RTF and variance.
    The first `own` channels are the node's.
    """
    if products.channels == 1:
        return spectra[:, 0], products.power * (1 - presence)
    reference = np.where(np.arange(products.channels) < own, 1, _LENT_SHARE).astype(np.float32)
    voice = _first_beam(products, mask, reference) * np.sqrt(np.maximum(presence, _LEAST_PRESENCE))
    voice *= 1 / rms(voice)
    weights = raised(smoothed(power(voice), 0.25) + _VARIANCE_FLOOR, -_SHAPE)
    inverses = inverted(loaded(products.covariances(weights[:, None] * knots.windows), _LOADING))[0]
    # (S5), as (bin, knot, channel).
    rtfs = (knots.windows * voice.conj()[:, None]) @ products.spectra.mT
    matched = (inverses @ rtfs[..., None])[..., 0]
    responses, sizes = _responses(rtfs, own, reference), np.vecdot(rtfs, matched).real + TINY
    taps = matched.conj() * (responses / sizes)[..., None]
    beam = ((taps.mT @ knots.fades.astype(np.complex64)) * spectra).sum(axis=1)
    # (S6): the mean power in the directions that the beam blocks.
    totals = products.forms(inverses * (power(responses) / sizes)[..., None, None])
    total = np.einsum("bkf,kf->bf", totals, np.ascontiguousarray(knots.fades[:, :: knots.stride]))
    blocked = np.maximum(total - power(beam[:, :: knots.stride]), 0)
    return beam, blocked / (products.channels - 1)


def _first_beam(products: OuterProducts, mask: Floats, reference: Floats) -> Complexes:
    wanted, rest = products.covariances(np.stack([mask, 1 - mask], axis=1)).swapaxes(0, 1)
    taps = souden(wanted, loaded(rest + _LEAST_REST * wanted, _LOADING), reference)
    return np.asarray((taps[:, None] @ products.spectra)[:, 0])


def _responses(rtfs: Complexes, own: int, reference: Floats) -> Complexes:
    """(bin, knot): how the beam is to pass the source.

    That is as it sounds in the reference, a weighted sum in which the direct path adds up and
    early echoes do not. The band is then brought to the level that it has in the node's own
    channels, so that it does not fade where they cancel, nor depend on who lends.
    """
    summed, bands = rtfs @ reference, len(rtfs) // BAND_BINS
    wanted, passed = (
        band_means(each, bands) for each in (power(rtfs[..., :own]).mean(axis=2), power(summed))
    )
    return np.reshape(by_band(summed, bands) * np.sqrt(wanted / (passed + TINY)), summed.shape)
