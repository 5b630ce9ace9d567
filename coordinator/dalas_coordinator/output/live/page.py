"""The live page. The report's figures are its backdrops, and its script draws a board on them."""

from __future__ import annotations

import base64
import hashlib
from functools import partial
from pathlib import Path

import msgspec
from markupsafe import Markup

from dalas_coordinator.output.console.text_map import node_places_m
from dalas_coordinator.output.live.board import (
    QUIETEST_DB,
    RECENT_S,
    STATUSES,
    TRAIL_S,
    Board,
    bin_s,
)
from dalas_coordinator.output.report.compass import compass, only_array
from dalas_coordinator.output.report.figures import Draw
from dalas_coordinator.output.report.floor_plan import floor_plan
from dalas_coordinator.output.report.page import figure_writer, template
from dalas_coordinator.output.report.palette import voice_colour
from dalas_coordinator.output.report.people import Cast
from dalas_coordinator.scene.turns import PAUSE_S
from dalas_protocol.network import Network

_TEMPLATES = Path(__file__).with_name("templates")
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
    return template(_TEMPLATES / "live.html").render(
        network=network,
        charts=_backdrops(network),
        figure=figure_writer(),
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
    fields = msgspec.structs.asdict(board)
    fields |= {"chart": board.chart, "bin_s": bin_s(board.t_s), "colours": colours}
    return msgspec.json.encode(fields, enc_hook=float).decode()  # The hook takes numpy's numbers.


def _backdrops(network: Network) -> dict[str, Draw]:
    backdrops: dict[str, Draw] = {}
    if room := network.region:
        backdrops["plan"] = partial(floor_plan, room, network, network, (), Cast(), None)
    if shape_m := only_array(network):
        backdrops["compass"] = partial(compass, shape_m, Cast())
    return backdrops
