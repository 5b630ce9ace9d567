"""Colours by role, so that one drawing serves a light page, a dark page and a file."""

from __future__ import annotations

# Each role on light paper, and on dark.
_ROLES = {
    "paper": ("#ffffff", "#15181d"),
    "floor": ("#f6f7f9", "#1d2128"),
    "rule": ("#e0e3e9", "#30363f"),
    "faint": ("#a3abb8", "#5f6977"),
    "muted": ("#5d6675", "#9ba5b3"),
    "ink": ("#1c222b", "#e6e9ee"),
    "ok": ("#26794a", "#62c48c"),
    "corrected": ("#17708f", "#62bcdc"),
    "degraded": ("#a35f00", "#e8ab4a"),
    "dropped": ("#c22f2f", "#f47f7f"),
}
# Mid-tones, legible on both papers, since spectrograms are tinted with them. The first four
# differ for the colour-blind too; every mark also has a label.
_VOICES = ("#3479de", "#d9548b", "#14967f", "#9268e0", "#b5731d", "#2795b3", "#74922a", "#d95f43")
HEAT = ("#f5c451", "#ee9a25", "#d9590e")  # From low to high.

LIGHT, DARK = (
    {role: pair[side] for role, pair in _ROLES.items()}
    | {f"voice{index}": colour for index, colour in enumerate(_VOICES)}
    for side in (0, 1)
)


def voice_colour(index: int) -> str:
    return f"voice{index % len(_VOICES)}"
