"""Lends this node's first microphone to its neighbours, and holds what they lend."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_node.context import Context, Output, handles
from dalas_node.gathering import Gathering
from dalas_node.neighbours import Neighbours
from dalas_protocol.messages.base import Done, ProtocolError
from dalas_protocol.messages.bridges import MAX_LENDERS, Relay, Relayed
from dalas_protocol.messages.voices import Audio


class _Sounds(Gathering[Relay, Floats]):
    most = 1 + MAX_LENDERS  # The node's own is among them.


@handles(Relay)
def relay(context: Context, message: Relay) -> Iterator[Output]:
    audio = Audio.of(context.first_microphone().read(message.start, message.start + message.length))
    own = Relayed(context.node_id, audio)
    context.kept(_Sounds, _Sounds).ask(message, [context.node_id, *message.lenders])
    yield from ((peer, own) for peer in message.to)
    yield from take_relayed(context, own)


@handles(Relayed, from_nodes=True)
def take_relayed(context: Context, message: Relayed) -> Iterator[Output]:
    gathering = context.kept(_Sounds, _Sounds)
    gathering.add(message.lender, message.audio.sound())
    if complete := gathering.take():
        request, sounds = complete
        if {sound.shape for sound in sounds} != {(1, request.length)}:
            raise ProtocolError(f"expected one channel of {request.length} samples from each")
        context.keep(Neighbours(request.start, np.concatenate(sounds)))
        yield Done()
