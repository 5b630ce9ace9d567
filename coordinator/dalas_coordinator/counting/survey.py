"""The sums that the search sends round the ring, each returned in standard errors or metres."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.counting.contest import Field
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.signals import spans
from dalas_protocol.geometry import Point
from dalas_protocol.messages.search import (
    MAX_FRAMES,
    Agreement,
    Bustle,
    Compare,
    Excerpt,
    Fit,
    Peel,
    Score,
    Zoom,
)
from dalas_protocol.search import FRAME_S, OVERLAP_SCALE, OWN_NEARNESS, box_m, heights_m, nearness

EXCERPT_FRAMES = 1024

# The error that the rounding of all nodes' terms may add to a sum, in its standard errors.
_MAP_ROUNDING = 0.14
_BOX_ROUNDING = 0.02
_SCORE_ROUNDING = 0.15

_CELLS_PER_LAP = 1 << 20  # Bounds a node's memory in a large room.
_STEP_CELLS = 0.35  # A box then reaches the centres of the neighbouring cells.
_OWN_STEP_M = 0.03
_HEIGHT_PULL = 0.1  # Standard errors that the ends of the height range must gain on its middle.


class Survey:
    """Frames are counted from `first`, the start of the round's span."""

    def __init__(self, session: Session, muted: Collection[str]) -> None:
        self._session, self.room = session, session.grid.room
        fit = session.fit_nodes
        self.mics_m = np.array([node.mics_m for node in fit if node.id not in muted])
        self.first, last = (math.ceil(time_s / FRAME_S) for time_s in session.span_s)
        self.frames = max(last - self.first, 1)
        self._cell_norms = [
            self._norms(session.grid.points_m, power) for power in (1, OWN_NEARNESS)
        ]

    def excerpt(self, weights: Floats, frames: Ints | None = None) -> Excerpt:
        """These frames, or else the weightiest, with their `weights` (frame,) from 0 to 1."""
        if frames is None:
            frames = np.argsort(-weights, kind="stable")[:EXCERPT_FRAMES]
        frames = np.sort(frames[weights[frames] > 0])
        levels = np.rint(255 * weights[frames]).astype(np.uint8)
        return Excerpt((self.first + frames).astype(np.uint32), levels)

    def bustle(self) -> Floats:
        """(frame,): how much new sound the nodes hear."""
        parts = [self._session.sum(Bustle(step=1, first=a, length=n)) for a, n in self._chunks()]
        return np.concatenate(parts)

    def peel(
        self, excerpts: list[Excerpt], known_m: Floats, *, own: bool = False
    ) -> Iterator[Floats]:
        """For each excerpt, the evidence (cell,) for a source other than the known ones.

        If the excerpts are the known positions' `own`, only the other positions are taken out.
        """
        norms = self._cell_norms[own]
        for start, stop in spans(0, len(excerpts), max(_CELLS_PER_LAP // len(norms), 1)):
            query = Peel(
                step=self._step(_MAP_ROUNDING, norms),
                excerpts=excerpts[start:stop],
                known_m=points(known_m),
                owners=list(range(start, stop)) if own else [],
            )
            yield from self._session.sum(query) / norms

    def zoom(
        self,
        centres_m: Floats,
        excerpts: list[Excerpt],
        known_m: Floats,
        uses: list[int] | None = None,
    ) -> Floats:
        """The best point of a box round each centre, in the excerpt that it `uses`.

        Without `uses`, centres and excerpts are the known positions' own, as in `peel`.
        """
        step_m = _OWN_STEP_M if uses is None else _STEP_CELLS * self._session.grid.cell_m
        owners = list(range(len(centres_m))) if uses is None else []
        norms, boxes_m = self._norms(centres_m), box_m(centres_m, step_m, self.room)
        query = Zoom(
            step=self._step(_BOX_ROUNDING, norms),
            excerpts=excerpts,
            known_m=points(known_m),
            centres_m=points(centres_m),
            owners=owners,
            uses=uses or owners,
            step_m=step_m,
        )
        heights = np.interp(boxes_m[..., 2], heights_m(self.room), (-1, 1))
        values = self._session.sum(query) / norms[:, None] - _HEIGHT_PULL * heights**2
        return self.inside(boxes_m[np.arange(len(boxes_m)), values.argmax(axis=1)])

    def score(self, field: Field, new_m: Floats, excerpts: Sequence[Excerpt] = ()) -> Field:
        """The field with more candidates, scored in every frame. See `Score`."""
        norms = self._norms(np.vstack([field.positions_m, new_m]))
        new_norms = norms[len(field) :, None]
        step, scores = self._step(_SCORE_ROUNDING, new_norms), []
        overlaps = np.zeros((len(new_m), len(norms)))
        for first, length in self._chunks():
            query = Score(
                step=step,
                excerpts=list(excerpts),
                known_m=points(field.positions_m),
                new_m=points(new_m),
                first=first,
                length=length,
            )
            total = self._session.sum(query) / new_norms
            scores.append(total[:, :length].astype(np.float32))
            overlaps += total[:, length:] / norms * (length / self.frames / OVERLAP_SCALE)
        return field.joined(new_m, np.hstack(scores), overlaps)

    def fit(self, positions_m: Floats, excerpts: list[Excerpt], laxity: float) -> Floats:
        """(position, 5, 5): see `Fit`."""
        query = Fit(step=1e-3, excerpts=excerpts, positions_m=points(positions_m), laxity=laxity)
        return self._session.sum(query)

    def compare(
        self, positions_m: Floats, excerpts: list[Excerpt], laxity: float
    ) -> dict[str, Agreement]:
        """Each node's own agreement with the positions. This alone is not a sum."""
        if not len(positions_m):
            return {}
        return self._session.ask_all(Compare(laxity, excerpts, points(positions_m)), Agreement)

    def inside(self, positions_m: Floats) -> Floats:
        """The nearest positions in the region searched."""
        (x, y, _), (width, depth, _) = self.room.origin_m, self.room.size_m
        low, high = heights_m(self.room)
        return np.clip(positions_m, (x, y, low), (x + width, y + depth, high))

    def _norms(self, points_m: Floats, power: float = 1) -> Floats:
        """The standard error of a sum whose terms the nodes weigh by their nearness."""
        return np.asarray(
            np.sqrt(sum(nearness(points_m, mics) ** (2 * power) for mics in self.mics_m))
        )

    def _step(self, rounding: float, norms: Floats) -> float:
        return rounding * float(np.quantile(norms, 0.1)) * math.sqrt(12 / len(self.mics_m))

    def _chunks(self) -> Iterator[tuple[int, int]]:
        return ((a, b - a) for a, b in spans(self.first, self.first + self.frames, MAX_FRAMES))


def points(positions_m: Floats) -> list[Point]:
    return [(x, y, z) for x, y, z in positions_m.tolist()]
