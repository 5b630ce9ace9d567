"""report.html: one page that needs nothing but the WAV files beside it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from dalas_coordinator.matching import RADIUS_M
from dalas_coordinator.output.report import costs
from dalas_coordinator.output.report.axes import clock_text, time_text
from dalas_coordinator.output.report.drawing import shortened
from dalas_coordinator.output.report.figures import Draw, Figures
from dalas_coordinator.output.report.meeting import bars, meeting_of, turns_json
from dalas_coordinator.output.report.palette import DARK, LIGHT
from dalas_coordinator.output.report.people import Person
from dalas_coordinator.output.report.svg import FONTS, SvgWriter
from dalas_coordinator.output.tables import size_text
from dalas_coordinator.results import Outcome
from dalas_protocol.settings import describe_settings

NAME = "report.html"
_TEMPLATES = Path(__file__).with_name("templates")
_PHONE_PX = 358


def write_report(outcome: Outcome, folder: Path, truth: Sequence[Person] | None = None) -> Path:
    """Write the page of a `Result` or of `Tracks` into their folder, and return its path."""
    path = folder / NAME
    # An undecodable byte in a file's name reaches a node's reason as a lone surrogate.
    path.write_text(report_html(outcome, truth), encoding="utf-8", errors="replace")
    return path


def report_html(outcome: Outcome, truth: Sequence[Person] | None = None) -> str:
    figures = Figures(outcome, truth)
    return template(_TEMPLATES / NAME).render(
        outcome=outcome,
        frame=figures.frame,
        cast=figures.cast,
        kinds=figures.kinds,
        meeting=meeting_of(outcome, figures.cast),
        statuses=Counter(node.status for node in outcome.nodes),
        settings=[(entry, getattr(outcome.settings, entry.name)) for entry in describe_settings()],
        figure=figure_writer(),
        clock=partial(clock_text, latest_s=outcome.span_s[1]),
        time=partial(time_text, latest_s=outcome.span_s[1]),
    )


def figure_writer() -> Callable[[Draw, int], Markup]:
    """Writes the figures of one page."""
    writer = SvgWriter({role: f"var(--{role})" for role in LIGHT}, on_page=True)

    def figure(draw: Draw, width: int) -> Markup:
        """Drawn twice, since shrinking it to fit a phone would shrink its text."""
        wide, narrow = (Markup(writer.write(draw(size))) for size in (width, _PHONE_PX))
        return Markup('<div class="wide">{}</div><div class="narrow">{}</div>').format(wide, narrow)

    return figure


@cache
def template(path: Path) -> jinja2.Template:
    """A page, which may include the files beside it and those of the report."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, _TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = shortened
    environment.globals.update(
        size=size_text,
        on_a_tree=costs.on_a_tree,
        psi_bytes=costs.psi_bytes,
        light=LIGHT,
        dark=DARK,
        fonts=Markup(FONTS),
        match_m=RADIUS_M,
        bars=bars,
        turns_json=turns_json,
    )
    return environment.get_template(path.name)
