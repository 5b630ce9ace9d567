"""The room from above, in the layout's frame: x to the right, y up, both to one scale."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from dalas_coordinator.output.report import symbols
from dalas_coordinator.output.report.axes import (
    ROW_PX,
    Key,
    Scale,
    legend,
    line_key,
    polyline,
    ticks_width,
    x_axis,
    y_axis,
)
from dalas_coordinator.output.report.drawing import (
    XY,
    Circle,
    Drawing,
    Label,
    Lines,
    Mark,
    Picture,
    corners,
    filled,
    name_text,
    text_width,
)
from dalas_coordinator.output.report.heat_map import HeatMap
from dalas_coordinator.output.report.labels import LabelPlacer
from dalas_coordinator.output.report.people import Cast, Person
from dalas_coordinator.results import NodeReport
from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import Mics, Room
from dalas_protocol.network import Network, NodeSpec

_MARGIN_M = 0.7  # Round the devices and people, where no room was given.
_MOVED_M = 0.02  # A device that is nearer than this to its given place is drawn once.
_MOST_POINTS = 4000  # Of all tracks together.
_ALL_NAMED = 40  # In a larger network, only nodes that matter to the result are named.
_TALLEST_PX = 620
_TOP_PX, _RIGHT_PX = 28, 10


def floor_plan(
    frame: Room,
    layout: Network,
    given: Network,
    reports: Sequence[NodeReport],
    cast: Cast,
    heat: HeatMap | None,
    width: float,
    *,
    ring: bool = True,
) -> Drawing:
    """With `ring`, the nodes are linked in their order."""
    plan = _Plan(frame, width)
    plan.draw_room(heat)
    plan.draw_given_places(layout, given)
    plan.draw_nodes(layout, reports, cast.found, ring)
    plan.draw_others(cast)
    plan.draw_people(cast)
    return plan.finished(heat)


def frame_of(layout: Network, given: Network, cast: Cast) -> Room | None:
    """The room that was given, or else a box round the devices and people, if any has a place."""
    points_m = [point for node in (*layout.nodes, *given.nodes) for point in _places_m(node)]
    if not points_m:
        return None
    if given.room and layout.room:
        return layout.room
    paths = [one.path[:, 1:] for one in (*cast.sources, *(cast.truth or ()))]
    all_m = np.vstack([points_m, *paths])
    low_m, size_m = all_m.min(0) - _MARGIN_M, np.ptp(all_m, axis=0) + 2 * _MARGIN_M
    return Room(tuple(size_m.tolist()), (0, 0), tuple(low_m.tolist()))


class _Plan:
    """Marks are added as they come; labels and the legend follow once all are known."""

    def __init__(self, room: Room, width: float) -> None:
        (x_m, y_m, _), (wide_m, deep_m, _) = room.origin_m, room.size_m
        px_per_m = min((width - 40) / wide_m, _TALLEST_PX / deep_m)
        step_m = Scale(0, 1, 0, px_per_m).step(max(48, text_width(f"{x_m + wide_m:,.1f}") + 16))
        margin = ticks_width(Scale(y_m, y_m + deep_m, 0, 1).ticks(step_m))
        px_per_m = min(px_per_m, (width - margin - _RIGHT_PX) / wide_m)
        left = margin + (width - margin - _RIGHT_PX - wide_m * px_per_m) / 2
        self.x = Scale(x_m, x_m + wide_m, left, left + wide_m * px_per_m)
        self.y = Scale(y_m, y_m + deep_m, _TOP_PX + deep_m * px_per_m, _TOP_PX)
        self.px_per_m, self.step_m, self.margin = px_per_m, step_m, margin
        self.box = left, self.y.stop, self.x.stop, self.y.start
        self.drawing = Drawing("Floor plan", width, self.y.start + 50)
        self.placer = LabelPlacer((left + 2, 18, width, self.y.start - 1))
        self.labels: list[tuple[Label, float, XY]] = []
        self.keys: dict[str, Key] = {}

    def at(self, point_m: Sequence[float] | Floats) -> XY:
        return self.x(float(point_m[0])), self.y(float(point_m[1]))

    def trace(self, path: Floats) -> list[XY]:
        return polyline(self.x(path[:, 1]), self.y(path[:, 2]))

    def explain(self, key: Key) -> None:
        self.keys.setdefault(key[1], key)

    def draw_room(self, heat: HeatMap | None) -> None:
        drawing, (left, top, right, bottom) = self.drawing, self.box
        x_ticks = self.x.ticks(self.step_m)
        drawing.add(filled([self.box], "floor"))
        drawing.add(Lines([[(x, top), (x, bottom)] for x, _ in x_ticks], "rule"))
        y_axis(drawing, self.y.ticks(self.step_m), left, right)
        x_axis(drawing, x_ticks, bottom)
        drawing.add(Label(((left + right) / 2, bottom + 32), "x (m)", anchor="middle"))
        drawing.add(Label((max(left - 20, 0), 9), "y (m)"))
        if heat and heat.shades.values.size:
            (x, y), (far_x, far_y) = map(self.at, heat.corners_m)
            drawing.add(Picture((x, far_y, far_x, y), heat.shades))
        drawing.add(Lines([corners(self.box)], "faint", 1.5))

    def draw_given_places(self, layout: Network, given: Network) -> None:
        """Where the devices were said to be, if the speech placed them elsewhere."""
        found_m = {node.id: _places_m(node) for node in layout.nodes}
        for node in given.nodes:
            if not (_places_m(node) and found_m.get(node.id)):
                continue
            said_m, now_m = np.mean(_places_m(node), 0), np.mean(found_m[node.id], 0)
            if (off_m := math.dist(said_m[:2], now_m[:2])) > _MOVED_M:
                at, tip = self.at(said_m), f"{node.id} as given, {off_m:.2f} m from its estimate"
                self.drawing.add(Lines([[at, self.at(now_m)]], "corrected"))
                self.drawing.add(*symbols.given_place(at, tip))
                self.explain((symbols.given_place, "place as given"))
                self.placer.avoid(at, 4)

    def draw_nodes(
        self, network: Network, reports: Sequence[NodeReport], found: Sequence[Person], ring: bool
    ) -> None:
        """Plain nodes lie under the ring's arrows, and those that matter lie on top."""
        reports = reports or [NodeReport(node.id, "ok", "") for node in network.nodes]
        mics = {n.id: [*map(self.at, _places_m(n))] for n in network.nodes if _places_m(n)}
        if unplaced := len(network.nodes) - len(mics):
            self.explain((lambda _: [], f"not drawn: {unplaced} of the nodes, with no place"))
        reports = [report for report in reports if report.id in mics]
        few = len(reports) <= _ALL_NAMED
        colours = {one.node: one.colour for one in reversed(found)}
        colours |= {report.id: report.status for report in reports if report.status != "ok"}
        # A node that was dropped for what it heard stays on the ring; a lost one has no duration.
        live = [_middle(mics[r.id]) for r in reports if r.status != "dropped" or r.duration_s]
        live = live if ring else []
        most = max(map(len, mics.values()), default=0)
        meaning = {1: "microphone", 2: "microphones 1, 2"}.get(most, "microphone 1, others")
        self.explain((lambda at: symbols.device(_ends(at) if most > 1 else [at], "muted"), meaning))
        if len(live) > 1:
            self.explain((lambda at: symbols.ring([*_ends(at, 10)]), "ring"))
        line, arrows = symbols.ring(live + live[:1])
        self.drawing.add(line)
        for report in reports:
            if report.id not in colours:
                named = few or report is reports[0]
                self._draw_node(report, mics[report.id], "muted" if few else "faint", named)
        self.drawing.add(arrows)
        for one in found:
            if one.placed and one.node in mics:
                self._draw_link(self.at(one.place_m), _middle(mics[one.node]), one.colour)
        for report in reports:
            if report.id in colours:
                self._draw_node(report, mics[report.id], colours[report.id], named=True)

    def _draw_node(self, report: NodeReport, mics: Sequence[XY], colour: str, named: bool) -> None:
        centre, plain = _middle(mics), colour in ("muted", "faint")
        tip = f"{report.id}: {report.status}, {report.reason}" if report.reason else report.id
        if report.status == "dropped":
            self.drawing.add(*symbols.device(mics, "faint", 2, tip))
            self.drawing.add(*symbols.cross(centre, colour, tip))
            self.explain((lambda at: symbols.cross(at, colour), report.status))
        else:
            self.drawing.add(*symbols.device(mics, colour, 3 if named else 1.5, tip))
            if report.status != "ok":
                self.explain((lambda at: symbols.device(_ends(at), colour), report.status))
        for point in (*mics, centre):
            self.placer.avoid(point, 4 if named else 2)
        if named:
            text, troubled = name_text(report.id, self.drawing.width), report.status != "ok"
            label = Label(centre, text, "muted" if plain else colour, bold=troubled)
            self.labels.append((label, 8, self._outwards(centre)))

    def _outwards(self, at: XY) -> XY:
        x, y = _middle([self.box[:2], self.box[2:]])
        return at[0] - x, at[1] - y

    def _draw_link(self, speaker: XY, node: XY, colour: str) -> None:
        """It starts outside the speaker's symbol."""
        skipped = symbols.SPEAKER_PX / max(math.dist(speaker, node), symbols.SPEAKER_PX)
        xs, ys = (
            np.interp(np.linspace(skipped, 1, 16), (0, 1), ends)
            for ends in zip(speaker, node, strict=True)
        )
        points = polyline(xs, ys)
        self.drawing.add(Lines([[points[0], points[-1]]], colour, 1.25, dashed=True))
        self.explain(line_key("voice0", 1.25, "best node", dashed=True))
        for point in points:
            self.placer.avoid(point, 2)

    def draw_others(self, cast: Cast) -> None:
        """Noises and rejected candidates, which lie under the people."""
        for each in _placed(cast.candidates):
            at, tip = self.at(each.place_m), f"rejected: {each.id} of the proof needed"
            self.drawing.add(*symbols.candidate(at, tip))
            self.explain((symbols.candidate, "rejected candidate"))
            self.placer.avoid(at, symbols.SPEAKER_PX)
        for noise in _placed(cast.noises):
            self.drawing.add(*symbols.noise(self.at(noise.place_m), _place_text(noise)))
            self.explain((symbols.noise, "noise"))
            self._name(noise, self.at(noise.place_m))

    def draw_people(self, cast: Cast) -> None:
        people = [*cast.found, *(cast.truth or ())]
        most = _MOST_POINTS // max(len(people), 1)
        for one in _placed(cast.found):
            if cast.tracked:
                self._draw_track(one, most)
            else:
                self._draw_speaker(one, most)
        for true in _placed(cast.truth or ()):
            tip, start = f"true {true.id}", self.at(true.path[0, 1:])
            if np.ptp(true.path[:, 1:3], axis=0).any():
                kept = true.path[:: len(true.path) // most + 1]
                self.drawing.add(Lines([self.trace(kept)], "ink", 1, opacity=0.75, tip=tip))
                self.explain(line_key("ink", 1, "true path"))
            else:
                self.drawing.add(*symbols.plus(start, tip))
                self.explain((symbols.plus, "truth"))
            self.placer.avoid(start, 5)

    def _draw_speaker(self, one: Person, most: int) -> None:
        if one.moves:
            self._draw_path(one, most)
        at = self.at(one.place_m)
        radius = (one.uncertainty_m or 0) * self.px_per_m
        if radius > symbols.SPEAKER_PX:
            rim = complex(*at) + radius * np.exp(2j * np.pi * np.arange(72) / 72)
            left, top, right, bottom = self.box
            disc = polyline(rim.real.clip(left, right), rim.imag.clip(top, bottom))
            tip = f"± {one.uncertainty_m:.2f} m"
            self.drawing.add(Lines([disc], one.colour, 0, opacity=0.2, tip=tip))
            self.explain((lambda at: [Circle(at, 8, "voice0", opacity=0.2)], "uncertainty"))
        self.drawing.add(*symbols.speaker(at, one.colour, _place_text(one)))
        self.explain((lambda at: symbols.speaker(at, "voice0"), "speaker"))
        self._name(one, at)

    def _draw_path(self, one: Person, most: int) -> None:
        parts = [self.trace(stretch) for stretch in one.stretches(most)]
        lines = [part if len(part) > 1 else part * 2 for part in parts]
        self.drawing.add(Lines(lines, one.colour, 4.5, opacity=0.6, tip=one.id))
        self.explain(line_key("voice0", 3, "path"))
        points = [point for part in parts for point in part]
        for point in points[:: len(points) // 40 + 1]:
            self.placer.avoid(point, 3)

    def _draw_track(self, one: Person, most: int) -> None:
        self._draw_path(one, most)
        first, last = self.trace(one.path[[0, -1]])
        self.drawing.add(Circle(first, 4.5, one.colour, "paper"))
        self.drawing.add(*symbols.speaker(last, one.colour, one.label))
        self.explain((lambda at: [Circle(at, 4, "voice0")], "first heard"))
        self.explain((lambda at: symbols.speaker(at, "voice0"), "last heard"))
        self._name(one, last)

    def _name(self, one: Person, at: XY) -> None:
        self.placer.avoid(at, symbols.SPEAKER_PX + 1)
        label = Label(
            at,
            name_text(one.label, self.drawing.width) + " (ambiguous)" * one.ambiguous,
            one.colour,
            bold=True,
        )
        self.labels.insert(0, (label, symbols.SPEAKER_PX + 6, self._outwards(at)))

    def finished(self, heat: HeatMap | None) -> Drawing:
        drawing, left = self.drawing, self.margin
        marks: list[Mark] = []
        for label, gap, towards in sorted(self.labels, key=lambda entry: not entry[0].bold):
            marks += self.placer.place(label, gap, towards)
        drawing.add(*sorted(marks, key=lambda mark: isinstance(mark, Label)))  # Text lies on top.
        legend(drawing, list(self.keys.values()), left)
        if heat:
            y, drawing.height = drawing.height + ROW_PX / 2, drawing.height + ROW_PX
            low = f"ψ, log scale:  {_weight_text(heat.low)}"
            start = left + text_width(low) + 6
            drawing.add(
                Label((left, y), low),
                Picture((start, y - 5, start + 80, y + 5), heat.scale),
                Label((start + 88, y), _weight_text(heat.high)),
            )
        return drawing


def _places_m(node: NodeSpec) -> Mics:
    """Its microphones, or else its rough place, or else nothing."""
    return node.mics_m or ((node.near_m,) if node.near_m else ())


def _placed(people: Sequence[Person]) -> list[Person]:
    return [one for one in people if one.placed]


def _place_text(one: Person) -> str:
    return "{}: x {:.2f}, y {:.2f}, z {:.2f} m".format(one.label, *one.place_m)


def _weight_text(weight: float) -> str:
    return np.format_float_positional(weight, 2, fractional=False, trim="-")


def _ends(at: XY, reach: float = 7) -> tuple[XY, XY]:
    return (at[0] - reach, at[1]), (at[0] + reach, at[1])


def _middle(points: Sequence[XY]) -> XY:
    x, y = np.mean(points, axis=0).tolist()
    return x, y
