"""Spectra of a passage on the network's timeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dalas_dsp.arrays import Bools, Complexes, Floats, Ints
from dalas_dsp.signals import Signal
from dalas_dsp.stft import Stft
from dalas_protocol.clock import RATE_HZ

STFT = Stft(1024, 256)  # 64 ms hold a room's early echoes and still resolve syllables.
FREQUENCIES_HZ = STFT.frequencies_hz(RATE_HZ)[1:]  # The bin at 0 Hz holds no speech.
BAND_BINS = 32  # Each band of 500 Hz has a model of its own.

_EDGE_SAMPLES = STFT.size // 2  # Frames overhang a span by this much, so that spans do not mix.


@dataclass(frozen=True)
class Timeline:
    """The frames of a passage: spans of network time, in samples, treated as if adjacent."""

    spans: Sequence[tuple[int, int]]

    @cached_property
    def _runs(self) -> list[Ints]:
        return [
            np.arange(start - _EDGE_SAMPLES, stop + _EDGE_SAMPLES, STFT.hop)
            for start, stop in self.spans
        ]

    @property
    def runs_s(self) -> list[Floats]:
        """The centres of each span's frames."""
        return [run / RATE_HZ for run in self._runs]

    @cached_property
    def times_s(self) -> Floats:
        """The centre of each frame."""
        return np.concatenate(self.runs_s)

    def samples(self, voice: Complexes) -> Floats:
        """The spans' samples end to end, from a spectrum (bin, frame)."""
        joined = waveform(voice)
        firsts = _EDGE_SAMPLES + STFT.hop * np.cumsum([0, *map(len, self._runs[:-1])])
        pieces = zip(firsts, self.spans, strict=True)
        return np.concatenate([joined[first:][: stop - start] for first, (start, stop) in pieces])


def spectra_at(signal: Signal, times_s: Floats, stft: Stft = STFT) -> Complexes:
    """(bin, channel, frame), with frames centred on any rising times of the signal's own clock."""
    return stft.centred_on(signal, times_s * RATE_HZ)[1:]


def waveform(voice: Complexes) -> Floats:
    """The inverse of `spectra_at` for (bin, frame), with sample 0 at the first frame's centre."""
    return STFT.synthesise(np.pad(voice.T, [(0, 0), (1, 0)]), voice.shape[1] * STFT.hop)


def recorded(spectra: Complexes) -> Bools:
    """(channel, frame): where there is more than digital silence."""
    return np.asarray(spectra[:BAND_BINS].any(axis=0))
