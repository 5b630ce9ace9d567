"""A simulated scene: the network with its recordings, and the truth."""

from __future__ import annotations

import math
import os
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dalas_coordinator.output.result_files import write_json
from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import write_wav
from dalas_dsp.errors import InputError
from dalas_dsp.folders import new_folder
from dalas_dsp.outputs import SCENE
from dalas_dsp.signals import Signal
from dalas_protocol.clock import RATE_HZ, Clock
from dalas_protocol.geometry import Mics, Room, distances_m
from dalas_protocol.network import Network, NodeSpec
from dalas_protocol.network_file import load_network, network_toml
from dalas_protocol.settings import resolve_settings
from dalas_sim import devices, placement
from dalas_sim.faults import Fault, plan_faults, spoilt
from dalas_sim.frames import Placing
from dalas_sim.motion import Motion
from dalas_sim.options import SceneOptions
from dalas_sim.recorders import Microphones, Reclocked, Recording, Remembered, Wander, mismatch
from dalas_sim.reverberation import measured_t60_s
from dalas_sim.seating import Seating
from dalas_sim.seeds import rng_for, seed_for
from dalas_sim.sources import Source, Still
from dalas_sim.speech import VOICE_RMS, dry_speech
from dalas_sim.staging import (
    staged_box,
    staged_clatter,
    staged_motions,
    staged_voices,
    steady_noises,
)
from dalas_sim.table import table_in
from dalas_sim.truth import Account, Talker, speech_turns
from dalas_sim.truth_files import write_truth

_IN_MEMORY_BYTES = 200e6  # Larger recordings are computed whenever they are read.
_PEAK = 0.6  # Of full scale, were all sources to peak at once.
_EMPTY_ROOM_GAIN = 0.25  # Where nobody speaks, levels refer to someone 2 m away.


