"""A simulated scene: the network with its recordings, and the truth."""

from __future__ import annotations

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
from dalas_protocol.clock import Clock
from dalas_protocol.geometry import Room
from dalas_protocol.network import Network
from dalas_protocol.network_file import network_toml
from dalas_sim.faults import Fault
from dalas_sim.motion import Motion
from dalas_sim.options import SceneOptions
from dalas_sim.recorders import Microphones, Wander
from dalas_sim.sources import Source
from dalas_sim.truth import Account
from dalas_sim.truth_files import write_truth


@dataclass(frozen=True)
class Scene:
    """`network` is all that a method may see; the other fields are for judging it."""

    options: SceneOptions
    network: Network = field(repr=False)
    truth: Account = field(repr=False)
    measured_t60_s: float | None  # None for a room without echoes.
    faults: tuple[Fault, ...]
    room: Room = field(repr=False)  # The walls, whether or not the network tells of them.
    # Each node's (mic, 3): where they really are, at the start.
    devices_m: tuple[Floats, ...] = field(repr=False)
    clocks: tuple[Clock, ...] = field(repr=False)
    sources: tuple[Source, ...] = field(repr=False)  # The speakers, then any noises.
    gain: float = field(repr=False)
    synchronous: tuple[Signal, ...] = field(repr=False)  # As perfect recorders would have it.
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

    def _repr_html_(self) -> str:
        from dalas_sim.showing import scene_html

        return scene_html(self)
