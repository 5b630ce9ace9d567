"""Messages and frames to msgpack bytes and back. Everything decoded is validated."""

from __future__ import annotations

import math
import zlib
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

import msgpack
import msgspec
import numpy as np
from msgspec import Meta, Struct

from dalas_dsp.arrays import Numbers
from dalas_protocol.messages import (  # noqa: F401  (importing them fills KINDS)
    bridges,
    clocks,
    estimator,
    live,
    membership,
    paper,
    voices,
)
from dalas_protocol.messages.base import KINDS, Count, Message, ProtocolError

VERSION = 2
MAX_MESSAGE_BYTES = 64 << 20
_DEFLATE_FROM_BYTES = 100
_FAULTS = (ValueError, TypeError, OverflowError, zlib.error, msgspec.ValidationError)

Dtype = Literal["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8", "c8", "b1"]


class Frame(Struct, frozen=True, array_like=True):
    """What a transport carries: one piece of a message, or a signal of the link itself."""

    version: int
    round_id: bytes
    epoch: Count
    sequence: Count
    kind: str
    more: bool
    payload: bytes


class _Array(Struct, array_like=True):
    dtype: Dtype
    shape: Annotated[list[Count], Meta(max_length=8)]
    deflated: bool
    data: bytes


def encode_frame(frame: Frame) -> bytes:
    packed: bytes = msgpack.packb(msgspec.structs.astuple(frame))
    return packed


def decode_frame(data: bytes) -> Frame:
    try:
        frame = msgspec.convert(msgpack.unpackb(data), Frame, builtin_types=(bytes,))
    except _FAULTS as error:
        raise ProtocolError(f"malformed frame: {error}") from None
    if frame.version != VERSION:
        raise ProtocolError(f"protocol version {frame.version}; this release speaks {VERSION}")
    return frame


def encode(message: Message) -> bytes:
    fields = msgspec.to_builtins(message, builtin_types=(bytes,), enc_hook=_pack_numpy)
    packed: bytes = msgpack.packb(fields)
    if len(packed) > MAX_MESSAGE_BYTES:
        kind = type(message).__name__
        raise ProtocolError(f"{kind} of {len(packed)} bytes; the limit is {MAX_MESSAGE_BYTES}")
    return packed


def decode(kind: str, payload: bytes) -> Message:
    if kind not in KINDS:
        raise ProtocolError(f"unknown kind of message {kind[:40]!r}")
    try:
        fields = msgpack.unpackb(payload)
        return msgspec.convert(fields, KINDS[kind], builtin_types=(bytes,), dec_hook=_unpack_array)
    except _FAULTS as error:
        raise ProtocolError(f"malformed {kind}: {error}") from None


def _pack_numpy(value: np.generic | Numbers) -> Any:
    """Integer arrays are split into planes of like bytes and deflated, where that is shorter."""
    if isinstance(value, np.generic):
        return value.item()
    if value.dtype.kind in "fc" and not np.isfinite(value).all():  # Or the peer would blame us.
        raise ProtocolError("an array to be sent holds values that are not finite")
    array = value.astype(value.dtype.newbyteorder("<"), copy=False)
    data, deflated = array.tobytes(), False
    if array.dtype.kind in "iub" and len(data) >= _DEFLATE_FROM_BYTES:
        planes = np.frombuffer(data, np.uint8).reshape(-1, array.itemsize).T.tobytes()
        deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
        if len(packed := deflater.compress(planes) + deflater.flush()) < len(data):
            data, deflated = packed, True
    return [array.dtype.str[1:], array.shape, deflated, data]


@cache
def _allows(annotation: Any, dtype: str) -> bool:
    element = get_args(get_args(annotation)[1])[0]
    return element is Any or np.issubdtype(dtype, get_origin(element) or element)


def _unpack_array(annotation: Any, fields: Any) -> Numbers:
    packed = msgspec.convert(fields, _Array, builtin_types=(bytes,))
    dtype, data = np.dtype("<" + packed.dtype), packed.data
    if not _allows(annotation, packed.dtype):
        raise ValueError(f"an array of {dtype} is not allowed here")
    size = math.prod(packed.shape) * dtype.itemsize
    if size > MAX_MESSAGE_BYTES:
        raise ValueError(f"an array of {size} bytes; the limit is {MAX_MESSAGE_BYTES}")
    if packed.deflated:
        planes = np.frombuffer(zlib.decompressobj().decompress(data, size + 1), np.uint8)
        data = planes.reshape(dtype.itemsize, size // dtype.itemsize).T.tobytes()
    array = np.frombuffer(data, dtype).reshape(packed.shape)
    if dtype.kind in "fc" and not np.isfinite(array).all():
        raise ValueError("an array holds values that are not finite")
    return array
