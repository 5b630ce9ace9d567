"""The ZeroMQ transport. Every connection is encrypted, and both its ends are authenticated.

A node listens on one ROUTER socket. Whoever first has something to send dials it with a DEALER.
"""

from __future__ import annotations

import contextlib
import errno
import math
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import zmq
from zmq.utils import z85

from dalas_dsp.errors import InputError, RunError
from dalas_protocol.intake import Intake
from dalas_protocol.keys import Keyring
from dalas_protocol.link import CHUNK_BYTES, WINDOW_FRAMES
from dalas_protocol.messages.base import Peer
from dalas_protocol.network import split_address
from dalas_protocol.shortages import cause, require_descriptors
from dalas_protocol.traffic import COORDINATOR
from dalas_protocol.transport import TICK_S, is_coordinator

MAX_FRAME_BYTES = 2 * CHUNK_BYTES
_CURVE_BYTES = 33  # libzmq applies its limit to a frame as encrypted.
_QUEUE_FRAMES = 8 * WINDOW_FRAMES  # Above what the links keep in flight, so nothing is dropped.
_REDIAL_S = 3.0  # A connection this long unanswered is replaced: it may be half open, or moved.
_OVERDUE_S = 0.5  # After this long without an answer, the cause may lie at this end.
_STARTING_DESCRIPTORS = 9  # libzmq's threads take 5, `wake` 2, and the first connection 2.
_HEARTBEAT_MS = 30_000  # Frees the connections of vanished peers. Liveness is the link's job.
_ROUTE = "\0"  # Prefix of a coordinator's name, followed by its connection's routing id.
_NOW, _NOW_AND_MORE = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)  # Enums are slow.
_SOURCE = int(zmq.SRCFD)


@dataclass
class _Line:
    socket: zmq.Socket[bytes]
    unanswered_since_s: float = math.inf
    backlog: list[bytes] | None = field(default_factory=list)  # None once it is connected.


