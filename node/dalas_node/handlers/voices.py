"""A node's part in separation: extracting a passage of a voice, or lending audio for one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.signals import Signal
from dalas_node.context import Context, Output, handles
from dalas_node.gathering import Gathering
from dalas_node.guidance import talkers_of
from dalas_node.room_sound import RoomSound
from dalas_node.separation.loans import Borrowed, excerpts
from dalas_node.separation.microphones import aligned, delays_m, spread
from dalas_node.separation.rewiring import Rewired
from dalas_node.separation.spectra import Timeline, spectra_at
from dalas_node.separation.synchronisation import Synchroniser
from dalas_node.separators import Excerpt, separated, separator_of
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.voices import (
    LENT_MICS,
    MAX_HELPERS,
    Arrival,
    Audio,
    Extracted,
    Lend,
    Loan,
    Replay,
    Separate,
    Unprocessed,
    Unseparated,
)

_OWN_MICS = 8  # Work grows with the square of the channels, and more from one place add little.


class _Loans(Gathering[Separate, Loan]):
    most = MAX_HELPERS


@handles(Separate)
def take_request(context: Context, message: Separate) -> Iterator[Output]:
    context.kept(_Loans, _Loans).ask(message, message.helpers)
    return _answer_when_complete(context)


@handles(Loan, from_nodes=True)
def take_loan(context: Context, message: Loan) -> Iterator[Output]:
    _require_cooperation(context)
    context.kept(_Loans, _Loans).add(message.helper, message)
    return _answer_when_complete(context)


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
    signal = context.first_microphone()
    yield Unprocessed(Audio.of(np.hstack([signal.read(*span) for span in message.passage.spans])))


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
    if complete := context.kept(_Loans).take():
        room = context.kept(RoomSound, lambda: RoomSound.of(context))
        voice = _separated_voice(context, *complete) / np.float32(room.amplitude)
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
