"""Turns the estimator's sources into a start for separation, by this node's hidden variables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.onsets import FRAME_S
from dalas_dsp.presence import presence
from dalas_dsp.spectral import smoothed
from dalas_node.context import Context
from dalas_node.listener import SectionListener
from dalas_node.separation.spectra import FREQUENCIES_HZ, Timeline
from dalas_node.separation.talkers import Talkers
from dalas_protocol.messages.estimator import TDOA_STEP_M, PsiCode
from dalas_protocol.messages.voices import Guide, Separate

_TURN_FADE_S = 0.3  # About how wrong the ends of a turn are.
_OUT_OF_TURN = 0.03  # Turns can be wrong: outside them a source starts weak, not absent.
_IN_TURN = 0.2  # A turn adds this much to a source's start, and ψ adds the rest.
_FULL_PSI = 0.5  # A source with this much ψ, held, has all of that rest.
_E_STEPS = 2  # The first learns how loudly this node hears each source.
_HOLD = 0.6  # Whoever starts a sound keeps its bin, with this share of their claim a frame later.
_NEIGHBOUR = 0.5  # An onset also counts for this much in adjacent bins and frames.
_PRIOR_ONSETS = 0.1  # ψ and the turns count for as much as this many onsets in a bin.


def talkers_of(context: Context, request: Separate, timeline: Timeline) -> Talkers:
    """The sources in each frame of a passage. One span's `Listener` is held at a time."""
    code, parts = PsiCode(context.settings.psi_bits, context.ring_size), []
    baselines = len(context.array.baselines)
    for guide, times_s in zip(request.guides, timeline.runs_s, strict=True):
        psi, places = code.unpacked(guide.psi), times_s / FRAME_S - guide.section.first
        owned, frequencies_hz = _owned(context, guide, psi)
        tdoas = np.zeros((baselines, len(places)), np.float32)
        if request.known:
            for row, values in zip(tdoas, guide.sources[0].tdoas, strict=False):
                row[:] = np.interp(places, guide.sources[0].knots, values)
        else:
            psi, owned = np.pad(psi, [(1, 0), (0, 0)]), np.pad(owned, [(0, 0), (1, 0), (0, 0)])
        frames_s = (guide.section.first + np.arange(guide.section.frames)) * FRAME_S
        activity = np.maximum(_activity(request.turns_s, frames_s), [presence(row) for row in psi])
        prior = _OUT_OF_TURN + _IN_TURN * activity
        prior += (1 - _IN_TURN) * np.minimum(_held(psi) / _FULL_PSI, 1)
        masks = (owned + _PRIOR_ONSETS * prior) / (owned.sum(axis=1, keepdims=True) + _PRIOR_ONSETS)
        nearest = np.rint(places).astype(int).clip(0, guide.section.frames - 1)
        parts.append((tdoas * TDOA_STEP_M, activity[:, nearest], masks[..., nearest]))
    tdoas_m, activity, masks = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
    mask_rows = np.abs(FREQUENCIES_HZ[:, None] - frequencies_hz).argmin(axis=1)
    return Talkers(tdoas_m, activity, masks, mask_rows)


def _owned(context: Context, guide: Guide, psi: Floats) -> tuple[Floats, Floats]:
    """(bin, source, frame): the onsets round about that are each source's; and the bins, in Hz."""
    if not context.array.baselines or not guide.sources:
        return np.zeros((1, *psi.shape), np.float32), np.zeros(1)
    listener = SectionListener(context, guide.section)
    listener.suppose(guide.sources)
    for _ in range(_E_STEPS):
        listener.e_step(psi)
    frequencies_hz = listener.frequencies_hz[0]
    owned = np.zeros((len(frequencies_hz), *psi.shape), np.float32)
    for mixture in listener.mixtures:
        owned[mixture.bins, :, mixture.frames] += mixture.owned().T / len(listener.mixtures)
    return _held(smoothed(owned, _NEIGHBOUR)), frequencies_hz


def _activity(turns_s: Sequence[Sequence[tuple[float, float]]], times_s: Floats) -> Floats:
    activity = np.zeros((len(turns_s), len(times_s)), np.float32)
    for row, turns in zip(activity, turns_s, strict=True):
        for start_s, stop_s in turns:
            outside_s = np.maximum(start_s - times_s, times_s - stop_s).clip(min=0)
            np.maximum(row, 1 - outside_s / _TURN_FADE_S, out=row)
    return activity


def _held(values: Floats) -> Floats:
    """Each of (..., frame), plus what is left of the frames before it."""
    held = values.copy()
    for shift in (1, 2, 4):  # Eight taps.
        held[..., shift:] += np.float32(_HOLD**shift) * held[..., :-shift]
    return held
