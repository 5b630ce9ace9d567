import contextlib
import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from dalas_protocol.codec import VERSION, Frame, decode, decode_frame, encode, encode_frame
from dalas_protocol.messages.base import KINDS, Partial, ProtocolError
from dalas_protocol.messages.paper import Psi

INTEGERS = npst.arrays(
    st.sampled_from(["u1", "i1", "<u2", ">i2", "<i4", ">i8"]),
    npst.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=20),
)
ANYTHING = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=3) | st.binary(),
    lambda inner: st.lists(inner, max_size=5),
)


@given(INTEGERS)
def test_arrays_survive_the_wire(array):
    back = decode("Partial", encode(Partial(3, 4, array.T)))
    assert (back.lap, back.hop, back.total.dtype.str[1:]) == (3, 4, array.dtype.str[1:])
    np.testing.assert_array_equal(back.total, array.T)


@given(st.binary(max_size=8), st.integers(0, 2**40), st.text(), st.booleans(), st.binary())
def test_frames_survive_the_wire(round_id, number, kind, more, payload):
    frame = Frame(VERSION, round_id, number, number + 1, kind, more, payload)
    assert decode_frame(encode_frame(frame)) == frame


@given(st.sampled_from(sorted(KINDS)), st.data())
def test_any_fields_give_that_message_or_a_protocol_error(kind, data):
    fields = {name: data.draw(ANYTHING) for name in KINDS[kind].__struct_fields__}
    with contextlib.suppress(ProtocolError):
        assert type(decode(kind, msgpack.packb(fields))) is KINDS[kind]


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_damaged_bytes_give_a_message_or_a_protocol_error(place, damage):
    payload = encode(Partial(0, 1, np.arange(500) // 7))
    place %= len(payload)
    with contextlib.suppress(ProtocolError):
        assert isinstance(
            decode("Partial", payload[:place] + damage + payload[place + 1 :]), Partial
        )
    with pytest.raises(ProtocolError):
        decode("Partial", payload[:place])


@pytest.mark.parametrize(
    ("total", "complaint"),
    [
        (["f4", [1], False, bytes(4)], "float32 is not allowed"),
        (["O", [1], False, bytes(8)], "Invalid enum"),
        (["u1", [5], False, bytes(4)], "reshape"),
        (["u1", [1 << 30], True, zlib.compress(bytes(100))], "the limit is"),
        (["u1", [10], True, zlib.compress(bytes(10**6))], "reshape"),
    ],
)
def test_arrays_are_checked_before_use(total, complaint):
    with pytest.raises(ProtocolError, match=complaint):
        decode("Partial", msgpack.packb({"lap": 0, "hop": 0, "total": total}))


def test_values_that_are_not_finite_are_refused():
    with pytest.raises(ProtocolError, match="not finite"):
        encode(Psi(0, np.array([np.nan], np.float32), 1.0))
    cells = ["f4", [1], False, np.float32("nan").tobytes()]
    with pytest.raises(ProtocolError, match="not finite"):
        decode("Psi", msgpack.packb({"hop": 0, "cells": cells, "peak": 1.0}))


def test_another_version_is_refused_by_name():
    with pytest.raises(ProtocolError, match="protocol version 9"):
        decode_frame(encode_frame(Frame(9, b"r", 0, 0, "Ping", False, b"")))
