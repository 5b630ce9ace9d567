"""The result folder of a stream while it listens. It opens at any moment, and after a power cut."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from dalas_coordinator.output.result_files import result_json, write_arrays
from dalas_coordinator.output.rttm import rttm_text
from dalas_coordinator.results import Result
from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import FileSignal
from dalas_dsp.growing import GrowingWav
from dalas_dsp.signals import Signal
from dalas_protocol.clock import RATE_HZ

_DRAFT = ".draft.dalas"


class LiveFolder:
    """`names` are the files that it has written. Every voice has `length` samples."""

    def __init__(self, path: Path) -> None:
        self.path, self.length = path, 0
        self._wavs: dict[str, GrowingWav] = {}
        self._listed: Collection[str] = ()
        self._merged: list[str] = []

    @property
    def names(self) -> list[str]:
        return ["result.json", "speakers.rttm", "arrays.npz", *(f"{i}.wav" for i in self._wavs)]

    def voice(self, speaker_id: str) -> Signal | None:
        return FileSignal(wav.path, [0]) if (wav := self._wavs.get(speaker_id)) else None

    def grow(self, voices: Mapping[str, Floats], first: int, stop: int) -> None:
        """Bring every voice up to sample `stop`, with these (sample,), which begin at `first`."""
        for speaker_id, voice in voices.items():
            start = max(self._wav(speaker_id).length, first)
            self._wav(speaker_id).append(voice[None, start - first : stop - first], start)
        for speaker_id in self._wavs.keys() - voices.keys():
            self._wavs[speaker_id].pad(stop)
        self.length = stop

    def merge(self, gone: str, kept: str) -> None:
        """The one voice is added to the other. Its file goes when no result names it any more."""
        if gone in self._wavs:
            self._wav(kept).pad(self.length)
            self._wav(kept).mix_in(self._wavs[gone])
            self._merged.append(gone)

    def write(self, result: Result) -> None:
        """At no moment do the turns name someone whom result.json does not."""
        turns = {speaker.id: speaker.turns_s for speaker in result.speakers}
        recording_id, gone = result.settings.recording_id, set(self._listed) - turns.keys()
        if gone:
            known = {i: own for i, own in turns.items() if i in self._listed}
            self._put("speakers.rttm", rttm_text(known, recording_id).encode())
        write_arrays(result, arrays := io.BytesIO())
        self._put("arrays.npz", arrays.getvalue())
        self._put(
            "result.json", msgspec.json.format(msgspec.json.encode(result_json(result)), indent=1)
        )
        self._put("speakers.rttm", rttm_text(turns, recording_id).encode())
        self._listed = turns.keys()
        while self._merged:
            (wav := self._wavs.pop(self._merged.pop())).close()
            wav.path.unlink()

    def close(self) -> None:
        for wav in self._wavs.values():
            wav.close()

    def _wav(self, speaker_id: str) -> GrowingWav:
        if speaker_id not in self._wavs:
            self._wavs[speaker_id] = GrowingWav(self.path / f"{speaker_id}.wav", RATE_HZ, 1)
        return self._wavs[speaker_id]

    def _put(self, name: str, content: bytes) -> None:
        with (draft := self.path / _DRAFT).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / name)
