"""Counts and locates the speakers, and says who spoke when. docs/counting.md gives the method."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.counting.activity import fullest_windows, owned, speaking, turns_s, unclaimed
from dalas_coordinator.counting.contest import WINDOW_FRAMES, Field, survivors
from dalas_coordinator.counting.fitting import (
    Fix,
    echo_bias_m,
    fitted,
    rival_spread_m,
    variance_ratio,
)
from dalas_coordinator.counting.survey import EXCERPT_FRAMES, Survey, points
from dalas_coordinator.counting.wiring import mended
from dalas_coordinator.results import Speaker
from dalas_coordinator.scene.circulation import circulate
from dalas_coordinator.scene.detection import detect, highest_peaks
from dalas_coordinator.scene.layout import on_one_line
from dalas_dsp.arrays import Floats, Ints
from dalas_protocol.geometry import Grid, distances_m
from dalas_protocol.messages.search import Excerpt
from dalas_protocol.settings import MAX_SPEAKERS

SAME_PERSON_M = 0.4  # Places closer than this on the floor plan are one person's, who shifted.

_PEAKS = 4  # Candidates of each kind from a map of the whole recording.
_WINDOW_PEAKS = 6  # Candidates from the maps of single windows, one from each of the best.
_FRAMES_PER_WINDOW = 2 * WINDOW_FRAMES  # Half of what one excerpt cannot hold is mapped in windows,
_WINDOWS = 64  # up to this many,
_WINDOW_CELLS = 1 << 19  # and up to this many cells.
_PEELS = 12
_CLEARLY_BETTER = 0.5  # Standard errors.
_SUMMIT_M = 0.2  # A peak is the highest cell within this distance.
_FITS = 3
_GUESS_M = 0.5  # The uncertainty given to a speaker who did not stand out.
_UNFIXED_M = 1.0  # A position with a larger uncertainty is called ambiguous.


def find_speakers(session: Session) -> tuple[list[Speaker], Floats, Floats]:
    """The speakers, with the ring's ψ and log-likelihood."""
    if session.settings.preset == "paper":
        psi, log_likelihood = circulate(session)
        return detect(session, psi), psi, log_likelihood
    search = mended(session, lambda muted: _Search(session, muted))
    psi, log_likelihood = search.psi, search.log_likelihood
    speakers, wanted = search.speakers(), session.settings.speakers
    if wanted == "auto":
        if len(speakers) > MAX_SPEAKERS:
            session.notes.append(
                f"Speech came from over {MAX_SPEAKERS} places; these are the clearest."
            )
        return speakers[:MAX_SPEAKERS], psi, log_likelihood
    if len(speakers) < wanted:
        session.notes.append(
            f"{len(speakers)} of {wanted} speakers stood out; any others are guesses."
        )
        speakers += search.guesses(wanted - len(speakers))
    return speakers[:wanted], psi, log_likelihood