def numeric_address(host: str, port: int) -> str | None:
    """tcp://IP:PORT, in IPv4 if the host has both; None if its name is unknown."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return None
    family, *_, (ip, *_) = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return f"tcp://{ip}:{port}" if family == socket.AF_INET else f"tcp://[{ip}]:{port}"


@contextlib.contextmanager
def _losing_frames() -> Iterator[None]:
    """A full queue, or a peer or address that is unknown, loses a frame; the link sees to that."""
    try:
        yield
    except (InputError, KeyError):
        pass
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH, errno.EINVAL):
            raise RunError(f"cannot send: {cause(error)}") from error


@contextlib.contextmanager
def _opening_sockets() -> Iterator[None]:
    try:
        yield
    except (zmq.ZMQError, OSError) as error:
        raise RunError(f"cannot open a connection: {cause(error)}") from error


def _require_descriptors(count: int = 1) -> None:
    """Short of descriptors, libzmq aborts as it starts, and later waits for one in silence."""
    with _opening_sockets():
        require_descriptors(count)


class ZeroMqTransport:
    """Not thread-safe, except for `wake`. Trouble at this end is raised, as a `RunError`."""

    resend_s = 1.0  # TCP loses frames only when a connection breaks.

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._names = {key: party for party, key in keyring.public.items()}
        _require_descriptors(_STARTING_DESCRIPTORS)
        self._context = zmq.Context()
        self._context.linger = 0
        self._poller = zmq.Poller()
        self._lines: dict[Peer, _Line] = {}
        self._dialled: dict[zmq.Socket[bytes], Peer] = {}
        self._routes: dict[str, bytes] = {}
        self._looked_up: deque[tuple[Peer, str | None]] = deque()
        self._router: zmq.Socket[bytes] | None = None
        self._guard: zmq.Socket[bytes] | None = None
        self._intake: Intake | None = None
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._poller.register(self._alarm.fileno(), zmq.POLLIN)

    def bind(self, address: str) -> str:
        """Listen at `address`, whose port may be *; return the address bound."""
        with _opening_sockets():
            # Without this handler in place first, CURVE would admit any client key.
            self._guard = self._context.socket(zmq.REP)
            self._guard.bind("inproc://zeromq.zap.01")
            self._router = self._socket(zmq.ROUTER)
            self._router.ipv6 = "[" in address
            self._router.curve_server = True
            self._router.zap_domain = b"dalas"
            self._router.router_mandatory = True
            self._intake = Intake(self._router)
            try:
                self._router.bind(address)
            except zmq.ZMQError as error:
                raise RunError(
                    f"cannot listen at {address}: {zmq.strerror(error.errno or 0)}"
                ) from None
        _require_descriptors()  # For the coordinator, who can then be told of any later shortage.
        for each in (self._guard, self._intake.events, self._router):
            self._poller.register(each, zmq.POLLIN)
        return self._router.getsockopt_string(zmq.LAST_ENDPOINT)

    def now_s(self) -> float:
        return time.monotonic()

    def send(self, peer: Peer, data: bytes) -> None:
        with _losing_frames():
            if peer.address:
                self._send_dialling(peer, data)
            elif self._router and (route := self._route(peer.id)):
                self._router.send(route, _NOW_AND_MORE)
                self._router.send(data, _NOW)
            elif known := next((p for p in reversed(self._lines) if p.id == peer.id), None):
                self._lines[known].socket.send(data, _NOW)

    def receive(self, timeout_s: float) -> list[tuple[str, bytes]]:
        arrived: list[tuple[str, bytes]] = []
        if self._intake and self._intake.has_connections:
            timeout_s = min(timeout_s, TICK_S)
        for ready, _ in self._poller.poll(math.ceil(timeout_s * 1000)):
            if isinstance(ready, int):
                self._alarm.recv(4096)
            elif self._guard and ready is self._guard:
                self._admit(self._guard)
            elif self._intake and ready is self._intake.events:
                self._intake.take_events()
            else:
                with contextlib.suppress(zmq.Again):
                    for _ in range(_QUEUE_FRAMES):
                        arrived.append(self._take(ready))
        while self._looked_up:
            self._connect(*self._looked_up.popleft())
        if self._intake:
            self._intake.close_overfull()
        return arrived

    def for_stream(self) -> contextlib.closing[ZeroMqTransport]:
        return contextlib.closing(ZeroMqTransport(self._keyring))

    def check_listening(self) -> None:
        """Raise the shortage, if any, that has lately kept a peer from connecting."""
        if self._intake:
            self._intake.check()

    def wake(self) -> None:
        """End a wait in `receive`, from any thread."""
        with contextlib.suppress(OSError):
            self._bell.send(b"\0")

    def close(self) -> None:
        if self._intake:
            self._intake.close()
        self._context.destroy(linger=50)  # Milliseconds, for the frames that close a round.
        self._alarm.close()
        self._bell.close()

    def _socket(self, kind: int) -> zmq.Socket[bytes]:
        made = self._context.socket(kind)
        made.curve_secretkey = self._keyring.secret.encode()
        made.curve_publickey = self._keyring.public[self._keyring.owner].encode()
        made.maxmsgsize = MAX_FRAME_BYTES + _CURVE_BYTES
        made.sndhwm = made.rcvhwm = _QUEUE_FRAMES
        made.heartbeat_ivl = made.heartbeat_timeout = _HEARTBEAT_MS
        return made

    def _send_dialling(self, peer: Peer, data: bytes) -> None:
        now_s = self.now_s()
        line = self._lines.get(peer)
        if line is None or now_s - line.unanswered_since_s > _REDIAL_S:
            for old, stale in list(self._lines.items()):
                if old.id == peer.id and now_s - stale.unanswered_since_s > _REDIAL_S:
                    self._hang_up(old)
            line = self._dial(peer)
        elif now_s - line.unanswered_since_s > _OVERDUE_S:
            _require_descriptors()
        line.unanswered_since_s = min(line.unanswered_since_s, now_s)
        if line.backlog is None:
            line.socket.send(data, _NOW)
        else:
            line.backlog.append(data)

    def _dial(self, peer: Peer) -> _Line:
        host, port = split_address(peer.address or "")
        key = self._keyring.public[peer.id]
        _require_descriptors(2)  # For the socket, and for its connection or its look-up.
        with _opening_sockets():
            dealer = self._socket(zmq.DEALER)
        dealer.curve_serverkey = key.encode()
        self._poller.register(dealer, zmq.POLLIN)
        self._dialled[dealer] = peer
        line = self._lines[peer] = _Line(dealer)
        if host[0] == "[" or host.replace(".", "").isdecimal():
            self._connect(peer, peer.address)
        else:  # libzmq would look the name up in the one thread that serves every connection.
            threading.Thread(target=self._look_up, args=(peer, host, port), daemon=True).start()
        return line

    def _look_up(self, peer: Peer, host: str, port: int) -> None:
        self._looked_up.append((peer, numeric_address(host, port)))
        self.wake()

    def _connect(self, peer: Peer, address: str | None) -> None:
        line = self._lines.get(peer)
        if line is None or line.backlog is None:
            return
        if address is None:
            self._hang_up(peer)  # The next resend asks again.
            return
        backlog, line.backlog = line.backlog, None
        with _losing_frames():
            line.socket.ipv6 = "[" in address
            line.socket.connect(address)
            for data in backlog:
                line.socket.send(data, _NOW)

    def _hang_up(self, peer: Peer) -> None:
        dealer = self._lines.pop(peer).socket
        del self._dialled[dealer]
        self._poller.unregister(dealer)
        dealer.close()

    def _route(self, name: str) -> bytes | None:
        return bytes.fromhex(name[1:]) if is_coordinator(name) else self._routes.get(name)

    def _take(self, ready: zmq.Socket[bytes]) -> tuple[str, bytes]:
        """One message. One of several parts comes as an empty frame, which is malformed."""
        peer = self._dialled.get(ready)
        route = b"" if peer else ready.recv(_NOW)
        part = frame = ready.recv(_NOW, copy=False)
        while part.more:
            part = ready.recv(_NOW, copy=False)
        data = b"" if frame.more else frame.bytes
        if peer:
            if data:
                self._lines[peer].unanswered_since_s = math.inf
            return peer.id, data
        if data and self._intake:
            self._intake.delivered(int(frame.get(_SOURCE)))
        party = self._names[str(frame.get("User-Id"))]
        if party == COORDINATOR:
            return _ROUTE + route.hex(), data
        self._routes[party] = route
        return party, data

    def _admit(self, guard: zmq.Socket[bytes]) -> None:
        """Answer one ZAP request (ZeroMQ RFC 27): only keys on the keyring may connect."""
        version, request, *_, mechanism, credential = guard.recv_multipart()
        key = z85.encode(credential) if mechanism == b"CURVE" else b""
        verdict = [b"200", b"OK", key] if key.decode() in self._names else [b"400", b"No", b""]
        guard.send_multipart([version, request, *verdict, b""])
