"""Offsets between recorders that started at different times."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.beam.recorders import unskewed
from dalas_dsp.fourier import fast_size, rfft
from dalas_dsp.gcc_phat import Correlations, whitened
from dalas_dsp.signals import Signal, spans

_EXCERPTS = 6
_EXCERPT_S = 10
_BAND_HZ = 4000
_SIGNIFICANCE = 10.0  # Standard deviations; chance reaches about 5 among a million lags.
_CONFIRMATION = 8.0  # Among the few thousand lags round the one that the envelopes give.
_ROOM_S = 0.01  # A lag this close to the margin leaves the speakers' own delays no room.
_LEAD = 1.5  # How much a far peak must beat the near ones by: sounds can repeat.
_ENVELOPE_RATE_HZ = 3000  # Most of the energy of speech lies below half of this.
_ENVELOPE_STEP_S = 0.02
_ENVELOPE_ERROR_S = 0.2
_BLOCK_SAMPLES = 1 << 18  # Over all channels.


def find_skews(signal: Signal, max_skew_s: float, margin: float) -> tuple[Ints, Bools]:
    """Each channel's lag in samples, and the channels that hold sound but have none in common.

    A lag is 0 unless it is clear and too long to leave to the delay search. Lags are against the
    first channel that correlates with at least half of the rest. A channel that does not correlate
    with it within `max_skew_s` is looked for over the whole recording, by its envelope.
    """
    room = _ROOM_S * signal.rate_hz
    near = max(margin - room, min(margin, room))
    anchor, lags, related, live = _correlate(signal, max_skew_s, near, _SIGNIFICANCE)
    if live.sum() < 2 or related[live].all():
        return lags, np.zeros_like(live)
    picks = np.eye(signal.channels)
    needed = sorted({anchor, *np.flatnonzero(live & ~related).tolist()})
    rises = dict(zip(needed, _rises(signal.mixed(picks[needed])), strict=True))
    if not related.any():  # The anchor has to hold more than steady noise.
        anchor = max(needed, key=lambda channel: float(rises[channel].var()))
        related[anchor] = True
    for channel in np.flatnonzero(live & ~related).tolist():
        pair = signal.mixed(picks[[anchor, channel]])
        rough_s = _ENVELOPE_STEP_S * _envelope_lag(rises[anchor], rises[channel])
        if (lag := _confirmed(pair, round(rough_s * signal.rate_hz))) is not None:
            lags[channel], related[channel] = lag * (abs(lag) > near), True
    return lags, live & ~related


def _correlate(
    signal: Signal, reach_s: float, near: float, significance: float
) -> tuple[int, Ints, Bools, Bools]:
    """GCC-PHAT over a few long excerpts.

    Gives the anchor; the lags that are clear and beyond `near`; the channels that correlate with
    the anchor, if any other does; and the channels that hold sound.
    """
    narrow = signal.at_rate(min(signal.rate_hz, 2 * _BAND_HZ))
    ratio = signal.rate_hz / narrow.rate_hz
    reach = min(reach_s * narrow.rate_hz, narrow.length)
    length = min(int(max(_EXCERPT_S * narrow.rate_hz, 3 * reach)), narrow.length)
    excerpts = min(_EXCERPTS, -(-narrow.length // length))
    starts = np.linspace(0, narrow.length - length, excerpts, dtype=int)

    best, skews = 0, np.zeros(signal.channels, int)
    related, live = np.zeros((2, signal.channels), bool)
    for anchor in range(signal.channels):
        cross = np.zeros((), np.complex64)
        for start in starts:
            samples = narrow.read(start, start + length)
            live |= samples.any(1)
            spectra, size = whitened(samples, reach)
            cross = cross + spectra * spectra[anchor].conj()
        found = Correlations.of(cross, size, reach)
        heights = np.abs(found.values)
        lags, tops = heights.argmax(1) - found.reach, heights.max(1)
        clear = tops > significance * np.sqrt(excerpts / size)
        within = np.abs(np.arange(-found.reach, found.reach + 1)) <= near / ratio + 1
        if clear.sum() > max(related.sum(), 1):
            far = clear & (tops > _LEAD * heights[:, within].max(1))
            best, skews, related = anchor, np.rint(lags * ratio * far).astype(int), clear
        if 2 * related.sum() > signal.channels:
            break
    return best, skews, related, live


def _rises(signal: Signal) -> Floats:
    """(channel, step): how much the logarithm of the energy rises, less its mean."""
    narrow, step = signal.at_rate(_ENVELOPE_RATE_HZ), round(_ENVELOPE_STEP_S * _ENVELOPE_RATE_HZ)
    block = max(_BLOCK_SAMPLES // (signal.channels * step), 1)
    energies = []
    for first, stop in spans(0, max(-(-narrow.length // step), 1), block):
        samples = narrow.read(first * step, stop * step).reshape(signal.channels, -1, step)
        slopes = np.diff(samples)  # Rumble would hide the speech.
        energies.append(np.einsum("csn,csn->cs", slopes, slopes))
    energy = np.concatenate(energies, 1)
    levels = np.log(energy + energy.mean(1, keepdims=True) + np.float32(1e-30))
    rises = np.maximum(np.diff(levels, prepend=levels[:, :1]), 0)
    return np.asarray(rises - rises.mean(1, keepdims=True))


def _envelope_lag(anchor: Floats, other: Floats) -> int:
    size = fast_size(2 * len(anchor) + 4)
    cross = rfft(other, size) * rfft(anchor, size).conj()
    found = Correlations.of(cross, size, len(anchor))
    return int(found.values.argmax()) - found.reach


def _confirmed(pair: Signal, rough: int) -> int | None:
    """The second channel's lag, if the waveforms confirm one near `rough`."""
    start, stop = max(-rough, 0), pair.length - max(rough, 0)
    if stop - start < _ENVELOPE_ERROR_S * pair.rate_hz:
        return None
    shared = unskewed(pair, np.array([0, rough])).cut(start, stop)
    _, lags, clear, _ = _correlate(shared, _ENVELOPE_ERROR_S, 0, _CONFIRMATION)
    return int(rough + lags[1]) if clear.all() else None
