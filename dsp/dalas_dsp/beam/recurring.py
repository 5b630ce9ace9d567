"""The default decoder: a second pass whose states are whole delay vectors that recur.

One place in the room gives one delay on every channel. Choosing among such vectors, rather than
channel by channel, keeps all channels on the same speaker, and averaging a vector's windows
finds delays that no single window shows. The recording is decoded a section at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, repeat

import numpy as np

from dalas_dsp.ahead import computed_ahead
from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.beam.noise import is_noise
from dalas_dsp.beam.onset_gcc import LAGS_PER_MS, OnsetWindows
from dalas_dsp.beam.settings import BeamSettings, Framing
from dalas_dsp.dual_pass import THESIS_WEIGHT, first_pass
from dalas_dsp.gcc_phat import Correlations, Peaks
from dalas_dsp.signals import Signal, spans
from dalas_dsp.viterbi import best_path

_SECTION_FRAMES = 240
_SECTION_VALUES = 1 << 23  # Many channels or a wide margin shorten the section.
_LOOKAHEAD_FRAMES = 8
_REMEMBERED = 16  # Vectors offered to the next section.
# Evidence is the mean over channels of the correlation, in standard deviations of chance.
_CHANCE = 1.5  # What a vector must exceed to explain a window.
_ADMISSION = 5.0  # What a vector must add: more than the highest peaks of a window of noise do.
_CLEAR = 6.0  # What makes a window certain.
_SWITCH = 1.7  # Certain windows that a change of speaker costs, at the thesis's weight.
# Vectors this close are one speaker moving: a share of the longest delays, within bounds.
_STRIDE, _STRIDE_RANGE_S = 0.3, (1e-4, 1e-3)


def decode(
    signal: Signal, framing: Framing, reference: int, settings: BeamSettings
) -> Iterator[tuple[Peaks, Bools]]:
    """Per section, less the reference: beams (channel, frame, 2) and noise (channel, frame)."""
    known = np.zeros((0, signal.channels - 1), np.float32)  # The latest comes first.
    affordable = int(_SECTION_VALUES / (signal.channels * settings.max_delay_ms * LAGS_PER_MS))
    sections = -(-framing.count // max(min(_SECTION_FRAMES, affordable), _LOOKAHEAD_FRAMES))

    def measured(first: int, stop: int) -> tuple[_Section, int]:
        end = min(stop + _LOOKAHEAD_FRAMES, framing.count)
        return _Section(signal, framing, reference, settings, first, end), stop - first

    edges = (framing.count * n // sections for n in range(sections + 1))
    for section, frames in computed_ahead(measured, pairwise(edges), threads=2):
        vectors, paths = section.decode(known)
        paths = paths[:, :frames]
        yield section.along(vectors, paths), section.noise[:, :frames]
        recent = list(dict.fromkeys(paths[0, ::-1]))
        known = np.concatenate([vectors[recent], known])[:_REMEMBERED]


class _Section:
    def __init__(
        self,
        signal: Signal,
        framing: Framing,
        reference: int,
        settings: BeamSettings,
        first: int,
        stop: int,
    ) -> None:
        self._settings, self._rate_hz = settings, signal.rate_hz
        repeats = max(framing.window / framing.hop / 2, 1)  # Closer windows say the same again.
        self._admission = _ADMISSION * repeats
        self._switch = _SWITCH * repeats * settings.second_weight / THESIS_WEIGHT
        self._reference, self._margin = reference, framing.margin
        self._blocks: list[tuple[slice, OnsetWindows]] = []
        values, peaks, counts = [], [], []
        for block in spans(first, stop, framing.block_frames(signal.channels)):
            windows = OnsetWindows(signal, framing, *block)
            self._blocks.append((slice(block[0] - first, block[1] - first), windows))
            found = windows.against(reference)
            found = Correlations(np.delete(found.values, reference, 0), found.step)
            values.append(found.values)
            peaks.append(found.peaks(settings.candidates))
            counts.append(windows.counts)
        self._correlations = Correlations(np.concatenate(values, 1), found.step)
        self._peaks = Peaks.joined(peaks)

        tops = self._peaks.values[..., 0]
        sureness = np.sqrt(2 * np.concatenate(counts))
        noise = is_noise(tops.mean(0, keepdims=True), settings, sureness)[0]
        self.noise: Bools = noise | (tops <= 0)
        live = np.maximum((tops > 0).sum(0), 1)
        self._to_evidence = (sureness / live * ~noise).astype(np.float32)

    def decode(self, known: Floats) -> tuple[Floats, Ints]:
        """The vectors (vector, channel), and both beams' paths through them, (2, frame)."""
        vectors = self._recurring(known)
        evidence, emissions, distance = self._scores(vectors)
        transition = -self._switch * np.minimum(distance, 1) ** 2
        if len(known):
            emissions[0] += transition[0]
        best = best_path(emissions, repeat(transition, len(emissions) - 1))

        # Whoever always talks over a louder voice wins no window, but shows as its second peaks.
        runners_up = []
        for state in np.unique(best):
            share = (best == state) * np.maximum(emissions[:, state], 0)
            if share @ evidence[:, state] > self._admission:
                vectors[state] = self._against_beam(share, vectors[state])
                runners_up.append(self._average(share, vectors[state], rank=1))
        vectors = np.vstack([vectors, *runners_up])
        _, emissions, distance = self._scores(vectors)
        emissions -= (distance[best] < 1) * 1e3  # Finite: there may be nobody else.
        transition = -self._switch * np.minimum(distance, 1) ** 2
        second = best_path(emissions, repeat(transition, len(emissions) - 1))
        return vectors, np.stack([best, second])

    def _scores(self, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """Evidence and emissions (frame, vector), and distances (vector, vector) in strides."""
        longest_s = np.abs(vectors).mean(1).max() / self._rate_hz
        stride = np.clip(_STRIDE * longest_s, *_STRIDE_RANGE_S) * self._rate_hz
        evidence = self._evidence(vectors)
        # A slammed door outshouts speech, but gets little more say than any clear window.
        emissions = evidence / np.sqrt(_CLEAR * np.maximum(evidence.max(1, keepdims=True), _CLEAR))
        return evidence, emissions, np.abs(vectors[:, None] - vectors).mean(-1) / stride

    def along(self, vectors: Floats, paths: Ints) -> Peaks:
        delays = vectors[paths].T
        lags = self._correlations.lag_index(delays)
        values = self._correlations.values[:, : paths.shape[1]]
        return Peaks(delays, np.take_along_axis(values, lags, -1))

    def _recurring(self, known: Floats) -> Floats:
        """Greedily, the vectors that explain the most; the first is the one last steered at."""
        smooth = first_pass(self._peaks, self._settings.first_weight)
        overall = self._average(np.ones_like(self._to_evidence), np.zeros(len(smooth.delays)))
        seeds = np.vstack([overall, known, self._peaks.delays[..., 0].T, *smooth.delays.T])
        offers = self._evidence(seeds)
        chosen = list(known[:1])
        explained = np.max(self._evidence(known[:1]), 1, initial=_CHANCE)
        gains = np.maximum(offers - explained[:, None], 0).sum(0)
        while gains.max() > self._admission:
            seed = gains.argmax()
            vector, evidence = seeds[seed], offers[:, seed]
            for _ in range(2):
                vector = self._average((evidence > explained) * 1.0, vector)
                evidence = self._evidence(vector[None])[:, 0]
            offers[:, seed] = 0
            if np.maximum(evidence - explained, 0).sum() > self._admission:
                chosen.append(vector)
                explained = np.maximum(explained, evidence)
            gains = np.maximum(offers - explained[:, None], 0).sum(0)
        return np.array(chosen or [overall], np.float32)

    def _evidence(self, vectors: Floats) -> Floats:
        """(frame, vector)."""
        lags = self._correlations.lag_index(vectors).T
        total = sum(own[:, lag] for own, lag in zip(self._correlations.values, lags, strict=True))
        return np.asarray(total * self._to_evidence[:, None])

    def _against_beam(self, share: Floats, vector: Floats) -> Floats:
        """Measure a vector again on all pairs, since an echo can mislead a single one."""
        delays = np.insert(vector, self._reference, 0)
        parts = [
            w.against_beam(delays, share[part]) for part, w in self._blocks if share[part].any()
        ]
        top = Correlations(np.sum([part.values for part in parts], 0), parts[0].step).peaks(1)
        live, found = top.values[:, 0] > 0, top.delays[:, 0]
        delays = np.where(live, found - found[self._reference], delays)
        return np.clip(np.delete(delays, self._reference), -self._margin, self._margin)

    def _average(self, share: Floats, vector: Floats, rank: int = 0) -> Floats:
        """The peaks of the frames' summed correlations; a silent channel keeps its delay."""
        weights = (share * self._to_evidence).astype(np.float32)
        (frames,) = np.nonzero(weights)
        summed = np.array([weights[frames] @ own[frames] for own in self._correlations.values])
        top = Correlations(summed, self._correlations.step).peaks(rank + 1)
        return np.where(top.values[:, rank] > 0, top.delays[:, rank], vector)
