"""Turns the estimator's sources into what a result says of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.results import Turns
from dalas_coordinator.scene.calibration.maps import Map
from dalas_coordinator.scene.calibration.self_calibration import Survey
from dalas_coordinator.scene.deaths import wins
from dalas_coordinator.scene.hearing import Hearing
from dalas_coordinator.scene.identity.places import Place
from dalas_coordinator.scene.layouts.bearings import bearing_deg
from dalas_coordinator.scene.layouts.fitting import (
    USUAL_LAXITY,
    Cells,
    Fix,
    fitted_m,
    fix,
    laxity_of,
)
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.layouts.room_layout import RoomLayout, on_one_line
from dalas_coordinator.scene.search.grid_space import GridSpace
from dalas_coordinator.scene.search.space import SourceSpace
from dalas_coordinator.scene.smoothing import PATH_PAUSE_S
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.speech import speech_score
from dalas_coordinator.scene.turns import united, within
from dalas_dsp.arrays import Floats
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.geometry import ArrayGeometry, Grid, Room
from dalas_protocol.messages.estimator import BLOCK_FRAMES

_ROW_S = BLOCK_FRAMES * FRAME_S
_PATH_MARGIN_S = 0.25  # Speech begins and ends more softly than it can be located.
_WALK_ERROR_M = 0.1  # A walker is located from a syllable or two at a time.
_MEDIAN_ERROR = 0.3  # Of a walker's spread: missed words move their median by about this much.
_MAP_BLUR_M = 0.1
_CELLS = 4000  # On the plan of a self-calibrated room. Positions are refined off this grid.
_LINE_M = 0.002  # A device is made far more exactly than it is placed.


def pooled_signature(place: Place) -> tuple[Floats, Floats, Floats]:
    """A place's TDOAs (baseline,), their variances and its position, over all its sections."""
    rows = [(s.source, s.proof + 1e-6) for s in place.sightings if not s.source.moving]
    rows = rows or [(s.source, s.proof + 1e-6) for s in place.sightings]
    tdoas_m, variances_m2, positions_m = (
        np.concatenate([getattr(source, name) for source, _ in rows])
        for name in ("tdoas_m", "variances_m2", "positions_m")
    )
    shares = np.concatenate([np.full(len(s.knots), proof / len(s.knots)) for s, proof in rows])
    weights = shares[:, None] * np.where(np.isfinite(variances_m2), 1, 1e-9)
    weights /= weights.sum(axis=0)
    mean_m = (weights * tdoas_m).sum(axis=0)
    # A room bends a TDOA in the same way each time, so more sections do not make it surer.
    variance_m2 = 1 / ((weights / variances_m2).sum(axis=0) + 1e-9)
    variance_m2 += (weights**2 * (tdoas_m - mean_m) ** 2).sum(axis=0)
    return (
        mean_m,
        np.where(variance_m2 < 1, variance_m2, np.inf),
        shares @ positions_m / shares.sum(),
    )


def layout_laxity(sources: Sequence[Source], layout: Layout) -> float:
    """How carelessly a layout was measured, by the residuals of the sources that keep still."""
    rows = [np.hstack([s.tdoas_m, s.variances_m2, s.positions_m]) for s in sources if not s.moving]
    table = np.reshape(rows, (len(rows), 2 * len(layout) + 3))
    tdoas_m, variances_m2, starts_m = np.split(table, [len(layout), 2 * len(layout)], axis=1)
    laxity = laxity_of(tdoas_m, variances_m2, starts_m, layout)
    return USUAL_LAXITY if laxity is None else max(laxity, 1)


class Whereabouts(Protocol):
    """A round's `Person`, or a stream's record of one. The strongest place is first."""

    @property
    def places(self) -> Sequence[Place]: ...

    @property
    def walks(self) -> bool: ...


class Locator:
    """Says as much of where a source is as the layout allows. This one can say nothing."""

    places: ClassVar[bool] = False  # Does it give positions?

    def where(self, person: Whereabouts, source: Source) -> Fix:
        return Fix()

    def glance(self, point_m: Floats, tdoas_m: Floats) -> Fix:
        """Where a source is at one moment, by its point and TDOAs (baseline,) as they stand."""
        return Fix()

    def placed(self, source: Source) -> Source:
        """The source with its positions in the room's frame, if this locator `places`."""
        return source


