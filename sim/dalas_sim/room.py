"""Impulse responses: from pyroomacoustics' image sources in a shoebox, or from files.

A response is (microphone, tap) at RATE_HZ, and its tap LEAD is the moment of emission.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import fft

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.audio_files import FileSignal
from dalas_dsp.errors import InputError
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import Room

LEAD = 64  # Taps that hold the ringing of a band-limited impulse before its peak.
_OVERSAMPLING = 8  # Echoes land on a finer time axis; the error stays 45 dB down.
_HIGH_PASS_HZ = 20.0  # Image sources are all positive, and would pile up at 0 Hz.
_TAIL = RATE_HZ // 20  # Taps in which that filter rings out.
_ROLL_OFF = 0.9  # The share of the band that is flat.
_SPEECH_BAND_HZ = (200, 4000)
_ECHOES_PER_S = 16_000  # One a sample is as dense as reverberation can be heard to be.
_SHADOW, _SHADOW_CORNER_HZ = 0.95, 600


def head_shadow(frequencies_hz: Floats) -> Floats:
    """The share of the amplitude that is gone straight behind a mouth: 3 dB at 250 Hz, 8 dB at
    1 kHz and 15 dB at 4 kHz. At an angle θ from straight ahead, (1 - cos θ) / 2 of that is gone."""
    return _SHADOW * frequencies_hz / (frequencies_hz + _SHADOW_CORNER_HZ)


@dataclass(frozen=True)
class Shoebox:
    """A room whose six walls absorb the same share of the energy. Echoes end after `tail_s`."""

    room: Room
    absorption: float
    tail_s: float
    sound_speed: float

    def responses(self, source_m: Floats, mics_m: Floats, *, direct: bool = True) -> Floats:
        """From one point to (mic, 3), with or without the direct path."""
        images_m, gains, orders = self._images(source_m - self.room.origin_m)
        if not direct:
            gains = gains * (orders > 0)
        responses = np.empty((len(mics_m), self._taps), np.float32)
        for response, mic_m in zip(responses, mics_m - self.room.origin_m, strict=True):
            ranges_m = np.sqrt(((images_m - mic_m.astype(np.float32)[:, None]) ** 2).sum(0))
            response[:] = fft.irfft(self._spectrum(ranges_m, gains), self._taps)
        return responses

    def mouth_responses(
        self, mouth_m: Floats, heading: float | None, mics_m: Floats, *, direct: bool = True
    ) -> Floats:
        """Likewise from a mouth that faces `heading`, in radians, or radiates evenly if that is
        None. Late echoes are thinned, so this is quick enough to follow someone who moves."""
        mirrors, shifts_m, gains, orders = self._thinned_images
        if not direct:
            gains = gains * (orders > 0)
        images_m = mirrors * (mouth_m - self.room.origin_m).astype(np.float32)[:, None] + shifts_m
        shadow = head_shadow(fft.rfftfreq(self._taps, 1 / RATE_HZ)).astype(np.float32)
        responses = np.empty((len(mics_m), self._taps), np.float32)
        for response, mic_m in zip(responses, mics_m - self.room.origin_m, strict=True):
            rays_m = mic_m.astype(np.float32)[:, None] - images_m
            ranges_m = np.sqrt((rays_m**2).sum(0))
            spectrum = self._spectrum(ranges_m, gains)
            if heading is not None:  # An image faces the mirrored way.
                behind = behindness(rays_m * mirrors / ranges_m, heading)
                spectrum -= shadow * self._spectrum(ranges_m, gains * behind)
            response[:] = fft.irfft(spectrum, self._taps)
        return responses

    def _spectrum(self, ranges_m: Floats, gains: Floats) -> Complexes:
        """Of the impulses that arrive from these ranges."""
        size = self._taps * _OVERSAMPLING
        steps = ranges_m * np.float32(RATE_HZ * _OVERSAMPLING / self.sound_speed)
        whole = np.floor(steps)
        heights = gains / ranges_m
        late, index = heights * (steps - whole), whole.astype(np.intp)
        fine = np.bincount(index, heights - late, size)
        fine[1:] += np.bincount(index, late, size - 1)
        return np.asarray(fft.rfft(fine.astype(np.float32))[: len(self._shaping)] * self._shaping)

    @cached_property
    def _thinned_images(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Mirrors and shifts (3, image) that take any source to its images; gains; and orders.

        Where echoes come faster than _ECHOES_PER_S, a random few stand for the energy of all.
        """
        size = np.array(self.room.size_m, np.float32)[:, None]
        images_m, gains, orders = self._images(size[:, 0] / 2)
        mirrors = 1 - 2 * (np.floor(images_m / size) % 2)
        ranges_m = np.linalg.norm(images_m - size / 2, axis=0)
        per_s = 4 * np.pi * ranges_m**2 * self.sound_speed / size.prod()
        stands_for = np.maximum(per_s / _ECHOES_PER_S, 1)
        kept = np.random.default_rng(0).random(len(gains)) * stands_for < 1
        kept &= ranges_m <= self.sound_speed * self.tail_s + 1e-3
        shifts_m = images_m - mirrors * size / 2
        return (
            np.ascontiguousarray(mirrors[:, kept]),
            np.ascontiguousarray(shifts_m[:, kept]),
            (gains * np.sqrt(stands_for))[kept],
            orders[kept],
        )

    def _images(self, source_m: Floats) -> tuple[Floats, Floats, Floats]:
        """Positions (3, image), gains and reflection orders of the images within earshot."""
        import pyroomacoustics as pra  # It takes a second to load, which scoring need not pay.

        size = np.array(self.room.size_m)
        order = max(math.ceil(self.sound_speed * self.tail_s / order_step_m(self.room) - 1), 0)
        walls = pra.Material(self.absorption)
        box = pra.ShoeBox(size, fs=RATE_HZ, materials=walls, max_order=order)
        box.add_source(source_m)
        box.add_microphone(size / 2)  # In a shoebox every microphone sees the same images.
        box.image_source_model()
        source = box.sources[0]
        heard = np.linalg.norm(source.images - size[:, None] / 2, axis=0) <= self._earshot_m
        images_m = np.ascontiguousarray(source.images[:, heard], np.float32)
        return images_m, source.damping[0, heard].astype(np.float32), source.orders[heard]

    @property
    def _earshot_m(self) -> float:
        """From the centre: as far as the last echo goes, to any corner."""
        return self.sound_speed * self.tail_s + math.hypot(*self.room.size_m) / 2

    @cached_property
    def _taps(self) -> int:
        farthest_m = self._earshot_m + math.hypot(*self.room.size_m) / 2
        taps = LEAD + math.ceil(farthest_m / self.sound_speed * RATE_HZ) + _TAIL
        return int(fft.next_fast_len(taps, real=True))

    @cached_property
    def _shaping(self) -> Complexes:
        """Undoes the linear interpolation, band-limits at both ends, and delays by LEAD."""
        cycles = fft.rfftfreq(self._taps)
        s = 1j * cycles * RATE_HZ / _HIGH_PASS_HZ
        high_pass = s**2 / (s**2 + math.sqrt(2) * s + 1)
        low_pass = np.cos(np.pi / 2 * np.maximum(2 * cycles - _ROLL_OFF, 0) / (1 - _ROLL_OFF)) ** 2
        delay = np.exp(-2j * np.pi * cycles * LEAD)
        shaping = high_pass * low_pass * delay / np.sinc(cycles / _OVERSAMPLING) ** 2
        return np.asarray(shaping, np.complex64)


