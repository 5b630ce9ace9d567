"""One voice from any number of channels: WPE, a guided cACGMM, a beam and a post-filter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from dalas_dsp.arrays import Bools, Complexes, Floats
from dalas_dsp.cacgmm import posteriors
from dalas_dsp.covariances import OuterProducts
from dalas_dsp.elementary import raised
from dalas_dsp.signals import spans
from dalas_dsp.spectral import TINY, power, rms, smoothed
from dalas_dsp.wpe import wpe
from dalas_node.separation.beams import Knots, steered
from dalas_node.separation.post_filter import wiener_gains
from dalas_node.separation.spectra import BAND_BINS, FREQUENCIES_HZ, recorded
from dalas_node.separation.talkers import Talkers

_MIN_PRESENCE = 0.75  # The share of the frames that a lent channel must have recorded.
_FRAMES_PER_CHANNEL = 8  # With fewer, a beam learns the voice itself and cancels it.
_AMPLE_FRAMES = 500  # Frames overlap, so from this many on, every second one says about as much.
# From 4.5 kHz up, a sway of centimetres spoils what helpers add.
_TREBLE_BIN, _TREBLE_CHANNELS = 9 * BAND_BINS, 4
_BATCH_VALUES = 1 << 17  # Of the spectra that are worked on at once.
_LEVEL_BINS = slice(20, 256, 4)  # 300 Hz to 4 kHz.
_MAX_GAIN = 1e4  # A channel that is weaker still is dead, not quiet.
_LAGS = range(2, 12)  # Frames that predict the echo,
_MAX_WEIGHTS = 20  # but fewer of them where many channels would make the filter longer than this.
_TREBLE_LAGS = _LAGS[:4]  # Echoes die sooner there.
_VARIANCE_FLOOR = 0.003  # Of a bin's mean power: pauses must not outweigh all speech.
_BACKGROUND = 0.15  # The share with which the class for echoes and steady noise starts.
_OUT_OF_TURN = 0.2  # Turns can be wrong: outside them a source is less likely, not absent.
_LEAST_START, _GUIDANCE = 0.02, 0.4  # The start, to this power, weighs on every later step.
_CHANNEL_STEPS = 10  # EM steps times channels: the more channels, the faster it converges.


def separate(
    channels: Sequence[Complexes], own: int, talkers: Talkers, *, post_filter: bool
) -> Complexes:
    """The first source's voice, at the level and colour that it has in the first `own` channels.

    All are (bin, frame), and lined up on that source. Frames in which some channel has a gap are
    separated again without it.
    """
    voice = np.zeros_like(channels[0])
    present = np.array([recorded(channel) for channel in channels])
    heard = np.asarray(present[:own].any(axis=0))
    usable = (present & heard).sum(axis=1) > _MIN_PRESENCE * heard.sum()
    usable[max(heard.sum() // _FRAMES_PER_CHANNEL, own) :] = False
    usable[:own] = present[:own].any(axis=1)
    missing = heard
    while missing.any():
        frames = heard & present[own:][usable[own:]].all(axis=0)
        if (frames & missing).any():
            picked = [channel for channel, use in zip(channels, usable, strict=True) if use]
            part = _separated(picked, int(usable[:own].sum()), frames, talkers, post_filter)
            voice[:, frames & missing] = part[:, missing[frames]]
        missing = missing & ~frames
        usable[own:] &= present[own:, missing].all(axis=1)
    return voice


def _separated(
    channels: Sequence[Complexes], own: int, frames: Bools, talkers: Talkers, post_filter: bool
) -> Complexes:
    """(bin, frame) for these `frames` alone. Each band has a model of its own."""
    count, gains = int(frames.sum()), _balance(channels, own)
    stride = 2 if count > _AMPLE_FRAMES else 1
    talkers, knots = talkers.during(np.flatnonzero(frames)[::stride]), Knots(count, stride)
    voice = np.empty((len(FREQUENCIES_HZ), count), np.complex64)
    for band, used in _batches(len(channels), own, count):
        spectra = np.stack([channel[band] for channel in channels[:used]], axis=1)
        spectra = spectra if count == len(frames) else spectra.compress(frames, axis=2)
        spectra *= gains[:used]
        levels = rms(spectra)
        spectra *= 1 / levels
        spectra = _dereverberated(spectra, stride, treble=band.start >= _TREBLE_BIN)
        products = OuterProducts(np.ascontiguousarray(spectra[..., ::stride]))
        mask = _mask(products, talkers, band)
        # Many channels make the posteriors surer than they should be.
        presence = raised(smoothed(mask, 0.3) + TINY, 2 / max(products.channels, 2))
        beam, residual = steered(spectra, own, products, mask, presence, knots)
        if post_filter:
            beam *= knots.every_frame(wiener_gains(beam[:, ::stride], residual, presence, stride))
        voice[band] = beam * levels[:, 0]
    return voice


def _batches(channels: int, own: int, frames: int) -> Iterator[tuple[slice, int]]:
    """The bins of as many whole bands as fit the processor's cache, and the channels to use."""
    treble = min(max(own, _TREBLE_CHANNELS), channels)
    for first, stop, used in (0, _TREBLE_BIN, channels), (_TREBLE_BIN, len(FREQUENCIES_HZ), treble):
        step = BAND_BINS * max(_BATCH_VALUES // (BAND_BINS * used * frames), 1)
        yield from ((slice(*span), used) for span in spans(first, stop, step))


def _balance(channels: Sequence[Complexes], own: int) -> Floats:
    """Gains (channel, 1) that give every channel the usual level of the node's own."""
    levels = np.array([np.median(rms(channel[_LEVEL_BINS])) for channel in channels])
    return np.asarray(np.minimum(levels[:own].mean() / levels, _MAX_GAIN)[:, None])


def _dereverberated(spectra: Complexes, stride: int, *, treble: bool) -> Complexes:
    variance = smoothed(power(spectra[..., ::stride]).mean(axis=1), 0.3) + _VARIANCE_FLOOR
    lags = _TREBLE_LAGS if treble else _LAGS
    return wpe(spectra, variance, lags[: _MAX_WEIGHTS // spectra.shape[1]], stride)


def _mask(products: OuterProducts, talkers: Talkers, band: slice) -> Floats:
    """The wanted source's posterior (bin, frame), among the sources and a background class."""
    rows, row_of = np.unique(talkers.mask_rows[band], return_inverse=True)
    start = np.pad(talkers.masks[rows], [(0, 0), (0, 1), (0, 0)], constant_values=_BACKGROUND)
    start *= 1 / start.sum(axis=1, keepdims=True)
    guide = raised(start + _LEAST_START, _GUIDANCE)
    guide[:, :-1] *= np.maximum(talkers.activity, _OUT_OF_TURN)
    steps = 1 + round(_CHANNEL_STEPS / products.channels) if products.channels > 1 else 0
    return posteriors(products, start[row_of], guide[row_of], steps, len(row_of) // BAND_BINS)[:, 0]
