"""Drawings as SVG."""

from __future__ import annotations

import re
from collections.abc import Mapping
from html import escape

from dalas_coordinator.output.report.drawing import (
    DASH_PX,
    TEXT_PX,
    Circle,
    Drawing,
    Label,
    Lines,
    Mark,
    Picture,
    Shades,
    text_width,
)

FONTS = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Roboto, Arial, sans-serif"
_BASELINE_PX = 0.35 * TEXT_PX  # Below the middle. Few SVG editors know dominant-baseline.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class SvgWriter:
    """Writes the drawings of one document. On a page, an image that recurs is embedded once."""

    def __init__(self, colours: Mapping[str, str], *, on_page: bool = False) -> None:
        self._colours, self._on_page = colours, on_page
        self._images: dict[Shades, int] = {}

    def write(self, drawing: Drawing, pad: int = 0) -> str:
        width, height = drawing.padded(pad)
        size = f'width="{width}" height="{height}"'
        paper = f'<rect x="{-pad}" y="{-pad}" {size} fill="{self._colours["paper"]}"/>'
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            f'{size} viewBox="{-pad} {-pad} {width} {height}" role="img" '
            f'aria-label="{_text(drawing.title)}" font-family="{FONTS}" font-size="{TEXT_PX}" '
            'fill="none" stroke-linecap="round" stroke-linejoin="round">'
            f"{'' if self._on_page else paper}{''.join(map(self._mark, drawing.marks))}</svg>"
        )

    def _mark(self, mark: Mark) -> str:
        match mark:
            case Lines():
                path = "".join(
                    "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in part) for part in mark.parts
                )
                paint = (None, mark.colour) if mark.width else (mark.colour, None)
                dash = ' stroke-dasharray="{} {}"'.format(*DASH_PX) * mark.dashed
                return self._shape("path", f'd="{path}"{dash}', mark, *paint) if path else ""
            case Circle():
                place = 'cx="{:.1f}" cy="{:.1f}" r="{:.1f}"'.format(*mark.centre, mark.radius)
                return self._shape("circle", place, mark, mark.fill, mark.edge)
            case Label():
                halo = f' stroke="{self._colours["floor"]}" stroke-width="3" paint-order="stroke"'
                return (
                    f'<text x="{mark.at[0]:.1f}" y="{mark.at[1] + _BASELINE_PX:.1f}" '
                    f'fill="{self._colours[mark.colour]}" text-anchor="{mark.anchor}" '
                    f'textLength="{text_width(mark.text, mark.bold):.1f}" '
                    'lengthAdjust="spacingAndGlyphs"'
                    + ' font-weight="600"' * mark.bold
                    + halo * mark.halo
                    + f">{_text(mark.text)}</text>"
                )
            case Picture():
                return self._picture(mark)

    def _shape(
        self, tag: str, place: str, mark: Lines | Circle, fill: str | None, edge: str | None
    ) -> str:
        paint = f' fill="{self._colours[fill]}"' if fill else ""
        paint += f' stroke="{self._colours[edge]}" stroke-width="{mark.width:g}"' if edge else ""
        paint += f' opacity="{mark.opacity:g}"' if mark.opacity < 1 else ""
        end = f"><title>{_text(mark.tip)}</title></{tag}>" if mark.tip else "/>"
        return f"<{tag} {place}{paint}{end}"

    def _picture(self, mark: Picture) -> str:
        shades, (left, top, right, bottom) = mark.shades, mark.box
        known = shades in self._images
        name = f"image{self._images.setdefault(shades, len(self._images))}"
        crisp = "" if shades.smooth else ' style="image-rendering:pixelated"'
        image = (
            f'<use xlink:href="#{name}"/>'
            if known
            else f'<image id="{name}" width="1" height="1" preserveAspectRatio="none"{crisp} '
            f'xlink:href="{shades.uri}"/>'
        )
        place = f"{right - left:.1f} 0 0 {bottom - top:.1f} {left:.1f} {top:.1f}"
        return f'<g transform="matrix({place})">{image}</g>'


def _text(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", text))
