"""Writes a Compose project for a user's network, with all that is needed to build its image."""

from __future__ import annotations

import shutil
from dataclasses import replace
from importlib import metadata, resources
from pathlib import Path

import tomli_w

from dalas.container.layout import NETWORK_NAME
from dalas.container.services import compose_text
from dalas_dsp.folders import new_folder
from dalas_dsp.outputs import PROJECT
from dalas_node.recorder import check_audio
from dalas_protocol.network import Network
from dalas_protocol.network_file import network_toml

_PACKAGES = ["dalas", *(f"dalas_{p}" for p in ("coordinator", "dsp", "node", "protocol", "sim"))]


def write_project(network: Network, out: Path, *, force: bool = False) -> None:
    """The recordings stay where they are; the set-up service reads them from there."""
    inputs, nodes = {f"./{NETWORK_NAME}": NETWORK_NAME}, []
    for node in network.nodes:
        if node.device:
            nodes.append(replace(node, address=None))
            continue
        check_audio(node)
        assert isinstance(node.audio, tuple)
        # Some formats are known only by their suffix.
        names = [inputs.setdefault(str(p), f"audio-{len(inputs)}{p.suffix}") for p in node.audio]
        nodes.append(replace(node.with_paths(out / name for name in names), address=None))
    cards = [node.id for node in nodes if node.device]
    with new_folder(out, PROJECT, force=force) as folder:
        files = {
            NETWORK_NAME: network_toml(replace(network, nodes=tuple(nodes)), out),
            "docker-compose.yml": compose_text([node.id for node in nodes], "image", inputs, cards),
        }
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        _write_source(folder / "image")


def _write_source(folder: Path) -> None:
    """A copy of this very installation, so that the containers run the same release."""
    for package in _PACKAGES:
        source = str(resources.files(package))
        shutil.copytree(source, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(folder / "dalas" / "container" / "Dockerfile", folder)
    installed = metadata.distribution("dalas-wasn")
    pyproject = {
        "build-system": {"requires": ["hatchling"], "build-backend": "hatchling.build"},
        "project": {
            "name": installed.name,
            "version": installed.version,
            "dependencies": [each for each in installed.requires or () if "extra ==" not in each],
            "scripts": {script.name: script.value for script in installed.entry_points},
        },
        "tool": {"hatch": {"build": {"targets": {"wheel": {"packages": _PACKAGES}}}}},
    }
    (folder / "pyproject.toml").write_text(tomli_w.dumps(pyproject), encoding="utf-8")
