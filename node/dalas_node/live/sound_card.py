"""A sound card as a node's `Capture`, through PortAudio."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalas_dsp.errors import InputError
from dalas_dsp.signals import check_picked
from dalas_node.live.capture import Block, Capture
from dalas_protocol.boards import BOARDS, MAX_MICS
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.network import NodeSpec

RATES_HZ = (RATE_HZ, 48_000, 44_100, 32_000, 96_000, 192_000, 8000)  # The best first.
ANY_WIDTH = 32  # A sound server or a plug-in claims this many channels or more, whatever it has.
NOT_LISTED = "a card is hidden while it is in use, and from users who may not open it"
_BUFFER_S = 0.1  # The card waits this long for the interpreter, and hands over a quarter at a time.
_QUEUED_BLOCKS = 256  # Several seconds.
_STALL_S = 3.0
_CLOSE_S = 0.5
_SLOT = re.compile(r" \(hw:\d+,\d+\)$")  # ALSA numbers the cards as they are plugged in.

_open: set[_Stream] = set()


class Card(NamedTuple):
    number: int  # PortAudio's.
    name: str
    channels: int


def input_cards() -> list[Card]:
    """The cards that can record now."""
    portaudio = _portaudio()
    if any(stream.closing for stream in list(_open)):
        raise InputError("a sound card has stalled, and its driver does not answer")
    if not _open:  # PortAudio looks for cards only as it starts, and a restart ends every stream.
        portaudio._terminate()
        portaudio._initialize()
    found = [each for each in portaudio.query_devices() if each["max_input_channels"]]
    # Windows offers each card through several interfaces. The first is PortAudio's choice.
    interface = {each["name"]: each["hostapi"] for each in reversed(found)}
    return [
        Card(each["index"], each["name"].strip(), each["max_input_channels"])
        for each in found
        if each["hostapi"] == interface[each["name"]]
    ]


def lasting_name(card: Card, cards: Sequence[Card]) -> str:
    """Its name without the number of its slot, unless that alone tells it from another."""
    short = _SLOT.sub("", card.name)
    return short if _called(short, cards) == [card] else card.name


def rates_hz(card: Card, width: int) -> Iterator[int]:
    """Those at which it records `width` channels, the best first."""
    portaudio = _portaudio()
    for rate_hz in RATES_HZ:
        try:
            portaudio.check_input_settings(card.number, width, "float32", samplerate=rate_hz)
        except portaudio.PortAudioError:
            continue
        yield rate_hz


def check_card(spec: NodeSpec) -> None:
    """Refuses a card that is absent or lacks the node's channels. It records nothing."""
    try:
        _chosen(spec)
    except InputError as error:
        raise InputError(f"node {spec.id!r}: {error}") from None


def open_card(spec: NodeSpec) -> Capture:
    """Starts to record. The card is sought anew, so one that was plugged in again is found."""
    return _Stream(*_chosen(spec))


