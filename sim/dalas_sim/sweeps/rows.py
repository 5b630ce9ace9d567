"""A sweep's rows as text, and as CSV files."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Row = Mapping[str, Any]


def as_text(value: Any) -> str:
    """An axis value, as the spec spells it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    table = io.StringIO()
    lines: list[Iterable[Any]] = [
        *(row.keys() for row in rows[:1]),
        *(row.values() for row in rows),
    ]
    csv.writer(table).writerows(map(_cell, line) for line in lines)
    text = table.getvalue()
    # Excel needs the mark to read UTF-8; other readers are spared it where it makes no difference.
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return as_text(value)
