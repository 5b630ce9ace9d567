"""The reverberation time: how it is measured, and the walls that give it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import Room
from dalas_sim.room import Shoebox, order_step_m

_MAX_ORDER = 150  # 4.5 million images.
_AIM, _TOLERANCE = 0.015, 0.05  # The search ends within the first, and fails beyond the second.
_MAX_TRIES = 16


def measured_t60_s(responses: Iterable[Floats]) -> float | None:
    """T30: the median over responses of Schroeder's decay from -5 to -35 dB, doubled."""
    slopes = []
    for response in responses:
        remaining = np.cumsum(response[::-1].astype(float) ** 2)[::-1]
        taps = np.flatnonzero(
            (remaining < remaining[0] * 10**-0.5) & (remaining > remaining[0] * 10**-3.5)
        )
        if len(taps) > 1:
            slopes.append(np.polyfit(taps / RATE_HZ, 10 * np.log10(remaining[taps]), 1)[0])
    return float(-60 / np.median(slopes)) if slopes and np.median(slopes) < 0 else None


def sabine_box(room: Room, t60_s: float, sound_speed: float) -> Shoebox:
    """Walls that absorb what Sabine's formula says, whatever the room then measures."""
    if not t60_s:
        return Shoebox(room, 1.0, 0.0, sound_speed)
    constant_s = _sabine_constant_s(room, sound_speed)
    _require_range("sabine_t60", t60_s, constant_s, room, sound_speed)
    return Shoebox(room, constant_s / t60_s, t60_s, sound_speed)


def fitted_box(
    room: Room, t60_s: float, sound_speed: float, measure_s: Callable[[Shoebox], float | None]
) -> Shoebox:
    """Walls with which the room measures `t60_s`.

    By Eyring's formula, T60 is inversely proportional to the loss at a wall, -ln(1 - absorption).
    A shoebox is not diffuse and decays more slowly than that, so each try scales the loss by how
    much too long the last one rang.
    """
    constant_s = _sabine_constant_s(room, sound_speed)
    _require_range("t60", t60_s, constant_s / 2, room, sound_speed)
    loss, tries = constant_s / t60_s, {}
    for number in range(_MAX_TRIES):
        box = Shoebox(room, -math.expm1(-loss), t60_s, sound_speed)
        ratio = (measure_s(box) or t60_s / 2) / t60_s
        tries[abs(ratio - 1)] = box
        if min(tries) < _AIM:
            break
        loss *= ratio ** (1 if number < 4 else 0.5)  # A few lone echoes decay in jumps.
    if min(tries) > _TOLERANCE:
        raise InputError(
            f"t60 = {t60_s:g}: in {_name(room)} too few echoes arrive in that time for a steady "
            "decay; make it longer, or 0 for no echoes"
        )
    return tries[min(tries)]


def _sabine_constant_s(room: Room, sound_speed: float) -> float:
    """24 ln(10) V / (c S): Sabine's T60, times the absorption."""
    area = 2 * sum(a * b for a, b in combinations(room.size_m, 2))
    return 24 * math.log(10) * math.prod(room.size_m) / (sound_speed * area)


def _require_range(
    option: str, t60_s: float, shortest_s: float, room: Room, sound_speed: float
) -> None:
    longest_s = _MAX_ORDER * order_step_m(room) / sound_speed
    if not shortest_s <= t60_s <= longest_s:
        raise InputError(
            f"{option} = {t60_s:g}: {_name(room)} allows {math.ceil(shortest_s * 100) / 100:g} to "
            f"{math.floor(longest_s * 100) / 100:g} s, or 0 for no echoes"
        )


def _name(room: Room) -> str:
    return f"a room of {' x '.join(f'{side:g}' for side in room.size_m)} m"
