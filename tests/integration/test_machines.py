"""What goes over the wire, and what the state machines do with frames that should not."""

import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct
from msgspec.structs import astuple, replace

import dalas
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.rounds import run_round
from dalas_node.machine import LEASE_S, MAX_ROUNDS, NodeMachine
from dalas_protocol.codec import VERSION, Frame, decode_frame, encode, encode_frame
from dalas_protocol.in_process import InProcessTransport, Medium
from dalas_protocol.link import Link
from dalas_protocol.messages.base import Peer
from dalas_protocol.messages.estimator import Weights
from dalas_protocol.messages.paper import Converged
from dalas_protocol.messages.voices import Arrival, Lend, Passage
from dalas_protocol.traffic import Meter
from tests.support.rounds import assert_same, opening, scene, small_scene


class Tapped(InProcessTransport):
    """Keeps every frame, and lets `meddle` add frames of its own after each."""

    def __init__(self, network, meddle=lambda _: []):
        self.machines = {node.id: NodeMachine(node, 1.0) for node in network.nodes}
        self.frames, self._meddle = [], meddle
        super().__init__(self.machines, Medium())

    def _launch(self, sender, receiver, data):
        self.frames.append((sender, receiver, data))
        for frame in [self.frames[-1], *self._meddle(self.frames)]:
            super()._launch(*frame)

    def messages(self):
        links = {}
        for sender, receiver, data in self.frames:
            link = links.setdefault(receiver, Link(receiver, b"", 0, Meter(), 1.0))
            for message in link.receive(sender, decode_frame(data), 0, 0):
                yield sender, receiver, message


def tapped_round(network, meddle=lambda _: [], **changes):
    transport = Tapped(network, meddle)
    return run_round(Plan(network, dalas.settings(**changes)), transport), transport


@cache
def clean_round():
    return tapped_round(small_scene().network)


def arrays_of(value):
    if isinstance(value, Struct | list | tuple):
        parts = astuple(value) if isinstance(value, Struct) else value
        return [array for part in parts for array in arrays_of(part)]
    return [value] if isinstance(value, np.ndarray) else []


def test_each_fit_goes_round_the_ring_and_only_its_result_reaches_the_coordinator():
    result, wire = tapped_round(small_scene().network, separation="none")
    ids, fits = [node.id for node in result.nodes], {}
    for sender, receiver, message in wire.messages():
        if isinstance(message, Weights):
            fits.setdefault(message.fit, []).append((sender, receiver))
    ring = list(zip(ids, ids[1:] + ids[:1], strict=True))
    assert len(fits) > 1
    for hops in fits.values():
        assert hops == [*(ring * (result.settings.laps + 1))[:-1], (ids[-1], "")]


def test_the_papers_psi_goes_from_node_to_successor_and_never_through_the_coordinator():
    result, wire = tapped_round(small_scene().network, preset="paper", speakers=2)
    ids, messages = [node.id for node in result.nodes], list(wire.messages())
    hops = [(a, b) for a, b, message in messages if type(message).__name__ == "Psi"]
    ring = list(zip(ids, ids[1:] + ids[:1], strict=True))
    assert hops == (ring * (result.settings.laps + 1))[:-1]
    assert sum(isinstance(message, Converged) for *_, message in messages) == 1
    sent_by_coordinator = [a for sender, _, m in messages if not sender for a in arrays_of(m)]
    assert all(array.size != result.grid.size for array in sent_by_coordinator)


@pytest.mark.parametrize("preset", ["paper", "robust"])
def test_no_microphone_signal_leaves_a_node(preset):
    network = scene().network
    result, wire = tapped_round(network, preset=preset, speakers=2)
    rows = []
    for sender, receiver, message in wire.messages():
        long = [a for a in arrays_of(message) if a.size > 0.25 * network.nodes[0].audio.length]
        if message.discloses != "none":
            assert receiver == ""
            rows += [(sender, row) for array in long for row in array.astype(float)]
        else:  # Whatever else is long is as long as the grid, not as the recording.
            assert all(array.size % result.grid.size == 0 for array in long), type(message)
    assert sorted(sender for sender, _ in rows) == sorted(s.node for s in result.speakers)
    assert any(row.any() for _, row in rows)
    for sender, row in rows:
        for mic in network.node(sender).audio.read():
            match = np.fft.irfft(np.fft.rfft(mic, 2**17) * np.fft.rfft(row, 2**17).conj())
            assert np.abs(match).max() <= 0.995 * np.linalg.norm(mic) * np.linalg.norm(row)


