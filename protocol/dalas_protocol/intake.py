"""Watches the TCP connections that libzmq accepts, for two things that it keeps to itself.

libzmq limits each part of a message, but gathers any number of parts before it shows the first.
So the kernel is asked how much each connection has received, which only Linux tells in this way.
libzmq also retries in silence when it has no descriptor for a new connection.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
import time

import zmq

from dalas_protocol.shortages import shortage
from dalas_protocol.transport import TICK_S

MAX_UNFINISHED_BYTES = 4 << 20  # Twice what four rounds keep in flight on one connection.
_EVENT = struct.Struct("=HI")  # A monitor's event, and its descriptor or errno.
_BYTES_RECEIVED = struct.Struct("=128xQ")  # tcpi_bytes_received, in Linux's struct tcp_info.
_EVENTS_AT_ONCE = 1000


class Intake:
    """Make it before the socket is bound. Connections are known by their descriptors."""

    def __init__(self, listener: zmq.Socket[bytes]) -> None:
        self._listener = listener
        self.events = listener.get_monitor_socket(
            zmq.EVENT_ACCEPTED | zmq.EVENT_ACCEPT_FAILED | zmq.EVENT_DISCONNECTED
        )
        self._settled_bytes: dict[int, int] = {}  # Received when each last gave a proper message.
        self._delivering: set[int] = set()
        self._next_look_s = 0.0
        self._turned_away: OSError | None = None

    @property
    def has_connections(self) -> bool:
        return bool(self._settled_bytes)

    def take_events(self) -> None:
        with contextlib.suppress(zmq.Again):
            for _ in range(_EVENTS_AT_ONCE):
                event, value = _EVENT.unpack(self.events.recv_multipart(zmq.NOBLOCK)[0])
                if event == zmq.EVENT_ACCEPTED:
                    self._settled_bytes[value] = 0
                elif event == zmq.EVENT_DISCONNECTED:
                    self._settled_bytes.pop(value, None)
                elif shortage(error := OSError(value, os.strerror(value))):
                    self._turned_away = error

    def delivered(self, descriptor: int) -> None:
        """A message of one part has come over this connection."""
        self._delivering.add(descriptor)

    def close_overfull(self) -> None:
        """Close each connection that has sent too much since its last proper message."""
        if sys.platform == "linux" and (now_s := time.monotonic()) >= self._next_look_s:
            self._next_look_s = now_s + TICK_S / 2
            for descriptor in self._settled_bytes:
                with contextlib.suppress(OSError, struct.error):  # libzmq has just closed it.
                    self._look_at(descriptor)
            self._delivering.clear()

    def check(self) -> None:
        """Raise the shortage, if any, for which a connection was turned away since last time."""
        error, self._turned_away = self._turned_away, None
        if error:
            raise error

    def close(self) -> None:
        self._listener.disable_monitor()  # Or libzmq would wait to report its last events.

    def _look_at(self, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        try:
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
            (received_bytes,) = _BYTES_RECEIVED.unpack(info)
            if descriptor in self._delivering:
                self._settled_bytes[descriptor] = received_bytes
            elif received_bytes - self._settled_bytes[descriptor] > MAX_UNFINISHED_BYTES:
                connection.shutdown(socket.SHUT_RDWR)
        finally:
            connection.detach()  # The descriptor is libzmq's to close.