class _Search:
    """One whole search. Its field holds the places accepted so far, strongest first."""

    def __init__(self, session: Session, muted: Collection[str]) -> None:
        self._grid, self._span_s = session.grid, session.span_s
        self._survey = survey = Survey(session, muted)
        self._field = Field.empty(survey.frames)
        self.laxity = 1.0  # How many times the variance of a careful layout this one has.
        self._errors_m: list[float] = []
        self._bustle = survey.bustle() if survey.frames > EXCERPT_FRAMES // 2 else None
        self._unvisited = np.ones(survey.frames)

        self.psi, self.log_likelihood = circulate(session)
        self._admit(self._with_peaks([self.psi], self._unclaimed_excerpts(0), [_PEAKS]))
        self._peel()
        self._refine()
        self.agreements = survey.compare(self._field.positions_m, self._own_excerpts(), self.laxity)

    def _peel(self) -> None:
        """Seek more speakers where the known ones are silent, until a lap finds none."""
        beyond = max(self._survey.frames - EXCERPT_FRAMES, 0)
        windows = min(
            beyond // _FRAMES_PER_WINDOW,
            _WINDOWS,
            _WINDOW_CELLS // self._grid.size + 1,
        )
        for _ in range(_PEELS):
            excerpts = self._unclaimed_excerpts(windows)
            maps = list(self._survey.peel(excerpts, self._field.positions_m))
            best = sorted(range(1, len(maps)), key=lambda index: -maps[index].max())[:_WINDOW_PEAKS]
            maps, excerpts = [maps[i] for i in (0, *best)], [excerpts[i] for i in (0, *best)]
            if not self._admit(self._with_peaks(maps, excerpts, [_PEAKS] + [1] * len(best))):
                break

    def _refine(self) -> None:
        """Move each place to where its own frames put it, and let the places compete once more."""
        if not len(self._field):
            return
        survey, excerpts = self._survey, self._own_excerpts()
        positions_m = self._relocated(excerpts)
        positions_m = survey.zoom(positions_m, excerpts, positions_m)
        for _ in range(_FITS):
            fixes = self._fixes(positions_m, excerpts)
            positions_m = survey.inside(np.array([fix.position_m for fix in fixes]))
            ratio = variance_ratio(sum(f.misfit for f in fixes), sum(f.spare for f in fixes))
            self.laxity = max(self.laxity * ratio, 1)
        field = survey.score(Field.empty(survey.frames), positions_m, excerpts)
        kept = survivors(field, fitted=True)
        self._field, self._errors_m = field.only(kept), [fixes[index].error_m for index in kept]

    def _own_excerpts(self) -> list[Excerpt]:
        return [self._survey.excerpt(owned(self._field.lead(i))) for i in range(len(self._field))]

    def speakers(self) -> list[Speaker]:
        field, errors_m = self._field, self._errors_m
        return [self._speaker(field, own, errors_m[own[0]]) for own in people(field.positions_m)]

    def guesses(self, count: int) -> list[Speaker]:
        """The likeliest places for more speakers than have stood out. Silence has none."""
        known, excerpts = len(self._field), self._unclaimed_excerpts(0)
        (values,) = self._survey.peel(excerpts, self._field.positions_m)
        values[(self._plan_ranges_m(self._field.positions_m) < SAME_PERSON_M).any(axis=1)] = 0
        field = self._with_peaks([values], excerpts, [3 * count + _PEAKS])
        leads = {i: field.lead(i, range(known)) for i in range(known, len(field))}
        order = [*range(known), *sorted(leads, key=lambda i: -(np.maximum(leads[i], 0) ** 2).sum())]
        firsts = [order[own[0]] for own in people(field.positions_m[order]) if own[0] >= known]
        alone = (field.only([*range(known), index]) for index in firsts[:count])
        return [self._speaker(each, [known], _GUESS_M) for each in alone]

    def _speaker(self, field: Field, places: list[int], error_m: float) -> Speaker:
        survey, position_m = self._survey, field.positions_m[places[0]]
        error_m = math.hypot(error_m, echo_bias_m(position_m, survey.mics_m))
        spread_m = rival_spread_m(position_m, survey.mics_m, survey.room)
        return Speaker(
            position=points(position_m[None])[0],
            uncertainty_m=spread_m or error_m,
            ambiguous=spread_m > 0 or error_m > _UNFIXED_M or on_one_line(survey.mics_m),
            turns_s=turns_s(speaking(field, places), survey.first, self._span_s),
        )

    def _unclaimed_excerpts(self, windows: int) -> list[Excerpt]:
        """What the known speakers leave unexplained: all together, then its fullest new windows."""
        survey, weights = self._survey, unclaimed(self._field)
        if self._bustle is None:
            return [survey.excerpt(weights)]
        left = weights * self._bustle**2
        frames: list[Ints] = [np.argsort(-left, kind="stable")[:EXCERPT_FRAMES]]
        frames += fullest_windows(left * self._unvisited, windows)
        for window in frames[1:]:
            self._unvisited[window] = 0
        return [survey.excerpt(weights, each) for each in frames]

    def _with_peaks(self, maps: list[Floats], excerpts: list[Excerpt], counts: list[int]) -> Field:
        """The known places, and after them the highest peaks of each excerpt's map."""
        cells = [_promising(values, self._grid, n) for values, n in zip(maps, counts, strict=True)]
        if not (uses := [index for index, peaks in enumerate(cells) for _ in peaks]):
            return self._field
        centres_m = self._grid.points_m[np.concatenate(cells)]
        new_m = self._survey.zoom(centres_m, excerpts, self._field.positions_m, uses)
        return self._survey.score(self._field, new_m)

    def _admit(self, field: Field) -> bool:
        """Keep the places that win frames. Is a new one among them?"""
        known, kept = len(self._field), survivors(field)
        self._field = field.only(kept)
        return any(index >= known for index in kept)

    def _relocated(self, excerpts: list[Excerpt]) -> Floats:
        """Each place, or another that fits its frames clearly better: it may be a mirror image."""
        known_m = self._field.positions_m
        positions_m, ranges_m = known_m.copy(), self._plan_ranges_m(known_m)
        for index, values in enumerate(self._survey.peel(excerpts, known_m, own=True)):
            own_m, others_m = ranges_m[:, index], np.delete(ranges_m, index, axis=1)
            here = values[own_m <= own_m.min() + self._grid.cell_m].max()
            # Neither onto another person, nor onto another place of the same one.
            values[(others_m < SAME_PERSON_M).any(axis=1)] = -np.inf
            if values.max() > here + _CLEARLY_BETTER:
                positions_m[index] = self._grid.points_m[values.argmax()]
        return positions_m

    def _fixes(self, positions_m: Floats, excerpts: list[Excerpt]) -> list[Fix]:
        sums = zip(positions_m, self._survey.fit(positions_m, excerpts, self.laxity), strict=True)
        return [fitted(position_m, total, self._survey.room) for position_m, total in sums]

    def _plan_ranges_m(self, positions_m: Floats) -> Floats:
        """(cell, position): distances on the floor plan."""
        return distances_m(self._grid.points_m * [1, 1, 0], positions_m * [1, 1, 0])


def _promising(values: Floats, grid: Grid, count: int) -> Ints:
    """The highest cells of a map, and its highest peaks, which a broad one's shoulders may hide."""
    reach, around = max(round(_SUMMIT_M / grid.cell_m), 1), values.reshape(grid.shape)
    for _ in grid.shape:
        padded = np.pad(around, [(reach, reach), (0, 0)], mode="edge")
        around = np.max([padded[i : i + len(around)] for i in range(2 * reach + 1)], axis=0).T
    both = values, np.where(values == around.ravel(), values, 0)
    return np.unique(np.concatenate([highest_peaks(each, grid, count) for each in both]))


def people(places_m: Floats) -> list[list[int]]:
    """The places of each person: the first stands for them, and later ones are near it."""
    groups: list[list[int]] = []
    for index, place_m in enumerate(places_m):
        ranges_m = [math.dist(places_m[group[0], :2], place_m[:2]) for group in groups]
        if ranges_m and min(ranges_m) < SAME_PERSON_M:
            groups[int(np.argmin(ranges_m))].append(index)
        else:
            groups.append([index])
    return groups
