"""Real node processes over ZeroMQ on loopback."""

import os
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
import zmq

import dalas
from dalas_coordinator.cluster import exchange
from dalas_protocol.keys import Keyring, load_keyring, make_keyrings
from dalas_protocol.messages.base import Peer
from dalas_protocol.network_file import network_toml
from dalas_protocol.zeromq import MAX_FRAME_BYTES, ZeroMqTransport
from tests.support.deployment import at_addresses, deploy, free_address
from tests.support.rounds import (
    DALAS,
    assert_found,
    assert_same,
    dropped,
    opening,
    scene,
    small_scene,
    without,
)

CURVE_BYTES = 33  # On every frame: command name 8, nonce 8, authenticator 16, flags 1.
HANDSHAKE_BYTES = 1100  # At most, on every connection: greetings, HELLO, WELCOME, INITIATE, READY.


@pytest.fixture
def nodes(tmp_path):
    with deploy(small_scene(), tmp_path, relayed=True) as deployment:
        yield deployment


@pytest.mark.parametrize(
    "options", [{"preset": "paper", "speakers": 2}, {}, {"separation": "cooperative"}], ids=str
)
def test_processes_match_one_process_and_the_bytes_on_their_sockets(nodes, options):
    result = nodes.run(**options)
    assert_same(result, dalas.run(small_scene().network, **options))
    time.sleep(0.2)  # For the last frames to pass the relays.
    # At each relay the first connection is the coordinator's; the others are nodes'.
    connections = [c for relay in nodes.relays.values() for c in enumerate(relay.connections)]
    for between_nodes in (True, False):
        seen = [len(a) + len(b) for index, (a, b) in connections if (index > 0) == between_nodes]
        flows = [f for f in result.traffic.flows if bool(f.sender and f.receiver) == between_nodes]
        counted, frames = sum(f.bytes for f in flows), sum(f.frames for f in flows)
        overhead = sum(seen) - counted
        print(f"{between_nodes=} {counted=} {frames=} relayed={sum(seen)} connections={len(seen)}")
        # ZMTP adds 2 bytes to a short frame and 9 to a long one.
        assert (CURVE_BYTES + 2) * frames <= overhead
        assert overhead <= (CURVE_BYTES + 9) * frames + HANDSHAKE_BYTES * len(seen)
    assert not any(b"Weights" in way or b"Status" in way for _, both in connections for way in both)


def at_step(name, action):
    done = []

    def progress(step):
        if step == name and not done:
            done.append(action())

    return progress


def test_killed_frozen_and_cut_off_nodes_are_dropped_and_come_back(nodes):
    def sabotage():
        os.kill(nodes.pids["n01"], signal.SIGKILL)
        os.kill(nodes.pids["n02"], signal.SIGSTOP)
        nodes.relays["n04"].forwarding = False

    result = nodes.run(progress=at_step("locating", sabotage))
    assert dropped(result) == {"n01", "n02", "n04"}
    assert_same(result, dalas.run(without(small_scene().network, dropped(result))))
    os.kill(nodes.pids["n02"], signal.SIGCONT)
    nodes.relays["n04"].forwarding = True
    assert_same(nodes.run(), dalas.run(without(small_scene().network, {"n01"})))


def test_two_coordinators_do_not_disturb_each_other(nodes):
    wishes = [{"preset": "paper", "speakers": 2}, {"from_s": 0.5}] * 2
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda options: nodes.run(**options), wishes))
    for result, options in zip(results, wishes, strict=True):
        assert_same(result, dalas.run(small_scene().network, **options))


def written(network, path):
    path.write_text(network_toml(network, path.parent))
    return path


def test_nodes_outlive_a_coordinator_that_is_killed(nodes, tmp_path):
    line = [DALAS, "console", written(nodes.network, tmp_path / "net.toml"), "--keys", nodes.keys]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as console:
        console.stdin.write("set laps 200\nround\n")
        console.stdin.flush()
        assert any("locating" in row for row in console.stdout)
        time.sleep(0.3)  # ψ is now on its way round.
        console.kill()
    assert_same(nodes.run(), dalas.run(small_scene().network))


def test_a_node_may_start_after_the_coordinator_and_on_a_new_port(nodes, tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "SILENCE_S", 30)  # A loaded machine starts Python slowly.
    expected = nodes.run()
    os.kill(nodes.pids["n03"], signal.SIGKILL)
    nodes.network = at_addresses(nodes.network, {"n03": free_address()})
    line = [DALAS, "node", written(nodes.network, tmp_path / "net.toml"), "--id", "n03"]
    with subprocess.Popen([*line, "--keys", nodes.keys], stdout=subprocess.DEVNULL) as node:
        try:
            assert_same(nodes.run(), expected)
        finally:
            node.terminate()
    assert node.returncode == 0


