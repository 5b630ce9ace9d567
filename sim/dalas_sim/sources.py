"""Things that make sound, and what any microphones hear of them during any span of samples."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal, spans
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import distances_m
from dalas_sim.filters import FREQUENCIES_HZ, Filtered, convolved
from dalas_sim.motion import Motion
from dalas_sim.placement import Walk
from dalas_sim.room import LEAD, Shoebox, behindness, head_shadow, power_gains
from dalas_sim.speech import Playback

_OVERSAMPLING = 8  # Linear interpolation between such samples errs by -46 dB at 4 kHz.
_WAYPOINT_M = 0.1  # A walker's echoes are computed this often, and cross-faded.
_SNAPSHOT_S = 0.5  # The echoes of someone who only sways are computed this often.
_POSE_STEP = 64  # Samples between the poses from which the direct sound is interpolated.
_NEAREST_M = 0.05  # A mouth that sways into a microphone gets no louder than at this range.


class Source(Protocol):
    @property
    def dry(self) -> Playback: ...

    @property
    def gains(self) -> Floats:
        """The power gain to each microphone; for a walker, the highest on the way."""

    @property
    def mean_gains(self) -> Floats:
        """Its mean over the way."""

    def heard(self, mics: slice, start: int, stop: int) -> Floats:
        """(microphone, sample)."""


@dataclass(frozen=True)
class Still:
    dry: Playback
    responses: Floats

    @cached_property
    def gains(self) -> Floats:
        return power_gains(self.responses)

    @property
    def mean_gains(self) -> Floats:
        return self.gains

    def heard(self, mics: slice, start: int, stop: int) -> Floats:
        responses = self.responses[mics]
        history = responses.shape[1] - 1
        emitted = self.dry.read(start + LEAD - history, stop + LEAD)[0]
        if not emitted.any():
            return np.zeros((len(responses), stop - start), np.float32)
        return convolved(emitted, responses)[:, history : len(emitted)]


class Walker:
    """Someone who paces an exact line, and whose mouth radiates evenly.

    The direct sound moves sample by sample, Doppler shift included. They pass the same points
    again and again, so the echoes from those are computed once, and cross-faded.
    """

    def __init__(self, dry: Playback, walk: Walk, box: Shoebox, mics_m: Floats) -> None:
        self.dry, self.walk, self._mics_m, self._sound_speed = dry, walk, mics_m, box.sound_speed
        self._steps = math.ceil(walk.length_m / _WAYPOINT_M)
        reached = min(
            math.ceil(dry.duration_s * walk.speed / walk.length_m * self._steps), self._steps
        )
        waypoints_m = walk.point_m(np.arange(reached + 1) / self._steps)
        self._echoes = [box.responses(point, mics_m, direct=False) for point in waypoints_m]
        gains = power_gains(self._echoes[0]) + distances_m(waypoints_m, mics_m) ** -2
        self.gains, self.mean_gains = gains.max(0), gains.mean(0)

    def heard(self, mics: slice, start: int, stop: int) -> Floats:
        now = np.arange(start, stop, dtype=float)
        points_m = self.walk.point_m(self.walk.progress(now / RATE_HZ))
        ranges_m = distances_m(points_m, self._mics_m[mics]).T
        direct = sampled(self.dry, now - ranges_m * (RATE_HZ / self._sound_speed))[0] / ranges_m
        return np.asarray(direct + self._echoes_heard(mics, start, stop), np.float32)

    def _echoes_heard(self, mics: slice, start: int, stop: int) -> Floats:
        count, taps = self._echoes[0][mics].shape
        first = start + LEAD - (taps - 1)
        emitted = self.dry.read(first, stop + LEAD)[0]
        place = self.walk.progress(np.arange(first, stop + LEAD) / RATE_HZ) * self._steps
        total = np.zeros((count, len(emitted) + taps), np.float32)
        for waypoint, echoes in enumerate(self._echoes):
            near = np.flatnonzero(np.abs(place - waypoint) < 1)
            for visit in np.split(near, np.flatnonzero(np.diff(near) > 1) + 1):
                if emitted[visit].any():
                    faded = emitted[visit] * (1 - np.abs(place[visit] - waypoint))
                    piece = np.pad(faded.astype(np.float32), (0, taps))
                    tail = convolved(piece, echoes[mics])[:, : len(piece)]
                    total[:, visit[0] : visit[0] + len(piece)] += tail
        return total[:, taps - 1 : len(emitted)]


class Mover:
    """Someone in any motion, who need never strike the same pose twice.

    The direct sound follows them sample by sample. Echoes are cross-faded between snapshots of
    their pose, which are taken only while they speak.
    """

    def __init__(
        self, dry: Playback, motion: Motion, speed: float, box: Shoebox, mics_m: Floats
    ) -> None:
        self.dry, self._motion, self._box, self._mics_m = dry, motion, box, mics_m
        self._hop = round(min(_SNAPSHOT_S, _WAYPOINT_M / speed if speed else math.inf) * RATE_HZ)
        shadow = head_shadow(FREQUENCIES_HZ) * motion.directional
        self._plain_and_shadow = Filtered(dry, np.stack([np.ones_like(shadow), shadow]))
        echoes = self._echoes(slice(None), 0)
        self._taps = echoes.shape[1]
        ranges_m, behind = self._rays(slice(None), np.linspace(0, dry.length, 1000))
        direct = (1 - behind * head_shadow(np.array(1000.0)) * motion.directional) / ranges_m
        self.gains = power_gains(echoes) + ranges_m.min(1) ** -2
        self.mean_gains = power_gains(echoes) + (direct**2).mean(1)

    def heard(self, mics: slice, start: int, stop: int) -> Floats:
        total = np.zeros((len(self._mics_m[mics]), stop - start), np.float32)
        for first, last in spans(start, stop, RATE_HZ):
            if self.dry.read(first - self._taps, last + LEAD).any():
                total[:, first - start : last - start] = self._direct(mics, first, last)
        hop = self._hop
        fade = np.bartlett(2 * hop + 1)[:-1].astype(np.float32)
        for centre in range((start - self._taps) // hop * hop, stop + LEAD + hop, hop):
            if (piece := self.dry.read(centre - hop, centre + hop)[0] * fade).any():
                tail = convolved(np.pad(piece, (0, self._taps)), self._echoes(mics, centre))
                begins = centre - hop - LEAD - start
                kept = tail[:, max(-begins, 0) : max(stop - start - begins, 0)]
                total[:, max(begins, 0) :][:, : kept.shape[1]] += kept
        return total

    def _direct(self, mics: slice, start: int, stop: int) -> Floats:
        now = np.arange(start, stop, dtype=float)
        steps = np.arange(start // _POSE_STEP, stop // _POSE_STEP + 2) * float(_POSE_STEP)
        ranges_m, behind = (
            np.array([np.interp(now, steps, row) for row in rows])
            for rows in self._rays(mics, steps)
        )
        emitted = now - ranges_m * (RATE_HZ / self._box.sound_speed)
        plain, shadow = sampled(self._plain_and_shadow, emitted)
        return np.asarray((plain - shadow * behind) / ranges_m)

    def _rays(self, mics: slice, when: Floats) -> tuple[Floats, Floats]:
        """Each microphone's range, and how far it is behind the mouth, as (microphone, time)."""
        points_m, headings = self._motion.poses(when / RATE_HZ)
        rays_m = self._mics_m[mics].T[..., None] - points_m.T[:, None]
        ranges_m = np.maximum(np.linalg.norm(rays_m, axis=0), _NEAREST_M)
        return ranges_m, behindness(rays_m / ranges_m, headings)

    def _echoes(self, mics: slice, when: int) -> Floats:
        (point_m,), (heading,) = self._motion.poses(np.array([when / RATE_HZ]))
        facing = heading if self._motion.directional else None
        return self._box.mouth_responses(point_m, facing, self._mics_m[mics], direct=False)


def sampled(signal: Signal, when: Floats) -> Floats:
    """(channel, *when.shape): the signal at sample numbers that need not be whole."""
    steps = when * _OVERSAMPLING
    whole = np.floor(steps)
    first, last = int(whole.min()), int(whole.max())
    fine = signal.at_rate(signal.rate_hz * _OVERSAMPLING).read(first, last + 2)
    index, late = whole.astype(np.intp) - first, (steps - whole).astype(np.float32)
    before, after = fine.take(index, axis=1), fine.take(index + 1, axis=1)
    return np.asarray(before + (after - before) * late)
