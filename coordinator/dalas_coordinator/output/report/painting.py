"""Drawings as PNG or PDF. Matplotlib is slow to import, so the page does without this module."""

from __future__ import annotations

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.patches import Circle as Disc
from matplotlib.patheffects import withStroke

from dalas_coordinator.output.report.drawing import (
    DASH_PX,
    TEXT_PX,
    Circle,
    Drawing,
    Label,
    Lines,
    Mark,
    Picture,
)

_POINTS_PER_INCH = 72  # A drawing's pixel becomes a point.
_TYPEFACE = "DejaVu Sans"  # It comes with matplotlib.
_ALIGN = {"start": "left", "middle": "center", "end": "right"}


def painted(
    drawing: Drawing, colours: Mapping[str, str], kind: str, scale: float, pad: int
) -> bytes:
    """A file of the `kind` "png" or "pdf", with `scale` image pixels to each of the drawing's."""
    width, height = drawing.padded(pad)
    figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1))
    for depth, mark in enumerate(drawing.marks):
        _paint(axes, mark, colours, depth)
    axes.set(xlim=(-pad, width - pad), ylim=(height - pad, -pad))
    axes.set_axis_off()
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=scale * _POINTS_PER_INCH, facecolor=colours["paper"])
    return file.getvalue()


def _legible(text: str) -> str:
    """Code points for the characters that the typeface lacks, which would be empty boxes."""
    font = get_font(findfont(_TYPEFACE))
    return "".join(c if font.get_char_index(ord(c)) else f"<{ord(c):04X}>" for c in text)


def _paint(axes: Axes, mark: Mark, colours: Mapping[str, str], depth: int) -> None:
    match mark:
        case Lines():
            parts = [np.array(part) for part in mark.parts]
            shapes = (
                LineCollection(parts, capstyle="round", joinstyle="round")
                if mark.width
                else PolyCollection(parts)
            )
            shapes.set(color=colours[mark.colour], linewidth=mark.width, zorder=depth)
            shapes.set_alpha(mark.opacity)
            if mark.dashed:
                shapes.set_linestyle((0, [length / mark.width for length in DASH_PX]))
            axes.add_collection(shapes)
        case Circle():
            fill, edge = (colours[role] if role else "none" for role in (mark.fill, mark.edge))
            disc = Disc(mark.centre, mark.radius, fc=fill, ec=edge, lw=mark.width, zorder=depth)
            disc.set_alpha(mark.opacity)
            axes.add_patch(disc)
        case Label():
            axes.text(
                *mark.at,
                _legible(mark.text),
                color=colours[mark.colour],
                fontsize=0.9 * TEXT_PX,  # Matplotlib's typeface is wider than a browser's.
                fontfamily=_TYPEFACE,
                fontweight="bold" if mark.bold else "normal",
                ha=_ALIGN[mark.anchor],
                va="center_baseline",
                parse_math=False,
                usetex=False,
                path_effects=[withStroke(linewidth=3, foreground=colours["floor"])] * mark.halo,
                zorder=depth,
            )
        case Picture():
            left, top, right, bottom = mark.box
            axes.imshow(
                np.asarray(mark.shades.image.convert("RGBA")),
                extent=(left, right, bottom, top),
                origin="upper",
                aspect="auto",
                interpolation="antialiased" if mark.shades.smooth else "nearest",
                zorder=depth,
            )
