"""What `run`, `track` and `check` share: their options, and the way from those to a result."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from numpy.typing import ArrayLike

from dalas.api.given import GivenTurns, Positions, with_given
from dalas.api.inputs import Source, as_network, for_arrays, with_arrays
from dalas.api.saving import reporter, result_folder
from dalas.local.connections import in_this_process, over_zeromq
from dalas.local.processes import NodeProcesses
from dalas_coordinator.cluster.plan import BestNode, Plan, Progress, nearest_node
from dalas_coordinator.cluster.topologies import TOPOLOGIES
from dalas_coordinator.results import Outcome
from dalas_dsp.errors import InputError
from dalas_dsp.folders import StrPath
from dalas_node.live.keeping import check_keeping
from dalas_node.recorder import check_audio
from dalas_node.separators import SEPARATORS, separator_of
from dalas_node.spatial_models import SPATIAL_MODELS
from dalas_protocol.in_process import Medium
from dalas_protocol.network import Network
from dalas_protocol.settings import Settings, resolve_settings
from dalas_protocol.sharing import Share
from dalas_protocol.transport import Transport
from dalas_sim.radio import Radio, RadioMedium, as_radio

if TYPE_CHECKING:
    from dalas_sim.scene import Scene

R = TypeVar("R", bound=Outcome)


class SettingOptions(TypedDict, total=False):
    """The settings as keywords. `dalas settings` explains them, and None leaves one alone."""

    preset: str | None
    speakers: int | str | None
    separation: str | None
    post_filter: bool | None
    helpers: int | str | None
    decoder: str | None
    spatial_model: str | None
    separator: str | None
    topology: str | None
    recording_id: str | None
    sound_speed: float | None
    cell_m: float | None
    laps: int | None
    psi_bits: int | None
    frame_samples: int | None
    window: str | None
    band_low_hz: float | None
    band_high_hz: float | None
    variance: float | None
    blur_m: float | None
    background: float | None
    threshold: float | None
    mask_low: float | None
    mask_high: float | None


class RoundOptions(SettingOptions, total=False):
    """The keywords of `run`, `track` and `check`: any setting, and these."""

    settings: Mapping[str, Any] | None
    from_s: float | None  # The window, in network time.
    to_s: float | None
    audio_dir: StrPath | None  # The same layout, with the recordings in another folder.
    audio: Mapping[str, ArrayLike] | ArrayLike | None  # (channel, sample) for each node or id.
    rate_hz: int | None  # Of `audio`.
    processes: bool | NodeProcesses  # A process for each node, instead of all in this one.
    keys: StrPath | None  # Reach the nodes that have an address, with these keys.
    radio: Radio | Mapping[str, Any] | None  # Simulated links.
    best_node: BestNode | None  # Replaces (13).
    progress: Progress | None
    out: StrPath | None  # Write a result folder.
    force: bool
    report: bool
    truth: Scene | str | Path | None  # Drawn in the report. The round never sees it.


def perform(
    work: Callable[[Plan, Transport], R],
    write: Callable[[R, Path], None],
    source: Source | None,
    options: RoundOptions,
    *,
    wants_voices: bool = True,
    positions: Positions | None = None,
    turns: GivenTurns | None = None,
) -> R:
    plan, out = replace(make_plan(source, options), wants_voices=wants_voices), options.get("out")
    plan = with_given(plan, positions, turns)

    def computed() -> R:
        for node in plan.network.nodes:
            if node.device and not (node.address and options.get("keys")):
                check_audio(node)  # Refuses it. A node elsewhere may have kept a recording.
        with connect(plan, options, plan.local_share) as (reached, transport):
            return work(reached, transport)

    if out is None:
        return computed()
    with_report = options.get("report", True)
    report = reporter(with_report, options.get("truth"))
    inputs = input_files(source, plan.network, turns)
    with result_folder(Path(out), options.get("force", False), with_report, inputs) as folder:
        result = computed()
        write(result, folder)
        report(result, folder)
    return result


def input_files(
    source: Source | None, network: Network, turns: GivenTurns | None = None
) -> list[Path]:
    """An earlier result's calibrated.toml, voices or RTTM may be what this round reads."""
    named = [*(source if isinstance(source, list | tuple) else [source]), turns]
    recordings = [node.audio for node in network.nodes if isinstance(node.audio, tuple)]
    paths = (
        Path(p) for group in (named, *recordings) for p in group if isinstance(p, str | os.PathLike)
    )
    return [path for path in paths if os.access(path, os.F_OK)]


