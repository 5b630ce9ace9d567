"""What each source sounds like at this node, summed over the onsets and frames that are its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.onsets import FRAME_S
from dalas_dsp.signals import Signal
from dalas_dsp.source_mixture import SourceMixture
from dalas_dsp.spectral import power
from dalas_dsp.voicing import MARGIN_FRAMES, PITCHES_HZ, STFT, Voicing, voicing
from dalas_node.listener import Listener, SectionListener
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.estimator import CELL_FRAMES, PITCH_BINS, Description

SPECTRA_PER_FRAME = round(FRAME_S * RATE_HZ / STFT.hop)
_MOST_BASELINES = 4  # On one, a noise may have the TDOA of a voice. On so many it seldom does.
_ENOUGH_MICS = 8  # In the whole network, to average out the room's colour of a voice.
_CACHED_FRAMES = 1 << 16  # Half an hour, in 27 MB. Later sections are measured each time.
_LEVELS = 127
_FEW_ONSETS, _FULL_ONSETS = 2.0, 15.0  # Between these, a frame's spectral shape comes to count.
MEAN_FRAMES = 16  # Half a second, on the recording's own clock: longer than two syllables.
_SYLLABLE_FRAMES = 4  # After its onset, a sound is its source's for this long.


class Voicings:
    """The voicing of a recording's sections, kept because smoothing describes them again."""

    def __init__(self, signal: Signal, ring_size: int = 1) -> None:
        self._signal = signal.mixed(np.eye(signal.channels)[: max(_ENOUGH_MICS // ring_size, 1)])
        self._cache: dict[range, Voicing] = {}  # With `strong` and `harmonic` as bytes.

    def during(self, frames: range) -> Voicing:
        kept = self._cache.get(frames) or self._measured(frames)
        if sum(map(len, self._cache)) < _CACHED_FRAMES:
            self._cache[frames] = kept
        strong, harmonic = (x * np.float32(1 / _LEVELS) for x in (kept.strong, kept.harmonic))
        return replace(kept, strong=strong, harmonic=harmonic)

    def _measured(self, frames: range) -> Voicing:
        centres = np.array(frames) * SPECTRA_PER_FRAME
        first = centres[0] - MARGIN_FRAMES
        spectra = STFT.frames(self._signal, first, centres[-1] + MARGIN_FRAMES + 1)
        sound = voicing(power(spectra).sum(axis=0), centres - first)
        strong, harmonic = (
            np.rint(x * _LEVELS).astype("i1") for x in (sound.strong, sound.harmonic)
        )
        return replace(sound, strong=strong, harmonic=harmonic)


def describe(voicings: Voicings, listener: SectionListener) -> Description:
    """This node's term."""
    local, gates = listener.local_frames, listener.gates
    first, stop = (local[[0, -1]] // MEAN_FRAMES + [0, 1]) * MEAN_FRAMES
    sound, rows = voicings.during(range(first, stop)), local - first
    # A lone microphone can tell that someone speaks, even when it has nothing to compare with.
    hz, counts = listener.own_onsets()
    bins, low = _voicing_bins(hz, sound)
    harmonics = (counts[:, low] * sound.harmonic[rows][:, bins[low]]).sum(axis=1)
    if not listener.mixtures:
        return Description.empty(*gates.shape)._replace(harmonics=harmonics)

    textures = textures_of(listener, listener.frequencies_hz, sound, rows)
    voices = voice_sums(sound, rows // MEAN_FRAMES, gates) * (textures.sum(axis=1)[:, :1] > 0)
    return Description(textures, voices, harmonics)


def textures_of(listener: Listener, hz: Sequence[Floats], sound: Voicing, rows: Ints) -> Floats:
    """(source, cell, texture): the mean over a few baselines, whose bins lie at `hz`."""
    step = -(-len(listener.mixtures) // _MOST_BASELINES)
    heard = list(zip(listener.mixtures, hz, strict=True))[::step]
    by_frame = np.mean([_textures(*each, sound, rows) for each in heard], axis=0)
    by_frame *= (listener.gates * listener.nearness.mean(axis=0))[..., None]
    return np.asarray(np.add.reduceat(by_frame, np.arange(0, len(rows), CELL_FRAMES), axis=1))


def _voicing_bins(hz: Floats, sound: Voicing) -> tuple[Ints, Bools]:
    """The bin of `sound` at each frequency, and whether it has one so high."""
    bins = np.rint(hz * (STFT.size / RATE_HZ)).astype(int)
    low = bins < sound.strong.shape[1]
    return bins * low, low


def _textures(mixture: SourceMixture, hz: Floats, sound: Voicing, rows: Ints) -> Floats:
    """(source, frame, texture) at one baseline. `rows` says which row of `sound` each frame has."""
    bins, low = _voicing_bins(hz[mixture.bins], sound)
    strong, harmonic = (x[rows[mixture.frames], bins] * low for x in (sound.strong, sound.harmonic))
    owned, kilohertz = mixture.owned(), (hz[mixture.bins] / 1000).astype(np.float32)
    counts, firsts, seconds, strongs, harmonics = (
        mixture.by_frame(owned * x) for x in (1, kilohertz, kilohertz**2, strong, harmonic)
    )
    return np.dstack(
        [counts, strongs, harmonics, *_spectral_shapes(counts, firsts, seconds, len(hz))]
    )


def _spectral_shapes(counts: Floats, firsts: Floats, seconds: Floats, bins: int) -> Floats:
    """(5, source, frame), from the moments (source, frame) of the frequencies of a source's onsets.

    The first is how far a frame counts. The rest are that times the onsets per 100 bins, their mean
    frequency, its square, and their variance.
    """
    weights = np.minimum(counts / _FULL_ONSETS, 1) * (counts > _FEW_ONSETS)
    centroids = firsts / (counts + 1e-6)
    within = seconds / (counts + 1e-6) - centroids**2
    return np.array(
        [weights, *(weights * x for x in (counts * 100 / bins, centroids, centroids**2, within))]
    )


def voice_sums(sound: Voicing, cells: Ints, gates: Floats) -> Floats:
    """(source, voice sum): the frames that each has alone, times 1, its pitch and its timbre.

    `cells` says which half second of `sound` each frame lies in. Only their means are used, so that
    however short a source is made, it gives away nothing from which words could be rebuilt.
    """
    pitches = np.eye(PITCH_BINS, dtype=np.float32)[sound.pitches * PITCH_BINS // len(PITCHES_HZ)]
    features = (
        np.column_stack([np.ones(len(pitches)), pitches, sound.timbre]) * sound.voiced[:, None]
    )
    sums = features.reshape(-1, MEAN_FRAMES, features.shape[1]).sum(axis=1)
    members = np.equal.outer(cells, np.arange(len(sums)))
    alone, sounding = _alone(gates) @ members, gates @ members
    weights = alone * (sounding / (sounding.sum(axis=0) + 1e-6)) ** 2
    # Every node counts alike in every source's timbre, so that their own colours cancel out.
    means = weights @ sums
    return np.asarray(means / (means[:, :1] + 1e-6) * weights.sum(axis=1, keepdims=True))


def _alone(gates: Floats) -> Floats:
    """(source, frame): near 1 in and just after a source's own onsets, unless others have some."""
    held = gates.copy()
    for lag in range(1, _SYLLABLE_FRAMES):
        np.maximum(held[:, lag:], gates[:, :-lag], out=held[:, lag:])
    return np.asarray(np.maximum(2 * held - held.sum(axis=0), 0))
