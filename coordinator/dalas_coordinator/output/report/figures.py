"""The figures that a network or an outcome has, by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from dalas_coordinator.output.report import costs, timelines
from dalas_coordinator.output.report.compass import compass, only_array
from dalas_coordinator.output.report.drawing import Drawing
from dalas_coordinator.output.report.floor_plan import floor_plan, frame_of
from dalas_coordinator.output.report.heat_map import HeatMap
from dalas_coordinator.output.report.people import Person, cast_of
from dalas_coordinator.results import Outcome, Result
from dalas_protocol.network import Network

Draw = Callable[[float], Drawing]  # Takes the width.


class Figures:
    """`kinds` holds only those that have something to show.

    "plan" is the floor plan or, for one array that fixes no position, the compass. `frame` is the
    part of the floor that is drawn, and None without a floor plan.
    """

    def __init__(self, source: Network | Outcome, truth: Sequence[Person] | None = None) -> None:
        outcome, given = (source, source.network) if isinstance(source, Outcome) else (None, source)
        layout, reports = (outcome.layout, outcome.nodes) if outcome else (given, ())
        self.cast = cast = cast_of(outcome, truth)
        self.kinds: dict[str, Draw] = {}
        unplaced = cast.found and not any(one.placed for one in cast.found)
        self.frame = frame = None if unplaced else frame_of(layout, given, cast)
        if frame:
            heat = None
            if isinstance(source, Result) and source.grid and source.psi.any():
                heat = HeatMap(source.psi, source.grid.room, frame)
            ring = outcome is None or outcome.settings.topology == "ring"
            parts = frame, layout, given, reports, cast, heat
            self.kinds["plan"] = partial(floor_plan, *parts, ring=ring)
        elif (shape_m := only_array(layout)) and None not in (p.azimuth_deg for p in cast.found):
            self.kinds["plan"] = partial(compass, shape_m, cast)
        if outcome is None:
            return
        span_s = outcome.span_s
        if cast.found or cast.noises or cast.unassigned:
            self.kinds["turns"] = partial(timelines.who_spoke_when, cast, span_s)
        if cast.voiced:
            self.kinds["voices"] = partial(timelines.spectrograms, cast.voiced, span_s)
        if frame and any(cast.tracked or one.moves for one in cast.found):
            self.kinds["positions"] = partial(timelines.positions, cast, frame, span_s)
        if isinstance(outcome, Result) and outcome.log_likelihood[1:].any():
            self.kinds["convergence"] = partial(costs.convergence, outcome)
        self.kinds["traffic"] = partial(costs.traffic_bars, outcome.traffic)
