"""Starts and stops a process for each local node. Imports nothing heavy, so it can start early."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from dalas_dsp.errors import InputError, RunError
from dalas_dsp.threads import ONE_THREAD

if TYPE_CHECKING:
    from pathlib import Path

    from dalas_protocol.keys import Keyring
    from dalas_protocol.network import NodeSpec
    from dalas_protocol.sharing import Share

_FORKS = sys.platform == "linux"  # Elsewhere, system libraries do not survive a fork.
_EXIT_S = 2.0


class NodeProcesses:
    """The launcher begins to load its libraries as soon as this is made."""

    def __init__(self) -> None:
        self.pids: dict[str, int] = {}
        self._launchers = [_spawn()]

    def start(
        self,
        nodes: Sequence[NodeSpec],
        keyrings: Mapping[str, Keyring],
        share: Share,
        keep: Path | None = None,
    ) -> dict[str, str]:
        """Return each node's address, once all are listening."""
        policy = {"share": share, "keep": keep and str(keep)}
        orders = [_order(node, keyrings[node.id]) | policy for node in nodes]
        batches = [orders] if _FORKS else [[order] for order in orders]
        self._launchers += [_spawn() for _ in batches[1:]]
        addresses = {}
        for launcher, batch in zip(self._launchers, batches, strict=False):
            assert launcher.stdin
            with contextlib.suppress(BrokenPipeError):
                launcher.stdin.write(json.dumps(batch).encode() + b"\n")
                launcher.stdin.flush()
        for launcher, batch in zip(self._launchers, batches, strict=False):
            # Count the lines: in a venv on Windows, a go-between process keeps the pipe open.
            for answer in map(json.loads, itertools.islice(launcher.stdout or (), len(batch))):
                if "error" in answer:
                    raise RunError(f"cannot start the nodes' processes: {answer['error']}")
                addresses[answer["id"]], self.pids[answer["id"]] = answer["address"], answer["pid"]
        if missing := [node.id for node in nodes if node.id not in addresses]:
            raise RunError(f"the process of node {missing[0]!r} did not start")
        return addresses

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for launcher in self._launchers:
            if not self.pids:
                _kill(launcher)  # It may still be loading.
            for pipe in (launcher.stdin, launcher.stdout):
                with contextlib.suppress(BrokenPipeError):
                    if pipe:
                        pipe.close()
        for launcher in self._launchers:
            try:
                launcher.wait(_EXIT_S)
            except subprocess.TimeoutExpired:  # A frozen node cannot see its pipe close.
                _kill(launcher)
                launcher.wait()


def _spawn() -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches only this process, which then cleans up."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "dalas.local.launcher"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_THREAD,
        start_new_session=True,
    )


def _kill(launcher: subprocess.Popen[bytes]) -> None:
    if _FORKS:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(launcher.pid, signal.SIGKILL)
    else:
        launcher.kill()


def _order(node: NodeSpec, keyring: Keyring) -> dict[str, object]:
    if not isinstance(node.audio, tuple | None):
        raise InputError(f"node {node.id!r}: a process of its own needs audio in a file")
    return {
        "id": node.id,
        "mics_m": node.mics_m,
        "shape": node.shape,
        "audio": [str(path) for path in node.audio or ()],
        "device": node.device,
        "files_per_part": getattr(node.audio, "width", None),
        "channels": node.channels,
        "secret": keyring.secret,
        "public": keyring.public,
    }
