"""The one-shot set-up service: fills each party's volume with its own key and recording.

Compose may run it again at any time, so it keeps keys, and rewrites only what has changed.
"""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from dalas.container.layout import NETWORK_NAME, PARTIES, PORT, USER_ID
from dalas_dsp.audio_files import writing
from dalas_dsp.errors import DalasError
from dalas_dsp.signals import spans
from dalas_node.recorder import open_mics, source_stamp
from dalas_protocol.keys import party_name, write_keys
from dalas_protocol.network import Network, NodeSpec
from dalas_protocol.network_file import load_network, network_toml
from dalas_protocol.traffic import COORDINATOR


def provision(network: Network, parties: Path) -> None:
    write_keys(parties, [node.id for node in network.nodes])
    for node in network.nodes:
        folder = parties / party_name(node.id)
        own = node
        if not node.device:
            own = replace(node, audio=(_copy_channels(node, folder),), channels=None)
        _write(folder / NETWORK_NAME, network_toml(replace(network, nodes=(own,)), folder))
    remote = tuple(
        replace(
            node,
            audio=None,
            channels=node.channels if node.device else None,  # They count a card's microphones.
            address=f"tcp://{party_name(node.id)}:{PORT}",
        )
        for node in network.nodes
    )
    folder = parties / party_name(COORDINATOR)
    _write(folder / NETWORK_NAME, network_toml(replace(network, nodes=remote), folder))


def _copy_channels(node: NodeSpec, folder: Path) -> Path:
    """Only the node's own channels, even where many nodes share one file."""
    target = folder / "recording.w64"
    stamp = repr((source_stamp(node), node.channels, node.shape))
    stamp_file, partial = target.with_suffix(".stamp"), target.with_suffix(".partial")
    if not (target.exists() and stamp_file.exists() and stamp_file.read_text() == stamp):
        signal = open_mics(node)
        with writing(partial, signal.rate_hz, signal.channels, "W64", "FLOAT") as file:
            for start, stop in spans(0, signal.length, 1 << 18):
                file.write(signal.stored(start, stop).T)
        partial.replace(target)
        _write(stamp_file, stamp)
    return target


def _write(path: Path, text: str) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def main(source: str) -> None:
    if source == "demo":
        from dalas.api.simulate import simulate

        network = simulate().network
    else:
        network = load_network(source)
    provision(network, Path(PARTIES))
    for path in Path(PARTIES).rglob("*"):
        if path.stat().st_uid != USER_ID:
            os.chown(path, USER_ID, USER_ID)
    print(f"Keys and recordings are ready for {len(network.nodes)} nodes.")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except DalasError as error:
        sys.exit(f"dalas: {error}")
