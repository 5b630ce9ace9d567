"""From a recording to the delays that steer its beams."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dalas_dsp.ahead import computed_ahead
from dalas_dsp.arrays import Bools, Floats, Ints, reuse_freed_memory
from dalas_dsp.beam import recurring
from dalas_dsp.beam.noise import held_through, is_noise
from dalas_dsp.beam.onset_gcc import BAND_HZ
from dalas_dsp.beam.recorders import reference_and_polarity, unskewed, upright
from dalas_dsp.beam.settings import MAX_CHANNELS, MIN_RATE_HZ, BeamSettings, Framing
from dalas_dsp.beam.skew import find_skews
from dalas_dsp.dual_pass import first_pass, second_pass
from dalas_dsp.errors import InputError
from dalas_dsp.gcc_phat import Peaks, gcc_phat
from dalas_dsp.signals import Signal, spans


@dataclass(frozen=True)
class Steering:
    """Sound reaches a channel `skews + delays` samples later than the reference (from 0)."""

    framing: Framing
    reference: int
    skews: Ints  # (channel,)
    reversed: Bools  # (channel,): in polarity, against the reference
    delays: Floats  # (beam, channel, frame)
    values: Floats  # (beam, channel, frame): the correlation at each delay, 0 to 1
    noise: Bools  # (channel, frame): under the noise threshold
    unrelated: Bools  # (channel,): with no sound in common with the rest, at any offset


def steer(signal: Signal, settings: BeamSettings) -> Steering:
    _check(signal, settings)
    reuse_freed_memory()
    framing = Framing.of(signal, settings)
    skews, unrelated = np.zeros(signal.channels, int), np.zeros(signal.channels, bool)
    if signal.channels == 1:
        zeros, no = np.zeros((2, 1, framing.count)), np.zeros((1, framing.count), bool)
        return Steering(framing, 0, skews, no[:, 0], zeros, zeros + 1, no, unrelated)
    if settings.max_skew_s:
        skews, unrelated = find_skews(signal, settings.max_skew_s, framing.margin)
    fixed = settings.reference - 1 if settings.reference else None
    reference, reversed_ = reference_and_polarity(unskewed(signal, skews), framing, fixed)
    signal, skews = upright(signal, reversed_), skews - skews[reference]

    decode = _recurring if settings.decoder == "recurring" else _channel_by_channel
    beams, noise = decode(unskewed(signal, skews), framing, reference, settings)
    delays = np.clip(beams.delays, -framing.margin, framing.margin)
    return Steering(
        framing,
        reference,
        skews,
        reversed_,
        delays=np.moveaxis(np.insert(delays, reference, 0, 0), -1, 0),
        values=np.moveaxis(np.insert(np.clip(beams.values, 0, 1), reference, 1, 0), -1, 0),
        noise=np.insert(noise, reference, noise.all(0), 0),
        unrelated=unrelated,
    )


def _check(signal: Signal, settings: BeamSettings) -> None:
    if signal.channels > MAX_CHANNELS:
        raise InputError(f"a beam needs 2 to {MAX_CHANNELS} channels, not {signal.channels}")
    if signal.rate_hz < MIN_RATE_HZ:
        raise InputError(f"a beam needs a rate of {MIN_RATE_HZ} Hz or more, not {signal.rate_hz}")
    if (settings.reference or 0) > signal.channels:
        raise InputError(
            f"the reference is channel {settings.reference} (counted from 1), "
            f"but there are only {signal.channels}"
        )


def _recurring(
    signal: Signal, framing: Framing, reference: int, settings: BeamSettings
) -> tuple[Peaks, Bools]:
    beams, noise = zip(*recurring.decode(signal, framing, reference, settings), strict=True)
    return Peaks.joined(beams), np.concatenate(noise, 1)


def _channel_by_channel(
    signal: Signal, framing: Framing, reference: int, settings: BeamSettings
) -> tuple[Peaks, Bools]:
    """The decoders that see only each channel's N best peaks of plain GCC-PHAT."""
    others = np.delete(np.arange(signal.channels), reference)

    def peaks(first: int, stop: int) -> Peaks:
        starts = [framing.start(frame) - framing.start(first) for frame in range(first, stop)]
        samples = signal.read(framing.start(first), framing.start(stop - 1) + framing.window)
        windows = np.stack([samples[:, start : start + framing.window] for start in starts], 1)
        found = gcc_phat(windows, reference, framing.margin, min(2 * BAND_HZ / signal.rate_hz, 1))
        return found.peaks(settings.candidates)[others]

    blocks = spans(0, framing.count, framing.block_frames(signal.channels))
    measured = Peaks.joined(list(computed_ahead(peaks, blocks, threads=2)))
    noise = is_noise(measured.values[..., 0], settings)
    candidates = held_through(measured, noise)
    if settings.decoder == "thesis":
        pairs = first_pass(candidates, settings.first_weight)
        beams = second_pass(pairs, settings.second_weight)
    else:
        within = settings.nearby_samples if settings.decoder == "nearby" else 0
        beams = _prefer_nearby(candidates, within)
    return Peaks(beams.delays, np.minimum(beams.values, measured.values[..., :1])), noise


def _prefer_nearby(candidates: Peaks, within: float) -> Peaks:
    """The highest peak less than `within` from the last choice, or the highest; then the next."""
    channels, frames, count = candidates.delays.shape
    choices = np.zeros((channels, frames), int)
    for frame in range(1, frames):
        last = candidates.delays[np.arange(channels), frame - 1, choices[:, frame - 1]]
        choices[:, frame] = (np.abs(candidates.delays[:, frame].T - last) < within).argmax(0)
    return candidates.picked(np.stack([choices, (choices == 0) * min(count - 1, 1)], -1))