def order_step_m(room: Room) -> float:
    """How much further the images reach with each order of reflection."""
    return min(a * b / math.hypot(a, b) for a, b in combinations(room.size_m, 2))


def behindness(directions: Floats, heading: float | Floats) -> Floats:
    """(1 - cos θ) / 2, for unit vectors (3, ...) at θ from a level heading."""
    return np.asarray((1 - directions[0] * np.cos(heading) - directions[1] * np.sin(heading)) / 2)


def measured_responses(path: str, mic_count: int) -> Floats:
    """Read a file with one channel per microphone."""
    signal = FileSignal(path)
    if signal.channels != mic_count:
        raise InputError(
            f"{path}: has {signal.channels} channels, and the layout has {mic_count} microphones"
        )
    if signal.duration_s > 30:
        raise InputError(f"{path}: lasts {signal.duration_s:.0f} s; a response may last 30")
    resampled = signal.at_rate(RATE_HZ)
    responses = resampled.read(-LEAD, resampled.length)
    if not responses.any():
        raise InputError(f"{path}: is silent, so it cannot be an impulse response")
    return responses


def power_gains(responses: Floats) -> Floats:
    """Each microphone's mean power gain over the band of speech."""
    size = max(responses.shape[-1], 512)
    low, high = (round(edge_hz / RATE_HZ * size) for edge_hz in _SPEECH_BAND_HZ)
    return np.asarray(np.mean(np.abs(fft.rfft(responses, size)[:, low:high]) ** 2, axis=-1))
