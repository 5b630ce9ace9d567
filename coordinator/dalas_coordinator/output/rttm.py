"""RTTM, the usual file of who spoke when."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from dalas_coordinator.results import Turns
from dalas_dsp.errors import InputError
from dalas_protocol.settings import RECORDING_ID
from dalas_protocol.validation import read_text

_FIELDS = 10
_OTHER_LINE = re.compile(
    r";|#|(SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH"
    r"|FILLER|EDIT|IP|SU|CB|A/P)$",
    re.IGNORECASE,
)
_NUMBER_OR_NONE = re.compile(r"<?n/?a>?|nan|none|[-+.\d]+(e[-+]?\d+)?", re.IGNORECASE)


def rttm_label(name: str) -> str:
    """RTTM's fields hold no spaces. An accent is the same however it is coded."""
    return "_".join(unicodedata.normalize("NFC", name).split())


def write_rttm(turns: Mapping[str, Turns], path: Path, recording_id: str = RECORDING_ID) -> None:
    path.write_text(rttm_text(turns, recording_id), encoding="utf-8")


def rttm_text(turns: Mapping[str, Turns], recording_id: str) -> str:
    """Who spoke when, in order of time. The keys of `turns` are labels."""
    rows = sorted((start, stop, label) for label, own in turns.items() for start, stop in own)
    lines = (
        f"SPEAKER {recording_id} 1 {start:.3f} {stop - start:.3f} <NA> <NA> {label} <NA> <NA>\n"
        for start, stop, label in rows
    )
    return "".join(lines)


def read_rttm(path: Path, recording_id: str | None = None) -> dict[str, Turns]:
    """Each label's turns, in order. Of several recordings, `recording_id` must choose one."""
    recordings: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if (fields := line.split()) and not _OTHER_LINE.match(fields[0]):
            turn = _turn(fields, f"{path}: line {number}", line[:100])
            recordings.setdefault(fields[1], defaultdict(list))[rttm_label(fields[7])].append(turn)
    if len(recordings) > 1 and recording_id not in recordings:
        first, second, *_ = recordings
        raise InputError(
            f"{path}: has the turns of {len(recordings)} recordings, such as {first!r} and "
            f"{second!r}; keep only the lines of one"
            + ", or name it in the setting recording_id"
            * bool(recording_id)
        )
    turns = recordings.get(recording_id or "") or next(iter(recordings.values()), {})
    return {label: tuple(sorted(own)) for label, own in turns.items()}


def _turn(fields: list[str], where: str, line: str) -> tuple[float, float]:
    """A space within a field would push a word into the last two, which hold only numbers."""
    numbers = all(map(_NUMBER_OR_NONE.fullmatch, fields[8:]))
    if fields[0].upper() != "SPEAKER" or len(fields) > _FIELDS or not numbers:
        raise InputError(
            f"{where} must be SPEAKER and up to {_FIELDS - 1} more fields, with spaces between "
            f"them and none within a label or a recording's id: {line!r}"
        )
    try:
        start_s, length_s = float(fields[3]), float(fields[4])
    except (IndexError, ValueError):
        start_s = length_s = math.nan
    if not (0 <= start_s < math.inf and 0 <= length_s < math.inf) or len(fields) < 8:
        raise InputError(
            f"{where} must have a start and a duration in fields 4 and 5, as seconds such as "
            f"1.25, and a label in field 8: {line!r}"
        )
    return start_s, round(start_s + length_s, 6)
