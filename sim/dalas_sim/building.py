"""Builds a scene from its options: the layout, the sources, the recordings and the truth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal
from dalas_protocol.clock import RATE_HZ, Clock
from dalas_protocol.geometry import Mics, distances_m
from dalas_protocol.network import Network, NodeSpec
from dalas_protocol.network_file import load_network
from dalas_protocol.settings import resolve_settings
from dalas_sim import devices, placement, staging
from dalas_sim.faults import Fault, plan_faults, spoilt
from dalas_sim.frames import Placing
from dalas_sim.motion import Motion
from dalas_sim.options import SceneOptions
from dalas_sim.recorders import Microphones, Reclocked, Recording, Remembered, Wander, mismatch
from dalas_sim.reverberation import measured_t60_s
from dalas_sim.room import measured_responses
from dalas_sim.scene import Scene
from dalas_sim.seating import Seating
from dalas_sim.seeds import rng_for, seed_for
from dalas_sim.sources import Source, Still
from dalas_sim.speech import VOICE_RMS, Playback, dry_speech
from dalas_sim.table import table_in
from dalas_sim.truth import Account, Talker, speech_turns

_IN_MEMORY_BYTES = 200e6  # Larger recordings are computed whenever they are read.
_PEAK = 0.6  # Of full scale, were all sources to peak at once.
_EMPTY_ROOM_GAIN = 0.25  # Where nobody speaks, levels refer to someone 2 m away.


@dataclass(frozen=True)
class Given:
    """What does not come from the simulator: the placed nodes and, unless they are None, each
    speaker's responses (mic, tap) and speech."""

    layout: Network
    responses: Sequence[Floats] | None = None
    speech: list[Playback] | None = None


@dataclass(frozen=True)
class _Mix:
    """The sources at their levels. `gain` takes the room's sound to the recorders' full scale."""

    sources: tuple[Source, ...]
    gain: float
    noise_rms: float
    speaker_rms: Floats  # At each node, as recorded.


def build_scene(options: SceneOptions, given: Given | None = None) -> Scene:
    given = given or _given_by(options)
    layout, room = given.layout, given.layout.region
    assert room is not None
    declared_m = [np.array(node.mics_m) for node in layout.nodes]
    devices_m = placement.misplaced(declared_m, room, options, rng_for(options, "layout"))
    by_id = {node.id: mics_m for node, mics_m in zip(layout.nodes, devices_m, strict=True)}
    length = round(options.duration_s * RATE_HZ)
    seating = Seating(room, np.vstack(devices_m), options, rng_for(options, "seats"))
    clocks = _clocks(options, len(devices_m))
    rng = rng_for(options, "wander")
    wanders = tuple(Wander.drawn(options.wander_ppm, rng) for _ in clocks if options.wander_ppm)
    faults = plan_faults(
        options, room, by_id, clocks, seating.speakers_m, rng_for(options, "faults")
    )
    microphones, mics_m = _microphones(options, by_id, faults)

    speech = given.speech or dry_speech(options, length, rng_for(options, "speech"))
    turns = [speech_turns(dry) for dry in speech]
    motions, walks = staging.staged_motions(options, room, seating, turns)
    sound_speed = resolve_settings([layout.settings]).sound_speed
    box, t60_s = staging.staged_box(options, room, sound_speed, seating, motions)
    if given.responses is None:
        voices = staging.staged_voices(options, box, mics_m, seating, speech, motions, walks)
    else:
        voices = [Still(dry, own) for dry, own in zip(speech, given.responses, strict=True)]
        t60_s = measured_t60_s([one for own in given.responses for one in own])
    steady = staging.steady_noises(options, box, mics_m, seating, length)
    clatter = staging.staged_clatter(options, box, mics_m, seating, length)
    noises = [*steady, *((source, options.noise_db, VOICE_RMS) for source, _ in clatter)]
    mix = _mix(options, voices, noises, microphones)

    nodes, synchronous = _recorded(options, layout, mix, microphones, clocks, wanders, faults)
    network = devices.as_told(replace(layout, nodes=nodes), room, options)
    talkers = _talkers(speech, seating.speakers_m, motions, by_id, synchronous)
    spoken = {talker.id: own for talker, own in zip(talkers, turns, strict=True)}
    truth = Account(talkers, spoken, noises=tuple(noise for _, noise in clatter), devices=by_id)
    return Scene(
        options=options,
        network=network,
        truth=_with_bearings(truth, network),
        room=room,
        devices_m=devices_m,
        clocks=clocks,
        measured_t60_s=t60_s,
        sources=mix.sources,
        gain=mix.gain,
        synchronous=synchronous,
        faults=faults,
        motions=tuple(motions),
        microphones=microphones,
        wanders=wanders,
    )


