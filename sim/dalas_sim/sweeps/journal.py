"""The record of finished trials, from which a stopped sweep resumes."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from dalas_dsp.errors import InputError
from dalas_dsp.folders import new_folder
from dalas_dsp.outputs import JOURNAL
from dalas_sim.sweeps.trials import Outcome
from dalas_sim.sweeps.versions import COLUMN, FIRST_RELEASE

NAME = "journal.jsonl"
FORMAT = 2
SABINE_FORMAT = 1  # The same lines, of a sweep in which `t60` is Sabine's.


class Journal:
    """A line with the format number, then a line per scene. Without a folder, it keeps nothing."""

    def __init__(self, folder: Path | None, keys: Collection[str], *, force: bool = False) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._path = None if folder is None else folder / NAME
        if self._path is None:
            return
        if force or not self._path.is_file():
            with new_folder(self._path.parent, JOURNAL, force=force) as staged:
                (staged / NAME).write_text(json.dumps({"format": FORMAT}), encoding="utf-8")
        self.outcomes = _succeeded(self._path)
        if foreign := self.outcomes.keys() - keys:
            raise InputError(
                f"{folder}: holds {len(foreign)} results that this sweep does not, since its "
                "options, input files or methods differ; name a new folder, or start "
                "again with --force"
            )

    def add(self, outcomes: Mapping[str, Outcome]) -> None:
        self.outcomes.update(outcomes)
        if self._path is not None:
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(outcomes))  # A torn line cannot spoil the next.


def stored_format(folder: Path) -> int | None:
    """Of the folder's journal; None if it has none."""
    if not (path := folder / NAME).is_file():
        return None
    header = next(_entries(path), None)
    version = header.get("format") if isinstance(header, dict) else None
    if version not in (SABINE_FORMAT, FORMAT):
        raise InputError(f"{path}: has format {version}; this release reads up to format {FORMAT}")
    return int(version)


def _entries(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        for line in file:
            with suppress(ValueError):  # Cut short by a crash.
                yield json.loads(line)


def _succeeded(path: Path) -> dict[str, Outcome]:
    """Failed trials are left out, and so are tried again."""
    outcomes = (item for entry in islice(_entries(path), 1, None) for item in entry.items())
    return {key: {COLUMN: FIRST_RELEASE} | own for key, own in outcomes if own["status"] == "ok"}
