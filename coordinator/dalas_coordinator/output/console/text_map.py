"""The floor plan in characters: x runs to the right and y upward, as in the report."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from dalas_coordinator.results import Result
from dalas_dsp.errors import InputError
from dalas_protocol.geometry import Room
from dalas_protocol.network import Network

_SHADES = " .:-=+*#"
_MOST_ROWS = 24
_CHARACTER_ASPECT = 2  # A character is about twice as high as it is wide.


class TextPlan:
    """A room as rows of characters, which with its walls is at most `width` wide."""

    def __init__(self, room: Room, width: int, most_rows: int = _MOST_ROWS) -> None:
        self._room, (wide_m, deep_m, _) = room, room.size_m
        per_m = min((width - 2) / wide_m, most_rows * _CHARACTER_ASPECT / deep_m)
        self.columns = max(int(wide_m * per_m), 4)
        self.rows = max(round(deep_m * per_m / _CHARACTER_ASPECT), 1)
        self.canvas = [[(" ", "")] * self.columns for _ in range(self.rows)]

    def cell(self, point_m: Sequence[float]) -> tuple[int, int]:
        """The nearest row and column."""
        (x0_m, y0_m, _), (wide_m, deep_m, _) = self._room.origin_m, self._room.size_m
        row = (y0_m + deep_m - point_m[1]) / deep_m * self.rows
        column = (point_m[0] - x0_m) / wide_m * self.columns
        return min(max(int(row), 0), self.rows - 1), min(max(int(column), 0), self.columns - 1)

    def label(self, point_m: Sequence[float], text: str, style: str) -> None:
        row, column = self.cell(point_m)
        start = max(min(column - len(text) // 2, self.columns - len(text)), 0)
        letters = [(letter, style) for letter in text[: self.columns]]
        self.canvas[row][start : start + len(text)] = letters

    def lines(self) -> list[Text]:
        """The rows, and the walls round them."""
        wall = f"+{'-' * self.columns}+"
        rows = [
            Text.assemble("|", *(cell if cell[0] != " " else " " for cell in row), "|")
            for row in self.canvas
        ]
        return [Text(wall), *rows, Text(wall)]


def node_places_m(network: Network) -> dict[str, tuple[float, ...]]:
    """The middle of each node that has a place, by its id."""
    return {
        node.id: tuple(np.mean(points_m, axis=0).tolist())
        for node in network.nodes
        if (points_m := node.mics_m or (node.near_m and [node.near_m]))
    }


def node_names(network: Network) -> dict[str, str]:
    """What the map calls each node: its id, or its number if that would not fit."""
    return {
        node.id: node.id if node.id.isascii() and len(node.id) <= 6 else f"#{number}"
        for number, node in enumerate(network.nodes, 1)
    }


def floor_plan(network: Network, result: Result | None, width: int) -> Text:
    """Nodes, and after a round also ψ, the speakers and their paths, noises and candidates."""
    network = result.layout if result else network
    if (room := network.region) is None:
        raise InputError("there is no map, as no microphone's place is known; see `speakers`")
    plan = TextPlan(room, width)
    weights = np.zeros((plan.rows, plan.columns))
    if result and result.grid and (excess := result.psi.ravel() - np.median(result.psi)).max() > 0:
        cells = np.array([plan.cell(point_m) for point_m in result.grid.points_m.tolist()])
        np.maximum.at(weights, tuple(cells.T), excess / excess.max())
    levels = (weights**0.7 * (len(_SHADES) - 1)).astype(int)
    plan.canvas = [[(_SHADES[level], "yellow") for level in row] for row in levels]

    keys = ["[speaker]", "node", "(dropped node)"]
    if result is not None:
        paths = [speaker.path for speaker in result.speakers if speaker.moves]
        for key, style, marks in (
            ("o path", "green", [(row[1:], "o") for path in paths for row in path]),
            (
                "? candidate",
                "dim",
                [(each.position, "?") for each in result.candidates if each.position],
            ),
            (
                "<noise>",
                "magenta",
                [(n.position, f"<{n.id}>") for n in result.noises if n.position],
            ),
        ):
            keys += [key] * bool(marks)
            for point_m, text in marks:
                plan.label(point_m, text, style)
    dropped = {node.id for node in result.nodes if node.status == "dropped"} if result else ()
    names = node_names(network)
    for node_id, place_m in node_places_m(network).items():
        name = names[node_id]
        plan.label(place_m, *((f"({name})", "red") if node_id in dropped else (name, "cyan")))
    for speaker in result.speakers if result else ():
        if speaker.position:
            plan.label(speaker.position, f"[{speaker.id}]", "bold green")

    (x0_m, y0_m, _), (wide_m, deep_m, _) = room.origin_m, room.size_m
    above = f"y = {y0_m + deep_m:z.2f} m"
    below = f"({x0_m:z.2f}, {y0_m:z.2f})".ljust(plan.columns - 8) + f" x = {x0_m + wide_m:z.2f} m"
    legend = Text("  ".join([*keys, ".:-=+*# weight of the map"]), "dim")
    return Text("\n").join([Text(above), *plan.lines(), Text(below), legend])
