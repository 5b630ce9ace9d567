"""What a user names, as a network: a network file, or recordings or arrays, a node each."""

from __future__ import annotations

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dalas_dsp.audio_files import SUFFIXES
from dalas_dsp.errors import InputError
from dalas_dsp.folders import StrPath
from dalas_dsp.signals import ArraySignal
from dalas_protocol.network import MAX_ID_CHARACTERS, MAX_NODES, Network, NodeSpec
from dalas_protocol.network_file import load_network

Source = Network | StrPath | Iterable[StrPath]

_STEM_CHARACTERS = MAX_ID_CHARACTERS - 10  # Leaves room for a number.


def as_network(source: Source, audio_dir: StrPath | None = None) -> Network:
    """Opens no recording. Folders and patterns such as *.m4a stand for the recordings in them."""
    if not isinstance(source, Network):
        paths = _paths(source)
        if len(paths) == 1 and _is_network_file(paths[0]):
            return load_network(paths[0], audio_dir)
        source = _of_recordings([file for path in paths for file in _recordings(path)])
    if audio_dir is not None:
        raise InputError("--audio-dir (audio_dir) needs a network file, whose paths it replaces")
    return source


def for_arrays(audio: Any) -> Network:
    """A node for each array, which `with_arrays` then gives its sound."""
    if len(audio) > MAX_NODES:
        raise InputError(
            f"audio has {len(audio)} entries, and a network at most {MAX_NODES} nodes; "
            "give a list with each device's (channel, sample) array"
        )
    ids = audio if isinstance(audio, Mapping) else (f"n{n + 1:02}" for n in range(len(audio)))
    return _without_layout(map(NodeSpec, ids))


def with_arrays(network: Network, audio: Any, rate_hz: int | None) -> Network:
    """`audio` has one array for each node in order, or some by id, in place of their sources."""
    if rate_hz is None:
        raise InputError("audio given as arrays needs rate_hz")
    if not isinstance(audio, Mapping):
        if len(audio) != len(network.nodes):
            raise InputError(f"audio has {len(audio)} entries for {len(network.nodes)} nodes")
        audio = {node.id: samples for node, samples in zip(network.nodes, audio, strict=True)}
    audio = {str(key): samples for key, samples in audio.items()}
    given = {
        key: replace(
            network.node(key),
            audio=ArraySignal(samples, rate_hz, f"node {key!r}"),
            channels=None,
            device=None,
        )
        for key, samples in audio.items()
    }
    return replace(network, nodes=tuple(given.get(node.id, node) for node in network.nodes))


def _without_layout(nodes: Iterable[NodeSpec]) -> Network:
    """The recordings are all on this machine, so the nodes may as well pool them."""
    return Network(None, tuple(nodes), {"separation": "cooperative"})


def _paths(source: object) -> list[Path]:
    """Patterns are expanded here for Python, and for shells that leave them alone."""
    several = isinstance(source, Iterable) and not isinstance(source, str)
    paths = []
    for name in source if several else [source]:  # type: ignore[attr-defined]
        if not isinstance(name, str | os.PathLike):
            raise InputError(
                "expected recordings, a network file or a Network, not a "
                f"{type(name).__name__}; give arrays as audio=..., with rate_hz"
            )
        if (path := Path(name)).exists() or not {"*", "?"} & set(str(path)):
            paths.append(path)
        elif matches := sorted(glob.glob(str(path).replace("[", "[[]"))):  # noqa: PTH207
            paths += map(Path, matches)
        else:
            raise InputError(f"{path}: no file matches this pattern")
    if not paths:
        raise InputError("no recordings were given: the list is empty")
    return paths


def _is_network_file(path: Path) -> bool:
    """Both kinds may have any name. Where that does not tell, only a recording holds zero bytes."""
    if (suffix := path.suffix.lower()) in SUFFIXES or path.is_dir():
        return False
    if suffix == ".toml" or not (path.is_file() and os.access(path, os.R_OK)):
        return True
    with path.open("rb") as file:
        return b"\0" not in file.read(4096)


def _recordings(path: Path) -> list[Path]:
    if path.suffix.lower() == ".toml":
        raise InputError(f"{path}: a network file lists its own recordings, so give it alone")
    if not path.is_dir():
        return [path]
    files = sorted(p for p in path.iterdir() if p.is_file() and not p.name.startswith("."))
    if layout := next((file for file in files if file.suffix.lower() == ".toml"), None):
        raise InputError(
            f"{path}: holds {layout.name}; give {layout} to use its layout, "
            "or name the recordings to do without"
        )
    if not (recordings := [file for file in files if file.suffix.lower() in SUFFIXES]):
        raise InputError(f"{path}: is a folder with no recordings directly in it")
    return recordings


def _of_recordings(paths: Sequence[Path]) -> Network:
    firsts: dict[str, Path] = {}
    for path in paths:
        if (real := os.path.realpath(path)) in firsts:
            also = f", also as {firsts[real]}" * (firsts[real] != path)
            raise InputError(f"{path}: is given twice{also}; each recording is one node")
        firsts[real] = path
    whole = [path.absolute() for path in paths]
    return _without_layout(NodeSpec(i, audio=(p,)) for i, p in zip(_ids(whole), whole, strict=True))


def _ids(paths: Sequence[Path]) -> Iterator[str]:
    """The first that is a file's alone: its stem, its name, or its folder and stem."""
    forms = [[*map(_printable, (p.stem, p.name, f"{p.parent.name}/{p.stem}"))] for p in paths]
    counts = Counter(form for own in forms for form in set(own))
    for number, own in enumerate(forms, start=1):
        yield next((form for form in own if form and counts[form] == 1), f"{own[0]} #{number}")


def _printable(name: str) -> str:
    return "".join(c if c.isprintable() else " " for c in name)[:_STEM_CHARACTERS].strip()
