"""Which code made a row. A sweep may be resumed by another, whose figures are not comparable."""

from __future__ import annotations

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

COLUMN = "dalas_version"
FIRST_RELEASE = "0.1.0"  # Its journals do not say who wrote them.

_PACKAGES = ("dalas_coordinator", "dalas_dsp", "dalas_node", "dalas_protocol", "dalas_sim")


@cache
def code_version() -> str:
    """The release, and a digest of the source, which changes between releases too."""
    digest = hashlib.sha256()
    for spec in filter(None, map(find_spec, _PACKAGES)):
        for folder in spec.submodule_search_locations or ():
            for path in sorted(Path(folder).rglob("*.py")):
                digest.update(path.read_bytes())
    return f"{version('dalas-wasn')}+{digest.hexdigest()[:8]}"
