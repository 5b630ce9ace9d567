"""What tracking returns, and its files."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dalas_coordinator.output.result_files import FORMAT, outcome_json, write_json, write_rttm
from dalas_coordinator.results import Outcome, Turns
from dalas_dsp.arrays import Floats


@dataclass(frozen=True)
class Track:
    """One person. `path` has rows of t, x, y, z, in seconds and metres, while they speak."""

    id: str
    path: Floats = field(repr=False)
    turns_s: Turns = field(repr=False)
    ambiguous: bool = False

    @property
    def speech_s(self) -> float:
        return sum(stop - start for start, stop in self.turns_s)


@dataclass(frozen=True, kw_only=True)
class Tracks(Outcome):
    """The tracks are in the order in which people first speak."""

    tracks: tuple[Track, ...]


def tracks_json(result: Tracks) -> dict[str, Any]:
    tracks = [
        {
            "id": track.id,
            "speech_s": round(track.speech_s, 3),
            "ambiguous": track.ambiguous,
            "path": track.path.round(3).tolist(),
        }
        for track in result.tracks
    ]
    return {"format": FORMAT, "tracks": tracks, **outcome_json(result)}


def write_tracks(result: Tracks, folder: Path) -> None:
    write_json(tracks_json(result), folder / "tracks.json")
    turns = {track.id: track.turns_s for track in result.tracks}
    write_rttm(turns, folder / "speakers.rttm", result.settings.recording_id)
