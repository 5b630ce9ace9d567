"""The limits on what a listening transport takes in."""

import time
from contextlib import closing

import psutil
import pytest
import zmq

from dalas_protocol.intake import MAX_UNFINISHED_BYTES
from dalas_protocol.keys import make_keyrings
from dalas_protocol.zeromq import MAX_FRAME_BYTES, ZeroMqTransport

PART = bytes(MAX_FRAME_BYTES)


@pytest.fixture
def ends():
    """A node's transport, and a plain socket that has dialled it with another node's key."""
    keys = make_keyrings(["a", "b"])
    with (
        closing(ZeroMqTransport(keys["a"])) as listener,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as dealer,
    ):
        dealer.linger, dealer.reconnect_ivl = 0, -1
        dealer.curve_secretkey = keys["b"].secret.encode()
        dealer.curve_publickey = keys["b"].public["b"].encode()
        dealer.curve_serverkey = keys["b"].public["a"].encode()
        dealer.connect(listener.bind("tcp://127.0.0.1:*"))
        dealer.send(b"hello")
        assert taken(listener, 1) == [b"hello"]
        yield listener, dealer


def taken(listener, count):
    frames, deadline_s = [], time.monotonic() + 20
    while len(frames) < count:
        assert time.monotonic() < deadline_s
        frames += [data for _, data in listener.receive(1.0)]
    return frames


def growth_until_closed(listener, dealer, parts):
    """Send a message that must never arrive; return the most memory that it took, in bytes."""
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with dealer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as closed:
        dealer.send_multipart(parts, copy=False)
        deadline_s = time.monotonic() + 20
        while not closed.poll(0):
            assert time.monotonic() < deadline_s
            assert not listener.receive(0.1)
            peak = max(peak, process.memory_info().rss)
        dealer.disable_monitor()
    return peak - before


def test_a_frame_may_be_as_large_as_documented_and_no_larger(ends):
    listener, dealer = ends
    dealer.send(PART)
    assert taken(listener, 1) == [bytes(32_768)]
    growth_until_closed(listener, dealer, [PART + b"!"])


def test_a_message_of_several_parts_is_not_a_frame(ends):
    listener, dealer = ends
    dealer.send_multipart([b"one", b"two"])
    dealer.send(b"three")
    assert taken(listener, 2) == [b"", b"three"]


def test_a_message_of_endless_parts_closes_its_connection_in_bounded_memory(ends):
    assert growth_until_closed(*ends, [zmq.Frame(PART)] * 10_000) < 100e6  # Of 328 MB.


def test_any_amount_may_come_in_proper_frames(ends):
    listener, dealer = ends
    for _ in range(8 * MAX_UNFINISHED_BYTES // (32 * len(PART))):
        for _ in range(32):
            dealer.send(PART)
        assert taken(listener, 32) == [PART] * 32
