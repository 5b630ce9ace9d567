"""A scene in a user's own pyroomacoustics room, with its walls, microphones and sources."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate, cycle
from typing import Any

import numpy as np
import pyroomacoustics as pra
import soxr
from msgspec.structs import replace

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import ArraySignal
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import Room
from dalas_protocol.network import Network, NodeSpec
from dalas_sim.building import Given, build_scene
from dalas_sim.devices import as_mics
from dalas_sim.options import (
    NEED_A_ROOM_MODEL,
    SceneOptions,
    by_option_name,
    plain,
    scene_options,
    unrelated_options,
)
from dalas_sim.room import LEAD
from dalas_sim.scene import Scene
from dalas_sim.speech import VOICE_RMS, Playback

_FLAT_HEIGHT_M = 3.0  # A room in two dimensions lies half-way up one of this height.
_OPEN_AIR_M = 1.0  # Without walls, people are sought this far round the microphones and sources.
_IN_THE_ROOM = (
    *("layout", "rirs", "nodes", "spacing", "mic_height", "speakers", "at", "speaker_height"),
    *("facing_deg", "head_turn_deg", *NEED_A_ROOM_MODEL),
)
_IN_THE_SIGNALS = ("speech", "turns", "overlap_s", "level_spread_db")


def scene_in(room: pra.Room, given: Mapping[str, Any]) -> Scene:
    """Every source is a speaker, and the option `mics` deals the microphones to nodes in order."""
    if room.mic_array is None or not room.sources:
        raise InputError("room: needs its microphones and at least one source; add them first")
    values = by_option_name({key: own for key, own in plain(given).items() if own is not None})
    sounding = [source.signal is not None for source in room.sources]
    if any(sounding) and not all(sounding):
        raise InputError(
            f"room: source {sounding.index(False)} has no signal; give one to every source, or to "
            "none for the simulator's voices"
        )
    if values.pop("scene", "paper") != "paper":
        raise InputError("scene: a named scene cannot be combined with a pyroomacoustics room")
    for name in (*_IN_THE_ROOM, *_IN_THE_SIGNALS * all(sounding)):
        if name in values:
            raise InputError(f"scene: {name} cannot be combined with this pyroomacoustics room")
    places_m = _in_3d(np.array([source.position for source in room.sources]))
    region = _region(room, places_m[:, 2])
    layout = Network(region, _nodes(room, values), {"sound_speed": float(room.c)})
    if all(sounding):
        ends_s = (source.delay + np.size(source.signal) / room.fs for source in room.sources)
        values.setdefault("duration_s", max(ends_s))
    options = scene_options(values | {"at": places_m, "nodes": len(layout.nodes)})
    options = replace(options, room=region.size_m, speaker_height=region.height_m, sabine_t60=None)
    speech = _speech(room, options) if all(sounding) else None
    return build_scene(options, Given(layout, _responses(room), speech))


def _in_3d(points_m: Floats) -> Floats:
    missing = 3 - points_m.shape[1]
    return np.pad(
        points_m.astype(float), [(0, 0), (0, missing)], constant_values=_FLAT_HEIGHT_M / 2
    )


def _region(room: pra.Room, heights_m: Floats) -> Room:
    """The box round the walls."""
    low, high = room.get_bbox().T.astype(float).round(5)
    if isinstance(room, pra.AnechoicRoom):
        low, high = low - _OPEN_AIR_M, high + _OPEN_AIR_M
    if room.dim == 2:
        low, high = np.append(low, 0), np.append(high, _FLAT_HEIGHT_M)
    height_m = float(heights_m.min()), float(heights_m.max())
    return Room(tuple((high - low).round(5).tolist()), height_m, tuple(low.tolist()))


def _nodes(room: pra.Room, values: Mapping[str, Any]) -> tuple[NodeSpec, ...]:
    mics_m = _in_3d(room.mic_array.R.T)
    if "mics" not in values:
        raise InputError(
            f"mics: say how many of the room's {len(mics_m)} microphones each node has, such as "
            "mics=2 for pairs, or mics=[4, 2] for two kinds in turn"
        )
    counts = unrelated_options({"mics": values["mics"]}, "scene").mics
    if not all(isinstance(count, int) for count in counts):
        raise InputError("mics: a pyroomacoustics room has its own microphones; give their counts")
    nodes: list[NodeSpec] = []
    start = 0
    for stop in accumulate(cycle(map(int, counts))):
        if stop > len(mics_m):
            raise InputError(
                f"mics = {values['mics']}: leaves {len(mics_m) - start} of the room's "
                f"{len(mics_m)} microphones over"
            )
        nodes.append(NodeSpec(f"n{len(nodes) + 1:02}", as_mics(mics_m[start:stop])))
        if (start := stop) == len(mics_m):
            break
    return tuple(nodes)


def _responses(room: pra.Room) -> list[Floats]:
    """Each source's (mic, tap), without the delay that pyroomacoustics' interpolation adds."""
    if not room.rir:
        room.compute_rir()
    if [len(row) for row in room.rir] != [len(room.sources)] * room.mic_array.M:
        raise InputError("room: has gained microphones or sources since its `rir` was computed")
    delay = round(pra.constants.get("frac_delay_length") // 2 * RATE_HZ / room.fs)
    responses = []
    for index, own in enumerate(zip(*room.rir, strict=True)):
        taps = max(map(len, own))
        padded = np.array([np.pad(one, (0, taps - len(one))) for one in own], np.float32)
        if not padded.any():
            raise InputError(f"room: no microphone hears source {index}; raise its max_order")
        signal = ArraySignal(padded, round(room.fs)).at_rate(RATE_HZ)
        responses.append(signal.read(delay - LEAD, signal.length))
    return responses


def _speech(room: pra.Room, options: SceneOptions) -> list[Playback]:
    """The sources' signals, each from its `delay`, at their own levels relative to each other."""
    clips = []
    for index, source in enumerate(room.sources):
        samples = np.asarray(source.signal, float)
        if samples.ndim != 1 or not np.isfinite(samples).all() or not samples.any():
            raise InputError(f"room: source {index} needs one channel of finite, audible samples")
        clips.append(soxr.resample(samples, room.fs, RATE_HZ))
    scale = VOICE_RMS / np.mean([clip.std() for clip in clips])
    length, speech = round(options.duration_s * RATE_HZ), []
    for index, (clip, source) in enumerate(zip(clips, room.sources, strict=True)):
        if not 0 <= (start := round(source.delay * RATE_HZ)) < length:
            raise InputError(
                f"room: source {index} starts at {source.delay:g} s, outside the scene"
            )
        speech.append(Playback(clip * scale, [(start, min(start + len(clip), length))], length))
    return speech
