"""A convolutional beamformer over any number of channels, guided by a first estimate of the voice.

It is WPE followed by wMPDR. It needs no positions: the voice itself gives the RTF.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.gcc_phat import unit_phasors
from dalas_dsp.mvdr import least_squares_rtf, wmpdr
from dalas_dsp.spectral import TINY, power, rms, smoothed
from dalas_dsp.wpe import wpe
from dalas_node.separation.safeguards import (
    levelled,
    shrunk,
    without_bursts,
    without_pre_echo,
    without_strays,
)
from dalas_node.separation.spectra import BANDS, FREQUENCIES_HZ, SPEECH_BANDS, recorded

_LAGS = range(1, 6)  # Frames that predict the echo,
_MAX_WEIGHTS = 40  # but fewer of them where many channels would make the filter longer than this.
_PASSES = 3  # Each pass's voice guides the next.
_RTF_BINS = slice(*np.searchsorted(FREQUENCIES_HZ, [300, 4000]))
_SPARED = 0.65  # Less than all, since the voice's estimate still holds some echo.
_VARIANCE_FLOOR = 0.002  # Of a bin's mean power.
_SHAPE = 0.9  # Flattens the weights a little, since the variance is only an estimate.
_GUIDE_CAUTION, _FINAL_CAUTION = 12.0, 1.2  # A guide should be clean, and an output undamaged.
_MIN_GAIN = 0.1
_DIRECTNESS = (0.1, 0.3)  # An RTF's mean cosine of phase: from all echo to a clear direct sound.

_MIN_PRESENCE = 0.75  # The share of the voice's frames that a channel must have recorded.
_MIN_FRAMES_PER_CHANNEL = 8
# A filter fitted to few frames damages the voice by about this much per weight and frame.
_LAG_DAMAGE, _BEAM_DAMAGE = 0.3, 0.7


def beamform(channels: Sequence[Complexes], guide: Complexes, *, post_filter: bool) -> Complexes:
    """A better voice than `guide`, from channels that are in step with it. All are (bin, frame).

    Channels with long gaps are left out. Where one of the rest has a gap, the guide stands.
    """
    heard = recorded(guide)
    live, kept = heard, []
    for channel in channels[: heard.sum() // _MIN_FRAMES_PER_CHANNEL]:
        if (shared := live & recorded(channel)).sum() > _MIN_PRESENCE * heard.sum():
            live = shared
            kept.append(channel)
    if not kept:
        return guide
    gains, shares = _balance(kept, guide)
    lags = _LAGS[: _MAX_WEIGHTS // len(kept)]
    first = guide.compress(live, axis=1)
    full, plain = np.empty_like(first), np.empty_like(first)
    for band in BANDS:
        spectra = np.stack([channel[band] for channel in kept], axis=1) * gains
        spectra = spectra if live.all() else spectra.compress(live, axis=2)
        passes = _PASSES if band in SPEECH_BANDS else 1
        full[band] = _beam(spectra, shares, first[band], lags, passes, post_filter)
        plain[band] = _beam(spectra, shares, first[band], range(0), 1, post_filter)

    load = len(kept) / live.sum()
    full, plain = levelled(full, first), levelled(plain, first)
    voice = shrunk(full, plain, _LAG_DAMAGE * len(lags) * load)
    if post_filter:
        for safeguard in (without_strays, without_pre_echo, without_bursts):
            voice = safeguard(voice, first)
        voice = shrunk(voice, first, _BEAM_DAMAGE * load, limit=0.5)
    result = guide.copy()
    result[:, live] = voice
    return result


def _balance(channels: Sequence[Complexes], guide: Complexes) -> tuple[Floats, Floats]:
    """Gains (channel, 1) that make the voice equally loud, and each channel's share of its colour.

    Both follow from the RTFs alone, so that they are alike in all of a speaker's passages.
    """
    rtfs = np.array(
        [least_squares_rtf(c[_RTF_BINS, None], guide[_RTF_BINS]).ravel() for c in channels]
    )
    directness = unit_phasors(rtfs).real.mean(axis=1)
    shares = np.interp(directness, _DIRECTNESS, (TINY, 1)).astype(np.float32)
    return 1 / (np.median(np.abs(rtfs), axis=1, keepdims=True) + TINY), shares / shares.sum()


def _beam(
    spectra: Complexes,
    shares: Floats,
    voice: Complexes,
    lags: range,
    passes: int,
    post_filter: bool,
) -> Complexes:
    """One band's voice, with the colour that it has in the mean of the channels.

    In that mean the direct path adds up, and early echoes do not.
    """
    levels = rms(spectra)
    dry = spectra = spectra * (1 / levels)
    for remaining in reversed(range(passes)):
        voice = voice * (1 / rms(voice))
        variance = (smoothed(power(voice), 0.25) + _VARIANCE_FLOOR) ** _SHAPE
        if lags:
            spared = _SPARED * least_squares_rtf(dry, voice) * voice[:, None]
            dry = wpe(spectra, variance, lags, spared)
        beam, residual = wmpdr(dry, least_squares_rtf(dry, voice), variance)
        voice = beam
        if remaining or post_filter:
            caution = _GUIDE_CAUTION if remaining else _FINAL_CAUTION
            voice = beam * _wiener_gain(beam, caution * residual)
    fresh = _freshness(beam)
    mean = np.asarray(shares @ dry * fresh, np.complex64)
    colour = levels * least_squares_rtf(mean[:, None], beam * fresh)
    return np.asarray(voice * colour[:, 0])


def _freshness(voice: Complexes) -> Floats:
    """Near 1 at onsets, which show the direct path best, and near 0 where the voice decays."""
    now = power(voice)
    return np.asarray(now / (now + np.roll(now, 2, axis=1) + np.roll(now, 3, axis=1) + TINY))


def _wiener_gain(voice: Complexes, residual: Floats) -> Floats:
    """(S8)."""
    wanted = smoothed(power(voice), 0.5)
    return np.maximum(wanted / (wanted + smoothed(residual, 0.5) + TINY**2), _MIN_GAIN)
