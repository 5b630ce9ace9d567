"""Bearings round one array, seen from above: its x axis to the right, and its y axis up."""

from __future__ import annotations

import cmath
import math

import numpy as np

from dalas_coordinator.output.report import symbols
from dalas_coordinator.output.report.axes import Key, legend
from dalas_coordinator.output.report.drawing import (
    XY,
    Circle,
    Drawing,
    Label,
    Lines,
    name_text,
    text_width,
)
from dalas_coordinator.output.report.labels import LabelPlacer
from dalas_coordinator.output.report.people import Cast
from dalas_protocol.geometry import Mics
from dalas_protocol.network import Network

_LARGEST_PX = 150  # The dial's radius.
_MARGIN_PX = 52  # Above and below it, for names.
_ARRAY_SHARE = 0.3  # Of the radius.


def only_array(network: Network) -> Mics | None:
    """The shape that bearings refer to, if just one node is an array of known shape."""
    shapes_m = [shape for node in network.nodes if (shape := node.shape_m) and len(shape) > 1]
    return shapes_m[0] if len(shapes_m) == 1 else None


def compass(shape_m: Mics, cast: Cast, width: float) -> Drawing:
    dial = _Dial(width)
    keys = [dial.draw_array(shape_m), *dial.draw_sources(cast)]
    legend(dial.drawing, keys, 0)
    return dial.drawing


class _Dial:
    def __init__(self, width: float) -> None:
        self.radius = min(0.3 * width, _LARGEST_PX)
        self.centre = width / 2, self.radius + _MARGIN_PX
        self.drawing = Drawing("Bearings", width, 2 * self.centre[1])
        self.placer = LabelPlacer((0, 0, width, self.drawing.height))
        self.drawing.add(Circle(self.centre, self.radius, "floor", "faint", 1.5))
        ticks = [
            [self.at(deg, self.radius - 6), self.at(deg, self.radius)] for deg in range(0, 360, 30)
        ]
        self.drawing.add(Lines(ticks, "faint"))
        for deg in range(0, 360, 90):
            at = self.at(deg, self.radius - 26)
            self.drawing.add(Label(at, f"{deg}°", anchor="middle"))
            self.placer.avoid(at, text_width(f"{deg}°") / 2)

    def at(self, azimuth_deg: float, reach_px: float) -> XY:
        step = cmath.rect(reach_px, math.radians(azimuth_deg))
        return self.centre[0] + step.real, self.centre[1] - step.imag

    def draw_array(self, shape_m: Mics) -> Key:
        offsets_m = np.array(shape_m)[:, :2] @ [1, 1j]
        offsets_m -= offsets_m.mean()
        px_per_m = _ARRAY_SHARE * self.radius / (np.abs(offsets_m).max() or 1)
        mics = [self.at(np.angle(own, deg=True), abs(own) * px_per_m) for own in offsets_m]
        across_cm = 100 * np.abs(offsets_m[:, None] - offsets_m).max()
        self.drawing.add(*symbols.device(mics, "muted", tip="the array"))
        self.placer.avoid(self.centre, _ARRAY_SHARE * self.radius)
        meaning = f"microphone 1; the array is {across_cm:.1f} cm wide"
        return lambda at: symbols.device([at], "muted"), meaning

    def draw_sources(self, cast: Cast) -> list[Key]:
        keys: dict[str, Key] = {}
        named = []
        for one in reversed(cast.sources):
            if (deg := one.azimuth_deg) is None:
                continue
            at, tip = self.at(deg, self.radius), f"{one.label}: {deg:.0f}°"
            self.placer.avoid(at, symbols.SPEAKER_PX + 1)
            if one in cast.candidates:
                self.drawing.add(*symbols.candidate(at, f"rejected: {one.id} of the proof needed"))
                keys["rejected"] = symbols.candidate, "rejected candidate"
                continue
            if one in cast.noises:
                self.drawing.add(*symbols.noise(at, tip))
                keys["noise"] = symbols.noise, "noise"
            else:
                self.drawing.add(*symbols.speaker(at, one.colour, tip))
                keys["speaker"] = lambda at: symbols.speaker(at, "voice0"), "speaker"
            label = Label(at, name_text(one.label, self.drawing.width), one.colour, bold=True)
            named.append((label, (at[0] - self.centre[0], at[1] - self.centre[1])))
        for label, outwards in reversed(named):
            self.drawing.add(*self.placer.place(label, symbols.SPEAKER_PX + 6, outwards))
        return list(keys.values())[::-1]