def _given_by(options: SceneOptions) -> Given:
    if options.layout is None:
        return Given(_layout(options))
    layout = load_network(options.layout)
    if unplaced := [node.id for node in layout.nodes if node.mics_m is None]:
        raise InputError(
            f"layout = {options.layout}: does not say where node {unplaced[0]!r} is; place "
            "every node, and use `told` to keep the places from the scene's network file"
        )
    count = sum(len(node.mics_m or ()) for node in layout.nodes)
    return Given(layout, [measured_responses(path, count) for path in options.rirs] or None)


def _layout(options: SceneOptions) -> Network:
    """The walls, and the nodes where they are declared to be."""
    room, kinds = placement.room_of(options), devices.kinds(options)
    shapes_m = [devices.shape_of(kind, options.spacing) for kind in kinds]
    if options.table:
        rng = rng_for(options, "table")
        devices_m = table_in(room, options).devices_m(shapes_m, options.mic_height, rng)
    else:
        devices_m = placement.along_walls(shapes_m, options)
    nodes = (
        NodeSpec(f"n{n:02}", devices.as_mics(mics_m), shape=kind if isinstance(kind, str) else None)
        for n, (kind, mics_m) in enumerate(zip(kinds, devices_m, strict=True), start=1)
    )
    return Network(room, tuple(nodes))


def _microphones(
    options: SceneOptions, devices_m: dict[str, Floats], faults: tuple[Fault, ...]
) -> tuple[tuple[Microphones, ...], Floats]:
    """Each node's microphones, and every point (mic, 3) at which one ever lies."""
    points_m: list[Any] = []

    def rows(mics_m: Floats | Mics) -> slice:
        points_m.extend(mics_m)
        return slice(len(points_m) - len(mics_m), len(points_m))

    at_first = {node: rows(mics_m) for node, mics_m in devices_m.items()}
    moves = {f.node: (round(f.at_s * RATE_HZ), rows(f.mics)) for f in faults if f.mics is not None}
    rng = rng_for(options, "mismatch")
    microphones = tuple(
        Microphones(at_first[node], moves.get(node), mismatch(len(mics_m), options, rng))
        for node, mics_m in devices_m.items()
    )
    return microphones, np.array(points_m)


def _mix(
    options: SceneOptions,
    voices: Sequence[Source],
    noises: Sequence[tuple[Still, float, float]],
    microphones: Sequence[Microphones],
) -> _Mix:
    """Each noise comes with its level in dB relative to a speaker, and the RMS of its dry sound."""
    at_first = slice(microphones[-1].rows.stop)  # Levels refer to these, wherever a node is moved.
    voice_gains = np.array(
        [voice.mean_gains[at_first] for voice in voices]
        or [np.full(at_first.stop, _EMPTY_ROOM_GAIN)]
    )
    level = VOICE_RMS * math.sqrt(voice_gains.mean(dtype=float))

    def at_level(source: Still, level_db: float, dry_rms: float) -> Source:
        heard_rms = dry_rms * math.sqrt(source.gains[at_first].mean())
        return Still(source.dry, source.responses * (level * 10 ** (level_db / 20) / heard_rms))

    sources = (*voices, *(at_level(*noise) for noise in noises))
    noise_rms = level * 10 ** (-options.snr_db / 20)
    gain = _gain(sources, level, noise_rms * math.sqrt(max(options.rates_hz) / RATE_HZ))
    gain /= max(1 if m.responses is None else np.abs(m.responses).max() for m in microphones)
    node_gains = np.array([voice_gains.mean(0)[own.rows].mean() for own in microphones])
    return _Mix(sources, gain, noise_rms, gain * VOICE_RMS * np.sqrt(node_gains))


