"""Keeps a stream's folder up to date: the voices first, and then the result that names them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.folder import LiveFolder
from dalas_coordinator.live.minutes import Minutes, folded
from dalas_coordinator.live.voices import Separation
from dalas_coordinator.results import Candidate, Result, Speaker, Unassigned
from dalas_coordinator.scene.findings import Locator
from dalas_coordinator.scene.turns import united
from dalas_coordinator.voice import Voice
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import RunError
from dalas_dsp.signals import Signal, spans
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.sharing import Share

_UNSETTLED_S = 0.5  # The end of a window lacks what follows it, and is left to the next.
_GAIN = 0.5  # A voice is as loud as it was a metre or two away. This leaves room for a shout.
_SEAM_SAMPLES = RATE_HZ // 20  # One window fades into the next over so many.
_BLOCK_SAMPLES = 1 << 20


class Scribe:
    def __init__(
        self, plan: Plan, folder: LiveFolder, separation: Separation, locator: Locator
    ) -> None:
        self._plan, self._folder, self._separation = plan, folder, separation
        self._locator, self._merged = locator, 0
        self._tails: dict[str, Floats] = {}  # What each voice was, just after the end of its file.

    def note_down(
        self, minutes: Minutes, shares: Mapping[str, Share], *, last: bool = False
    ) -> str:
        """`shares` are those of the nodes that are listening. Returns any note for the user."""
        for gone, kept in minutes.merges[self._merged :]:
            self._folder.merge(gone, kept)
        self._merged, start, note = len(minutes.merges), self._folder.length, ""
        stop = round((minutes.heard_s - _UNSETTLED_S * (not last)) * RATE_HZ)
        if self._plan.settings.separation != "none" and stop > start:
            try:
                first, voices = self._separation.voices(
                    minutes.records, shares, start, minutes.heard_s
                )
            except RunError as error:
                first, voices, note = start, {}, f"Some speech is missing from the voices: {error}."
            if first > start:
                note = "Some speech may be missing from the voices: separation fell too far behind."
            self._grow(voices, first, start, stop)
        self._folder.write(self._result(minutes, whole=False))
        return note

    def _grow(self, voices: Mapping[str, Floats], first: int, start: int, stop: int) -> None:
        """The voices begin at sample `first`, and the files end at `start`."""
        for speaker_id, voice in voices.items():
            voice *= _GAIN
            if start >= first and (tail := self._tails.get(speaker_id)) is not None:
                seam = voice[start - first :][: len(tail)]
                seam += np.linspace(1, 0, len(seam)) * (tail[: len(seam)] - seam)
        self._tails = {i: voice[stop - first :][:_SEAM_SAMPLES] for i, voice in voices.items()}
        self._folder.grow(voices, first, stop)

    def result(self, minutes: Minutes) -> Result:
        """Its voices are at full scale, and no longer depend on the folder.

        Whoever never got the proof that a round asks for is only a candidate, and their speech is
        nobody's.
        """
        result, shares = self._result(minutes, whole=True), minutes.proofs
        sure = [s for s in result.speakers if shares[s.id] >= 1]
        rest = sorted((s for s in result.speakers if shares[s.id] < 1), key=lambda s: -shares[s.id])
        return replace(
            result,
            speakers=tuple(replace(speaker, voice=_mixed([speaker])) for speaker in sure),
            candidates=tuple(Candidate(s.position, shares[s.id], s.azimuth_deg) for s in rest),
            unassigned=Unassigned(united(turn for s in rest for turn in s.turns_s), _mixed(rest)),
        )

    def _result(self, minutes: Minutes, *, whole: bool) -> Result:
        def voices(speaker_id: str) -> tuple[str, Signal | None]:
            return self._separation.homes.get(speaker_id, ""), self._folder.voice(speaker_id)

        minutes = replace(minutes, traffic=minutes.traffic + self._separation.traffic)
        return folded(minutes, self._plan, self._locator, voices, whole=whole)


def _mixed(speakers: Sequence[Speaker]) -> Voice | None:
    if not (signals := [speaker.voice for speaker in speakers if speaker.voice]):
        return None
    voice = Voice(signals[0].length)
    for signal, span in itertools.product(signals, spans(0, voice.length, _BLOCK_SAMPLES)):
        voice.add(span[0], signal.read(*span)[0])
    return voice
