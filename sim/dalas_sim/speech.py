"""What is said and when: voices, turns, and the dry signal that they make."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator

from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import SUFFIXES, FileSignal
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal
from dalas_protocol.clock import RATE_HZ
from dalas_sim.options import SceneOptions

VOICE_RMS = 0.05
_BUILT_IN = ("john", "ljspeech", "cori")  # A man first, then a woman, as in the paper.
_SPEEDS = (1.0, 1.13, 0.89, 1.06)  # Each further three speakers are these voices, pitch-shifted.
_LONGEST_VOICE = 600 * RATE_HZ  # Bounds memory: after ten minutes a voice repeats itself.
_FADE = RATE_HZ // 100  # Turns start and stop without a click.
_TURN_S = (2.0, 6.0)
_LONGEST_PAUSE_S = 0.7

Span = tuple[int, int]


class Playback(Signal):
    """A clip that plays, looping, during some spans of samples, and resumes where it paused."""

    def __init__(self, clip: Floats, spans: Sequence[Span], length: int) -> None:
        self.rate_hz, self.channels, self.length = RATE_HZ, 1, length
        self.clip = clip.astype(np.float32)
        self._starts, self._stops = np.array(spans, int).reshape(-1, 2).T
        self._played = np.cumsum([0, *(self._stops - self._starts)])

    def stored(self, start: int, stop: int) -> Floats:
        block = np.zeros((1, stop - start), np.float32)
        for index in np.flatnonzero((self._starts < stop) & (self._stops > start)):
            begin, end = self._starts[index], self._stops[index]
            first, last = max(begin, start), min(end, stop)
            cursor = (self._played[index] + first - begin) % len(self.clip)
            piece = self.clip.take(np.arange(cursor, cursor + last - first), mode="wrap")
            if first < begin + _FADE or last > end - _FADE:
                now = np.arange(first, last)
                piece *= np.minimum(np.minimum(now - begin, end - 1 - now) / _FADE, 1)
            block[0, first - start : last - start] += piece
        return block


def dry_speech(options: SceneOptions, length: int, rng: Generator) -> list[Playback]:
    """What each speaker says, before the room has touched it."""
    count = options.speakers
    if options.speech is None:
        voices = [_built_in(index) for index in range(count)]
    else:
        voices = _from_folder(Path(options.speech), count, rng)
    schedule = [[(0, length)]] * count
    if options.turns and count:
        schedule = _conversation(count, length, options.overlap_s, rng)
    spread_db = options.level_spread_db
    return [
        Playback(excerpt(voice, spans, rng) * 10 ** (level_db / 20), spans, length)
        for voice, spans, level_db in zip(
            voices, schedule, rng.uniform(-spread_db, spread_db, count), strict=True
        )
    ]


def excerpt(voice: Floats, spans: Sequence[Span], rng: Generator) -> Floats:
    """As much of a voice as the spans need, at the standard level, from where it is speaking."""
    speaking = np.flatnonzero(np.abs(voice) >= voice.std())
    needed = sum(stop - start for start, stop in spans)
    clip = np.roll(voice, _FADE - rng.choice(speaking))[:needed]
    return np.asarray(clip * (VOICE_RMS / clip.std()))


def _conversation(count: int, length: int, overlap_s: float, rng: Generator) -> list[list[Span]]:
    """Turns with short pauses and overlaps. Everybody gets one before anybody gets a second."""
    scale = min(length / RATE_HZ / (count * (_TURN_S[1] + _LONGEST_PAUSE_S)), 1) * RATE_HZ
    schedule: list[list[Span]] = [[] for _ in range(count)]
    start, turn, who = 0, 0, 0
    while start < length - scale:
        who = turn if turn < count else (who + int(rng.integers(1, max(count, 2)))) % count
        if schedule[who]:  # Nobody interrupts themselves.
            start = max(start, schedule[who][-1][1])
        stop = min(start + int(rng.uniform(*_TURN_S) * scale), length)
        schedule[who].append((start, stop))
        if stop == length:
            break
        start, turn = stop + int(rng.uniform(-overlap_s, _LONGEST_PAUSE_S) * scale), turn + 1
    return schedule


@cache
def _built_in(index: int) -> Floats:
    shift, name = divmod(index, len(_BUILT_IN))
    voice = joined(sorted((Path(__file__).parent / "voices").glob(f"*-{_BUILT_IN[name]}.flac")))
    return np.asarray(soxr.resample(voice, RATE_HZ * _SPEEDS[shift], RATE_HZ)) if shift else voice


def recordings_in(folder: Path, option: str) -> dict[str, list[Path]]:
    """The audio files of a folder, by the name of the file or subfolder at its top."""
    if not folder.is_dir():
        raise InputError(f"{option} = {folder}: no such folder")
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.suffix.lower() in SUFFIXES and not any(part.startswith(".") for part in parts):
            files.setdefault(parts[0], []).append(path)
    return files


def _from_folder(folder: Path, count: int, rng: Generator) -> list[Floats]:
    voices = recordings_in(folder, "speech")
    if len(voices) < count:
        raise InputError(
            f"speech = {folder}: holds {len(voices)} voices, and {count} speakers need one each; "
            "a voice is an audio file or a subfolder of them"
        )
    files = list(voices.values())
    return [joined(files[index]) for index in rng.permutation(len(files))[:count]]


def joined(paths: Sequence[Path], role: str = "a voice") -> Floats:
    """The first channel of the files, end to end."""
    pieces, wanted = [], _LONGEST_VOICE
    for path in paths:
        if wanted > 0:
            signal = FileSignal(path, [0]).at_rate(RATE_HZ)
            pieces.append(signal.read(0, min(signal.length, wanted))[0])
            wanted -= signal.length
    voice = np.concatenate(pieces)
    if not np.ptp(voice):
        raise InputError(f"{paths[0]}: is silent in its first channel, so it cannot be {role}")
    return np.asarray(voice - voice.mean())