def _recorded(
    options: SceneOptions,
    layout: Network,
    mix: _Mix,
    microphones: Sequence[Microphones],
    clocks: Sequence[Clock],
    wanders: Sequence[Wander],
    faults: Sequence[Fault],
) -> tuple[tuple[NodeSpec, ...], tuple[Signal, ...]]:
    """The nodes with their recordings, and what perfect recorders would have made instead."""

    def recorded(signal: Signal, number: int) -> Signal:
        return Recording(signal, mix.noise_rms, mix.gain, [*seed_for(options, "sensors"), number])

    samples = microphones[-1].rows.stop * options.duration_s * max(options.rates_hz)
    nodes, synchronous = [], []
    for index, (node, clock) in enumerate(zip(layout.nodes, clocks, strict=True)):
        sound = microphones[index].sound(mix.sources, round(options.duration_s * RATE_HZ))
        rate_hz = options.rates_hz[index % len(options.rates_hz)]
        audio = recorded(
            Reclocked(sound, clock, wanders[index] if wanders else None).at_rate(rate_hz), index
        )
        perfect = recorded(sound, index)
        if 2 * samples <= _IN_MEMORY_BYTES:
            audio, perfect = Remembered(audio).kept, Remembered(perfect)
        is_perfect = (clock, rate_hz, options.wander_ppm) == (Clock(), RATE_HZ, 0)
        synchronous.append(audio if is_perfect else perfect)
        own = [fault for fault in faults if fault.node == node.id]
        audio = spoilt(audio, own, clock, mix.speaker_rms[index] * 10 ** (options.gate_db / 20))
        nodes.append(devices.with_recording(node, audio))
    return tuple(nodes), tuple(synchronous)


def _talkers(
    speech: Sequence[Playback],
    places_m: Floats,
    motions: Sequence[Motion],
    devices_m: dict[str, Floats],
    synchronous: Sequence[Signal],
) -> tuple[Talker, ...]:
    """Each speaker's truth, with the microphone that is nearest to where they start."""
    talkers = []
    for index, (dry, position_m) in enumerate(zip(speech, places_m, strict=True)):
        ranges_m = [distances_m(position_m, own_m) for own_m in devices_m.values()]
        nearest = int(np.argmin([own_m.min() for own_m in ranges_m]))
        pick = np.eye(len(ranges_m[nearest]))[[ranges_m[nearest].argmin()]]
        talkers.append(
            Talker(
                f"s{index + 1}",
                tuple(position_m.tolist()),
                motions[index].path(dry.duration_s),
                dry.mixed([[_PEAK / np.abs(dry.clip).max()]]),
                synchronous[nearest].mixed(pick),
                list(devices_m)[nearest],
            )
        )
    return tuple(talkers)


def _with_bearings(truth: Account, network: Network) -> Account:
    """With a single array, everyone's bearing in the frame in which the network gives its shape."""
    node, *others = network.nodes
    if others or node.shape_m is None or len(node.shape_m) == 1:
        return truth
    mics_m = truth.devices[node.id]
    heading = Placing.best(np.array(node.shape_m), mics_m).turn
    talkers = []
    for talker in truth.speakers:
        x, y, _ = truth.presence(talker).usual_m - mics_m.mean(0)
        talkers.append(replace(talker, azimuth_deg=math.degrees(math.atan2(y, x) - heading) % 360))
    return replace(truth, speakers=tuple(talkers))


def _gain(sources: tuple[Source, ...], level: float, noise_rms: float) -> float:
    """One gain for all recorders, fixed before anything is recorded, that leaves headroom."""
    peaks = sum(np.abs(source.dry.clip).max() * np.sqrt(source.gains) for source in sources)
    return float(_PEAK / (max(np.max(peaks), 10 * level) + 6 * noise_rms))


def _clocks(options: SceneOptions, count: int) -> tuple[Clock, ...]:
    offsets, drifts = rng_for(options, "clocks").random((2, count))
    offsets_s = (offsets - offsets.min()) * options.offset_s
    drifts = (2 * drifts - 1) * options.drift_ppm * 1e-6 + 0.0
    return tuple(map(Clock, offsets_s.tolist(), drifts.tolist()))