def make_plan(source: Source | None, options: RoundOptions) -> Plan:
    audio_dir, audio = options.get("audio_dir"), options.get("audio")
    if audio is not None:
        network = as_network(for_arrays(audio) if source is None else source, audio_dir)
        network = with_arrays(network, audio, options.get("rate_hz"))
    elif source is not None:
        network = as_network(source, audio_dir)
    else:
        raise InputError("give recordings, a network, or arrays as audio=... with rate_hz")
    to_s = options.get("to_s")
    return Plan(
        network,
        resolve_settings([chosen_settings(network, options)]),
        options.get("from_s") or 0.0,
        math.inf if to_s is None else to_s,
        best_node=options.get("best_node") or nearest_node,
        progress=options.get("progress") or (lambda _: None),
    )


def chosen_settings(network: Network, options: RoundOptions) -> dict[str, Any]:
    """What the user set: in the network file, then in `settings`, then by keyword.

    Nodes on this machine that lend each other their sound anyway also separate together.
    """
    lending = not network.measured and not any(node.address for node in network.nodes)
    default = {"separation": "cooperative"} if lending else {}
    own = RoundOptions.__annotations__.keys() - SettingOptions.__annotations__.keys()
    keywords = {k: value for k, value in options.items() if k not in own and value is not None}
    return {**default, **network.settings, **(options.get("settings") or {}), **keywords}


@contextmanager
def connect(
    plan: Plan, options: RoundOptions, share: Share, keep: Path | None = None
) -> Iterator[tuple[Plan, Transport]]:
    """The plan, with the addresses at which its nodes now listen, and the way to reach them.

    `share` is for the nodes that are started here, and they `keep` a stream's sound in that folder.
    """
    keys, processes, radio = options.get("keys"), options.get("processes"), options.get("radio")
    TOPOLOGIES.require(plan.settings.topology)
    if not keys or not all(node.address for node in plan.network.nodes):
        share = _with_plugins(plan.settings, share)
    if keep is not None:
        check_keeping([node for node in plan.network.nodes if not node.address], keep)
    if not keys and not processes:
        medium = Medium() if radio is None else RadioMedium(as_radio(radio), plan.network)
        connection = in_this_process(plan.network, medium, share)
    elif radio is None:
        _refuse_audio_for_running_nodes(plan.network, options)
        started = processes if isinstance(processes, NodeProcesses) else None
        connection = over_zeromq(plan.network, Path(keys) if keys else None, share, started, keep)
    else:
        raise InputError("simulated links run in one process; leave out the keys and processes")
    with connection as (reached, transport):
        addresses = {node.id: node.address for node in reached.nodes if node.address}
        yield replace(plan, addresses=addresses), transport


def _with_plugins(settings: Settings, share: Share) -> Share:
    """What nodes on this machine must share, given that they have the plug-ins."""
    SPATIAL_MODELS.require(settings.spatial_model)
    SEPARATORS.require(settings.separator)
    return "audio" if share == "voices" and not separator_of(settings).separates else share


def _refuse_audio_for_running_nodes(network: Network, options: RoundOptions) -> None:
    """Such a node would answer from its own recording, and the result be another meeting's."""
    audio = options.get("audio")
    for node in (node for node in network.nodes if node.address):
        if options.get("audio_dir") is not None:
            given = "--audio-dir"
        elif node.id in audio if isinstance(audio, Mapping) else audio is not None:
            given = "audio given as arrays"
        else:
            continue
        raise InputError(
            f"node {node.id!r} runs at {node.address} and reads only the recording that it was "
            f"started with, so {given} cannot apply to it; restart it with `dalas node "
            "--audio-dir`, or run every node here (--in-process; in Python, leave out keys)"
        )
