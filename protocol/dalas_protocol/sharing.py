"""How much of its sound a node lets out. Each level includes those before it."""

from __future__ import annotations

from typing import Literal, get_args

Share = Literal["none", "voices", "audio"]

SHARES: tuple[Share, ...] = get_args(Share)
NEEDED_BY_SEPARATION: dict[str, Share] = {"none": "none", "local": "voices", "cooperative": "audio"}
SHARED_SOUND: dict[Share, str] = {
    "none": "no sound",
    "voices": "separated voices",
    "audio": "microphone signals",
}


def exceeds(level: Share, limit: Share) -> bool:
    return SHARES.index(level) > SHARES.index(limit)