@dataclass(frozen=True)
class Scene:
    """`network` is all that a method may see; the other fields are for judging it."""

    options: SceneOptions
    network: Network
    truth: Account
    devices_m: tuple[Floats, ...]  # Each node's (mic, 3): where they really are, at the start.
    clocks: tuple[Clock, ...]
    measured_t60_s: float | None  # None for a room without echoes.
    sources: tuple[Source, ...] = field(repr=False)  # The speakers, then any noises.
    gain: float = field(repr=False)
    synchronous: tuple[Signal, ...] = field(
        repr=False
    )  # The recordings, had recorders been perfect.
    faults: tuple[Fault, ...]
    motions: tuple[Motion, ...] = field(repr=False)  # Each speaker's place and heading over time.
    microphones: tuple[Microphones, ...] = field(repr=False)
    wanders: tuple[Wander, ...] = field(repr=False)  # Of each clock, if they wander.

    @property
    def mics_m(self) -> Floats:
        """`devices_m` as (node, mic, 3), for nodes that all have as many microphones."""
        if len({len(mics_m) for mics_m in self.devices_m}) > 1:
            raise InputError("these nodes differ in their counts of microphones; use devices_m")
        return np.array(self.devices_m)

    def image(self, speaker: int, node: int) -> Signal:
        """What a node's microphones hear of one speaker alone, in the network's time."""
        source = self.sources[speaker]
        sound = self.microphones[node].sound([source], source.dry.length)
        return sound.mixed(self.gain * np.eye(sound.channels))

    def describe(self) -> dict[str, Any]:
        """How the scene was made, as plain data."""
        return {
            "options": msgspec.to_builtins(self.options),
            "asked_t60_s": self.options.sabine_t60 or self.options.t60,
            "measured_t60_s": self.measured_t60_s,
            "nodes": [
                {"id": node.id, "mics": mics_m.round(6).tolist()}
                | {"offset_s": clock.offset_s, "drift": clock.drift}
                for node, mics_m, clock in zip(
                    self.network.nodes, self.devices_m, self.clocks, strict=True
                )
            ],
            "faults": [
                {key: value for key, value in asdict(fault).items() if value is not None}
                for fault in self.faults
            ],
            "versions": {
                name: version(name) for name in ("dalas-wasn", "numpy", "pyroomacoustics")
            },
        }

    def write(self, folder: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write network.toml, a WAV per node and truth/. Returns the network file's path."""
        names = [f"n{number:02}.wav" for number in range(1, len(self.network.nodes) + 1)]
        with new_folder(folder, SCENE, force=force) as staged:
            nodes = []
            for name, node in zip(names, self.network.nodes, strict=True):
                assert isinstance(node.audio, Signal)
                write_wav(path := staged / name, node.audio)
                nodes.append(replace(node, audio=(path,)))
            text = network_toml(replace(self.network, nodes=tuple(nodes)), staged)
            (staged / "network.toml").write_text(text, encoding="utf-8")
            write_truth(self.truth, staged / "truth")
            write_json(self.describe(), staged / "truth" / "scene.json")
        return Path(folder) / "network.toml"


def build_scene(options: SceneOptions) -> Scene:
    room, layout = _layout(options)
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
    at_first = slice(len(seating.mics_m))  # Levels refer to these, wherever a node is moved later.

    speech = dry_speech(options, length, rng_for(options, "speech"))
    turns = [speech_turns(dry) for dry in speech]
    motions, walks = staged_motions(options, room, seating, turns)
    sound_speed = resolve_settings([layout.settings]).sound_speed
    box, t60_s = staged_box(options, room, sound_speed, seating, motions)
    voices = staged_voices(options, box, mics_m, seating, speech, motions, walks)
    if options.rirs:
        assert isinstance(voices[0], Still)
        t60_s = measured_t60_s(voices[0].responses)
    voice_gains = np.array(
        [voice.mean_gains[at_first] for voice in voices]
        or [np.full(at_first.stop, _EMPTY_ROOM_GAIN)]
    )
    level = VOICE_RMS * math.sqrt(voice_gains.mean(dtype=float))

    def at_level(source: Still, dry_rms: float, level_db: float) -> Source:
        heard_rms = dry_rms * math.sqrt(source.gains[at_first].mean())
        return Still(source.dry, source.responses * (level * 10 ** (level_db / 20) / heard_rms))

    steady = steady_noises(options, box, mics_m, seating, length)
    noises = staged_clatter(options, box, mics_m, seating, length)
    sources = (
        *voices,
        *(at_level(source, 1, level_db) for source, level_db in steady),
        *(at_level(source, VOICE_RMS, options.noise_db) for source, _ in noises),
    )
    noise_rms = level * 10 ** (-options.snr_db / 20)
    gain = _gain(sources, level, noise_rms * math.sqrt(max(options.rates_hz) / RATE_HZ))
    gain /= max(1 if m.responses is None else np.abs(m.responses).max() for m in microphones)
    node_gains = np.array([voice_gains.mean(0)[own.rows].mean() for own in microphones])
    speaker_rms = gain * VOICE_RMS * np.sqrt(node_gains)

    def recorded(signal: Signal, number: int) -> Signal:
        return Recording(signal, noise_rms, gain, [*seed_for(options, "sensors"), number])

    small = 2 * at_first.stop * options.duration_s * max(options.rates_hz) <= _IN_MEMORY_BYTES
    nodes, room_time = [], []
    for index, (node, clock) in enumerate(zip(layout.nodes, clocks, strict=True)):
        sound = microphones[index].sound(sources, length)
        rate_hz = options.rates_hz[index % len(options.rates_hz)]
        audio = recorded(
            Reclocked(sound, clock, wanders[index] if wanders else None).at_rate(rate_hz), index
        )
        perfect = recorded(sound, index)
        if small:
            audio, perfect = Remembered(audio).kept, Remembered(perfect)
        is_perfect = (clock, rate_hz, options.wander_ppm) == (Clock(), RATE_HZ, 0)
        room_time.append(audio if is_perfect else perfect)
        own = [fault for fault in faults if fault.node == node.id]
        audio = spoilt(audio, own, clock, speaker_rms[index] * 10 ** (options.gate_db / 20))
        nodes.append(devices.with_recording(node, audio))

    talkers = []
    for index, (dry, position_m) in enumerate(zip(speech, seating.speakers_m, strict=True)):
        ranges_m = [distances_m(position_m, own_m) for own_m in devices_m]
        nearest = int(np.argmin([own_m.min() for own_m in ranges_m]))
        pick = np.eye(len(ranges_m[nearest]))[[ranges_m[nearest].argmin()]]
        talkers.append(
            Talker(
                f"s{index + 1}",
                tuple(position_m.tolist()),
                motions[index].path(dry.duration_s),
                dry.mixed([[_PEAK / np.abs(dry.clip).max()]]),
                room_time[nearest].mixed(pick),
                nodes[nearest].id,
            )
        )
    spoken = {talker.id: own for talker, own in zip(talkers, turns, strict=True)}
    network = devices.as_told(replace(layout, nodes=tuple(nodes)), room, options)
    truth = Account(tuple(talkers), spoken, noises=tuple(n for _, n in noises), devices=by_id)
    return Scene(
        options,
        network,
        _with_bearings(truth, network),
        devices_m,
        clocks,
        t60_s,
        sources,
        gain,
        tuple(room_time),
        faults,
        tuple(motions),
        microphones,
        wanders,
    )


def _layout(options: SceneOptions) -> tuple[Room, Network]:
    """The walls, and the nodes where they are declared to be."""
    if options.layout is not None:
        layout = load_network(options.layout)
        unplaced = [node.id for node in layout.nodes if node.mics_m is None]
        if unplaced or layout.region is None:
            raise InputError(
                f"layout = {options.layout}: does not say where node {unplaced[0]!r} is; place "
                "every node, and use `told` to keep the places from the scene's network file"
            )
        return layout.region, layout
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
    return room, Network(room, tuple(nodes))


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
