"""Results as a notebook shows them: the terminal's tables, and the report's figures.

No sound is embedded, since notebooks are shared with their outputs.
"""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from html import escape

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from dalas_coordinator.output import tables
from dalas_coordinator.output.report.figures import Draw, Figures
from dalas_coordinator.output.report.palette import LIGHT
from dalas_coordinator.output.report.svg import SvgWriter
from dalas_coordinator.results import Outcome, Result, Tracks

_WIDTH_PX, _PAD_PX = 420, 12
_MOST_ROWS = 60


def outcome_html(outcome: Outcome) -> str:
    found: RenderableType = tables.nodes_table(outcome.nodes)
    if isinstance(outcome, Result):
        found = tables.speakers_table(outcome)
    elif isinstance(outcome, Tracks):
        found = tables.tracks_table(outcome)
    kinds = Figures(outcome).kinds
    figures = [kinds[kind] for kind in ("plan", "turns") if kind in kinds]
    return html([found, tables.outcome_summary(outcome)], figures)


def html(parts: Sequence[RenderableType], figures: Sequence[Draw] = ()) -> str:
    """Tables and lines of text, and then the figures side by side."""
    body = "".join([*map(_part, parts), *map(_picture, figures)])
    # The classes keep MathJax from typesetting what stands between two dollar signs in a name.
    page = f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
    return page.encode(errors="replace").decode()  # A file's name may hold an undecodable byte.


def _part(part: RenderableType) -> str:
    if isinstance(part, Group):
        return "".join(map(_part, part.renderables))
    if isinstance(part, Table):
        return _table(part)
    weight = "bold" if isinstance(part, Text) and part.style == "bold" else "normal"
    return f'<div style="margin:4px 0;font-weight:{weight}">{escape(str(part))}</div>'


def _picture(draw: Draw) -> str:
    """As an image, since the ids within inline drawings would clash from cell to cell."""
    drawing = draw(_WIDTH_PX)
    svg = b64encode(SvgWriter(LIGHT).write(drawing, _PAD_PX).encode()).decode()
    return (
        f'<img alt="{escape(drawing.title)}" style="vertical-align:top;margin:4px 4px 0 0" '
        f'src="data:image/svg+xml;base64,{svg}">'
    )


def _table(table: Table) -> str:
    def cell(tag: str, column: Column, content: RenderableType) -> str:
        style = f"text-align:{column.justify};white-space:pre-line"
        return f'<{tag} style="{style}">{escape(str(content))}</{tag}>'

    head = "".join(cell("th", column, column.header) for column in table.columns)
    columns = ([cell("td", c, each) for each in list(c.cells)[:_MOST_ROWS]] for c in table.columns)
    rows = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    more = table.row_count - _MOST_ROWS
    return (
        f'<table style="margin-left:0"><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>'
        + _part(f"And {more:,} more rows.") * (more > 0)
    )
