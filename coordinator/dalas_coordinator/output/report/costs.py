"""What a round cost: its convergence against hops and bytes, and its traffic."""

from __future__ import annotations

import numpy as np

from dalas_coordinator.output.report.axes import (
    Scale,
    number_text,
    polyline,
    ticks_width,
    x_axis,
    y_axis,
)
from dalas_coordinator.output.report.drawing import Circle, Drawing, Label, Lines, filled
from dalas_coordinator.output.tables import size_text
from dalas_coordinator.results import Result
from dalas_coordinator.scene.pipeline import sections
from dalas_protocol.messages.base import Partial
from dalas_protocol.messages.estimator import Expect, Weights
from dalas_protocol.messages.paper import ExpectCells, Psi
from dalas_protocol.traffic import Flow, Traffic

_TOP_PX, _BOTTOM_PX = 26, 170
_MOST_POINTS = 600
_MOST_LAPS_MARKED = 30
_BAR_ROW_PX = 50
_RING_KINDS = Psi.__name__, Weights.__name__
_TREE_KINDS = Expect.__name__, ExpectCells.__name__, Partial.__name__


def convergence(result: Result, width: float) -> Drawing:
    """The log-likelihood, which is first known when the start-up lap has reached every node."""
    gains = result.log_likelihood - result.log_likelihood[0]
    laps = result.settings.laps
    size = max((len(gains) - 1) // laps, 1)
    hops = size - 1 + np.arange(len(gains), dtype=float)
    y = Scale(float(gains.min()), float(gains.max()) or 1.0, _BOTTOM_PX, _TOP_PX + 6)
    y_ticks = y.ticks(y.step(28), _compact_text)
    x = Scale(0, hops[-1], ticks_width(y_ticks), width - 6)

    drawing = Drawing("Convergence", width, _BOTTOM_PX + 88)
    drawing.add(filled([(x.start, _TOP_PX, x(hops[0]), _BOTTOM_PX)], "floor", "start-up lap"))
    drawing.add(Label((0, 9), "log-likelihood gained since the start-up lap"))
    y_axis(drawing, y_ticks, x.start, x.stop)
    kept = np.unique(np.linspace(0, len(gains) - 1, _MOST_POINTS).astype(int))
    drawing.add(Lines([polyline(x(hops[kept]), y(gains[kept]))], "ink", 1.75))
    for lap, (hop, gain) in enumerate(zip(hops[::size], gains[::size], strict=True)):
        if laps <= _MOST_LAPS_MARKED:
            tip = f"after lap {lap}: {gain:+,.0f}" if lap else "after the start-up lap"
            drawing.add(Circle((x(hop), y(gain)), 3.5, "ink", "paper", 1.5, tip=tip))

    sent = psi_bytes(result) if result.settings.preset == "paper" else _fit_bytes(result, hops[-1])
    unit, unit_bytes = ("MB", 1e6) if sent >= 2e6 else ("kB", 1e3)
    volume = Scale(0, sent / unit_bytes, x.start, x.stop)
    for row, (name, ticks) in enumerate(
        [
            ("hops", x.ticks(max(x.step(44), 1))),
            (f"{unit} of ψ sent", volume.ticks(volume.step(44))),
        ]
    ):
        line = _BOTTOM_PX + 44 * row
        drawing.add(Lines([[(x.start, line), (x.stop, line)]], "faint"))
        drawing.add(Label((x.stop, line + 30), name, anchor="end"))
        x_axis(drawing, ticks, line)
    return drawing


def on_a_tree(result: Result) -> bool:
    return any(flow.kind in _TREE_KINDS[:-1] for flow in result.traffic.flows)


def psi_bytes(result: Result) -> int:
    """Of all the round's ψ, without what was resent."""
    return sum(flow.bytes - flow.resent_bytes for flow in _psi_flows(result))


def _fit_bytes(result: Result, hops: float) -> float:
    """Of one fit over the whole span: at each hop, a message of the mean size for each section.

    Frames that were resent are not counted apart, so the mean has their bytes too.
    """
    flows = _psi_flows(result)
    steps = sum(flow.frames for flow in flows if flow.kind in (Weights.__name__, Expect.__name__))
    mean_bytes = sum(flow.bytes for flow in flows) / max(steps, 1)
    return mean_bytes * hops * len(list(sections(result.span_s)))


def _psi_flows(result: Result) -> list[Flow]:
    """On a tree, they include all its sums."""
    kinds = _TREE_KINDS if on_a_tree(result) else _RING_KINDS
    return [flow for flow in result.traffic.flows if flow.kind in kinds]


def traffic_bars(traffic: Traffic, width: float) -> Drawing:
    rows = [
        ("Ring, from node to node", traffic.ring_bytes, "ink"),
        ("Control, with the coordinator", traffic.control_bytes, "ink"),
        ("Audio", traffic.audio_bytes, "ink"),
        ("All raw audio, had it been sent", traffic.raw_audio_bytes, "faint"),
    ]
    x = Scale(0, max(count for _, count, _ in rows), 0, width)
    drawing = Drawing("Traffic against raw audio", width, _BAR_ROW_PX * len(rows) - 12)
    for index, (name, count, colour) in enumerate(rows):
        top = index * _BAR_ROW_PX + 21
        drawing.add(
            Label((0, top - 12), name),
            Label((width, top - 12), size_text(count), "ink", "end", bold=True),
            filled([(0, top, width, top + 12)], "floor"),
            filled([(0, top, max(x(float(count)), min(count, 1)), top + 12)], colour),
        )
    return drawing


def _compact_text(value: float) -> str:
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= size:
            return number_text(value / size) + suffix
    return number_text(value)
