"""What tells a voice from a clatter, and one voice from another: harmonics, pitch and timbre.

The pitch is found by a harmonic comb on the flattened spectrum, followed over five spectra.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.stft import Stft

STFT = Stft(768, 256)  # 48 ms at 16 kHz resolve the harmonics of a deep voice.
PITCHES_HZ = np.geomspace(70, 400, 96)  # The range of speaking voices, in steps of 1.9%.
TIMBRE_BANDS = 28
MARGIN_FRAMES = 5  # How far the features of a frame look back and ahead.

_FREQUENCIES_HZ = STFT.frequencies_hz(16_000)
_LOW_HZ = _FREQUENCIES_HZ[_FREQUENCIES_HZ < 2900]  # Above this, a room smears the harmonics.
_FLOOR_QUANTILE = 0.2  # Even a lively talk leaves each bin to the steady noise this often.
_COMB_TOP_HZ = 2400.0
_ENVELOPE_BINS = 15  # 310 Hz: wide enough to hold a harmonic and a valley of most voices.
_VALLEY = 0.2  # Valleys are not raised beyond this share of the mean level.
_SHARP_HARMONICS = 12  # Higher harmonics move too far within one spectrum to count in full.
_VOICED = 0.38, 0.53  # The comb's correlation: from what noise reaches by chance to a clear voice.
_STRONG = 0.03  # Bins within 15 dB of the strongest carry the sound.
_LATER = 3  # A voice that starts is periodic some 50 ms later.
_TINY = np.float32(1e-20)

_TAPER = (np.clip(2 - 2 * _LOW_HZ / _COMB_TOP_HZ, 0, 1) * (_LOW_HZ > 60)).astype(np.float32)
_ORDERS = _LOW_HZ / PITCHES_HZ[:, None]
_COSINES = np.cos(2 * np.pi * _ORDERS).astype(np.float32)
_COMBS = _COSINES * _TAPER * (_ORDERS > 0.6) / np.hypot(1, _ORDERS / _SHARP_HARMONICS)
_COMBS = (_COMBS / np.linalg.norm(_COMBS, axis=1, keepdims=True)).astype(np.float32)
_MEAN = np.abs(np.subtract.outer(*[np.arange(len(_LOW_HZ))] * 2)) <= _ENVELOPE_BINS // 2
_MEAN = (_MEAN / _MEAN.sum(axis=0)).astype(np.float32)
_MEL_EDGES = np.searchsorted(_FREQUENCIES_HZ, np.geomspace(790, 7700, TIMBRE_BANDS + 1) - 700)


@dataclass(frozen=True)
class Voicing:
    """The sound that follows each frame. Bins are those of `STFT`, up to 2.9 kHz."""

    strong: Floats  # (frame, bin): near 1 where a bin carries the sound.
    harmonic: Floats  # (frame, bin): near 1 where a strong harmonic starts; in noise, 0 on average.
    pitches: Ints  # (frame,): an index into `PITCHES_HZ`.
    voiced: Floats  # (frame,): from 0 to 1.
    timbre: Floats  # (frame, band): log mel spectrum, less its mean.


def voicing(power: Floats, frames: Ints) -> Voicing:
    """At `frames` of a power spectrogram (frame, bin), which has `MARGIN_FRAMES` round them."""
    power = power * (1 / (power.mean() + _TINY))
    power += np.float32(1e-10)
    ranked = np.sort(np.ascontiguousarray(power[::3].T))
    floor = ranked[:, int(_FLOOR_QUANTILE * (ranked.shape[1] - 1))].copy()
    low, low_floor = np.ascontiguousarray(power[:, : len(_LOW_HZ)]), floor[: len(_LOW_HZ)]
    salience = pitch_salience(np.maximum(low - low_floor, low_floor), frames + _LATER)
    pitches, voiced = salience.argmax(axis=1), np.interp(salience.max(axis=1), _VOICED, (0, 1))

    peaks = _widened(low)
    before, now = (np.maximum(peaks[frames - lag], peaks[frames - lag - 1]) for lag in (3, 0))
    later = np.minimum(peaks[frames + _LATER - 1], peaks[frames + _LATER + 1])
    strong = later / (later + _STRONG * peaks[frames + _LATER, 4:].max(axis=1, keepdims=True))
    starts, lasts = later / (later + 2 * before), later / (later + now / 2)
    harmonic = voiced[:, None].astype(np.float32) * _COSINES[pitches] * strong * starts * lasts

    bands = (
        np.add.reduceat(x, _MEL_EDGES, axis=-1)[..., :-1] for x in (power[frames + _LATER], floor)
    )
    timbre = np.log(sum(bands))
    return Voicing(strong, harmonic, pitches, voiced, timbre - timbre.mean(axis=1, keepdims=True))


def pitch_salience(power: Floats, frames: Ints) -> Floats:
    """(frame, pitch): the correlation of the spectrum's fine structure with a comb, cos(2πf / f₀).

    Each frame is averaged with two on either side, in which the pitch may glide by 2% a frame.
    """
    sizes = np.sqrt(power)
    envelope = sizes @ _MEAN
    flat = sizes / (envelope + _VALLEY * envelope.mean(axis=1, keepdims=True))
    fine = (flat - flat @ _MEAN) * _TAPER
    here = fine @ _COMBS.T / (np.sqrt(np.vecdot(fine, fine))[:, None] + _TINY)
    near = _widened(here)
    far = _widened(near)
    total = here[frames] + near[frames - 1] + near[frames + 1] + far[frames - 2] + far[frames + 2]
    return np.asarray(total / 5)


def _widened(values: Floats) -> Floats:
    """The greatest of each entry and its two neighbours on the last axis."""
    wide, flat = np.empty(values.shape, values.dtype), values.ravel()  # Flat shifts are fastest.
    np.maximum(np.maximum(flat[:-2], flat[2:]), flat[1:-1], out=wide.reshape(-1)[1:-1])
    wide[:, [0, -1]] = np.maximum(values[:, [0, -1]], values[:, [1, -2]])
    return wide
