"""Where the samples of a WAV, RF64, Wave64, AIFF, CAF or AU file end, whatever its header declares.

A writer fills in the size last. A crash leaves it stale or zero, a pipe leaves a placeholder, and
32 bits wrap round at 4 GiB. So a size is believed only if what follows it is not more audio.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

_WRAP = 1 << 32
_BLOCK_BYTES = 1 << 16
_MOST_CHUNKS = 1000
_PRINTABLE = re.compile(rb"[ -~]{4}")
_METADATA = re.compile(rb"LIST|[iI][dD]3|TAG|APET|bext|iXML|axml|cue |JUNK|_PMX|COMM|MARK|APPL")
_FINAL_METADATA = re.compile(rb"LIST|id3 |ID3 |bext|iXML|cue ")


@dataclass(frozen=True)
class _Layout:
    byte_order: Literal["little", "big"]
    first_chunk: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted_header_bytes: int = 0  # Wave64's sizes include the chunk's own header.
    audio_name: bytes = b"data"
    preamble_bytes: int = 0  # Of the audio's chunk, before the samples.


_LAYOUTS = {
    **dict.fromkeys([b"RIFF", b"RF64", b"BW64"], _Layout("little")),
    b"RIFX": _Layout("big"),
    b"riff": _Layout("little", 40, 16, 8, 8, counted_header_bytes=24),
    b"FORM": _Layout("big", audio_name=b"SSND", preamble_bytes=8),
    b"caff": _Layout("big", 8, 4, 8, 1, preamble_bytes=4),
}


@dataclass(frozen=True)
class Extent:
    """The bytes of a file that are samples."""

    start: int
    stop: int
    declared_stop: int
    byte_order: Literal["little", "big"]
    more_audio: bool  # Another recording follows, as `cat` leaves it.


def find_extent(file: BinaryIO) -> Extent | None:
    """None if the file is of another kind, or has no chunk of audio."""
    magic, end, wide_size = _read(file, 0, 4), file.seek(0, io.SEEK_END), None
    if magic == b".snd":  # AU has one header, and no chunks.
        start, size = (int.from_bytes(_read(file, place, 4), "big") for place in (4, 8))
        stop = _true_stop(file, _Layout("big"), start, start + size, end)
        return Extent(min(start, stop), stop, start + size, "big", more_audio=False)
    if (layout := _LAYOUTS.get(magic)) is None:
        return None
    for name, body, size in _chunks(file, layout, layout.first_chunk):
        if name == b"ds64":
            wide_size = int.from_bytes(_read(file, body + 8, 8), "little")
        if name == layout.audio_name:
            start = body + layout.preamble_bytes
            if name == b"SSND":
                start += int.from_bytes(_read(file, body, 4), "big")
            declared = max(body + (size if wide_size is None else wide_size), start)
            stop = _true_stop(file, layout, start, declared, end)
            following = _chunks(file, layout, stop + -stop % layout.alignment)
            more = any(later in (magic, layout.audio_name) for later, _, _ in following)
            return Extent(min(start, stop), stop, declared, layout.byte_order, more)
    return None


def _true_stop(file: BinaryIO, layout: _Layout, start: int, declared: int, end: int) -> int:
    for stop in reversed(range(declared, end + 1, _WRAP)):
        for after in {stop, stop + -stop % layout.alignment}:  # Some writers leave out the padding.
            if _METADATA.match(_read(file, after, 4)) or _ends_the_file(file, layout, after, end):
                return stop
    if start < declared < end and _only_zeros(file, declared, end):
        return declared
    tail_start = max(end - _BLOCK_BYTES, start)
    for match in _FINAL_METADATA.finditer(_read(file, tail_start, _BLOCK_BYTES)):
        if _ends_the_file(file, layout, tail_start + match.start(), end):
            return tail_start + match.start()
    return end


def _chunks(file: BinaryIO, layout: _Layout, position: int) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, where its body starts, and the body's declared size."""
    header_bytes, end = layout.name_bytes + layout.size_bytes, file.seek(0, io.SEEK_END)
    for _ in range(_MOST_CHUNKS):
        if position + header_bytes > end:
            return
        header, body = _read(file, position, header_bytes), position + header_bytes
        size = int.from_bytes(header[layout.name_bytes :], layout.byte_order)
        size = max(size - layout.counted_header_bytes, 0)
        yield header[:4], body, size
        position = body + size + -size % layout.alignment


def _ends_the_file(file: BinaryIO, layout: _Layout, position: int, end: int) -> bool:
    """Whether nothing but whole chunks lies between `position` and the end."""
    for name, body, size in _chunks(file, layout, position):
        if not _PRINTABLE.match(name):
            return False
        position = body + size
    return 0 <= end - position < layout.alignment


def _only_zeros(file: BinaryIO, start: int, stop: int) -> bool:
    blocks = (_read(file, first, _BLOCK_BYTES) for first in range(start, stop, _BLOCK_BYTES))
    return not any(block.strip(b"\0") for block in blocks)


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


class Window:
    """Some bytes of a file, as a file of their own."""

    def __init__(self, file: BinaryIO, start: int, stop: int) -> None:
        self._file, self._start, self._stop = file, start, stop
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = self._start, self._file.tell(), self._stop
        return self._file.seek(origins[whence] + offset) - self._start

    def tell(self) -> int:
        return self._file.tell() - self._start

    def read(self, count: int) -> bytes:
        return self._file.read(max(min(count, self._stop - self._file.tell()), 0))
