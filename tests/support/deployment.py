"""Real node processes on loopback, with keys, which a test may relay, freeze or kill."""

import socket
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import dalas
from dalas.local.processes import NodeProcesses
from dalas_protocol.keys import load_keyring, write_keys
from tests.support.relay import Relay


@dataclass
class Deployment:
    network: dalas.Network
    keys: Path
    pids: dict
    relays: dict

    def run(self, **options):
        return dalas.run(self.network, keys=self.keys, **options)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://localhost:{probe.getsockname()[1]}"


def at_addresses(network, addresses):
    nodes = (replace(node, address=addresses.get(node.id, node.address)) for node in network.nodes)
    return replace(network, nodes=tuple(nodes))


@contextmanager
def deploy(scene, folder, relayed=False, share="audio"):
    with ExitStack() as stack:
        processes = stack.enter_context(NodeProcesses())
        network, keys = dalas.load_network(scene.write(folder / "scene")), folder / "keys"
        ids = [node.id for node in network.nodes]
        write_keys(keys, ids)
        addresses = processes.start(network.nodes, {i: load_keyring(keys, i) for i in ids}, share)
        relays = {i: stack.enter_context(closing(Relay(addresses[i]))) for i in ids if relayed}
        addresses |= {i: relay.address for i, relay in relays.items()}
        yield Deployment(at_addresses(network, addresses), keys, processes.pids, relays)
