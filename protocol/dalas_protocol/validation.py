"""Turns tables that users typed into typed structs, or into an error that names the cause."""

from __future__ import annotations

import difflib
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dalas_dsp.errors import InputError

T = TypeVar("T", bound=msgspec.Struct)

_MAX_DEPTH = 32
_TOO_DEEP = f"its lists or tables are nested more than {_MAX_DEPTH} deep"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else ""
        # Escaped, so that a curly quote or a no-break space shows.
        raise InputError(f"{path}: is not valid TOML: {error}: {line[:80]!a}") from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except ValueError:  # Python's limit on the digits of an integer
        raise InputError(f"{path}: holds a number that is too long") from None
    if _deeper_than(table, _MAX_DEPTH):
        raise InputError(f"{path}: {_TOO_DEEP}")
    return table


def _deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    entries = value.values() if isinstance(value, dict) else value
    return not levels or any(_deeper_than(entry, levels - 1) for entry in entries)


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` is unknown, and what may have been meant."""
    names = list(known)
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"known: {', '.join(names)}"
    return f"unknown {what} {name!r}; {hint}"


def checked(table: Mapping[str, Any], kind: type[T], where: str) -> T:
    """`table` as a `kind`. Numbers may be given as text, as they are on a command line."""
    plain = {key: _plain(value) for key, value in table.items()}
    for key, value in plain.items():
        if key not in kind.__struct_fields__:
            raise InputError(f"{where}: {unknown('key', key, kind.__struct_fields__)}")
        if not _finite(value):
            raise InputError(f"{where}: {key} = {value!r}: numbers must be finite")
    try:
        return msgspec.convert(plain, kind, strict=False)
    except msgspec.ValidationError as error:
        rule, _, place = str(error).partition(" - at `$.")
        key = re.split(r"[\[.`]", place)[0]
        if key in plain and (numeric := _numeric(plain[key])) != plain[key]:
            return checked(plain | {key: numeric}, kind, where)
        subject = f"{key} = {plain[key]!r}: " if key in plain else ""
        raise InputError(f"{where}: {subject}{_reworded(rule, kind, key)}") from None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _numeric(value: Any) -> Any:
    """Reads the numbers that people type and JSON forbids, such as .1, 1. and +2."""
    if isinstance(value, list):
        return [_numeric(entry) for entry in value]
    if isinstance(value, dict):
        return {key: _numeric(entry) for key, entry in value.items()}
    if isinstance(value, str) and re.fullmatch(r"\s*[+-]?(\d+\.?\d*|\.\d+)\s*", value):
        return float(value) if "." in value else int(value)
    return value


def _finite(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_finite, value))
    return not isinstance(value, float) or math.isfinite(value)


def _reworded(rule: str, kind: type[msgspec.Struct], key: str) -> str:
    if rule.startswith("Invalid enum value"):
        field = msgspec.json.schema_components([kind])[1][kind.__name__]["properties"][key]
        if choices := field.get("enum"):
            return f"must be one of {', '.join(map(str, choices))}"
    rule = rule.replace("Object missing required field", "missing key").replace("`", "")
    return rule[0].lower() + rule[1:]