@dataclass(frozen=True)
class _InRoom(Locator):
    cells: Cells
    laxity: float
    maps: Sequence[Map]  # By which the speech placed any of the devices.

    places = True

    def where(self, person: Whereabouts, source: Source) -> Fix:
        """A sitter's main seat, by one fit to all that they said there, or a walker's median."""
        seat = fix(*self._signature(person.places[0], source), self.cells, self.laxity)
        errors_m = [each.error_at_m(seat.position) for each in self.maps if seat.position]
        uncertainty_m = math.hypot(seat.uncertainty_m or 0, max(errors_m, default=0))
        frames = np.array(source.frames if person.walks else ())
        frames = frames[within(source.turns_s, frames * FRAME_S)]
        if not len(frames):
            return replace(seat, uncertainty_m=uncertainty_m)
        points_m = self.placed(source).positions_at(frames)
        spread_m = math.sqrt(points_m[:, :2].var(axis=0).sum())
        uncertainty_m = math.hypot(uncertainty_m, _WALK_ERROR_M, _MEDIAN_ERROR * spread_m)
        return Fix.at(np.median(points_m, axis=0), uncertainty_m, seat.ambiguous)

    def glance(self, point_m: Floats, tdoas_m: Floats) -> Fix:
        return Fix.at(point_m, _WALK_ERROR_M, ambiguous=False)

    def _signature(self, place: Place, source: Source) -> tuple[Floats, Floats, Floats]:
        return pooled_signature(place)


@dataclass(frozen=True)
class _OnMap(_InRoom):
    """Sources that were heard without a layout, on the map that self-calibration made of them."""

    survey: Survey

    @classmethod
    def of(cls, survey: Survey, room: Room) -> _OnMap:
        ends_m = survey.bundle.rig.ends_m(survey.map.poses)
        layout = RoomLayout({str(n): ArrayGeometry.of(each) for n, each in enumerate(ends_m)}, room)
        grid = Grid(room, math.sqrt(math.prod(room.size_m[:2]) / _CELLS))
        points_m = np.vstack([grid.points_m * [1, 1, 0] + [0, 0, z_m] for z_m in layout.mouths_m])
        cells = Cells(layout, points_m, layout.tdoas_m(points_m), grid.cell_m)
        return cls(cells, 1.0, [survey.map], survey)

    def placed(self, source: Source) -> Source:
        """Its TDOAs are now those of `cells.layout`, and free of the clocks' offsets."""
        layout, bundle = self.cells.layout, self.survey.bundle
        tdoas_m = source.tdoas_m[:, self.survey.used] - bundle.rig.lags_m(self.survey.map.poses)
        _, nearest = self._tree.query(tdoas_m / bundle.spacings_m)
        starts_m = self.cells.points_m[nearest]
        if speech_score([source]) < 0:
            starts_m[:, 2] = layout.table_m
        positions_m = fitted_m(tdoas_m, bundle.echoes_m2, starts_m, layout, self.laxity)
        return replace(source, positions_m=positions_m, tdoas_m=tdoas_m)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # Slow to load, and a measured layout does not need it.

        return KDTree(self.cells.tdoas_m / self.survey.bundle.spacings_m)

    def _signature(self, place: Place, source: Source) -> tuple[Floats, Floats, Floats]:
        """That of the median place. A mean of TDOAs as long as a bridge's is of no one point."""
        frames = np.concatenate(
            [np.array(s.frames)[wins(s) >= wins(s).max() / 2] for s in place.sources]
        )
        layout, source = self.cells.layout, self.placed(source)
        points_m = source.positions_at(frames)
        misses_m = np.median(source.tdoas_at(frames) - layout.tdoas_m(points_m), axis=0)
        seat_m, variances_m2 = np.median(points_m, axis=0), pooled_signature(place)[1]
        heard = np.isfinite(variances_m2[self.survey.used])
        echoes_m2 = np.where(heard, self.survey.bundle.echoes_m2, np.inf)
        return layout.tdoas_m(seat_m) + misses_m, echoes_m2, seat_m


