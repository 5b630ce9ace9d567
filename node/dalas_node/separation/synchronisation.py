"""Lines another recorder up with a voice, to a fraction of a sample throughout a passage."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.elementary import raised
from dalas_dsp.gcc_phat import Correlations, unit_phasors
from dalas_dsp.signals import ArraySignal, Signal
from dalas_dsp.spectral import TINY, advances, power
from dalas_dsp.sro import coherent_sum, estimate_sro
from dalas_dsp.stft import Stft
from dalas_node.separation.spectra import FREQUENCIES_HZ, STFT, spectra_at, waveform
from dalas_protocol.clock import RATE_HZ

MAX_OFFSET_S = 0.08  # What the ring's clocks and the travel time may be off by.

_LONG = Stft(4096, 2048)  # Frames that still overlap at the greatest offset.
_STRIDE = _LONG.hop // STFT.hop
_LONG_HZ = _LONG.frequencies_hz(RATE_HZ)[1:1025]  # Up to 4 kHz.
_WHITENING = 0.7  # Short of the phase transform, so that pauses count for less.
_OVERSAMPLING = 2
_PLAY_STEPS = 4  # 4 cm of path: how far a channel may be from the geometry's prediction.
_SHARED_CLOCK_S, _SHARED_CLOCK_BONUS = 4e-4, 2.0  # Favours a peak where the ring's clocks put it.
_MIN_COHERENCE = 1.5  # Unrelated sounds give about 1.


class Synchroniser:
    """Holds the voice (bin, frame) that recorders are lined up with."""

    def __init__(self, voice: Complexes) -> None:
        times_s = np.arange(0, voice.shape[1], _STRIDE) * STFT.hop / RATE_HZ
        self._reference = _whitened(ArraySignal(waveform(voice), RATE_HZ), times_s).conj()

    def channels(self, signal: Signal, times_s: Floats, *, same_clock: bool) -> list[Complexes]:
        """The spectra (bin, frame) of those channels that hold the voice, in step with it.

        `times_s` (channel, frame) is roughly when the voice arrives, by the recorder's own clock.
        `same_clock` says that the ring saw no difference from the clock that heard the voice.
        """
        middle_s = times_s.mean(axis=0)
        elapsed_s = middle_s - middle_s.mean()
        cross = _whitened(signal, middle_s[::_STRIDE]) * self._reference
        sro = estimate_sro(cross, _LONG_HZ, elapsed_s[::_STRIDE])
        summed = coherent_sum(cross, _LONG_HZ, sro * elapsed_s[::_STRIDE])
        summed *= advances(_LONG_HZ, times_s[:, 0] - middle_s[0])
        offsets_s, signs = _offsets(summed.T, same_clock)
        # Unrelated frames add up in power, and related ones in amplitude.
        related = power(summed).sum(axis=0) > _MIN_COHERENCE * power(cross).sum(axis=(0, 2))
        if not related.any():
            return []
        spectra = spectra_at(signal, middle_s + offsets_s.mean() + sro * elapsed_s)
        delays_s = times_s[:, 0] - middle_s[0] + offsets_s - offsets_s.mean()
        spectra *= (advances(FREQUENCIES_HZ, delays_s) * signs)[..., None]
        return [spectra[:, channel] for channel in np.flatnonzero(related)]


def _whitened(signal: Signal, times_s: Floats) -> Complexes:
    spectra = spectra_at(signal, times_s, _LONG)[: len(_LONG_HZ)]
    magnitudes = np.abs(spectra)
    scale = 1 / (magnitudes.mean() + TINY)
    return np.asarray(spectra * (scale * raised(scale * magnitudes + TINY, -_WHITENING)))


def _offsets(cross: Complexes, same_clock: bool) -> tuple[Floats, Floats]:
    """Each channel's delay and sign, by GCC-PHAT, from (channel, bin).

    The direct path is where the geometry predicts it in each channel, apart from one offset.
    Echoes can be stronger in one channel, but they come from other directions.
    """
    step_s = 1 / (_OVERSAMPLING * RATE_HZ)
    spectra = np.pad(unit_phasors(cross), [(0, 0), (1, 0)])
    values = Correlations.of(spectra, _OVERSAMPLING * _LONG.size, MAX_OFFSET_S, step_s).values
    sizes = np.pad(np.abs(values), [(0, 0), (_PLAY_STEPS, _PLAY_STEPS)])
    nearby = sliding_window_view(sizes, values.shape[1], axis=1)
    heights = (np.abs(values) + nearby.max(axis=1)[::-1]).max(axis=0)
    steps = np.arange(len(heights)) - len(heights) // 2
    if same_clock:
        heights[np.abs(steps) * step_s < _SHARED_CLOCK_S] *= _SHARED_CLOCK_BONUS
    around = np.abs(steps - steps[heights.argmax()]) <= _PLAY_STEPS + 1
    found = Correlations(np.abs(values) * around, step_s)
    delays_s = found.peaks(1).delays[:, 0]
    return delays_s, np.sign(values[np.arange(len(values)), found.lag_index(delays_s)])
