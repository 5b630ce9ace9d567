"""What one node can tell about its own channels, and the corrections that are certain."""

from __future__ import annotations

import hashlib
import statistics
from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import ArraySignal, Signal
from dalas_node.microphones import NOISY_DB, Microphones
from dalas_node.survey import Survey, take_survey
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import ArrayGeometry, Mics
from dalas_protocol.messages.membership import Condition, Status

_CLIPPED_SHARE = 2e-4
_HELD_SAMPLES = 1 << 19  # A shorter recording is read once: opening its file is most of the work.

Finding = tuple[Condition, str]


def examine(
    raw: Signal,
    shape_m: Mics | None,
    sound_speed: float,
    notes: Sequence[str] = (),
    numbers: Sequence[int] | None = None,
) -> tuple[Status, Signal]:
    """A report on a recording, and its microphones at the working rate with their corrections.

    `notes` say what was repaired or left out when its files were read, and `numbers` are its
    channels' there. If it has more channels than the shape, the sound has to show which are spare.
    """
    if raw.channels * raw.length <= _HELD_SAMPLES:
        raw = ArraySignal(raw.stored(0, raw.length), raw.rate_hz)
    survey, numbers = take_survey(raw), numbers or range(1, raw.channels + 1)
    fitting = shape_m is not None and len(shape_m) == raw.channels
    known_m = ArrayGeometry.of(shape_m).gaps_m if shape_m and fitting else None
    found = Microphones(
        survey, raw.at_rate(RATE_HZ), numbers, known_m, sound_speed, 0.45 * raw.rate_hz
    )
    used, signal, silent = found.used, found.corrected(), not survey.gram.any()
    if shape_m and not fitting and len(used) != len(shape_m):
        raise InputError(
            f"its layout has {len(shape_m)} microphones, but the sound shows {len(used)}, in "
            f"{_channels(used, numbers)}; list theirs as channels = [...]"
        )
    findings = _corrections(found, numbers) + _flaws(survey, used, numbers)
    if silent:
        findings.append(("dropped", "every channel is dead (digital silence)"))
    findings += [("corrected", note) for note in notes]
    conditions: list[Condition] = ["ok", *(condition for condition, _ in findings)]
    powers = survey.powers[used]
    silences, silent_share = _silences(powers)
    guess = shape_m is None and len(used) > 1
    status = Status(
        condition=max(conditions, key=get_args(Condition).index),
        reason="; ".join(reason for _, reason in findings),
        duration_s=raw.duration_s,
        rate_hz=raw.rate_hz,
        silent=silent,
        dynamic_db=float(survey.dynamics_db[used].min()),
        fingerprint=hashlib.sha256(b"".join(sorted(p.tobytes() for p in powers))).digest()[:8],
        silences=silences,
        silent_share=silent_share,
        mics=tuple(range(len(used)) if shape_m and not fitting else used),
        gaps_m=found.heard_gaps_m(found.reversed).tolist() if guess else None,
    )
    return status, signal


def _channels(channels: Iterable[int], numbers: Sequence[int]) -> str:
    *most, last = (str(numbers[channel]) for channel in sorted(channels))
    return f"channels {', '.join(most)} and {last}" if most else f"channel {last}"


def _corrections(found: Microphones, numbers: Sequence[int]) -> list[Finding]:
    kinds: dict[str, list[int]] = {}
    for channel, what in sorted(found.left_out.items()):
        kinds.setdefault(what, []).append(channel)
    findings: list[Finding] = []
    for what, channels in kinds.items():
        verb = "is" if len(channels) == 1 else "are"
        reason = f"{_channels(channels, numbers)} {verb} {what}, and {verb} left out"
        findings.append(("corrected", reason))
    if found.reversed:
        # Of two, nothing tells which is the wrong way up.
        which = "one microphone" if len(found.used) == 2 else _channels(found.reversed, numbers)
        findings.append(("corrected", f"{which} had reversed polarity"))
    return findings


def _flaws(survey: Survey, used: Sequence[int], numbers: Sequence[int]) -> list[Finding]:
    findings: list[Finding] = []
    usual_db = statistics.median_high(survey.dynamics_db[list(used)])
    for channel in used:
        name, share = _channels([channel], numbers), survey.clipped_shares[channel]
        # Below that peak, rounding alone makes plateaus.
        if share > _CLIPPED_SHARE and survey.peaks[channel] > 0.004:
            findings.append(("degraded", f"{name} is clipped ({share:.2%} of samples)"))
        if (gap_db := usual_db - survey.dynamics_db[channel]) > NOISY_DB:
            findings.append(("degraded", f"{name} is noisy ({gap_db:.0f} dB over the rest)"))
    if count := survey.damaged_samples:
        findings.append(("corrected", f"samples that are not finite (NaN) were zeroed: {count}"))
    return findings


def _silences(powers: Floats) -> tuple[int, float]:
    """How often all channels fall digitally silent between sounds, and for what share of the time.

    Only the other nodes can tell whether that is a noise gate or a room without noise.
    """
    sounding = np.flatnonzero(powers.any(axis=0))
    if not len(sounding):
        return 0, 0.0
    return int((np.diff(sounding) > 1).sum()), float(1 - len(sounding) / (np.ptp(sounding) + 1))
