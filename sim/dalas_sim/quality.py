"""SIR, SDR, STOI and lost speech of one signal, from it and the speakers' dry speech alone.

As in BSS Eval, the energy that a speaker has in a signal is what a 512-tap filter of their dry
speech can explain. Only correlations are needed, and they are summed a block at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft, linalg, ndimage

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal, Stack, spans
from dalas_protocol.clock import RATE_HZ
from dalas_sim.alignment import alignments, delays, probe_starts
from dalas_sim.truth import frame_powers, speech_turns

TAPS = 512
_LEADS = (64, 192, 320, 448)  # Taps before the target's arrival; others' sound may come sooner.
_EARLIER_IF = 1.5  # An interferer's filter starts sooner if that explains this much more.
_REACH = 2 * TAPS  # The longest lag needed.
_FFT_SIZE = 1 << 15
_CEILING_DB = 80.0
_STOI_EXCERPT = 20 * RATE_HZ
_STOI_RATE_HZ, _STOI_FRAME, _STOI_RANGE_DB, _STOI_FRAMES = 10_000, 256, 40, 30  # Taal et al.
_TURN_S = (1.0, 4.0)  # In less, a filter explains much by chance; a longer turn is split.
_MOST_TURNS = 16
_LEVEL_FRAME = RATE_HZ // 50
_SYLLABLE_FRAMES = 11  # Levels are compared over about 0.2 s.
_LOUD_DB = 15  # Speech counts if it is within this of the speaker's loud syllables.
_LOST_DB = 15  # It is lost if the voice renders it this much weaker than it usually does.
_ERASED_DB = 60  # What is this far below the voice's highest gain says nothing of its usual one.


@dataclass(frozen=True)
class Quality:
    """`sir_db` is None without another speaker, and `stoi` if there is too little speech."""

    sir_db: float | None
    sdr_db: float
    stoi: float | None
    recognised: bool = True  # False: no alignment was found, so the figures are those of chance.


# Silence has no SDR. It counts as about chance, so that erasing a hard turn does not pay.
_SILENT_TURN = Quality(None, -15.0, 0.0, recognised=False)


class References:
    """The dry speech of everyone in a scene. None of it may be silent."""

    def __init__(self, dry: Sequence[Signal]) -> None:
        self._dry = [signal.at_rate(RATE_HZ) for signal in dry]
        self._all = Stack(self._dry)
        self._starts = [probe_starts(signal) for signal in self._dry]
        self._among, _ = _correlations(self._all, self._all)
        self._factored: tuple[tuple[int, ...], Floats] | None = None

    def quality(self, speaker: int, signal: Signal) -> Quality | None:
        """How well a mono signal renders one speaker; None if it is silent."""
        dry = self._dry[speaker]
        candidates, recognised = alignments(dry, self._starts[speaker], signal.at_rate(RATE_HZ))
        fits = []
        for candidate in candidates:
            cross, total = _correlations(self._all, candidate)
            if not total:
                return None
            fits.append((self._explained(cross[:, 0], speaker, _LEADS[0]), total, cross, candidate))
        own, total, cross, aligned = max(fits, key=lambda fit: fit[0] / fit[1])
        sir_db = None
        if len(self._dry) > 1:
            sir_db = _ratio_db(own, self._explained_by_all(cross[:, 0], speaker) - own)
        intelligibility = _stoi(dry, self._starts[speaker], aligned)
        return Quality(sir_db, _ratio_db(own, total - own), intelligibility, recognised)

    def quality_by_turn(self, speaker: int, signal: Signal) -> Quality | None:
        """For someone who moves, whom no one filter explains: the mean over their turns.

        None if the signal is silent in all of them.
        """
        dry, signal = self._dry[speaker], signal.at_rate(RATE_HZ)
        if not (turns := _turns(dry)):
            return self.quality(speaker, signal)
        lags = delays(dry, self._starts[speaker], signal, np.sum(turns, axis=1) // 2).round()
        qualities = []
        for (start, stop), lag in zip(turns, lags.astype(int).tolist(), strict=True):
            others = (one.cut(start, stop) for one in self._dry if one is not dry)
            heard = References([dry.cut(start, stop), *filter(probe_starts, others)])
            qualities.append(heard.quality(0, signal.cut(start + lag, stop + lag)))
        if not any(qualities):
            return None
        scored = [quality or _SILENT_TURN for quality in qualities]
        return Quality(
            mean(quality.sir_db for quality in scored),
            float(np.mean([quality.sdr_db for quality in scored])),
            mean(quality.stoi for quality in scored),
            any(quality.recognised for quality in scored),
        )

    def lost(self, speaker: int, signal: Signal) -> float:
        """The share of a speaker's loud speech that a signal has far weaker than the rest."""
        dry, signal = self._dry[speaker], signal.at_rate(RATE_HZ)
        said, heard = (_syllable_powers(one) for one in (dry, signal))
        reference = np.quantile(said[said > said.max() * 10 ** (-_ERASED_DB / 10)], 0.9)
        loud = np.flatnonzero(said >= reference * 10 ** (-_LOUD_DB / 10))
        lags = delays(dry, self._starts[speaker], signal, loud * _LEVEL_FRAME)
        frames = loud + lags / _LEVEL_FRAME
        gains = np.interp(frames, np.arange(len(heard)), heard, left=0, right=0) / said[loud]
        if not gains.any():
            return 1.0
        usual = np.quantile(gains[gains > gains.max() * 10 ** (-_ERASED_DB / 10)], 0.75)
        return float(np.mean(gains < usual * 10 ** (-_LOST_DB / 10)))

    def _explained(self, cross: Floats, speaker: int, lead: int) -> float:
        column = self._among[speaker, speaker, _REACH:][:TAPS].copy()
        column[0] *= 1 + 1e-9
        wanted = cross[speaker, _REACH - lead :][:TAPS]
        return float(wanted @ linalg.solve_toeplitz(column, wanted))

    def _explained_by_all(self, cross: Floats, target: int) -> float:
        leads = tuple(
            _LEADS[0] if speaker == target else self._lead(cross, speaker)
            for speaker in range(len(cross))
        )
        wanted = [row[_REACH - lead :][:TAPS] for row, lead in zip(cross, leads, strict=True)]
        whitened = linalg.solve_triangular(
            self._cholesky(leads), np.concatenate(wanted), lower=True, check_finite=False
        )
        return float(whitened @ whitened)

    def _lead(self, cross: Floats, speaker: int) -> int:
        usual, *earlier = (self._explained(cross, speaker, lead) for lead in _LEADS)
        return (
            _LEADS[1 + int(np.argmax(earlier))] if max(earlier) > _EARLIER_IF * usual else _LEADS[0]
        )

    def _cholesky(self, leads: tuple[int, ...]) -> Floats:
        """Of the Gram matrix of all delayed copies. Most signals of a scene share one."""
        if self._factored is None or self._factored[0] != leads:
            lags = _REACH + np.subtract.outer(np.arange(TAPS), np.arange(TAPS))
            gram = np.block(
                [
                    [self._among[a, b][lags - lead_a + lead_b] for b, lead_b in enumerate(leads)]
                    for a, lead_a in enumerate(leads)
                ]
            )
            gram[np.diag_indices_from(gram)] *= 1 + 1e-9
            self._factored = leads, linalg.cholesky(gram, lower=True, check_finite=False)
        return self._factored[1]


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that are known."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _turns(dry: Signal) -> list[tuple[int, int]]:
    """The spans in which someone who moves is scored. There are none if no turn is long enough."""
    pieces: list[tuple[int, int]] = []
    for start_s, stop_s in speech_turns(dry):
        if stop_s - start_s >= _TURN_S[0]:
            edges_s = np.linspace(start_s, stop_s, math.ceil((stop_s - start_s) / _TURN_S[1]) + 1)
            pieces += pairwise(round(edge_s * RATE_HZ) for edge_s in edges_s)
    return pieces[:: math.ceil(len(pieces) / _MOST_TURNS)] if pieces else []


