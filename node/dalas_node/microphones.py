"""Which channels of a recording are the microphones of one device, and which way up they are.

Channels without a sound of their own go first. Each of the rest is then compared with one of them,
the reference, so that the work grows with their number.
"""

from __future__ import annotations

import statistics
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from dalas_dsp import aperture
from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal
from dalas_node import pairing
from dalas_node.survey import Survey, levels_db

NOISY_DB = 10.0
_DEAD_DB = 50.0  # This far below the other channels is no microphone, whatever the gain knobs say.
_COPY_DB = 60.0  # Two real microphones never agree this well.
_FLAT_DB = 3.0  # Steady noise rises less than this above its own floor; speech rises far more.
_ALIKE = 0.5  # Channels that correlate less than this need no test for being one microphone.
_REVERSED_COHERENCE = -0.6
_COMPACT_M = 0.35  # Wider pairs leave too little band in which the phase must be small.
_NEAREST_M, _FARTHEST_M = 0.02, 10.0  # What is assumed of microphones whose places are unknown.
_SPREAD = 4  # No microphone of a compact array is this many times the median distance away.


class Microphones:
    """`used` are the microphones, `reversed` some of those, and `left_out` says what the rest are.

    `signal` has all the channels at the working rate, and `numbers` are their names. `gaps_m`
    (channel, channel) are their distances, if known.
    """

    def __init__(
        self,
        survey: Survey,
        signal: Signal,
        numbers: Sequence[int],
        gaps_m: Floats | None,
        sound_speed: float,
        top_hz: float,
    ) -> None:
        self._survey, self._signal, self._numbers = survey, signal, numbers
        self._gaps_m, self._sound_speed, self._top_hz = gaps_m, sound_speed, top_hz
        self.left_out: dict[int, str] = {}
        self.reversed: set[int] = set()
        self._heard_m: dict[Hashable, Floats] = {}
        if survey.gram.any():
            for test in (self._dead, self._only_noise, self._copies):
                self.left_out |= dict(test())
            if len(self.used) > 1:
                self._compare(self._reference())

    @property
    def used(self) -> list[int]:
        return [channel for channel in range(self._signal.channels) if channel not in self.left_out]

    def corrected(self) -> Signal:
        """The microphones alone, all the same way up."""
        return self._picked(self.used, self.reversed)

    def heard_gaps_m(self, flipped: Iterable[int]) -> Floats:
        """(mic, mic): the distances that the room's echoes suggest, with these channels flipped."""
        if (key := (tuple(self.used), frozenset(flipped))) not in self._heard_m:
            self._heard_m[key] = aperture.gaps_m(self._picked(*key), self._sound_speed)
        return self._heard_m[key]

    def _picked(self, channels: Sequence[int], flipped: Iterable[int] = ()) -> Signal:
        signs = np.ones(self._signal.channels)
        signs[list(flipped)] = -1
        return self._signal.mixed(np.diag(signs)[list(channels)])

    def _dead(self) -> Iterator[tuple[int, str]]:
        """Among many the loudest does not count, as playback may be far above the microphones."""
        energies = np.diag(self._survey.gram)
        loudest = np.sort(energies)[-2 if np.count_nonzero(energies) > 2 else -1]
        least = loudest * 10 ** (-_DEAD_DB / 10)
        for channel in self.used:
            if energies[channel] < least:
                yield channel, "dead" if self._gaps_m is not None else "dead or silent"

    def _only_noise(self) -> Iterator[tuple[int, str]]:
        dynamics_db = self._survey.dynamics_db
        least_db = min(_FLAT_DB, dynamics_db[self.used].max() - NOISY_DB)
        for channel in self.used:
            if dynamics_db[channel] < least_db:
                yield channel, "dead or noisy (only noise)"

    def _copies(self) -> Iterator[tuple[int, str]]:
        """Each channel against the earlier one that is most like it."""
        for place, channel in enumerate(self.used[1:], start=1):
            likeness, first = max(
                (self._survey.likeness(earlier, channel), -earlier) for earlier in self.used[:place]
            )
            pair, name = (-first, channel), f"a duplicate of channel {self._numbers[-first]}"
            gap_m = _NEAREST_M if self._gaps_m is None else self._gaps_m[pair]
            if 1 - likeness < 10 ** (-_COPY_DB / 10):
                yield channel, name
            elif likeness > _ALIKE**2 and pairing.one_microphone(
                self._picked(pair),
                self._survey.loud_moments(pair),
                gap_m / self._sound_speed,
                self._top_hz,
            ):
                yield channel, f"nearly {name}, as if recorded in mono"

    def _reference(self) -> int:
        """The channel whose level is most like the others'. Of two, the one with less silence."""
        powers = self._survey.powers[self.used]
        if len(powers) == 2:
            return self.used[int(np.count_nonzero(powers, axis=1).argmax())]
        levels = levels_db(powers)
        levels -= levels.mean(axis=1, keepdims=True)
        levels /= np.linalg.norm(levels, axis=1, keepdims=True) + np.finfo(float).tiny
        return self.used[int(np.median(levels @ levels.T, axis=1).argmax())]

    def _compare(self, reference: int) -> None:
        others = [channel for channel in self.used if channel != reference]
        flipped = {channel for channel in others if self._opposed(reference, channel)}
        gaps_m = self._gaps_from(reference, flipped)
        usual_m = statistics.median_low(gaps_m[others])
        compact = len(others) > 1 and usual_m <= _COMPACT_M
        unknown_m = max(_SPREAD * usual_m, _COMPACT_M) if compact else _FARTHEST_M
        for channel in others:
            widest_m = unknown_m if self._gaps_m is None else gaps_m[channel]
            if what := self._stranger((reference, channel), widest_m, compact=compact):
                self.left_out[channel] = what
        flipped = {c for c in flipped - self.left_out.keys() if gaps_m[c] <= _COMPACT_M}
        upright = set(self.used) - flipped
        self.reversed = min(flipped, upright, key=lambda side: (len(side), self.used[0] in side))

    def _opposed(self, *pair: int) -> bool:
        gap_m = _COMPACT_M if self._gaps_m is None else self._gaps_m[pair]
        if gap_m > _COMPACT_M:
            return False
        centre, widest_s = self._survey.loud_moments(pair)[0], gap_m / self._sound_speed
        return pairing.low_coherence(self._picked(pair), centre, widest_s) < _REVERSED_COHERENCE

    def _gaps_from(self, reference: int, flipped: set[int]) -> Floats:
        """(channel,). By the sound, a channel that was flipped in error seems far away."""
        if self._gaps_m is not None:
            return np.asarray(self._gaps_m[reference])
        gaps_m = np.zeros(self._signal.channels)
        gaps_m[self.used] = self.heard_gaps_m(flipped)[self.used.index(reference)]
        return gaps_m

    def _stranger(self, pair: tuple[int, int], widest_m: float, *, compact: bool) -> str | None:
        """What the second channel is, if it is no microphone within `widest_m` of the first."""
        signal, powers = self._picked(pair), self._survey.powers[list(pair)]
        loud, other = self._survey.loud_moments(pair), f"channel {self._numbers[pair[0]]}"
        spare = compact and self._gaps_m is None  # Then the channel need not be a microphone.
        lag = pairing.waveforms_out_of_step(signal, loud, widest_m / self._sound_speed)
        if lag and spare:
            way, kind = ("behind", "a processed beam") if lag.late_s > 0 else ("before", "playback")
            return f"{lag.text} {way} the array, like {kind} or another device"
        if lag := lag or pairing.levels_out_of_step(signal, powers):
            return (
                f"{lag.text} apart from {other} at {lag.at_s:.0f} s, "
                "more than the spacing allows, as if on another clock"
            )
        if pairing.unrelated(powers) or (compact and pairing.deaf(powers)):
            return f"deaf to sounds that {other} hears, like playback or another recorder"
        return None
