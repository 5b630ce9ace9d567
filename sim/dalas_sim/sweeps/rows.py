"""What a sweep's tables and plots have in common."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

CONFIDENCE = 0.95
Row = Mapping[str, Any]


def as_text(value: Any) -> str:
    """An axis value, as the spec spells it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