class _Stream:
    def __init__(self, card: Card, width: int, picked: list[int], rate_hz: int) -> None:
        self.rate_hz, self.channels = rate_hz, len(picked)
        self._name, self._width, self._picked = card.name, width, picked
        self._queue: deque[tuple[int, bytes, float, bool]] = deque(maxlen=_QUEUED_BLOCKS)
        self._numbers, self._expected = itertools.count(), 0
        self._waiting_since_s, self.closing = math.inf, False
        portaudio = _portaudio()
        try:
            with contextlib.ExitStack() as on_failure:
                self._stream = portaudio.RawInputStream(
                    rate_hz, 0, card.number, width, "float32", _BUFFER_S, callback=self._heard
                )
                on_failure.callback(self._stream.close)
                self._stream.start()
                on_failure.pop_all()
        except portaudio.PortAudioError as error:
            raise InputError(f"sound card {card.name!r} cannot record: {error}") from None
        _open.add(self)

    def _heard(self, data: Any, _count: int, _times: Any, status: Any) -> None:
        """In PortAudio's thread. Its own timestamps are zero or wrong with many drivers."""
        self._queue.append(
            (next(self._numbers), bytes(data), time.monotonic(), status.input_overflow)
        )

    def take(self, now_s: float) -> list[Block]:
        blocks = []
        while self._queue:
            number, data, end_s, overflow = self._queue.popleft()
            samples = np.frombuffer(data, np.float32).reshape(-1, self._width).T[self._picked]
            blocks.append(Block(samples, end_s, overflow or number != self._expected))
            self._expected = number + 1
        # Counted from the first call that found nothing, so a pause of this process is no stall.
        self._waiting_since_s = math.inf if blocks else min(self._waiting_since_s, now_s)
        if not blocks and not self._stream.active:
            raise InputError(f"sound card {self._name!r} is gone")
        if now_s - self._waiting_since_s > _STALL_S:
            raise InputError(f"sound card {self._name!r} has given no sound for {_STALL_S:g} s")
        return blocks

    def close(self) -> None:
        """A driver that has stalled may not let go, and must not hold up the node."""
        self.closing = True
        closer = threading.Thread(target=self._release, name="sound card", daemon=True)
        closer.start()
        closer.join(_CLOSE_S)

    def _release(self) -> None:
        self._stream.close()
        _open.discard(self)


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise InputError(
            f"sound cards need PortAudio ({error}); on Debian, Ubuntu and Raspberry Pi OS, "
            "run `sudo apt install libportaudio2`"
        ) from None
    return sounddevice


def _chosen(spec: NodeSpec) -> tuple[Card, int, list[int], int]:
    """The card, how many channels to record, which are the microphones (from 0), and the rate."""
    assert spec.device
    cards = input_cards()
    if not (called := _called(spec.device, cards)):
        names = ", ".join(repr(lasting_name(card, cards)) for card in cards) or "none"
        raise InputError(f"no sound card is called {spec.device!r}; found {names} ({NOT_LISTED})")
    if len(called) > 1:
        names = ", ".join(repr(lasting_name(card, cards)) for card in called)
        raise InputError(f"device = {spec.device!r} fits {len(called)} sound cards: {names}")
    width, picked = _channels(spec, card := called[0])
    if (rate_hz := next(rates_hz(card, width), None)) is None:
        raise InputError(
            f"sound card {card.name!r} is in use, or records {width} channel(s) at none of "
            f"{', '.join(map(str, sorted(RATES_HZ)))} Hz"
        )
    return card, width, picked, rate_hz


def _called(name: str, cards: Sequence[Card]) -> list[Card]:
    """Those with this name, or else with these whole words in theirs. Case does not count."""

    def plain(text: str) -> str:
        return " ".join(text.casefold().split())

    wanted = plain(name)
    words = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)")
    exact = [card for card in cards if wanted in map(plain, (card.name, _SLOT.sub("", card.name)))]
    return exact or [card for card in cards if words.search(plain(card.name))]


def _channels(spec: NodeSpec, card: Card) -> tuple[int, list[int]]:
    """A card is recorded whole, as drivers mix the channels down when asked for fewer."""
    name, width = f"sound card {card.name!r}", card.channels
    board = BOARDS[spec.shape].channels if isinstance(spec.shape, str) else {}
    count = len(spec.shape_m or ()) or width
    if width >= ANY_WIDTH:  # Layouts have an even number of channels.
        last = max(spec.channels or board or [count])
        width = min(last + last % 2, width)
    if spec.channels:
        numbers = spec.channels
    elif board and width not in board:
        raise InputError(
            f"{name}: has {width} channel(s), but a {spec.shape} with its raw firmware records "
            + " or ".join(map(str, board))
            + "; pick the microphones with channels = [...]" * (width > count)
        )
    elif count > width:
        raise InputError(f"{name}: has {width} channel(s), and the node has {count} microphones")
    elif count > MAX_MICS:
        raise InputError(f"{name}: pick at most {MAX_MICS} microphones, as in channels = [1, 2]")
    else:
        numbers = board.get(width, tuple(range(1, count + 1)))
    return width, check_picked(name, [number - 1 for number in numbers], width)
