"""A board in characters, fitted to the window: the map beside the nodes, above the timeline."""

from __future__ import annotations

import cmath
import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from dalas_coordinator.live.events import Event, NodeHealth
from dalas_coordinator.output.console.text_map import TextPlan, node_names, node_places_m
from dalas_coordinator.output.live.board import QUIETEST_DB, RECENT_S, STATUSES, Board, Source
from dalas_coordinator.output.report.axes import clock_text
from dalas_coordinator.output.report.drawing import shortened
from dalas_coordinator.output.tables import STYLES
from dalas_protocol.geometry import Room
from dalas_protocol.network import Network

_SPARE_ROWS = 3  # What was printed last, such as the page's address, stays in sight.
_MOST_ROWS = 36
_MAP_ROWS = 6  # With fewer rows or columns, the map is left out.
_MAP_COLUMNS = 56
_ALL_NAMED = 12  # In a larger network, the map names only the nodes in trouble.
_COLUMN_S = 0.5  # Of the timeline.
_NOTES = 2
_VOICES = ("bright_blue", "magenta", "green", "bright_magenta", "yellow", "cyan")
_HEIGHTS = "▁▂▃▄▅▆▇█"
_METER_COLUMNS = 8
_DIAL = Room((2.4, 2.4, 1), (0, 0), (-1.2, -1.2, 0))  # Holds a circle of radius 1.


