"""The live page in headless Chromium."""

import contextlib
import functools
import http.server
import math
import threading

import pytest

from dalas_coordinator.live.events import Merge, Note, Sounding, Stop
from dalas_coordinator.output.live.server import DEFAULT_ADDRESS, serving
from tests.support.browser import CHROMIUM, Browser
from tests.support.live_events import NETWORKS, frames, health, meeting
from tests.support.outcomes import oval_network

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]

ROOM = NETWORKS["position"]
MARKUP = "</script><img src=x onerror=document.title=1>\"'`${1}{{1}}"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    made = Browser(tmp_path_factory.mktemp("profile"))
    yield made
    made.close()


@pytest.fixture
def stream(browser):
    """Opens the page after some events. Gives its URL, and a function that shows more."""

    def start(network, events, **window):
        url, take = stack.enter_context(serving(network, DEFAULT_ADDRESS))
        for event in events:
            take(event)
        browser.open(url, **window)
        browser.wait("shown")

        def show(*more):
            for event in (*more, Note(0, note := f"shown {more[-1].t_s}")):
                take(event)
            browser.wait(f'shown.notes.at(-1)?.text === "{note}" || shown.phase === "stopped"')

        return url, show

    with contextlib.ExitStack() as stack:
        yield start


def texts(browser, selector):
    return browser.ask(f'return all("{selector}").map((each) => each.innerText)')


def place_of(browser, name):
    """As shares of the floor or the dial, to the right and up."""
    return browser.ask(f"""
        await frame();
        await Promise.allSettled(document.getAnimations().map((each) => each.finished));
        const svg = all(".chart svg").find((each) => each.getClientRects().length);
        const [floor, mark] = ['[fill="var(--floor)"]', '[data-id="{name}"] .mark']
          .map((selector) => svg.querySelector(selector).getBoundingClientRect());
        return [(mark.x + mark.width / 2 - floor.x) / floor.width,
                (floor.bottom - mark.y - mark.height / 2) / floor.height];""")


@pytest.mark.parametrize("width", [1200, 390])
def test_a_speaker_moves_across_the_plan(browser, stream, width):
    _, show = stream(oval_network(origin_m=(-2, 10)), [], width=width)
    assert texts(browser, "h1") == ["Waiting for the nodes"]
    show(*frames(0, 1, Sounding("s1", (0, 14, 1.5))))
    assert place_of(browser, "s1") == pytest.approx([0.25, 0.8], abs=0.01)
    show(*frames(1, 2, Sounding("s1", (4, 11, 1.5))))
    assert place_of(browser, "s1") == pytest.approx([0.75, 0.2], abs=0.01)


def test_one_array_shows_bearings(browser, stream):
    stream(NETWORKS["bearing"], frames(0, 1, Sounding("s1", None, 120)))
    assert place_of(browser, "s1") == pytest.approx([0.25, 0.5 + math.sqrt(3) / 4], abs=0.01)
    assert texts(browser, "#sources tbody tr") == ["s1\t120°\t0:01\t"]


@pytest.mark.parametrize("knows", NETWORKS)
@pytest.mark.parametrize("width", [1300, 1010, 360])
def test_every_layout_fits_the_window(browser, stream, knows, width):
    url, _ = stream(NETWORKS[knows], meeting(NETWORKS[knows], 15, knows), width=width)
    charts = {"position": ["plan"], "bearing": ["compass"], "nothing": []}[knows]
    assert browser.ask('return all(".chart:not([hidden])").map((each) => each.id)') == charts
    assert texts(browser, "#names div") == ["s1", "s2", "s3", "noise x1"]
    assert browser.ask('return all("html, .scroll").every((e) => e.scrollWidth <= e.clientWidth)')
    assert {asked for asked in browser.requests if not asked.startswith("data:")} == {url}


def test_a_page_opened_late_shows_the_past(browser, stream):
    s1, s2 = Sounding("s1"), Sounding("s2")
    stream(ROOM, [*frames(0, 50, s1), *frames(50, 170), *frames(170, 185, s2), *frames(185, 200)])
    assert texts(browser, "#sources tbody tr") == ["s1\t\t0:50\t", "s2\t\t0:15\t"]
    ends = browser.ask("""
        return all(".history path, .lane path").map((path) => {
          const [bar, lane] = [path, path.parentNode].map((each) => each.getBoundingClientRect());
          return (bar.right - lane.left) / lane.width;
        });""")
    assert ends == pytest.approx([50 / 200, 185 / 200, 45 / 60], abs=0.01)


def test_speech_merges_trouble_and_the_end(browser, stream):
    _, show = stream(ROOM, meeting(ROOM, 12.5))
    assert texts(browser, "h1") == ["s2 and s3 are speaking"]
    show(Merge(13, "s3", "s1"), health(ROOM, 13, n02=("absent", "no answer")))
    assert texts(browser, "h1, #phase") == [
        "s1 and s2 are speaking",
        "Listening, 1 node in trouble",
    ]
    assert texts(browser, "#health .status")[:3] == ["listening", "absent", "listening"]
    assert texts(browser, "#health tr:not([hidden]) .reason") == ["no answer"]
    assert browser.ask('return all(".wide .source, .wide .trouble").length') == 4
    levels = browser.ask('return all(".meter div div").map((bar) => parseFloat(bar.style.width))')
    assert levels[:2] == pytest.approx([100 * (32 + 14 * math.sin(13)) / 70, 0], abs=0.1)
    show(Stop(14))
    browser.wait('one("h1").textContent === "The stream has stopped"')
    assert texts(browser, ".sounding") == []


def test_a_lost_connection_is_shown_and_made_again(browser, stream):
    _, show = stream(ROOM, meeting(ROOM, 1))
    browser.ask("""
        const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function () { WebSocket.prototype.send = send; this.close(); };
        while (one("h1").textContent !== "Connection lost") await frame();""")
    show(*frames(1, 3, Sounding("s2")))
    assert texts(browser, "h1") == ["s2 is speaking"]


def test_users_text_stays_text(browser, stream):
    network = oval_network(ids=[MARKUP])
    stream(network, [health(network, **{MARKUP: ("slow", MARKUP)}), Note(0, MARKUP)], width=360)
    assert texts(browser, "bdi").count(MARKUP) == 3
    assert browser.ask("return [document.title, document.images.length]") == ["dalas live", 0]
    assert browser.ask('return one("html").scrollWidth <= one("html").clientWidth')


@pytest.fixture
def other_site(tmp_path):
    (tmp_path / "index.html").write_text("<body>Another site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_site_cannot_read_it_even_with_the_secret(browser, stream, other_site):
    url, _ = stream(ROOM, meeting(ROOM, 1))
    reading = f"""
        const line = new WebSocket("{url.replace("http", "ws")}board");
        const tries = [
          new Promise((onmessage, onerror) => Object.assign(line, {{ onmessage, onerror }})),
          ...["cors", "no-cors"].map((mode) => fetch("{url}", {{ mode }})),
        ];
        return (await Promise.allSettled(tries)).map((each) => each.status);"""
    assert browser.ask(reading) == ["fulfilled"] * 3  # The page itself can.
    browser.open(other_site)
    assert browser.ask(reading) == ["rejected"] * 3
    browser.ask(f"""
        const inner = Object.assign(document.createElement("iframe"), {{ src: "{url}" }});
        await new Promise((end) => {{ inner.onload = end; document.body.append(inner); }});""")
    (inner,) = browser.call("Page.getFrameTree")["frameTree"]["childFrames"]
    assert inner["frame"]["unreachableUrl"] == url
