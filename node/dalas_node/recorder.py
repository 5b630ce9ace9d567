"""A node's one recording, and what it remembers about it from round to round."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from dalas_dsp.audio_files import FileSignal, Tell, warn
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Chain, Signal, Stack, check_extent, check_picked
from dalas_node.health import examine
from dalas_node.live.keeping import as_kept
from dalas_protocol.boards import BOARDS, MAX_MICS
from dalas_protocol.geometry import Mics
from dalas_protocol.messages.membership import Status
from dalas_protocol.network import NodeSpec, Parts

if TYPE_CHECKING:
    from dalas_node.live.stream import Stream

MIN_RATE_HZ = 4000
MIN_DURATION_S = 0.1
_AS_PARTS = "if the files follow each other in time, list them as parts = [...]"

T = TypeVar("T")
_Picked = tuple[Signal, tuple[int, ...]]  # With its channels' numbers in the files.


def open_mics(spec: NodeSpec, *, tell: Tell = warn, head_s: float = math.inf) -> Signal:
    """A node's channels as recorded. The keywords are those of `FileSignal`."""
    return _opened(spec, tell, head_s)[0]


def check_audio(spec: NodeSpec, head_s: float = 1.0) -> Signal:
    """Refuses unusable audio without decoding it all. Gives at least its first `head_s`."""
    return open_mics(spec, tell=lambda _: None, head_s=head_s)


def source_stamp(spec: NodeSpec) -> Hashable:
    """Changes whenever one of a node's audio files does."""
    paths = spec.audio if isinstance(spec.audio, tuple) else ()
    stats = (path.stat() for path in paths if path.exists())
    return tuple((s.st_ino, s.st_ctime_ns, s.st_size) for s in stats)


def _opened(spec: NodeSpec, tell: Tell, head_s: float) -> _Picked:
    try:
        signal, numbers = _recorded(spec, tell, head_s)
        if signal.rate_hz < MIN_RATE_HZ or signal.duration_s < MIN_DURATION_S:
            raise InputError(
                f"{_name(spec.audio)}: lasts {signal.duration_s:.3g} s at {signal.rate_hz} Hz; "
                f"the least is {MIN_DURATION_S} s at {MIN_RATE_HZ} Hz"
            )
    except InputError as error:
        raise InputError(f"node {spec.id!r}: {error}") from None
    return signal, numbers


def _recorded(spec: NodeSpec, tell: Tell, head_s: float) -> _Picked:
    if spec.device is not None:
        raise InputError(
            f"has the sound card {spec.device!r} and no recording; listen with `dalas live`"
        )
    if spec.audio is None:
        raise InputError("has no audio")
    if isinstance(spec.audio, Signal):
        return _picked(spec.audio, spec, _name(spec.audio))
    groups = spec.audio.grouped() if isinstance(spec.audio, Parts) else [spec.audio]
    parts, numbers = zip(*(_part(paths, spec, tell, head_s) for paths in groups), strict=True)
    forms = [f"{part.channels} channel(s) at {part.rate_hz} Hz" for part in parts]
    for paths, form in zip(groups, forms, strict=True):
        if form != forms[0]:
            raise InputError(
                f"{_name(paths)}: has {form} and {_name(groups[0])} has {forms[0]}, "
                "so they are not parts of one take"
            )
    take = parts[0] if len(parts) == 1 else Chain(parts)
    check_extent(_name(spec.audio), take)
    return take, numbers[0]


def _part(paths: tuple[Path, ...], spec: NodeSpec, tell: Tell, head_s: float) -> _Picked:
    """The channels of files that lie side by side."""
    if len(paths) == 1 and spec.channels:
        picked = [number - 1 for number in spec.channels]
        return FileSignal(paths[0], picked, tell=tell, head_s=head_s), spec.channels
    files = [FileSignal(path, tell=tell, head_s=head_s) for path in paths]
    if len(files) == 1:
        return _picked(files[0], spec, _name(paths))
    signal, numbers = _picked(Stack(files), spec, _name(paths), f"; {_AS_PARTS}")
    owners = [file for file in files for _ in range(file.channels)]
    for file in files:
        if spec.channels and all(owners[number - 1] is not file for number in numbers):
            tell(f"{file.path.name} is not used, as no channel of it is picked; {_AS_PARTS}")
    return signal, numbers


def _picked(signal: Signal, spec: NodeSpec, name: str, hint: str = "") -> _Picked:
    width, count = signal.channels, len(spec.shape_m or ())
    board = BOARDS[spec.shape].channels if isinstance(spec.shape, str) else {}
    every = tuple(range(1, width + 1))
    numbers = spec.channels or board.get(width, every)
    if numbers != every or spec.channels:
        picked = check_picked(name, [number - 1 for number in numbers], width)
        return signal.mixed(np.eye(width)[picked]), numbers
    pick = f"pick the microphones, as in channels = {list(range(1, (count or 4) + 1))}"
    if board and width not in board:
        widths = " or ".join(map(str, board))
        problem = f"but a {spec.shape} with its raw firmware records {widths}"
        problem += f"; {pick}" * (width > count)
    elif width < count:
        problem = f"not {count}; list a file for each microphone"
    elif width > count > 0 and spec.shape is None:
        problem = f"not {count}; {pick}"
    elif width > MAX_MICS:
        problem = f"and a node has at most {MAX_MICS}; in a network file, {pick}"
    else:
        return signal, numbers
    raise InputError(f"{name}: has {width} channel(s), {problem}{hint}")


def _name(audio: tuple[Path, ...] | Signal | None) -> str:
    return " and ".join(map(str, audio)) if isinstance(audio, tuple) else "its audio"


class Recording:
    """The microphones in use at the working rate, corrected, on the recorder's own timeline."""

    def __init__(self, status: Status, signal: Signal) -> None:
        self.status, self.signal = status, signal
        self._memo: dict[Hashable, Any] = {}

    def remember(self, key: tuple[Hashable, ...], make: Callable[[], T]) -> T:
        """`make()`, kept for later epochs and rounds. One value is kept for each `key[0]`."""
        kept_key, value = self._memo.get(key[0], (None, None))
        if kept_key != key:
            self._memo.pop(key[0], None)
            del value  # Frees the old one before the new one is made.
            value = make()
            self._memo[key[0]] = key, value
        return value  # type: ignore[no-any-return]


class Recorder:
    """Reads only the audio that it was started with, and reads it anew when the files change.

    That of a node with a sound card is the last stream that it kept, in the folder `keep`.
    """

    recent: Callable[[tuple[float, float]], tuple[Recording, Stream]]  # Set by the stream machine.

    def __init__(self, spec: NodeSpec, keep: Path | None = None) -> None:
        self._spec, self.keep = spec, keep
        self._current: tuple[Hashable, Recording] | None = None

    def recording(self, shape_m: Mics | None, sound_speed: float) -> Recording:
        spec = (self._spec.device and as_kept(self._spec, self.keep)) or self._spec
        key = source_stamp(spec), shape_m, sound_speed
        if self._current is None or self._current[0] != key:
            notes: list[str] = []
            raw, numbers = _opened(spec, notes.append, math.inf)
            self._current = key, Recording(*examine(raw, shape_m, sound_speed, notes, numbers))
        return self._current[1]
