"""A node's own recording of each stream, which its owner may ask for. It never leaves the node."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.growing import GrowingWav
from dalas_dsp.signals import spans
from dalas_node.live.tape import Tape
from dalas_protocol.keys import party_name
from dalas_protocol.network import NodeSpec, Parts

_PART_VALUES = 1 << 29  # A gigabyte. A WAV file holds no more than four.
_STEP_S = 1.0  # So much is written at a time, and at most about so much is lost to a power cut.
_WAITING_VALUES = 1 << 25  # At most so many wait for the disk: 128 MB, or minutes of sound.
_PAD_S = 60  # A gap is filled so much at a time.


def check_keeping(specs: Iterable[NodeSpec], folder: Path) -> None:
    """Make the folder, for its owner alone, and refuse now what would fail once a stream starts."""
    if not any(spec.device for spec in specs):
        raise InputError("--keep is for sound cards, and no node on this machine has a `device`")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: cannot keep recordings there: {error.strerror}") from None


def take_name(node_id: str, stream_id: bytes) -> str:
    """A stream's id starts with the time at which it began."""
    began = time.gmtime(int.from_bytes(stream_id[:4]))
    return (
        f"{party_name(node_id)}_{time.strftime('%Y-%m-%dT%H%M%SZ', began)}_{stream_id[4:8].hex()}"
    )


def as_kept(spec: NodeSpec, folder: Path | None) -> NodeSpec | None:
    """A node with the last stream that it kept in place of its sound card, if there is one."""
    pattern = f"{party_name(spec.id)}_????-??-??T*Z_*_???.wav"
    if not (paths := sorted(folder.glob(pattern)) if folder else []):
        return None
    last = max(paths, key=lambda path: path.stat().st_mtime_ns).name.rpartition("_")[0]
    parts = Parts(path for path in paths if path.name.startswith(last))
    # The files hold only the microphones, which a board's map of channels must not pick again.
    channels = tuple(range(1, len(spec.shape_m or ()) + 1)) or None
    return replace(spec, audio=parts, channels=channels, device=None)


class Keeper:
    """Copies a tape to disk from sample `start` on, in a thread, so a slow disk delays no beat.

    After any `trouble` it writes no more, so that the times in the recording are all right.
    """

    def __init__(self, folder: Path, name: str, tape: Tape, start: int) -> None:
        self._folder, self._name, self._tape, self._next = folder, name, tape, start
        self._writer = ThreadPoolExecutor(1)
        self._file: GrowingWav | None = None
        self._taken = self._written = 0  # Values. Each is counted by one thread.
        self._failed = False
        self.trouble = ""

    def follow(self, least_s: float = _STEP_S) -> None:
        """The sound is taken off the tape at once, as the tape does not wait for the disk."""
        tape = self._tape
        if self.trouble or tape.length - self._next <= least_s * tape.rate_hz:
            return
        if self._taken - self._written > _WAITING_VALUES:
            self.trouble = "cannot keep its recording: the disk is too slow"
            return
        first = max(self._next, tape.oldest)  # Only a gap can be older than the tape.
        samples = tape.read(first, tape.length)
        self._writer.submit(self._write, first - self._next, samples)
        self._next, self._taken = tape.length, self._taken + samples.size

    def close(self) -> None:
        self.follow(0)
        self._writer.shutdown()
        if self._file:
            with self._noting_failure():
                self._file.close()

    def _write(self, silence: int, samples: Floats) -> None:
        """The samples follow so many of silence."""
        if self._failed:
            return
        with self._noting_failure():
            for first, stop in spans(0, silence, _PAD_S * self._tape.rate_hz):
                part = self._part()
                part.pad(part.length + stop - first)
            self._part().append(samples)
        self._written += samples.size

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failed, self.trouble = True, f"cannot keep its recording: {error.strerror}"

    def _part(self) -> GrowingWav:
        tape = self._tape
        if self._file is None or self._file.length * tape.channels > _PART_VALUES:
            if self._file:
                self._file.close()
            number = len(list(self._folder.glob(f"{self._name}_*.wav"))) + 1
            path = self._folder / f"{self._name}_{number:03}.wav"
            self._file = GrowingWav(path, tape.rate_hz, tape.channels)
        return self._file
