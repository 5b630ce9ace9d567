"""Serves a node's state machine over ZeroMQ: this thread moves frames, another computes."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from dalas_dsp.errors import InputError
from dalas_node.machine import NodeMachine
from dalas_protocol.link import Datagram
from dalas_protocol.network import NodeSpec, split_address
from dalas_protocol.sharing import Share
from dalas_protocol.transport import TICK_S
from dalas_protocol.zeromq import ZeroMqTransport, numeric_address

_IDLE_S = 1.0


def listening_address(spec: NodeSpec, bind: str | None) -> str:
    """Where to listen. Other hosts can reach a node only if `bind` says so."""
    given = bind.replace("//*:", "//0.0.0.0:") if bind else spec.address
    if given is None:
        raise InputError(f"node {spec.id!r} has no address; add one, or give --bind ADDRESS")
    host, port = split_address(given)
    address = numeric_address(host, port)
    if not bind and not (address or "").startswith(("tcp://127.", "tcp://[::1]")):
        raise InputError(
            f"node {spec.id!r}: {given} is not a loopback address; "
            f"to listen to other hosts, give --bind tcp://0.0.0.0:{port}"
        )
    if address is None:
        raise InputError(f"cannot listen at {given}: the name {host!r} is unknown")
    return address


def serve(
    spec: NodeSpec,
    transport: ZeroMqTransport,
    share: Share,
    announce: Callable[[], None],
    keep: Path | None = None,
) -> NoReturn:
    """The transport must be bound. `announce` is called once the node is ready.

    From then on, an error fails the rounds at hand, and the node serves on.
    """
    machine, pending = NodeMachine(spec, transport.resend_s, share, keep), threading.Event()
    errors: deque[Exception] = deque()  # From either thread. Only this one may tell the machine.
    streams = machine.streams
    streams.timer = transport.now_s

    def compute() -> None:
        while pending.wait():
            pending.clear()
            try:
                machine.work()
            except Exception as error:
                errors.append(error)
            transport.wake()

    threading.Thread(target=compute, name="compute", daemon=True).start()
    announce()
    with contextlib.closing(streams):
        while True:
            try:
                wait_s = 4 * TICK_S if machine.rounds else _IDLE_S
                for sender, data in transport.receive(streams.wait_s(transport.now_s(), wait_s)):
                    if not streams.receive(sender, data, transport.now_s()):
                        machine.receive(sender, data, transport.now_s())
                while errors:
                    machine.fail(errors.popleft())
                for each in (machine, streams):
                    _send(transport, each.poll(transport.now_s()), errors)
                transport.check_listening()
            except Exception as error:
                machine.fail(error)
            if machine.has_work:
                pending.set()


def _send(transport: ZeroMqTransport, outbox: list[Datagram], errors: deque[Exception]) -> None:
    for peer, data in outbox:
        try:
            transport.send(peer, data)
        except Exception as error:  # The frames for the coordinator must still go.
            errors.append(error)
