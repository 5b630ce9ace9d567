"""Holds a beam to the voice that guided it, wherever the beam is the worse of the two.

All voices are (bin, frame).
"""

from __future__ import annotations

import numpy as np
from scipy import fft

from dalas_dsp.arrays import Complexes
from dalas_dsp.spectral import TINY, power, rms, smoothed
from dalas_node.separation.spectra import FREQUENCIES_HZ

_MAX_BOOST = 2.0  # How far a bin may exceed the guide's.
_MAX_BURST = 6.0  # How far a moment may. More than this is a knock or a gap at a helper.
_AGREEMENT = (0.4, 0.7)  # A bin's correlation with the guide: from someone else to the same voice.
_PITCH_HZ = (70, 130)  # Below most voices' pitch there are only other, deeper voices.
_MODES_HZ = (200, 450)  # Below this, the room's modes make the channels' mean ring.
_LEAD_SAMPLES = (-64, -32)  # What comes earlier than this before the voice is a pre-echo.
_FAINT_COLOUR = 0.05
_DAMAGE_WINDOW = np.hanning(65)  # Damage is judged over 1 kHz.


def levelled(voice: Complexes, guide: Complexes) -> Complexes:
    """At the guide's level overall, and not far above it in any bin."""
    ours, theirs = rms(voice), rms(guide)
    scale = float(np.sum(theirs**2) / np.sum(ours * theirs))
    return voice * np.minimum(scale, _MAX_BOOST * theirs / ours)


def without_strays(voice: Complexes, guide: Complexes) -> Complexes:
    """In bins that its speaker hardly uses, a beam finds someone else. The guide stands there."""
    agreement = np.abs(np.vecdot(voice, guide))[:, None] / rms(voice) / rms(guide) / voice.shape[1]
    unlike = np.interp(agreement, _AGREEMENT, (1, 0))
    low = np.interp(FREQUENCIES_HZ[:, None], _PITCH_HZ, (1, 0))
    return np.asarray(voice + (guide - voice) * np.maximum(unlike, low).astype(np.float32))


def without_pre_echo(voice: Complexes, guide: Complexes) -> Complexes:
    """Makes the filter from the guide to the voice causal at low frequencies."""
    colour = np.vecdot(guide, voice) / (power(guide).sum(axis=1) + TINY**2)
    response = fft.irfft(np.concatenate([[1], colour]))
    response *= np.interp(fft.fftfreq(len(response), 1 / len(response)), _LEAD_SAMPLES, (0, 1))
    change = (fft.rfft(response)[1:] - colour) * colour.conj() / (power(colour) + _FAINT_COLOUR)
    change *= np.interp(FREQUENCIES_HZ, _MODES_HZ, (1, 0))
    return np.asarray(voice * (1 + change).astype(np.complex64)[:, None])


def without_bursts(voice: Complexes, guide: Complexes) -> Complexes:
    ours, theirs = (smoothed(power(x), 1) for x in (voice, guide))
    return np.asarray(voice * np.minimum(_MAX_BURST * np.sqrt(theirs / (ours + TINY**2)), 1))


def shrunk(voice: Complexes, simpler: Complexes, damage: float, limit: float = 1) -> Complexes:
    """(S9): move towards a simpler estimate by the share of their difference that is damage."""
    step = simpler - voice
    level, gap = (np.convolve(power(x).sum(axis=1), _DAMAGE_WINDOW, "same") for x in (voice, step))
    share = np.minimum(damage * level / (gap + TINY**2), limit)
    return np.asarray(voice + step * share.astype(np.float32)[:, None])