def _syllable_powers(signal: Signal) -> Floats:
    powers = frame_powers(signal, _LEVEL_FRAME).astype(float)
    return np.asarray(ndimage.convolve1d(powers, np.ones(_SYLLABLE_FRAMES), mode="constant"))


def _correlations(first: Signal, second: Signal) -> tuple[Floats, float]:
    """Σ first[a, t] second[b, t + lag] as (a, b, _REACH + lag), and the energy of `second`."""
    spectra = np.zeros((first.channels, second.channels, _FFT_SIZE // 2 + 1), complex)
    energy = 0.0
    for start, stop in spans(0, max(first.length, second.length), _FFT_SIZE - 2 * _REACH):
        wide = second.read(start - _REACH, stop + _REACH).astype(float)
        narrow = first.read(start, stop).astype(float)
        spectra += fft.rfft(narrow, _FFT_SIZE).conj()[:, None] * fft.rfft(wide, _FFT_SIZE)
        energy += float(np.sum(wide[:, _REACH:-_REACH] ** 2))
    return fft.irfft(spectra)[..., : 2 * _REACH + 1], energy


def _ratio_db(wanted: float, unwanted: float) -> float:
    floor = max(wanted, unwanted, 1e-300) * 10 ** (-_CEILING_DB / 10)
    return 10 * math.log10(max(wanted, floor) / max(unwanted, floor))


def _stoi(dry: Signal, starts: list[int], aligned: Signal) -> float | None:
    """The mean over the excerpts that hold a probe, weighted by the speech in each."""
    from pystoi import stoi, utils  # Slow to load, and positions are often scored alone.

    values, weights = [], []
    for excerpt in sorted({start // _STOI_EXCERPT for start in starts}):
        span = excerpt * _STOI_EXCERPT, min((excerpt + 1) * _STOI_EXCERPT, dry.length)
        clean = dry.read(*span)[0].astype(float)
        if len(clean) < RATE_HZ // 2:
            continue
        pair = clean, aligned.read(*span)[0].astype(float)
        x, y = (utils.resample_oct(samples, _STOI_RATE_HZ, RATE_HZ) for samples in pair)
        hop = _STOI_FRAME // 2
        speech, _ = utils.remove_silent_frames(x, x, _STOI_RANGE_DB, _STOI_FRAME, hop)
        # With fewer frames pystoi only warns, and warnings cannot be caught by one thread alone.
        if len(range(0, len(speech) - _STOI_FRAME, hop)) >= _STOI_FRAMES:
            values.append(stoi(x, y, _STOI_RATE_HZ))
            weights.append(clean @ clean)
    return float(np.average(values, weights=weights)) if values else None
