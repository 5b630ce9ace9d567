"""The names that users give to speakers."""

from __future__ import annotations

import re
import unicodedata

from dalas_coordinator.output.rttm import rttm_label
from dalas_dsp.errors import InputError

MAX_NAME_CHARACTERS = 100
SPEAKER_ID = re.compile(r"s[0-9]+")
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji need these invisible characters.


def name_key(name: str) -> str:
    """Names that differ only in case, spaces or the coding of accents are one name."""
    return rttm_label(name).casefold()


def checked_name(text: str | None) -> str | None:
    name = " ".join(unicodedata.normalize("NFC", text or "").split())
    hidden = (unicodedata.category(c) in ("Cc", "Cf", "Cs") and c not in _JOINERS for c in name)
    if len(name) > MAX_NAME_CHARACTERS or any(hidden):
        raise InputError(
            f"the name {name[:200]!r} must be at most {MAX_NAME_CHARACTERS} printable characters"
        )
    if SPEAKER_ID.fullmatch(name_key(name)) or name_key(name) == "<na>":
        raise InputError(f"{name!r} cannot be a name: it would be taken for an id, or for none")
    return name or None
