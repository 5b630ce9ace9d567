"""Serves the live page to whoever has its address, and to no other site in their browser.

The page asks for the whole board over a WebSocket, and asks again once it has drawn it. Nothing
is queued, so a slow browser just sees fewer boards, and a late one needs no replay.
"""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import logging
import os
import re
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from dalas_coordinator.live.events import Event, Stop
from dalas_coordinator.output.live import page
from dalas_coordinator.output.live.board import Board
from dalas_dsp.errors import InputError
from dalas_protocol.network import Network

_LOOPBACK = "127.0.0.1"
DEFAULT_ADDRESS = _LOOPBACK  # Any free port will do, as the secret makes each address new anyway.

_HOST_AND_PORT = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)
_PERIOD_S = 0.1  # The least time between two boards to one page.
_HEARTBEAT_S = 60.0  # Frees the connections of browsers that have vanished.
_FAREWELL_S = 0.5  # At the end, pages have this long to take the last board.

# aiohttp logs each malformed request, which would otherwise be printed across the terminal view.
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())


@contextlib.contextmanager
def serving(network: Network, address: str) -> Iterator[tuple[str, Callable[[Event], None]]]:
    """Gives the page's URL, and a function that takes events.

    `address` is HOST:PORT, PORT for this machine alone, or HOST for any free port.
    """
    host, port = _split(address)
    with _listener(address, host, port) as listener:
        site = _Site(network, host)
        ended: Future[None] = Future()
        thread = threading.Thread(
            target=lambda: asyncio.run(site.serve(listener, ended)), name="live page", daemon=True
        )
        url = f"http://{_authority(listener)}/{site.secret}/"
        thread.start()
        try:
            yield url, site.take
        finally:
            site.take(Stop(site.board.t_s))  # A stream that fails sends none.
            ended.set_result(None)
            thread.join()


def _split(address: str) -> tuple[str, int]:
    typed = f"{_LOOPBACK}:{address}" if address.isdecimal() else address.lower()
    match = _HOST_AND_PORT.fullmatch(typed)
    if not match or (port := int(match[2] or 0)) > 65535:
        raise InputError(
            f"cannot serve at {address!r}: give HOST:PORT, PORT or HOST, such as 8000, "
            "0.0.0.0:8000 or [::1]:8000; a port is at most 65535"
        )
    return match[1].strip("[]"), port


def _listener(address: str, host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"cannot serve at {address!r}: the host {host!r} is unknown") from None
    family, *_, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    try:
        return socket.create_server(where, family=family)
    except OSError as error:
        raise InputError(
            f"cannot serve at {address!r}: {os.strerror(error.errno or 0).lower()}; "
            "give an address of this machine, with a free port or none"
        ) from None


def _authority(listener: socket.socket) -> str:
    """By number, since a name may also stand for an address at which someone else listens."""
    ip, port, *_ = listener.getsockname()
    if ipaddress.ip_address(ip).is_unspecified:
        return f"{socket.gethostname()}:{port}"
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


class _Site:
    def __init__(self, network: Network, host: str) -> None:
        self.board, self.secret = Board(), secrets.token_hex(16)
        self._html = page.html(network)
        own = socket.gethostname().lower()
        self._names = {host, "localhost", own, f"{own}.local"}

    def take(self, event: Event) -> None:
        self.board = self.board.after(event)

    async def serve(self, listener: socket.socket, ended: Future[None]) -> None:
        self._ended = asyncio.wrap_future(ended)
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/{secret}{slash:/?}", self._page)
        app.router.add_get("/{secret}/board", self._boards)
        runner = web.AppRunner(app, access_log=None, logger=_LOG, shutdown_timeout=_FAREWELL_S)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._ended
        await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """The secret keeps everyone else out. The other checks hold even if a site learns it."""
        given = request.match_info.get("secret", "")
        if not (given.isascii() and secrets.compare_digest(given, self.secret)):
            raise web.HTTPForbidden(text="Open the whole address that `dalas live` printed.")
        if not self._is_own(host := request.headers.get("Host", "").lower()):
            raise web.HTTPForbidden(text="Use this machine's IP address, or serve at this name.")
        # Browsers let any site open a WebSocket, but they say which site it is.
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Other sites may not read this page.")
        return await handler(request)

    def _is_own(self, authority: str) -> bool:
        """A site can point its own name at this machine (DNS rebinding), but not a number.

        Any port is accepted, since a tunnel or a container may change it.
        """
        match = _HOST_AND_PORT.fullmatch(authority)
        host = match[1].strip("[]") if match else ""
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return host in self._names
        return True

    async def _page(self, request: web.Request) -> web.Response:
        return web.Response(text=self._html, content_type="text/html", headers=page.HEADERS)

    async def _boards(self, request: web.Request) -> web.WebSocketResponse:
        line = web.WebSocketResponse(heartbeat=_HEARTBEAT_S, compress=False, max_msg_size=64)
        await line.prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                await line.send_str(page.board_json(board := self.board))
                if board.phase == "stopped" or not await self._wanted(line):
                    break
        return line

    async def _wanted(self, line: web.WebSocketResponse) -> bool:
        """Wait until the page asks. One that is hidden does not, but is still told of the end."""
        await asyncio.sleep(_PERIOD_S)
        asked: asyncio.Future[Any] = asyncio.ensure_future(line.receive())
        try:
            await asyncio.wait([asked, self._ended], return_when=asyncio.FIRST_COMPLETED)
            return not asked.done() or asked.result().type is WSMsgType.TEXT
        finally:
            asked.cancel()
