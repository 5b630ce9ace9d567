"""The live page. The report's figures are its backdrops, and its script draws a board on them."""

from __future__ import annotations

import base64
import hashlib
from functools import partial
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from dalas_coordinator.output.console.text_map import node_places_m
from dalas_coordinator.output.live.board import (
    PAUSE_S,
    QUIETEST_DB,
    RECENT_S,
    STATUSES,
    TRAIL_S,
    Board,
)
from dalas_coordinator.output.report.compass import compass
from dalas_coordinator.output.report.figures import Draw
from dalas_coordinator.output.report.floor_plan import floor_plan
from dalas_coordinator.output.report.palette import DARK, LIGHT, voice_colour
from dalas_coordinator.output.report.people import Cast
from dalas_coordinator.output.report.svg import FONTS, SvgWriter
from dalas_protocol.network import Network

_TEMPLATES = Path(__file__).with_name("templates")
_REPORT_TEMPLATES = Path(__file__).parents[1] / "report" / "templates"
_WIDTHS_PX = {"wide": 570, "narrow": 358}
_SCRIPT = (_TEMPLATES / "live.js").read_text("utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()

HEADERS = {
    # It runs one script, loads nothing, and cannot be framed.
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'sha256-{_DIGEST}'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    # Another site cannot load it as a script, a style or an image.
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # The address holds the secret.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def html(network: Network) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_TEMPLATES, _REPORT_TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    writer = SvgWriter({role: f"var(--{role})" for role in LIGHT}, on_page=True)
    charts = {
        kind: {size: Markup(writer.write(draw(width))) for size, width in _WIDTHS_PX.items()}
        for kind, draw in _backdrops(network).items()
    }
    return environment.get_template("live.html").render(
        network=network,
        charts=charts,
        light=LIGHT,
        dark=DARK,
        fonts=Markup(FONTS),
        script=Markup(_SCRIPT),
        given={
            "room": msgspec.to_builtins(network.region),
            "places_m": list(node_places_m(network).items()),
            "statuses": STATUSES,
            "recent_s": RECENT_S,
            "trail_s": TRAIL_S,
            "pause_s": PAUSE_S,
            "quietest_db": QUIETEST_DB,
        },
    )


def board_json(board: Board) -> str:
    colours = {
        source.id: "muted" if source.noise else voice_colour(source.number - 1)
        for source in board.sources
    }
    fields = msgspec.structs.asdict(board) | {"chart": board.chart, "colours": colours}
    return msgspec.json.encode(fields, enc_hook=float).decode()  # The hook takes numpy's numbers.


def _backdrops(network: Network) -> dict[str, Draw]:
    backdrops: dict[str, Draw] = {}
    if room := network.region:
        backdrops["plan"] = partial(floor_plan, room, network, network, (), Cast(), None)
    shapes_m = [shape for node in network.nodes if (shape := node.shape_m) and len(shape) > 1]
    if len(shapes_m) == 1:
        backdrops["compass"] = partial(compass, shapes_m[0], Cast())
    return backdrops
