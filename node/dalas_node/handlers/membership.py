"""Joining a round."""

from __future__ import annotations

from collections.abc import Iterator

from dalas_node.context import Context, Output, handles
from dalas_node.room_sound import RoomSound
from dalas_node.separators import separator_of
from dalas_node.spatial_models import SPATIAL_MODELS
from dalas_protocol.clock import Clock
from dalas_protocol.geometry import Grid
from dalas_protocol.messages.base import Done
from dalas_protocol.messages.membership import Configure, Focus, Open


@handles(Open)
def report_status(context: Context, message: Open) -> Iterator[Output]:
    if message.recent_s is None:
        context.recording = context.recorder.recording(message.mics_m, message.sound_speed)
        context.array = context.recording.status.array(message.mics_m)
    else:
        context.recording, stream = context.recorder.recent(message.recent_s)
        context.array, context.settings = stream.array, stream.join.settings
        context.clock, context.span_s = Clock(message.recent_s[0]), message.recent_s
        context.ring_size = stream.join.network_size
        context.keep(RoomSound())  # A level that each span measured anew would jump.
    context.signal = context.recording.signal
    yield context.recording.status


@handles(Configure)
def take_place(context: Context, message: Configure) -> Iterator[Output]:
    context.settings = settings = message.settings
    SPATIAL_MODELS[settings.spatial_model]  # A plug-in that is missing ends the round at once.
    if settings.separation != "none":
        separator_of(settings)
    if message.room is not None:
        context.grid = Grid(message.room, message.settings.cell_m)
    context.place, context.ring_size = message.place, message.ring_size
    context.successor = message.successor
    yield Done()


@handles(Focus)
def focus(context: Context, message: Focus) -> Iterator[Output]:
    context.clock, context.span_s = message.clock, message.span_s
    yield Done()
