"""Sounds that are not speech: steady ones, clatter made of struck resonances, and recordings."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import fft

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_protocol.clock import RATE_HZ
from dalas_sim.options import MAX_NOISES, NoiseKind, SceneOptions
from dalas_sim.speech import Playback, excerpt, joined, recordings_in

_FAN_PERIOD = 1 << 20  # 65 s: longer than any offset between recorders that is searched for.
_FAN_CORNER_HZ = 400
_MAINS_HZ = 50
_CLIP_S = 15.0  # After so much sound, clatter repeats itself.
_BURST_S = 2.5  # The usual length of a spell of it.
_SHORTEST_BURST = RATE_HZ // 10

Events = Iterator[tuple[Floats, float]]  # A sound, and the seconds until the next one starts.


def fan_noise(rng: Generator) -> Floats:
    """A loop of steady noise that falls by 6 dB an octave above a corner."""
    colour = 1 / np.hypot(1, fft.rfftfreq(_FAN_PERIOD, 1 / RATE_HZ) / _FAN_CORNER_HZ)
    noise = fft.irfft(fft.rfft(rng.standard_normal(_FAN_PERIOD, np.float32)) * colour)
    return np.asarray(noise / noise.std())


def mains_hum(rng: Generator) -> Floats:
    """A one-second loop of the mains frequency and its harmonics."""
    harmonics = np.arange(1, 21)[:, None]
    cycles = harmonics * _MAINS_HZ * np.arange(RATE_HZ) / RATE_HZ + rng.random(harmonics.shape)
    hum = (np.sin(2 * np.pi * cycles) / harmonics).sum(0)
    return np.asarray(hum / hum.std())


def clatter(options: SceneOptions, length: int, rng: Generator) -> list[tuple[str, Playback]]:
    """Each noise's kind and dry sound, which is as loud as a voice while it lasts."""
    clips: list[tuple[str, Floats]] = [
        (kind, _clip(_SOUNDS[kind](rng.spawn(1)[0]))) for kind in options.noises
    ]
    if options.noise_files is not None:
        path = Path(options.noise_files)
        files = {path.name: [path]} if path.is_file() else recordings_in(path, "noise_files")
        if not 1 <= len(files) <= MAX_NOISES:
            raise InputError(
                f"noise_files = {path}: holds {len(files)} noises, and needs 1 to {MAX_NOISES}; "
                "a noise is an audio file or a subfolder of them"
            )
        clips += [(Path(name).stem, joined(own, "a noise")) for name, own in files.items()]
    sounds = []
    for kind, clip in clips:
        spans = _bursts(length, options.noise_share, rng)
        sounds.append((kind, Playback(excerpt(clip, spans, rng), spans, length)))
    return sounds


def _bursts(length: int, share: float, rng: Generator) -> list[tuple[int, int]]:
    """Spans that fill this share of the time, one somewhere in each equal part of it."""
    count = max(round(share * length / RATE_HZ / _BURST_S), 1)
    part = length // count
    size = min(max(round(share * part), _SHORTEST_BURST), part)
    starts = part * np.arange(count) + rng.integers(0, part - size + 1, count)
    return [(start, start + size) for start in starts.tolist()]


def _clip(events: Events) -> Floats:
    clip, start = np.zeros(round(_CLIP_S * RATE_HZ)), 0
    while start < len(clip):
        sound, wait_s = next(events)
        clip[start : start + len(sound)] += sound[: len(clip) - start]
        start += round(wait_s * RATE_HZ)
    return clip


def _struck(modes_hz: Floats, decay_s: float, click: float, rng: Generator) -> Floats:
    """An object's modes, which die away by 1/e in about `decay_s`, and the click of the contact."""
    times_s = np.arange(round(7 * decay_s * RATE_HZ)) / RATE_HZ
    decays_s = decay_s * rng.uniform(0.4, 1, (len(modes_hz), 1))
    modes = np.sin(2 * np.pi * modes_hz[:, None] * times_s) * np.exp(-times_s / decays_s)
    ring = rng.normal(0, len(modes_hz) ** -0.5, len(modes_hz)) @ modes
    contact = click * rng.standard_normal(len(times_s)) * np.exp(-times_s / 0.002)
    return np.asarray((ring + contact) * 10 ** (rng.normal(0, 3) / 20))


def _typing(rng: Generator) -> Events:
    """Keys go down and come up, about six a second, with a pause after each word."""
    case_hz = np.geomspace(300, 6500, 12) * rng.uniform(0.9, 1.1, 12)
    while True:
        key_hz = case_hz * rng.uniform(0.93, 1.07)
        yield _struck(key_hz, 0.01, 1, rng), rng.uniform(0.05, 0.09)
        pause_s = rng.uniform(0.2, 0.4) if rng.random() < 0.2 else rng.uniform(0.03, 0.12)
        yield _struck(key_hz, 0.006, 1, rng) / 2, pause_s


def _dishes(rng: Generator) -> Events:
    """A few cups and plates that ring, and often bounce."""
    things = [(rng.uniform(1000, 7500, 6), rng.uniform(0.03, 0.12)) for _ in range(5)]
    while True:
        wait_s = rng.uniform(0.03, 0.1) if rng.random() < 0.4 else rng.uniform(0.15, 0.6)
        yield _struck(*things[rng.integers(len(things))], 0.7, rng), wait_s


def _knocks(rng: Generator) -> Events:
    """Knuckles on wood, two to four times in a row."""
    wood_hz = np.geomspace(110, 1500, 10) * rng.uniform(0.85, 1.15, 10)
    while True:
        for wait_s in (*rng.uniform(0.15, 0.22, rng.integers(1, 4)), rng.uniform(0.5, 0.9)):
            yield _struck(wood_hz, 0.025, 0.3, rng), wait_s


def _coughs(rng: Generator) -> Events:
    """A burst of breath through a throat's resonances, which ends in a little voice."""
    throat_hz = np.array([[500], [1500], [2500], [3600]]) * rng.uniform(0.85, 1.2, (4, 1))
    pitch_hz = rng.uniform(130, 280)
    while True:
        for wait_s in (*rng.uniform(0.3, 0.4, rng.integers(1, 3)), rng.uniform(0.6, 1.0)):
            times_s = np.arange(int(rng.uniform(0.25, 0.35) * RATE_HZ)) / RATE_HZ
            breath = rng.standard_normal(len(times_s)) * np.exp(-times_s / 0.07)
            cycles = np.floor(pitch_hz * times_s * (1 - times_s / 2))
            voice = np.diff(cycles, prepend=0) * 2 * np.exp(-(((times_s - 0.17) / 0.04) ** 2))
            off_hz = fft.rfftfreq(len(times_s), 1 / RATE_HZ) - throat_hz
            formants = (1 / (1 + 1j * off_hz / 150) * (throat_hz[0] / throat_hz) ** 0.7).sum(0)
            cough = fft.irfft(
                fft.rfft((breath + voice) * np.minimum(times_s / 0.008, 1)) * formants
            )
            yield cough * rng.uniform(0.6, 1), wait_s


_SOUNDS: dict[NoiseKind, Callable[[Generator], Events]] = {
    "typing": _typing,
    "dishes": _dishes,
    "knocks": _knocks,
    "coughs": _coughs,
}