def test_without_separation_no_audio_is_sent_at_all():
    assert dalas.run(small_scene().network, separation="none").traffic.audio_bytes == 0


def test_the_counters_equal_the_frames_on_the_wire():
    result, wire = clean_round()
    counted = sum(flow.bytes for flow in result.traffic.flows)
    late_acks = 25 * len(result.nodes)
    assert 0 <= sum(len(data) for *_, data in wire.frames) - counted <= late_acks


@pytest.mark.parametrize("duration_s", [1.0, 8.0])
def test_the_papers_ring_bytes_follow_from_hops_and_cells(duration_s):
    result = dalas.run(scene(duration_s=duration_s).network, preset="paper", separation="none")
    hops, cells = (4 + 1) * 12 - 1, 60 * 60
    assert result.traffic.ring_bytes == hops * (4 * cells + 81)  # A frame's fields and its Ack.


@settings(max_examples=12)
@given(st.integers())
def test_replayed_stale_and_malformed_frames_are_counted_and_change_nothing(seed):
    rng, (expected, earlier) = random.Random(seed), clean_round()

    def meddle(frames):
        sender, receiver, data = rng.choice(frames)
        frame = decode_frame(data)
        options = [
            (sender, receiver, data),
            (sender, receiver, data[: rng.randrange(len(data))]),
            (sender, receiver, rng.randbytes(20)),
            (sender, receiver, encode_frame(replace(frame, version=2))),
            (sender, receiver, encode_frame(replace(frame, kind="Nonsense"))),
            (sender, receiver, encode_frame(replace(frame, sequence=10**9))),
            rng.choice(earlier.frames[20:]),
        ]
        return [rng.choice(options)] * (rng.random() < 0.3)

    result, _ = tapped_round(small_scene().network, meddle)
    assert_same(result, expected)
    assert all(node.rejected for node in result.nodes)


def replies(machine, sender, data, now_s=0.0):
    machine.receive(sender, data, now_s)
    machine.work()
    return [decode_frame(data).kind for _, data in machine.poll(now_s)]


def test_only_a_coordinator_opens_a_round_or_asks_for_audio():
    machine = NodeMachine(small_scene().network.nodes[0], 1.0)
    assert replies(machine, "n02", opening(b"a")) == []
    assert replies(machine, "", opening(b"a")) == ["Ack", "Status"]
    lend = encode(Lend(Passage([(0, 16_000)]), Arrival(1.0, [0.0], []), Peer("n02")))
    frame = encode_frame(Frame(VERSION, b"a", 0, 0, "Lend", False, lend))
    assert replies(machine, "n02", frame) == ["Ack"]
    assert machine.rejected == 2


def test_a_request_that_cannot_be_decoded_is_answered_at_once():
    machine = NodeMachine(small_scene().network.nodes[0], 1.0)
    garbled = Frame(VERSION, b"a", 0, 0, "Open", False, b"\x80")
    assert replies(machine, "", encode_frame(garbled)) == ["Ack", "Failure"]
    assert machine.rejected == 1


def test_a_closed_round_cannot_be_replayed_open():
    machine = NodeMachine(small_scene().network.nodes[0], 1.0)
    replies(machine, "", opening(b"a", epoch=1))
    replies(machine, "", encode_frame(Frame(VERSION, b"a", 1, 0, "Close", False, b"")))
    assert replies(machine, "", opening(b"a", 1)) == replies(machine, "", opening(b"a", 0)) == []
    assert replies(machine, "", opening(b"a", 2)) == ["Ack", "Status"]


def test_rounds_of_dead_coordinators_are_bounded_and_forgotten():
    machine = NodeMachine(small_scene().network.nodes[0], 1.0)
    for number in range(20):
        assert "Status" in replies(machine, "", opening(bytes([number])), now_s=3.0 * number)
    assert machine.rounds == MAX_ROUNDS
    machine.poll(60 + LEASE_S)
    assert machine.rounds == 0


@given(st.data())
def test_a_node_serves_on_after_requests_in_any_order(data):
    _, wire = clean_round()
    machine = NodeMachine(small_scene().network.nodes[0], 1.0)
    recorded = [(sender, m) for sender, receiver, m in wire.messages() if receiver == "n01"]
    links = {sender: Link(sender, b"odd", 0, Meter(), 1.0) for sender, _ in recorded}
    for sender, message in recorded[:1] + data.draw(
        st.lists(st.sampled_from(recorded), max_size=8)
    ):
        links[sender].send(Peer("n01"), message, 0)
        for _, frame in links[sender].flush():
            replies(machine, sender, frame)
    assert "Status" in replies(machine, "", opening(b"next"))