class Dashboard:
    """A rich renderable of the events that it has taken."""

    def __init__(self, network: Network) -> None:
        self._board, self._room = Board(), network.region
        self._places_m, self._names = node_places_m(network), node_names(network)

    def take(self, event: Event) -> None:
        self._board = self._board.after(event)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = min(max(options.size.height - _SPARE_ROWS, 3), _MOST_ROWS)
        for line in self._lines(self._board, options.max_width, rows):
            yield _fitted(line, options.max_width, pad=False)

    def _lines(self, board: Board, width: int, rows: int) -> list[Text]:
        free = rows - 2
        notes = [Text(f"{clock(n.t_s)}  {n.text}", "yellow") for n in board.notes[-_NOTES:]]
        notes = notes if free >= 4 * _NOTES else []
        free -= len(notes)
        lanes = _timeline(board, width, max(free // 3 + 1, min(free, 3)))
        free -= len(lanes)
        chart = self._chart(board, width * 11 // 20, free) if width >= _MAP_COLUMNS else []
        left = chart[0].cell_len + 2 if chart else 0
        nodes = self._nodes(board.nodes, width - left, free, bool(chart))
        middle = [
            Text.assemble(_fitted(one, left) if chart else "", other)
            for one, other in zip_longest(chart, nodes, fillvalue=Text())
        ]
        return [_headline(board), *middle, *lanes, *notes, _footline(board)]

    def _chart(self, board: Board, width: int, rows: int) -> list[Text]:
        if rows < _MAP_ROWS:
            return []
        if board.chart == "compass":
            return _compass(board, TextPlan(_DIAL, width, rows - 2))
        if board.chart is None or self._room is None:
            return []
        plan = TextPlan(self._room, width, rows - 2)
        for source in board.sources:
            for _, *point_m in source.trail:
                plan.label(point_m, "·", _colour(source))
        troubled = {node.id: _style(node) for node in board.nodes if node.state != "listening"}
        for node_id in sorted(self._places_m, key=troubled.__contains__):
            named = node_id in troubled or len(self._places_m) <= _ALL_NAMED
            name = self._names[node_id] if named else "+"
            name = f"({name})" if node_id in troubled else name
            plan.label(self._places_m[node_id], name, troubled.get(node_id, "dim"))
        for source in _latest_last(board.sources):
            if source.position:
                plan.label(source.position, *_mark(source))
        return plan.lines()

    def _nodes(
        self, nodes: Sequence[NodeHealth], width: int, rows: int, numbered: bool
    ) -> list[Text]:
        """A row each if they fit. Otherwise those in trouble get rows, and the others share."""
        if not nodes or rows < 1:
            return []
        names = {}
        for node in nodes:
            number = f"{self._names[node.id]} " * (numbered and self._names[node.id] != node.id)
            names[node.id] = number + shortened(node.id, max(width // 4, 6))
        indent = max(map(cell_len, names.values()))
        named = [(_fitted(Text(names[node.id]), indent), node) for node in nodes]
        wrapped = [line for name, node in named for line in _node_rows(name, node, width)]
        if len(wrapped) <= rows:
            return wrapped
        if len(nodes) <= rows:
            return [_node_row(name, node) for name, node in named]
        lines = [_node_row(name, node) for name, node in named if not _well(node)]
        shown = [1] * len(lines)
        cells = [
            Text.assemble(name, " ", (_HEIGHTS[_level(node, len(_HEIGHTS) - 1)], "green"))
            for name, node in named
            if _well(node)
        ]
        across = max((width + 2) // (indent + 4), 1)
        for first in range(0, len(cells), across):
            lines.append(Text("  ").join(row := cells[first : first + across]))
            shown.append(len(row))
        if len(lines) > rows:
            lines[rows - 1 :] = [Text(f"and {sum(shown[rows - 1 :])} more nodes", "dim")]
        return lines


def clock(t_s: float) -> str:
    return clock_text(t_s, t_s)


def place_text(source: Source) -> str:
    """Empty if nothing is known."""
    if source.position:
        return "({:z.1f}, {:z.1f}) m".format(*source.position)
    return "" if source.azimuth_deg is None else f"{round(source.azimuth_deg) % 360}°"


def _headline(board: Board) -> Text:
    line = Text(f"{board.phase.capitalize()} {clock(board.t_s)}  ")
    line.stylize("bold")
    if speaking := [one for one in board.sources if one.sounding and not one.noise]:
        line += Text(", ").join(Text(one.id, f"bold {_colour(one)}") for one in speaking)
        line.append(" speaks" if len(speaking) == 1 else " speak")
    elif board.phase == "listening":
        line.append("nobody speaks", "dim")
    return line


def _footline(board: Board) -> Text:
    parts = [Text("Ctrl-C stops", "bold")] * (board.phase != "stopped")
    counts = Counter(node.state for node in board.nodes)
    states = [
        Text(f"{counts[state]} {state}", STYLES[status])
        for state, status in reversed(STATUSES.items())
        if counts[state]
    ]
    parts += [Text.assemble("nodes: ", Text(", ").join(states))] * bool(states)
    return Text("   ").join(parts)


def _compass(board: Board, dial: TextPlan) -> list[Text]:
    def at(azimuth_deg: float, reach: float = 1.0) -> tuple[float, float]:
        point = cmath.rect(reach, math.radians(azimuth_deg))
        return point.real, point.imag

    for azimuth_deg in range(0, 360, 15):
        dial.label(at(azimuth_deg), "·", "dim")
    for azimuth_deg in range(0, 360, 90):
        dial.label(at(azimuth_deg, 0.6), f"{azimuth_deg}°", "dim")
    for source in _latest_last(board.sources):
        if source.azimuth_deg is not None:
            dial.label(at(source.azimuth_deg), *_mark(source))
    return dial.lines()


def _timeline(board: Board, width: int, rows: int) -> list[Text]:
    """A heading, and a lane for each of the sources that were heard last."""
    latest = {one.id for one in _latest_last(board.sources)[::-1][: max(rows - 1, 0)]}
    if not (sources := [one for one in board.sources if one.id in latest]):
        return []
    cells = [[one.id, clock(one.total_s), place_text(one) * (width >= 48)] for one in sources]
    cells.insert(0, ["who", "time", "where" * any(place for *_, place in cells)])
    sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
    heading, *labels = ("{0:{3}} {1:>{4}}  {2:{5}} ".format(*row, *sizes) for row in cells)
    columns = min(max(width - len(heading), 0), int(RECENT_S / _COLUMN_S))
    first = math.ceil(board.t_s / _COLUMN_S) - columns
    more = f" (and {len(board.sources) - len(sources)} more)" * (len(sources) < len(board.sources))
    axis = f"{columns * _COLUMN_S:.0f} s ago{more}".ljust(columns - 4) + " now"
    lines = [Text(heading + axis, "dim")]
    for source, label in zip(sources, labels, strict=True):
        heard = {
            column
            for start_s, stop_s in source.turns_s
            for column in range(max(int(start_s / _COLUMN_S), first), math.ceil(stop_s / _COLUMN_S))
        }
        full = "▒" if source.noise else "▇"
        lane = "".join(full if first + step in heard else " " for step in range(columns))
        colour = _colour(source)
        lines.append(Text.assemble((label, "bold " * source.sounding + colour), (lane, colour)))
    return lines


def _node_rows(name: Text, node: NodeHealth, width: int) -> list[Text]:
    """A reason that does not fit in the node's row goes below it."""
    if (row := _node_row(name, node)).cell_len <= width or not node.reason:
        return [row]
    indent = " " * (name.cell_len + 1)
    below = textwrap.wrap(node.reason, width, initial_indent=indent, subsequent_indent=indent)
    return [_node_row(name, replace(node, reason="")), *(Text(line, "dim") for line in below)]


def _node_row(name: Text, node: NodeHealth) -> Text:
    if node.state == "absent":
        return Text.assemble(name, (f" absent{node.reason and ': '}{node.reason}", _style(node)))
    filled = _level(node, _METER_COLUMNS)
    line = Text.assemble(
        name, " ", ("■" * filled, "green"), ("·" * (_METER_COLUMNS - filled), "dim")
    )
    if not _well(node):
        trouble = [node.state] * (node.state != "listening") + [node.reason] * bool(node.reason)
        return line.append(f" {': '.join(trouble)}", "yellow")
    if node.level_db is not None:
        line.append(f" {node.level_db:z3.0f} dB")
    if node.gaps or node.overruns:
        line.append(f"  lost {node.lost_s:.1f} s", "yellow")
    if node.load is not None:
        line.append(f"  load {node.load:.0%}", "dim")
    return line


def _level(node: NodeHealth, steps: int) -> int:
    share = 0 if node.level_db is None else 1 - node.level_db / QUIETEST_DB
    return round(steps * min(max(0, share), 1))


def _well(node: NodeHealth) -> bool:
    return node.state == "listening" and not node.reason


def _style(node: NodeHealth) -> str:
    return STYLES[STATUSES[node.state]]


def _colour(source: Source) -> str:
    return "default" if source.noise else _VOICES[(source.number - 1) % len(_VOICES)]


def _mark(source: Source) -> tuple[str, str]:
    """Brackets show who speaks, also where there is no colour."""
    if source.noise:
        return f"<{source.id}>", "bold" if source.sounding else "dim"
    if source.sounding:
        return f"[{source.id}]", f"bold reverse {_colour(source)}"
    return source.id, _colour(source)


def _latest_last(sources: Sequence[Source]) -> list[Source]:
    """People who are speaking come after noises that sound with them."""
    return sorted(sources, key=lambda one: (one.sounding and not one.noise, one.heard_s))


def _fitted(text: Text, width: int, pad: bool = True) -> Text:
    fitted = text.copy()
    fitted.truncate(width, overflow="ellipsis", pad=pad)
    return fitted
