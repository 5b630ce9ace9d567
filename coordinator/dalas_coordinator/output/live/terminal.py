"""A stream in a terminal. Threads do the writing, so output that blocks never holds it up."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live

from dalas_coordinator.live.events import Event, Frame, Health, Merge, Note, Start, Stop
from dalas_coordinator.output.live.board import Board
from dalas_coordinator.output.live.dashboard import Dashboard, clock, place_text
from dalas_protocol.network import Network

_REFRESHES_PER_S = 4
_FLUSH_S = 0.05
_MOST_WAITING_LINES = 10_000  # If nobody reads the output, the oldest are dropped.


@contextmanager
def terminal_view(network: Network, screen: Console) -> Iterator[Callable[[Event], None]]:
    """Gives a function that takes events. Where `screen` cannot draw it, this is `line_view`."""
    if not screen.is_interactive or screen.options.ascii_only:
        with line_view(network, screen) as show:
            yield show
        return
    dashboard = Dashboard(network)
    shared = screen.file is sys.stdout  # If not, what is printed to stdout must still go there.
    with Live(
        dashboard, console=screen, refresh_per_second=_REFRESHES_PER_S, redirect_stdout=shared
    ):
        yield dashboard.take


@contextmanager
def line_view(network: Network, screen: Console) -> Iterator[Callable[[Event], None]]:
    """Gives a function that takes events, and prints a line for each change."""
    board, done = Board(), threading.Event()
    waiting: deque[str] = deque(maxlen=_MOST_WAITING_LINES)

    def take(event: Event) -> None:
        nonlocal board
        before, board = board, board.after(event)
        for t_s, text in _changes(network, before, event, board):
            waiting.append(f"{clock(t_s):>7}  {text}")

    def write() -> None:
        finished = False
        while not finished:
            finished = done.wait(_FLUSH_S)
            while waiting:
                screen.out(waiting.popleft(), highlight=False)

    (writer := threading.Thread(target=write, name="live lines", daemon=True)).start()
    try:
        yield take
    finally:
        done.set()
        writer.join()


def _changes(
    network: Network, before: Board, event: Event, after: Board
) -> Iterator[tuple[float, str]]:
    if isinstance(event, Frame | Stop):
        spoke = {source.id for source in before.sources if source.sounding}
        for one in after.sources:
            if one.noise or one.sounding == (one.id in spoke):
                continue
            if one.sounding:
                place = place_text(one)
                yield before.t_s, f"{one.id} starts speaking{place and ' at '}{place}"
            else:
                yield one.heard_s, f"{one.id} stops speaking"
    match event:
        case Start():
            count = len(network.nodes)
            yield 0, f"listening with {count} node{'s' * (count != 1)}"
        case Merge():
            yield event.t_s, f"{event.id} turns out to be {event.into}"
        case Health():
            states = {node.id: node.state for node in before.nodes}
            for node in after.nodes:
                if node.state != states.get(node.id, "listening"):
                    reason = node.reason and f": {node.reason}"
                    yield event.t_s, f"node {node.id} is {node.state}{reason}"
        case Note():
            yield event.t_s, after.notes[-1].text
        case Stop():
            yield event.t_s, "stopped"
