"""Tracks as a table for a terminal."""

from __future__ import annotations

from rich.console import Group, RenderableType
from rich.text import Text

from dalas_coordinator.output.tables import table
from dalas_coordinator.tracking.results import Tracks


def tracks_table(result: Tracks) -> RenderableType:
    count = len(result.tracks)
    title = Text(f"{count} track{'s' * (count != 1)}", "bold")
    rows = [
        [
            track.id + " (ambiguous)" * track.ambiguous,
            *("{:.1f} s at ({:.2f}, {:.2f})".format(*row) for row in track.path[[0, -1]]),
            str(len(track.turns_s)),
            f"{track.speech_s:.1f}",
        ]
        for track in result.tracks
    ]
    headings = ["track", ">first", ">last", ">turns", ">speech s"]
    return Group(title, table(headings, rows)) if rows else title
