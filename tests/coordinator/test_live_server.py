"""The live page's server: who may read it, and what it sends."""

import asyncio
import contextlib
import http.client
import socket
from urllib.parse import urlsplit

import aiohttp
import pytest

from dalas_coordinator.live.events import Note, Sounding
from dalas_coordinator.output.live.server import DEFAULT_ADDRESS, serving
from dalas_dsp.errors import InputError
from tests.support.live_events import NETWORKS, frames, meeting

ROOM = NETWORKS["position"]
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


@pytest.fixture(scope="module")
def url():
    with serving(ROOM, DEFAULT_ADDRESS) as (address, _):
        yield address


@contextlib.contextmanager
def asking(url, path=None, **headers):
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
        connection.request("GET", path or parts.path, headers=headers)
        yield connection.getresponse()


def statuses(url, **headers):
    """Of the page, and of its WebSocket."""
    with asking(url, **headers) as page, asking(url + "board", **UPGRADE, **headers) as line:
        return page.status, line.status


def test_by_default_it_listens_on_loopback_with_a_new_secret(url):
    with serving(ROOM, DEFAULT_ADDRESS) as (other, _):
        assert urlsplit(other).path != urlsplit(url).path
    assert urlsplit(url).hostname == "127.0.0.1"  # The URL has the address that is bound.
    assert len(urlsplit(url).path.strip("/")) == 32
    assert statuses(url) == (200, 101)


def test_the_last_slash_may_be_lost_in_copying(url):
    with asking(url.rstrip("/")) as answer:
        assert answer.status == 200


@pytest.mark.parametrize("path", ["/", "/board", "//board", f"/{'0' * 32}/board", "/%C3%A9/"])
def test_without_the_secret_nothing_is_told(url, path):
    with asking(url, path, **UPGRADE) as answer:
        assert answer.status == 403
        assert answer.read() == b"Open the whole address that `dalas live` printed."


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test:80", "127.0.0.1.test", ""])
def test_a_name_that_was_rebound_to_this_machine_is_refused(url, host):
    assert statuses(url, Host=host, Origin=f"http://{host}") == (403, 403)


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:9000", socket.gethostname().lower()])
def test_a_tunnel_may_change_the_address(url, host):
    assert statuses(url, Host=host, Origin=f"http://{host}") == (200, 101)


@pytest.mark.parametrize("origin", ["http://other.test", "http://127.0.0.1:1", "null"])
def test_another_site_is_refused_even_with_the_secret(url, origin):
    assert statuses(url, Origin=origin) == (403, 403)


def test_the_page_is_not_stored_and_does_not_pass_on_its_address(url):
    with asking(url) as answer:
        assert answer.headers["Referrer-Policy"] == "no-referrer"
        assert answer.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("typed", ["{}", "127.0.0.1:{}", "LocalHost:{}"])
def test_a_port_is_refused_while_busy_and_is_free_right_after(typed):
    with serving(ROOM, DEFAULT_ADDRESS) as (first, _):
        port = urlsplit(first).port
        assert statuses(first) == (200, 101)
        with pytest.raises(InputError, match=f"{port}': address already in use"):
            serving(ROOM, typed.format(port)).__enter__()
    with serving(ROOM, typed.format(port)) as (second, _):
        assert urlsplit(second).netloc == f"127.0.0.1:{port}"


@pytest.mark.parametrize("address", ["", ":80", "::1", "70000", "localhost:x", "http://localhost"])
def test_a_malformed_address_is_refused_with_examples(address):
    with pytest.raises(InputError, match="give HOST:PORT, PORT or HOST, such as 8000"):
        serving(ROOM, address).__enter__()


def test_an_unknown_host_is_named(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(InputError, match="the host 'nowhere' is unknown"):
        serving(ROOM, "nowhere:8000").__enter__()


def test_a_late_page_gets_the_past_then_the_present_and_then_the_end():
    async def watch(stack, url, take):
        async with aiohttp.ClientSession() as session, session.ws_connect(url + "board") as line:
            past = await line.receive_json(timeout=30)
            for event in frames(30, 40, Sounding("s4")):
                take(event)
            await line.send_str("next")
            present = await line.receive_json(timeout=30)
            await asyncio.to_thread(stack.close)  # With no Stop, as when a stream fails.
            return past, present, await line.receive_json(timeout=30)

    with contextlib.ExitStack() as stack:
        url, take = stack.enter_context(serving(ROOM, DEFAULT_ADDRESS))
        for event in meeting(ROOM, 30):
            take(event)
        past, present, end = asyncio.run(watch(stack, url, take))
    assert past["sources"][0]["turns_s"] == [[0, 4.875], [19.875, 24.875]]
    assert (past["t_s"], present["t_s"]) == (30, 40)  # The boards between were not queued.
    assert (present["phase"], end["phase"]) == ("listening", "stopped")


def test_browsers_that_hang_hold_up_neither_the_stream_nor_its_end():
    with contextlib.ExitStack() as hanging:
        with serving(ROOM, DEFAULT_ADDRESS) as (url, take):
            where = "127.0.0.1", urlsplit(url).port
            hanging.enter_context(socket.create_connection(where)).sendall(b"GET / HT")
            assert hanging.enter_context(asking(url + "board", **UPGRADE)).status == 101
            for event in [*meeting(ROOM, 60), Note(60, "still going")]:
                take(event)
            assert statuses(url) == (200, 101)
        socket.create_server(where).close()  # The port is free again.
