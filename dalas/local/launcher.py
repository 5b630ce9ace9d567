"""The program behind local node processes.

It reads one line that describes some nodes, and starts a process for each by forking, so the
libraries load once. Each prints one line, with where it listens or why it cannot. It exits when
standard input closes, which also happens if the parent is killed.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from dalas_node.server import serve
from dalas_protocol.keys import Keyring
from dalas_protocol.network import NodeSpec, Parts
from dalas_protocol.shortages import cause
from dalas_protocol.zeromq import ZeroMqTransport


def main() -> None:
    orders = json.loads(sys.stdin.buffer.readline() or "[]")
    if len(orders) == 1:
        _be_node(orders[0])
    gc.freeze()  # Keeps the collector from copying the pages that the children share.
    children = [os.fork() or _be_node(order) for order in orders]
    os.close(1)
    for child in children:
        os.waitpid(child, 0)
    os._exit(0)


def _be_node(order: dict[str, Any]) -> NoReturn:
    paths, width = tuple(map(Path, order["audio"])), order["files_per_part"]
    audio = Parts(paths, width) if width else paths
    known = {name: order[name] for name in ("id", "mics_m", "channels", "shape", "device")}
    spec, keep = NodeSpec(audio=audio or None, **known), order["keep"] and Path(order["keep"])
    transport = ZeroMqTransport(Keyring(spec.id, order["secret"], order["public"]))
    address = transport.bind("tcp://127.0.0.1:*")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    announce = partial(_answer, id=spec.id, address=address, pid=os.getpid())
    serve(spec, transport, order["share"], announce, keep)


def _answer(**fields: object) -> None:
    """Then let go of the pipe, so that it ends if another node dies without a word."""
    os.write(1, json.dumps(fields).encode() + b"\n")
    os.dup2(2, 1)  # What a plug-in prints goes to standard error.


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        with contextlib.suppress(OSError):  # The parent may have left at another node's error.
            _answer(error=cause(error))
        os._exit(1)
