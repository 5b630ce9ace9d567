"""Local separation: one speaker's voice from the two channels of one node."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.covariance_mixture import CovarianceMixture
from dalas_dsp.spectral import TINY, power, rms, smoothed
from dalas_dsp.wpe import wpe
from dalas_node.separation.spectra import BANDS, FREQUENCIES_HZ, SPEECH_BANDS, recorded
from dalas_node.separation.talkers import Talkers

_FIRST_LAGS, _SECOND_LAGS = range(2, 6), range(1, 9)  # Frames that predict the echo.
_FIRST_STEPS, _SECOND_STEPS = 3, 2  # In a live room, more steps only teach a class its echoes.
_DRY_STEPS = 3  # So many more help in a dry one,
_DRY = 0.06  # where reverberation has less than this share of the sources' power.
_VARIANCE_FLOOR = 0.015  # Of a bin's mean power: pauses must not outweigh all speech.
_OTHERS_WEIGHT = 0.1  # Frames where others are loud also say less about the echo.
_SPARED = 0.9  # Less than all, since the voice's estimate still holds some echo.
_CAUTION = 1.5  # The fit credits the nearest speaker with too much.
_LEAK = 0.01  # This much of the input stays, and masks the Wiener filter's musical noise.
_FRAME_POOLING = 0.3  # The power of a whole frame's evidence in (S4).
_LEAKAGE = 0.1  # A frame of a voice with this share of the input's power may be someone else's.
_MIN_GAIN = 0.1
_GATE_FRAMES = 17  # The gain follows syllables.
_MAX_GAIN = 30.0  # A channel that is weaker still is dead, not quiet.
_LEVEL_BINS = slice(*np.searchsorted(FREQUENCIES_HZ, [200, 6000]))


def separate(spectra: Complexes, talkers: Talkers, *, thorough: bool = False) -> Complexes:
    """The first source's voice (bin, frame), as it sounds midway between the microphones.

    `thorough` also refines the bands above 4 kHz, which takes a third longer.
    """
    voice = np.zeros((len(spectra), spectra.shape[2]), np.complex64)
    live = np.asarray(recorded(spectra).any(axis=0))
    if not live.any():
        return voice
    spectra = spectra.compress(live, axis=2)
    talkers = talkers.during(live)
    spectra[:, 1] *= _mismatch(spectra, talkers)
    levels = rms(spectra)
    spectra *= 1 / levels
    prior = talkers.covariances()

    mixtures = []
    for band in BANDS:
        variance = smoothed(power(spectra[band]).mean(axis=1), 0.3) + _VARIANCE_FLOOR
        dry = wpe(spectra[band], variance, _FIRST_LAGS)
        masks = talkers.masks[talkers.mask_rows[band]]
        mixtures.append(CovarianceMixture(dry, prior[band], masks, talkers.motion(band)))
    _fit(mixtures, _FIRST_STEPS)
    refined = mixtures if thorough else mixtures[: len(SPEECH_BANDS)]
    powers = np.sum([mixture.powers for mixture in mixtures[: len(SPEECH_BANDS)]], axis=0)
    if powers[-2] < _DRY * powers[:-2].sum():
        _fit(refined, _DRY_STEPS)
    for band, mixture in zip(BANDS, refined, strict=False):
        spared = _SPARED * mixture.image()
        variance = mixture.variances[:, 0] + _OTHERS_WEIGHT * mixture.variances.sum(axis=1)
        mixture.observe(wpe(spectra[band], variance + _VARIANCE_FLOOR, _SECOND_LAGS, spared))
    _fit(refined, _SECOND_STEPS)
    for band, mixture in zip(BANDS, mixtures, strict=True):
        image = mixture.image(_CAUTION) + _LEAK * spectra[band]
        image *= talkers.steering(band).conj()
        voice[band, live] = (image[:, 0] + image[:, 1]) * (levels[band, 0] / 2)
    return voice


def turn_gains(voice: Complexes, heard: Floats, activity: Floats) -> Floats:
    """A gain per frame that lowers leakage outside the speaker's turns, but not missed speech.

    `heard` is the power of each frame at a microphone, summed over the bins.
    """
    window = np.hanning(_GATE_FRAMES)
    ours, all_ = (
        np.convolve(x, window)[_GATE_FRAMES // 2 :][: len(x)]
        for x in (power(voice).sum(axis=0), heard)
    )
    evidence = (ours / (_LEAKAGE * all_ + TINY**2)) ** 2
    floor = np.maximum(activity, _MIN_GAIN)
    return np.asarray(floor + (1 - floor) * evidence / (1 + evidence), np.float32)


def _mismatch(spectra: Complexes, talkers: Talkers) -> float:
    """The part of the channels' typical level ratio that no source's position explains."""
    powers = power(spectra[_LEVEL_BINS][::4, :, ::2]) + TINY**2
    ratio = np.sqrt(np.median(powers[:, 0] / powers[:, 1]))
    possible = [1, *(talkers.ranges_m[:, 1] / talkers.ranges_m[:, 0])]
    gain = ratio / np.clip(ratio, min(possible), max(possible))
    return float(np.clip(gain, 1 / _MAX_GAIN, _MAX_GAIN))


def _fit(mixtures: list[CovarianceMixture], steps: int) -> None:
    """Someone who speaks does so in all bands: that keeps each class on one person throughout."""
    for _ in range(steps):
        observed, expected = np.sum([mixture.improve() for mixture in mixtures], axis=0)
        gains = (observed / expected) ** _FRAME_POOLING
        for mixture in mixtures:
            mixture.rescale(gains)
