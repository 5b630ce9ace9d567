"""The two ways to reach a network's nodes. Each yields the network as reached, and a transport."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from dalas.local.processes import NodeProcesses
from dalas_dsp.errors import InputError
from dalas_node.live.sound_card import check_card
from dalas_node.machine import NodeMachine
from dalas_node.recorder import check_audio
from dalas_protocol.in_process import InProcessTransport, Medium
from dalas_protocol.keys import load_keyring, make_keyrings
from dalas_protocol.network import ONE_MICROPHONE, Network, NodeSpec
from dalas_protocol.sharing import Share
from dalas_protocol.traffic import COORDINATOR
from dalas_protocol.transport import Transport
from dalas_protocol.zeromq import ZeroMqTransport

_THREADS = min(os.cpu_count() or 1, 8)  # More would only queue for the interpreter.
_THREADS_FROM_S = 15.0  # On shorter recordings, changing threads costs more than it gains.


def _checked_s(network: Network, node: NodeSpec, head_s: float = 1.0) -> float:
    """Refuses bad input before anything starts. Gives the node's duration, if under `head_s`."""
    head = check_audio(node, head_s)
    if len(network.nodes) == head.channels == 1:
        raise InputError(f"{node.id!r} is a single mono recording; {ONE_MICROPHONE}")
    return head.duration_s


@contextmanager
def in_this_process(
    network: Network, medium: Medium, share: Share
) -> Iterator[tuple[Network, Transport]]:
    longest_s = max(_checked_s(network, node, _THREADS_FROM_S) for node in network.nodes)
    machines = {node.id: NodeMachine(node, medium.resend_s, share) for node in network.nodes}
    # The cores go to the nodes. Their matrices are too small to gain from BLAS threads.
    with threadpool_limits(1), ThreadPoolExecutor(_THREADS) as pool:
        mapper = pool.map if longest_s >= _THREADS_FROM_S else map
        streams = {node_id: machine.streams for node_id, machine in machines.items()}
        yield network, (transport := InProcessTransport(machines, medium, mapper, streams))
        transport.receive(0)  # The nodes hear that the round is over, and free its memory.


@contextmanager
def over_zeromq(
    network: Network,
    keys: Path | None,
    share: Share,
    processes: NodeProcesses | None = None,
    keep: Path | None = None,
) -> Iterator[tuple[Network, Transport]]:
    """Nodes with an address are already running; the others get a process here, with `share`."""
    local = [node for node in network.nodes if not node.address]
    for node in local:
        if node.device:
            check_card(node)
        else:
            _checked_s(network, node)
    if keys is not None:
        keyrings = {p: load_keyring(keys, p) for p in [COORDINATOR, *(n.id for n in local)]}
    elif remote := [node.id for node in network.nodes if node.address]:
        raise InputError(
            f"node {remote[0]!r} has an address, so the deployment's keys are needed: "
            "give --keys DIR, or --in-process to run every node here"
        )
    else:
        keyrings = make_keyrings(node.id for node in local)
    for node in network.nodes:
        if node.id not in keyrings[COORDINATOR].public:
            raise InputError(f"{keys}: has no key for node {node.id!r}; run `dalas keys` again")
    with ExitStack() as stack:
        if local:
            processes = processes or stack.enter_context(NodeProcesses())
            addresses = processes.start(local, keyrings, share, keep)
            nodes = (replace(n, address=addresses.get(n.id, n.address)) for n in network.nodes)
            network = replace(network, nodes=tuple(nodes))
        yield network, stack.enter_context(closing(ZeroMqTransport(keyrings[COORDINATOR])))
