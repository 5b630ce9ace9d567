"""Which nodes serve a voice: the best one at each moment, and its helpers."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.passages import OVERHANG
from dalas_coordinator.results import Speaker
from dalas_coordinator.scene.census import Census
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats, Ints
from dalas_dsp.errors import InputError
from dalas_dsp.onsets import FRAME_S
from dalas_dsp.viterbi import best_path
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.estimator import Changes, Wiring, wiring_at
from dalas_protocol.messages.voices import LENT_MICS, Span
from dalas_protocol.network import NodeSpec
from dalas_protocol.settings import SEPARATOR

SpansS = Sequence[tuple[float, float]]

NEAREST_M = 0.3  # A position is not known well enough for a smaller range to mean more.

_LENT_CHANNELS = 6  # More cost much time, and gain little.
_SLACK_S = 0.6  # Recorders that miss no more than this of a voice count as equals.
_HELPER_COVERAGE = 0.8  # The share of a passage that a helper must have recorded.
SAME_PLACE_M = 0.5  # Someone who stays this close to a place is sitting there.
_SLOT = RATE_HZ // 2  # The node is chosen for slots of about this many samples.
# Costs are in seconds of speech from a node e times as far away as the best.
_SECOND_CHOICE = 0.1  # For each second, on top of that of the range.
_DEGRADED = 1.0  # Likewise.
_ABSENT = 1000.0  # For each second that the node cannot supply.
_SWITCH_IN_SPEECH = 1.0
_SWITCH_IN_PAUSE = 0.2


class BestNodes:
    """`wirings` has each node's faults by baseline, and `faults` what that means for its sound."""

    def __init__(self, session: Session, census: Census) -> None:
        self._session, self._nodes = session, session.fit_nodes or session.nodes
        # In the paper's method, no node ever stands in for another.
        method = session.settings.preset, session.settings.separation, session.settings.separator
        self.fixed = method == ("paper", "local", SEPARATOR)
        self.layout = census.layout
        self._columns = {node_id: index for index, node_id in enumerate(self.layout.baselines_of)}
        wirings = census.wirings or [[] for _ in range(len(self.layout))]
        self.wirings = {n: list(wirings[rows]) for n, rows in self.layout.baselines_of.items()}
        self.faults = {
            node_id: _faults(own[: len(session.arrays[node_id].baselines)])
            for node_id, own in self.wirings.items()
        }
        self._seat = functools.cache(seat)
        self._usable_s = {node.id: self._usable_spans_s(node.id) for node in self._nodes}

    def ranges_m(self, points_m: Floats, node_id: str) -> Floats:
        """(point,): real or nominal."""
        return self.layout.ranges_m(points_m)[:, self._columns[node_id]]

    def for_speaker(self, speaker: Speaker, sources: Sequence[Source]) -> NodeSpec:
        """The plan's rule, among the healthiest of the nodes that recorded most of their turns."""
        heard_s = {node.id: self._heard_s(node.id, speaker.turns_s).sum() for node in self._nodes}
        most_s = max(heard_s.values())
        needed_s = most_s - _SLACK_S if self.fixed else most_s / 2
        present = [node for node in self._nodes if heard_s[node.id] >= needed_s]
        placed = self.layout.placed and speaker.position
        if not placed and not sources:
            return min(present, key=self._degraded)
        return self._by_rule(np.array(speaker.position) if placed else seat(sources[0]), present)

    def fullest(self) -> NodeSpec:
        """Among the nodes that recorded most of the round, a healthy one if there is any."""
        heard_s = [self._heard_s(node.id, [self._session.span_s])[0] for node in self._nodes]
        full = [n for n, s in zip(self._nodes, heard_s, strict=True) if s > max(heard_s) - _SLACK_S]
        return min(full, key=self._degraded)

    def settled(self, source: Source, times_s: Floats) -> Floats:
        """(moment, coordinate): a source's points, with its seat wherever it only sways."""
        points_m, seat_m = source.positions_at(times_s / FRAME_S), self._seat(source)
        away = np.linalg.norm((points_m - seat_m)[:, :-1], axis=1, keepdims=True) > SAME_PLACE_M
        return np.asarray(np.where(away, points_m, seat_m))

    def along(self, source: Source | None, spans: Sequence[Span]) -> dict[str, list[Span]]:
        """Each node's share of these spans of a source's sound, or with None, of nobody's.

        A Viterbi search weighs the gain from a nearer node against the seam that a change leaves.
        """
        edges = [np.linspace(a, b, math.ceil((b - a) / _SLOT) + 1).astype(int) for a, b in spans]
        slots = np.concatenate([np.column_stack([each[:-1], each[1:]]) for each in edges])
        joined = slots[1:, 0] == slots[:-1, 1]
        switches = 1 - np.eye(len(self._nodes))
        costs = np.where(joined, _SWITCH_IN_SPEECH, _SWITCH_IN_PAUSE)
        path = best_path(-self._costs(source, slots), (-cost * switches for cost in costs))
        firsts = np.flatnonzero(np.append(True, ~joined | (np.diff(path) != 0))).tolist()
        shares: dict[str, list[Span]] = {}
        for first, stop in itertools.pairwise([*firsts, len(slots)]):
            span = int(slots[first, 0]), int(slots[stop - 1, 1])
            shares.setdefault(self._nodes[path[first]].id, []).append(span)
        return shares

    def helpers(self, best: str, point_m: Floats, spans_s: SpansS) -> list[str]:
        """The nearest healthy nodes that recorded most of a passage."""
        needed_s = _HELPER_COVERAGE * self._heard_s(best, spans_s).sum()
        able = [
            node.id
            for node in self._nearest_first(point_m, self._nodes)
            if node.id != best
            and not self._degraded(node)
            and self._heard_s(node.id, spans_s).sum() >= needed_s
        ]
        if self._session.settings.helpers != "auto":
            return able[: self._session.settings.helpers]
        channels = np.cumsum([min(len(self._session.arrays[i]), LENT_MICS) for i in able])
        return able[: np.searchsorted(channels, _LENT_CHANNELS) + 1]

    def _costs(self, source: Source | None, slots: Ints) -> Floats:
        """(slot, node)."""
        slots_s = slots / RATE_HZ
        if source is None:
            ranges_m: Floats = np.ones((len(slots), len(self._nodes)))
            firsts, place_of = [self.fullest()], np.zeros(len(slots), int)
        else:
            points_m = self.settled(source, slots_s.mean(axis=1))
            ranges_m = self.layout.ranges_m(points_m)[:, [self._columns[n.id] for n in self._nodes]]
            places_m, place_of = np.unique(points_m, axis=0, return_inverse=True)
            firsts = [self._by_rule(place_m, self._nodes) for place_m in places_m]
        far = np.log(np.maximum(ranges_m, NEAREST_M))
        rates = far - far.min(axis=1, keepdims=True) + _SECOND_CHOICE
        rates += _DEGRADED * np.array([self._degraded(node) for node in self._nodes])
        rates[np.array([[node is each for node in self._nodes] for each in firsts])[place_of]] = 0
        reaches_s = slots_s + np.array([-1, 1]) * OVERHANG / RATE_HZ
        heard_s = np.transpose([self._heard_s(node.id, reaches_s) for node in self._nodes])
        return np.asarray(rates * np.diff(slots_s) + _ABSENT * (np.diff(reaches_s) - heard_s))

    def _by_rule(self, point_m: Floats, nodes: Sequence[NodeSpec]) -> NodeSpec:
        """The plan's rule takes a position. Without one, the nominally nearest node is best."""
        candidates = [node for node in nodes if not self._degraded(node)] or nodes
        if not self.layout.placed:
            return self._nearest_first(point_m, candidates)[0]
        x, y, z = point_m.tolist()
        chosen = self._session.plan.best_node((x, y, z), candidates)
        if not any(chosen is node for node in candidates):
            raise InputError(f"best_node must return one of the nodes it is given, not {chosen!r}")
        return chosen

    def _nearest_first(self, point_m: Floats, nodes: Sequence[NodeSpec]) -> list[NodeSpec]:
        (ranges_m,) = self.layout.ranges_m(point_m[None])
        return sorted(nodes, key=lambda node: ranges_m[self._columns[node.id]])

    def _degraded(self, node: NodeSpec) -> bool:
        return self._session.statuses[node.id].condition == "degraded"

    def _usable_spans_s(self, node_id: str) -> Floats:
        """(span, 2): where a node recorded, and was fit."""
        spans_s = np.reshape(self._session.recorded_spans_s(node_id), (-1, 2))
        # Recorders never start and stop quite together, and that is not worth a change of node.
        from_s, to_s = self._session.span_s
        spans_s[:1, 0] -= 2 * _SLACK_S * (spans_s[:1, 0] < from_s + _SLACK_S)
        spans_s[-1:, 1] += 2 * _SLACK_S * (spans_s[-1:, 1] > to_s - _SLACK_S)
        changes = self.faults[node_id]
        times_s = [frame * FRAME_S for frame, _ in changes] + [math.inf]
        for (_, wiring), start_s, stop_s in zip(changes, times_s, times_s[1:], strict=False):
            if wiring == Wiring.UNFIT:
                spans_s = np.vstack([spans_s.clip(max=start_s), spans_s.clip(min=stop_s)])
                spans_s = spans_s[spans_s[:, 0] < spans_s[:, 1]]
        return spans_s

    def _heard_s(self, node_id: str, spans_s: SpansS | Floats) -> Floats:
        """(span,): how much of each a node can be used for."""
        starts_s, stops_s = np.reshape(spans_s, (-1, 2)).T
        heard_s = np.zeros(len(starts_s))
        for first_s, last_s in self._usable_s[node_id]:
            heard_s += stops_s.clip(first_s, last_s) - starts_s.clip(first_s, last_s)
        return heard_s


def moments_s(spans_s: SpansS) -> Floats:
    """Times during these spans, four to the second."""
    return np.concatenate([np.arange(start_s, stop_s + 1e-6, 0.25) for start_s, stop_s in spans_s])


def seat(source: Source) -> Floats:
    """The point where a source usually is while it sounds."""
    frames = moments_s(source.turns_s) / FRAME_S if source.turns_s else source.knots
    return np.asarray(np.median(source.positions_at(frames), axis=0))


def _faults(own: Sequence[Changes]) -> Changes:
    """A pair's faults are its baseline's. A wider device is unfit while all its baselines are."""
    if len(own) == 1:
        return own[0]
    frames = np.unique([frame for changes in own for frame, _ in changes])
    unfit = np.all([wiring_at(changes, frames) == Wiring.UNFIT for changes in own], axis=0)
    return [(int(f), Wiring.UNFIT if unfit[i] else Wiring.AS_GIVEN) for i, f in enumerate(frames)]
