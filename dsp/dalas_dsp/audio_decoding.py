"""Compressed audio and video files, which FFmpeg decodes once into a temporary file.

Their headers may give no length or a wrong one, and a decoder that seeks gives other samples than
one that started at the beginning. One pass from start to end gives the true length, and makes
every later read exact and cheap.
"""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError, RunError
from dalas_dsp.signals import MAX_DURATION_S, Signal, check_picked

_BLOCK_SAMPLES = 1 << 15
_IN_MEMORY_BYTES = 1 << 20
_SAMPLE_BYTES = 4
_JITTER_S = 0.1  # Browsers stamp packets by the wall clock. A longer jump is audio that was lost.
_VORBIS_ORDER = ("FL", "FC", "FR", "SL", "SR", "BL", "BR", "BC", "LFE")
_NO_INDEX = "its index is missing or damaged; was the recording or the copy cut short?"
_OPTIONS = {
    "protocol_whitelist": "none",  # A playlist must not open other files, or the network.
    "ignore_length": "1",  # A WAV file comes here if its declared size is of no use.
}
# Before version 19, PyAV refuses a file whose tags are not UTF-8, unless it is told not to.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class Decoded(Signal):
    """The first audio stream, up to `head_s`. What is lost or left out is passed to `tell`."""

    def __init__(
        self,
        path: Path,
        picked: Sequence[int] | None,
        head_s: float,
        tell: Callable[[str], None],
    ) -> None:
        self._path, self._tell, self._lock = path, tell, threading.Lock()
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=_spool_folder())  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self.rate_hz, self.length = 0, 0
        self._losses: list[tuple[float, float]] = []  # When, and for how long, in seconds.
        try:
            with (
                path.open("rb") as file,
                av.open(file, "r", options=_OPTIONS, **_ANY_TAGS) as container,
            ):
                self._decode(container, picked, min(head_s, MAX_DURATION_S + 1))
        except av.FFmpegError as error:
            with path.open("rb") as file:
                cause = _NO_INDEX if file.read(8).endswith(b"ftyp") else error.strerror
            raise InputError(f"{path}: cannot be read as audio: {cause}") from None
        if self._losses:
            lost_s = sum(duration_s for _, duration_s in self._losses)
            tell(
                f"is damaged or has gaps in {len(self._losses)} place(s), from "
                f"{self._losses[0][0]:.1f} s on; silence stands for {lost_s:.2f} s"
            )

    def stored(self, start: int, stop: int) -> Floats:
        samples = np.zeros((stop - start, self.channels), np.float32)
        with self._lock:
            self._spool.seek(start * self.channels * _SAMPLE_BYTES)
            self._spool.readinto(samples.data)
        return np.ascontiguousarray(samples.T)

    def _decode(
        self, container: InputContainer, picked: Sequence[int] | None, end_s: float
    ) -> None:
        streams = container.streams.audio
        stream = next((each for each in streams if each.codec_context), None)
        if stream is None:
            raise InputError(f"{self._path}: cannot be read as audio: it has no known audio stream")
        if len(streams) > 1:
            number = streams.index(stream) + 1
            self._tell(f"has {len(streams)} audio streams, and only number {number} is used")
        converter, layout, form = None, None, None
        columns: list[int] = []
        for frame, lost_s in _frames(container, stream):
            if lost_s is not None or (frame and _form(frame) != form):
                self._append(converter.resample(None) if converter else [], columns)
                converter = None
            if lost_s is not None:
                self._losses.append((self.duration_s if self.length else 0.0, lost_s))
                self.length += round(lost_s * (self.rate_hz or stream.codec_context.rate))
            if frame is None:
                break
            if layout is None:
                layout, self.rate_hz = frame.layout, frame.rate
                order = _stored_order(layout, container.format.name)
                columns = [order[c] for c in check_picked(str(self._path), picked, len(order))]
                self.channels = len(columns)
            if converter is None:
                if form and form[0] != frame.layout.nb_channels:
                    count = frame.layout.nb_channels
                    self._tell(f"changes to {count} channel(s) at {self.duration_s:.1f} s")
                form = _form(frame)
                converter = av.AudioResampler("flt", layout, self.rate_hz, _BLOCK_SAMPLES)
            frame.pts = None
            self._append(converter.resample(frame), columns)
            if self.duration_s >= end_s:
                return
        if layout is None:
            raise InputError(f"{self._path}: holds no samples that can be decoded")
        self._append(converter.resample(None) if converter else [], columns)

    def _append(self, frames: list[av.AudioFrame], columns: list[int]) -> None:
        for frame in frames:
            samples = frame.to_ndarray().reshape(frame.samples, -1).take(columns, axis=1)
            try:
                self._spool.seek(self.length * self.channels * _SAMPLE_BYTES)
                self._spool.write(samples.data)
                self._spool.flush()
            except OSError as error:
                raise RunError(
                    f"{self._path}: cannot be decoded into {_spool_folder()}: {error.strerror}; "
                    "set TMPDIR to a folder with room"
                ) from None
            self.length += frame.samples


def _frames(
    container: InputContainer, stream: av.AudioStream
) -> Iterator[tuple[av.AudioFrame | None, float | None]]:
    """Each frame, and the seconds lost before it, if any. No frame stands for a damaged end."""
    decoder, due_s, broken = _decoder(stream), None, False
    try:
        for packet in container.demux(stream):
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                broken = True
                continue
            for frame in frames:
                time_s = frame.time
                late_s = 0.0 if time_s is None or due_s is None else max(time_s - due_s, 0.0)
                due_s = None if time_s is None else time_s + frame.samples / frame.rate
                yield frame, late_s if broken or late_s > _JITTER_S else None
                broken = False
    except av.FFmpegError:
        broken = True
    if broken:
        yield None, 0.0


def _decoder(stream: av.AudioStream) -> av.AudioCodecContext:
    """FFmpeg's own Opus decoder starts speech 0.5 ms early. The reference decoder does not."""
    if (declared := stream.codec_context).name != "opus":
        return declared
    decoder = av.CodecContext.create("libopus", "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.extradata, decoder.layout = declared.extradata, declared.layout
    decoder.options = {"request_sample_fmt": "flt"}
    return decoder


def _form(frame: av.AudioFrame) -> tuple[int, str, str, int]:
    return frame.layout.nb_channels, frame.layout.name, frame.format.name, frame.rate


def _stored_order(layout: av.AudioLayout, container: str) -> list[int]:
    """FFmpeg sorts an Ogg file's channels by loudspeaker. Users count them as they are stored."""
    names = [channel.name for channel in layout.channels]
    if container == "ogg" and set(names) <= set(_VORBIS_ORDER):
        return [names.index(name) for name in _VORBIS_ORDER if name in names]
    return list(range(layout.nb_channels))


def _spool_folder() -> str:
    """/tmp is often held in memory; /var/tmp is the place for large files."""
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if on_disk else tempfile.gettempdir()