def test_a_busy_node_is_not_dropped(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import time, dalas_node.recorder as r\n"
        "examine = r.examine\n"
        "def slow(*arguments):\n"
        "    end = time.monotonic() + 6\n"
        "    while time.monotonic() < end: pass\n"
        "    return examine(*arguments)\n"
        "r.examine = slow\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with deploy(scene(nodes=2, duration_s=1.0), tmp_path) as slow:
        result = slow.run(preset="paper")
    assert result.elapsed_s > 6
    assert not dropped(result)


def answers(keyring, node, frames, wait_s=1.0):
    with closing(ZeroMqTransport(keyring)) as transport:
        for frame in frames:
            transport.send(Peer(node.id, node.address), frame)
        return transport.receive(wait_s)


def test_only_the_coordinators_key_starts_a_round(nodes):
    node, real = nodes.network.nodes[0], load_keyring(nodes.keys, "")
    own = make_keyrings([])[""]
    stranger = Keyring("", own.secret, real.public | own.public)  # Knows all the public keys.
    assert not answers(stranger, node, [opening(b"a")])
    assert not answers(load_keyring(nodes.keys, "n02"), node, [opening(b"b")])
    with zmq.Context() as context, context.socket(zmq.DEALER) as plain:
        plain.linger = 0
        plain.connect(node.address)
        plain.send(opening(b"c"))
        assert not plain.poll(500)
    assert answers(real, node, [opening(b"d")], wait_s=20)


def test_an_oversized_frame_closes_its_connection_and_the_node_serves_on(nodes):
    node, keyring = nodes.network.nodes[0], load_keyring(nodes.keys, "")
    with closing(ZeroMqTransport(keyring)) as transport:
        for frame in (b"not msgpack", bytes(MAX_FRAME_BYTES + 1)):
            transport.send(Peer(node.id, node.address), frame)
        deadline_s = time.monotonic() + 20
        while len(nodes.relays[node.id].connections) < 2:  # It had to dial again.
            assert time.monotonic() < deadline_s
            transport.receive(0.05)
    result = nodes.run()
    assert not dropped(result)
    assert result.nodes[0].rejected >= 1


@pytest.mark.parametrize("rounds", [30, pytest.param(200, marks=pytest.mark.soak)])
def test_node_memory_stays_flat(tmp_path, rounds):
    with deploy(small_scene(), tmp_path) as deployment:
        processes, sizes = [psutil.Process(pid) for pid in deployment.pids.values()], []
        for number in range(rounds):
            deployment.run(from_s=number % 7 / 100)
            sizes.append([(p.memory_info().rss, p.num_fds()) for p in processes])
    for (early, early_files), (late, late_files) in zip(sizes[14], sizes[-1], strict=True):
        print(f"{early / 1e6:.1f} MB to {late / 1e6:.1f} MB")
        assert late < early + 3e6
        assert late_files <= early_files + 2


def test_sixty_four_processes_complete_a_round(tmp_path):
    many = scene(nodes=64, duration_s=3.0, spacing=0.2)
    result = dalas.run(many.write(tmp_path / "scene"), processes=True)
    assert not dropped(result)
    assert_found([speaker.position for speaker in result.speakers], many.truth.positions_m)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_port_or_result(tmp_path, number):
    path, out = small_scene().write(tmp_path / "scene"), tmp_path / "results" / "out"
    slow = ["--preset", "paper", "--set", "laps=200", "--set", "cell_m=0.01"]
    with ExitStack() as stack:
        line = [DALAS, "run", path, "--out", out, *slow]
        run = stack.enter_context(subprocess.Popen(line, stderr=subprocess.PIPE, text=True))
        stack.callback(run.kill)
        parent = psutil.Process(run.pid)
        while len(parent.net_connections("tcp")) < 5:
            assert run.poll() is None
            time.sleep(0.02)
        children = parent.children(recursive=True)
        ports = [connection.raddr.port for connection in parent.net_connections("tcp")]
        if number != signal.SIGKILL:
            children[-1].suspend()  # Even a frozen node has to go.
        run.send_signal(number)
        complaint = run.communicate(timeout=30)[1]
    assert len(children) == 6
    alive = psutil.wait_procs(children, timeout=3)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()
    assert not out.exists()
    if number != signal.SIGKILL:
        assert (run.returncode, complaint.strip()) == (130, "dalas: interrupted")
        assert list(out.parent.iterdir()) == []


@pytest.mark.soak
@pytest.mark.parametrize("work", ["local", "cooperative", "paper", "track"])
def test_an_hour_keeps_every_node_under_300_mb(tmp_path, work):
    minute = scene(
        nodes=4, speakers=3, turns=True, sabine_t60=0.3, duration_s=60.0, rates_hz=(48_000,)
    )
    with deploy(minute, tmp_path) as deployment:
        for node in deployment.network.nodes:
            samples, rate_hz = soundfile.read(node.audio[0], dtype="int16")
            soundfile.write(node.audio[0], np.tile(samples, (60, 1)), rate_hz)
        if work == "track":
            found = dalas.track(deployment.network, keys=deployment.keys).tracks
        else:
            options = {"preset": work, "speakers": 3} if work == "paper" else {"separation": work}
            found = deployment.run(**options).speakers
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in deployment.pids.values()]
    peaks_mb = [int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6 for status in statuses]
    print(f"{work}: {max(peaks_mb):.0f} MB")
    assert len(found) == 3
    assert max(peaks_mb) < 300