@dataclass(frozen=True)
class _RoundArray(Locator):
    ends_m: Floats  # (baseline, 2, 3)

    def where(self, person: Whereabouts, source: Source) -> Fix:
        tdoas_m, variances_m2, _ = pooled_signature(person.places[0])
        azimuth_deg = bearing_deg(tdoas_m, variances_m2, self.ends_m)
        return Fix(ambiguous=on_one_line(self.ends_m, _LINE_M), azimuth_deg=azimuth_deg)

    def glance(self, point_m: Floats, tdoas_m: Floats) -> Fix:
        return Fix(azimuth_deg=bearing_deg(tdoas_m, 0 * tdoas_m, self.ends_m))


def locator_of(session: Session, hearing: Hearing, survey: Survey | None) -> Locator:
    """`survey` is the map of a layout that was heard as a free one, if it could be fixed."""
    pipeline = hearing.pipeline
    if pipeline.room:
        laxity = layout_laxity(hearing.sources, pipeline.given)
        return locator_for(pipeline.room.space, session.arrays, laxity, hearing.maps)
    if survey and (region := session.network.region):
        return _OnMap.of(survey, region)
    return locator_for(pipeline.space, session.arrays)


def locator_for(
    space: SourceSpace,
    arrays: Mapping[str, ArrayGeometry],
    laxity: float = USUAL_LAXITY,
    maps: Sequence[Map] = (),
) -> Locator:
    if isinstance(space, GridSpace):
        mouths = slice(-space.grid.size)
        points_m, tdoas_m = space.points_m[mouths], space.tdoas_m[mouths]
        return _InRoom(Cells(space.layout, points_m, tdoas_m, space.grid.cell_m), laxity, maps)
    array, *others = arrays.values()
    if not others and array.mics_m is not None and np.ptp(array.mics_m[:, :2], axis=0).any():
        return _RoundArray(array.mics_m[array.baselines])
    return Locator()


def path_rows(sources: Sequence[Source], turns_s: Turns, span_s: tuple[float, float]) -> Floats:
    """Rows of t, x, y, z during and just round the turns, and through short pauses.

    Where a speaker has several sources, the one that leads most in the turn is followed.
    """
    spans_s = united(
        ((a - _PATH_MARGIN_S, b + _PATH_MARGIN_S) for a, b in turns_s),
        PATH_PAUSE_S - 2 * _PATH_MARGIN_S,
    )
    times_s = np.arange(span_s[0] + min(_ROW_S, span_s[1] - span_s[0]) / 2, span_s[1], _ROW_S)
    times_s = times_s[within(spans_s, times_s)]
    frames = times_s / FRAME_S
    points_m = sources[0].positions_at(frames)
    free = ~within(sources[0].turns_s, times_s)
    for source in sources[1:]:
        own = free & within(source.turns_s, times_s)
        points_m[own], free = source.positions_at(frames[own]), free & ~own
    return np.column_stack([times_s, points_m])


def psi_map(sources: Sequence[Source], grid: Grid) -> Floats:
    """(x, y): ψ summed over time at the place of each frame's source. It adds up to 1, or is 0."""
    x_m, y_m = grid.axes_m
    blur_m, total = max(_MAP_BLUR_M, grid.cell_m / 2), np.zeros(grid.shape)
    for source in sources:
        frames = np.array(source.frames)
        weights = source.psi * within(source.turns_s, frames * FRAME_S)
        points_m = source.positions_at(frames[weights > 0])[:, :2]
        spots_m, which = np.unique(
            np.round(points_m / (blur_m / 4)) * (blur_m / 4), axis=0, return_inverse=True
        )
        across, along = (
            np.exp(-0.5 * ((axis_m - own[:, None]) / blur_m) ** 2)
            for axis_m, own in zip((x_m, y_m), spots_m.T, strict=True)
        )
        total += (across.T * np.bincount(which.ravel(), weights[weights > 0])) @ along
    return np.asarray(total / (total.sum() or 1))
