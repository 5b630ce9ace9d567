"""The estimator's features for one beat after another, from the sound up to that beat alone."""

from __future__ import annotations

from collections import deque
from functools import partial

import numpy as np

from dalas_dsp import voicing
from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.onsets import FRAME_SAMPLES, HOP, HOPS, grouped, steady_noise, weighted_prps
from dalas_dsp.signals import ArraySignal
from dalas_dsp.stft import Stft
from dalas_node.em import band_bins
from dalas_node.listener import Listener, mixture_of
from dalas_node.traits import MEAN_FRAMES, SPECTRA_PER_FRAME, textures_of, voice_sums
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import ArrayGeometry
from dalas_protocol.messages.live import BEAT_FRAMES
from dalas_protocol.settings import Settings

_BEAT_SAMPLES = BEAT_FRAMES * FRAME_SAMPLES
_BEFORE = 2 * _BEAT_SAMPLES  # The beat before is described in this one, and needs its own past.
_SPECTRA = BEAT_FRAMES * HOPS
_PAST_SPECTRA = 16  # An onset is judged against at most so many.
_NOISE_BEATS = 24  # Steady noise is learnt from the last six seconds.
_FLOOR_STEP = 4  # Of the spectra for voicing, every so many are kept to find its floor.


class Features:
    """`samples` are always (channel, sample) over the `span` of a beat."""

    def __init__(self, settings: Settings, array: ArrayGeometry) -> None:
        self._settings, self._array = settings, array
        self._stft, self._band = (
            Stft(settings.frame_samples, HOP, settings.window),
            band_bins(settings),
        )
        self._hz = self._stft.frequencies_hz(RATE_HZ)[self._band]
        self._noises: list[deque[tuple[Floats, Complexes]]] = [
            deque(maxlen=_NOISE_BEATS) for _ in array.baselines
        ]
        self._floor: deque[Floats] = deque(maxlen=_NOISE_BEATS)
        self._half: tuple[int, Listener, voicing.Voicing] | None = None

    def span(self, beat: int) -> tuple[int, int]:
        """In samples of network time."""
        last = (beat + 1) * _BEAT_SAMPLES - (HOPS // 2 + 1) * HOP
        return beat * _BEAT_SAMPLES - _BEFORE, last + self._stft.size // 2

    def listener(self, samples: Floats) -> tuple[Listener, Floats]:
        """The beat's onsets, and their envelope (point,)."""
        first = _BEFORE // HOP - HOPS // 2
        spectra = self._stft.frames(
            ArraySignal(samples, RATE_HZ), first - _PAST_SPECTRA, first + _SPECTRA
        )[..., self._band]
        mixtures, levels = [], []
        pairs = zip(self._array.baselines, self._array.spacings_m, self._noises, strict=True)
        for pair, spacing_m, noises in pairs:
            kept, noise = slice(_PAST_SPECTRA, None), partial(_noise_so_far, noises)
            parts = np.array(weighted_prps(spectra[list(pair)], self._stft, kept, noise))
            real, imaginary, weights = parts.reshape(3, BEAT_FRAMES, HOPS, -1).sum(axis=2)
            phasors = real + 1j * imaginary
            mixtures.append(mixture_of(self._settings, spacing_m, self._hz, phasors, weights))
            levels.append(parts[2].reshape(2 * BEAT_FRAMES, -1).mean(axis=1))
        return Listener(mixtures, BEAT_FRAMES, len(mixtures)), np.mean(levels, axis=0)

    def traits(self, samples: Floats, beat: int, before: Listener) -> dict[int, Floats]:
        """The texture of each source that sounded in the beat before this one, by its id.

        Every other time its voice follows, which is a mean over two beats, as in a round.
        """
        margin, count = voicing.MARGIN_FRAMES, BEAT_FRAMES * SPECTRA_PER_FRAME
        first = (_BEFORE - _BEAT_SAMPLES) // voicing.STFT.hop
        spectra = voicing.STFT.frames(
            ArraySignal(samples, RATE_HZ), first - margin, first + count + margin
        )
        power = (np.abs(spectra) ** 2).sum(axis=0)
        self._floor.append(power[margin:-margin:_FLOOR_STEP])
        power = np.concatenate([*self._floor, power])
        rows = np.arange(BEAT_FRAMES)
        sound = voicing.voicing(power, len(power) - margin - count + rows * SPECTRA_PER_FRAME)
        half, self._half = self._half, (beat, before, sound)
        if not before.sources:
            return {}
        values = textures_of(before, [self._hz] * len(before.mixtures), sound, rows)[:, 0]
        if half and beat % 2 and half[0] == beat - 1:
            gates = np.hstack([half[1].carried(half[1].gates, before.sources, 0), before.gates])
            both = voicing.Voicing(
                *map(np.concatenate, zip(vars(half[2]).values(), vars(sound).values(), strict=True))
            )
            values = np.hstack([values, voice_sums(both, np.zeros(MEAN_FRAMES, int), gates)])
        return {source.id: row for source, row in zip(before.sources, values, strict=True)}


def _noise_so_far(past: deque[tuple[Floats, Complexes]], power: Floats, cross: Complexes) -> Floats:
    """(bin,). The beat's own spectra are added to the `past`."""
    past.append((grouped(power[_PAST_SPECTRA:]), grouped(cross[_PAST_SPECTRA:])))
    powers, crosses = map(np.concatenate, zip(*past, strict=True))
    return np.asarray(steady_noise(powers, crosses)[-1])
