"""A node's part in separation: extracting a passage of a voice, or lending audio for one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.retiming import Retimed
from dalas_dsp.signals import Signal
from dalas_node.context import Context, Output, handles
from dalas_node.em import band_bins, prp_angles
from dalas_node.guidance import talkers_of
from dalas_node.handlers.psi import EmState
from dalas_node.masking import align_and_average, spectral_mask
from dalas_node.prps import analysis_stft
from dalas_node.room_sound import RoomSound
from dalas_node.separation.loans import Borrowed, excerpts
from dalas_node.separation.microphones import aligned, delays_m, spread
from dalas_node.separation.rewiring import Rewired
from dalas_node.separation.spectra import Timeline, spectra_at
from dalas_node.separation.synchronisation import Synchroniser
from dalas_node.separators import Excerpt, separated, separator_of
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import distances_m
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.voices import (
    LENT_MICS,
    MAX_HELPERS,
    Arrival,
    Audio,
    Extracted,
    Lend,
    Loan,
    Mask,
    Replay,
    Separate,
    Span,
    Unprocessed,
    Unseparated,
)

_OWN_MICS = 8  # Work grows with the square of the channels, and more from one place add little.
_PEAK_CELLS = 2.3  # A peak of ψ is the 21 cells within this many of its top.


@dataclass
class _Pending:
    """A request and its loans, which arrive in any order. A node has one request at a time."""

    request: Separate | None = None
    loans: dict[str, Loan] = field(default_factory=dict)


@handles(Separate)
def take_request(context: Context, message: Separate) -> Iterator[Output]:
    context.kept(_Pending, _Pending).request = message
    yield from _answer_when_complete(context)


@handles(Loan, from_nodes=True)
def take_loan(context: Context, message: Loan) -> Iterator[Output]:
    loans = context.kept(_Pending, _Pending).loans
    if context.settings.separation != "cooperative" or len(loans) >= MAX_HELPERS:
        raise ProtocolError("nobody asked for this audio")
    loans[message.helper] = message
    yield from _answer_when_complete(context)


@handles(Lend)
def lend(context: Context, message: Lend) -> Iterator[Output]:
    _require_cooperation(context)
    signal, mics = _microphones(context, message.arrival, LENT_MICS)
    paths_m = message.arrival.range_m + delays_m(context.array, message.arrival.tdoas_m)[mics]
    travel_s = paths_m / context.settings.sound_speed
    spans_s = context.clock.to_local(np.array(message.passage.spans) / RATE_HZ + travel_s.mean())
    starts, audio = excerpts(signal, spans_s)
    yield message.to, Loan(context.node_id, context.clock, travel_s.tolist(), starts, audio)


@handles(Replay)
def replay(context: Context, message: Replay) -> Iterator[Output]:
    _require_cooperation(context)
    first = context.signal.mixed(np.eye(context.signal.channels)[:1])
    signal = Retimed(first, context.clock.to_local, context.clock.recorded)
    yield Unprocessed(Audio.of(np.hstack([signal.read(*span) for span in message.passage.spans])))


@handles(Mask)
def mask_passage(context: Context, message: Mask) -> Iterator[Output]:
    position_m = np.array(message.position_m)
    pieces = [_masked_voice(context, position_m, span) for span in message.passage.spans]
    yield Extracted(Audio.of(np.concatenate(pieces)))


def _require_cooperation(context: Context) -> None:
    if context.settings.separation != "cooperative":
        raise ProtocolError("microphone signals leave a node only for cooperative separation")


def _microphones(context: Context, arrival: Arrival, most: int) -> tuple[Signal, list[int]]:
    """The microphones that are farthest apart, with their faults put right, and their numbers."""
    if len(arrival.tdoas_m) != len(context.array.baselines):
        raise ProtocolError(f"expected the TDOAs of {len(context.array.baselines)} baseline(s)")
    mics = spread(context.array, most)
    signal = Rewired(context.signal, context.clock, arrival.wiring)
    return signal.mixed(np.eye(signal.channels)[mics]), mics


def _answer_when_complete(context: Context) -> Iterator[Output]:
    pending = context.kept(_Pending)
    if pending.request and pending.loans.keys() >= set(pending.request.helpers):
        context.keep(_Pending())
        loans = [pending.loans[helper] for helper in pending.request.helpers]
        room = context.kept(RoomSound, lambda: RoomSound.of(context))
        voice = _separated_voice(context, pending.request, loans) / np.float32(room.amplitude)
        kind = Extracted if separator_of(context.settings).separates else Unseparated
        yield kind(Audio.of(voice), room.tone_db)


def _separated_voice(context: Context, request: Separate, loans: Sequence[Loan]) -> Floats:
    """All channels are lined up on the wanted source, and then separated together."""
    timeline, speed = Timeline(request.passage.spans), context.settings.sound_speed
    signal, mics = _microphones(context, request.arrival, _OWN_MICS)
    talkers = talkers_of(context, request, timeline)
    arrivals_s = timeline.times_s + request.arrival.range_m / speed
    own = spectra_at(signal, context.clock.to_local(arrivals_s))
    own[..., ~context.clock.recorded(arrivals_s)] = 0
    channels = aligned(own, delays_m(context.array, talkers.tdoas_m)[mics] / speed)
    if loans:
        synchroniser = Synchroniser(talkers.rough_voice(own))
        for loan in loans:
            times_s = loan.clock.to_local(np.add.outer(loan.travel_s, timeline.times_s))
            same = loan.clock == context.clock
            channels += synchroniser.channels(Borrowed(loan), times_s, same_clock=same)
    # Channels that cannot be lined up must not be added.
    steered = len(mics) if request.known else 1
    return timeline.samples(separated(Excerpt(channels, steered, talkers), context.settings))


def _masked_voice(context: Context, position_m: Floats, span: Span) -> Floats:
    """Stage 2 of Algorithm 2. Whole samples of the travel time are taken out by reading later."""
    state, settings = context.kept(EmState), context.settings
    if state.hidden is None:
        raise ProtocolError("masks need the hidden variables of Algorithm 1")
    stft, band = analysis_stft(settings), band_bins(settings)
    travel_s = distances_m(position_m, context.mics_m) / settings.sound_speed
    whole = round(travel_s.mean() * RATE_HZ)
    start = span[0] - round(context.clock.offset_s * RATE_HZ) + whole
    length = span[1] - span[0]
    # Frames stay on the recording's own grid, so that blocks join exactly.
    first = (start - stft.size) // stft.hop
    spectra = stft.frames(context.signal, first, (start + length + stft.size) // stft.hop + 1)
    ranges_m = distances_m(context.grid.points_m, position_m[None])[:, 0]
    # By (11) a speaker is one cell. Where the count is given it is a peak, with the cells round it.
    reach_m = ranges_m.min() if settings.speakers == "auto" else _PEAK_CELLS * context.grid.cell_m
    angles = prp_angles(spectra[..., band])[0]
    posterior = state.mixture.posterior(state.hidden, angles, np.flatnonzero(ranges_m <= reach_m))
    mask = np.zeros(spectra.shape[1:], np.float32)
    mask[:, band] = spectral_mask(posterior, settings.mask_low, settings.mask_high)
    mean = align_and_average(spectra, stft.frequencies_hz(RATE_HZ), travel_s - whole / RATE_HZ)
    skipped = start - first * stft.hop
    return stft.synthesise(mean * mask, skipped + length)[skipped:]
