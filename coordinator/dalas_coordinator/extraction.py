"""Fetches the voices from their best nodes, a passage at a time."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dalas_coordinator.best_nodes import NEAREST_M, BestNodes, SpansS, settled
from dalas_coordinator.cluster.exchange import NodesLost
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.passages import OVERHANG, faded, padded, passages, speech_spans
from dalas_coordinator.results import Turns
from dalas_coordinator.scene.census import Census
from dalas_coordinator.scene.ring import hypotheses
from dalas_coordinator.scene.smoothing import during
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.turns import PAUSE_S, runs, united
from dalas_coordinator.voice import Voice
from dalas_dsp.arrays import Floats
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import distances_m
from dalas_protocol.messages.estimator import PsiCode, Section
from dalas_protocol.messages.voices import (
    MAX_TALKERS,
    Extracted,
    Guide,
    Lend,
    Mask,
    Passage,
    Separate,
    Span,
    presence,
)

_TURN_REACH_S = 0.5  # Turns that come this close to a passage bear on it.
_ECHOES_FROM_M = 2.0  # Beyond this range a voice is mostly early echoes, and fades no further.
_LIKELY = 0.3  # A voice is fetched wherever its source's `presence` is above this.


@dataclass(frozen=True)
class _Job:
    """One passage of a source's sound, and the voice that it belongs in."""

    voice: Voice
    source: Source
    passage: Passage
    seat_m: Floats | None  # None for someone who walks in this passage.


def extract_voices(
    session: Session, census: Census, nodes: BestNodes
) -> tuple[list[Voice], Voice | None]:
    """Each speaker's voice, and one for the speech that is nobody's. Nodes work side by side."""
    extraction = _Extraction(session, census, nodes)
    queues: dict[str, list[_Job]] = defaultdict(list)
    for node_id, job in extraction.jobs():
        queues[node_id].append(job)
    for heads in itertools.zip_longest(*queues.values()):
        jobs = {node_id: job for node_id, job in zip(queues, heads, strict=True) if job}
        requests = {node_id: extraction.request(node_id, job) for node_id, job in jobs.items()}
        for node_id, reply in session.exchange.ask(requests, Extracted).items():
            if reply.audio.samples.shape != (1, jobs[node_id].passage.length):
                raise NodesLost({node_id: "sent a voice of the wrong length"})
            extraction.add(node_id, jobs[node_id], reply.audio.sound()[0])
    return extraction.voices, extraction.rest


class _Extraction:
    """Cuts each source's sound into jobs, words them as requests, and adds up the answers."""

    def __init__(self, session: Session, census: Census, nodes: BestNodes) -> None:
        self._session, self._speakers, self._nodes = session, census.speakers, nodes
        self._mics_m = {node.id: np.array(node.mics_m) for node in session.nodes}
        self._first, last = (round(time_s * RATE_HZ) for time_s in session.span_s)
        self._window = self._first - OVERHANG, last + OVERHANG  # A voice's ends are not faded.
        self.voices = [Voice(last - self._first) for _ in census.speakers]
        self.rest = Voice(last - self._first) if census.unassigned_s else None
        # The paper's method finds only positions, where everyone speaks throughout.
        self._groups = census.sources or [
            [self._still(np.array(s.position), s.turns_s, 1 / (len(census.speakers) + 1))]
            for s in census.speakers
        ]
        self._everyone = [*itertools.chain(*self._groups), *census.noise_sources]
        # Nobody's speech is fetched from the node that is nearest to the middle of the network.
        self._nobody = self._still(nodes.layout.mics_m.mean(axis=(0, 1)), census.unassigned_s, 0)

    def jobs(self) -> Iterator[tuple[str, _Job]]:
        for voice, speaker, group in zip(self.voices, self._speakers, self._groups, strict=True):
            if self._nodes.fixed:
                for spans in passages([self._window]):
                    passage = Passage(speaker.position, spans)
                    yield speaker.node, _Job(voice, group[0], passage, np.array(speaker.position))
                continue
            for source in group:
                yield from self._jobs(voice, source, speech_spans(_audible_s(source), self._window))
        if self.rest:
            yield from self._jobs(
                self.rest, self._nobody, padded(self._nobody.turns_s, self._window)
            )

    def _jobs(self, voice: Voice, source: Source, spans: list[Span]) -> Iterator[tuple[str, _Job]]:
        usual_m = np.median(_path_m(source, source.turns_s), axis=0)
        for node_id, share in self._nodes.along(source, usual_m, spans).items():
            for pieces in passages(share):
                spans_s = _seconds(pieces)
                path_m = settled(_path_m(source, _turns_near(source, spans_s) or spans_s), usual_m)
                x, y, z = np.median(path_m, axis=0).tolist()
                seat_m = None if np.ptp(path_m, axis=0).any() else path_m[0]
                yield node_id, _Job(voice, source, Passage((x, y, z), pieces), seat_m)

    def request(self, node_id: str, job: _Job) -> Mask | Separate:
        """Any helpers are asked for their audio here."""
        if self._nodes.fixed:
            return Mask(job.passage)
        exchange, passage, spans_s = (
            self._session.exchange,
            job.passage,
            _seconds(job.passage.spans),
        )
        placed, helpers = job.source is not self._nobody, []
        # A beam over several nodes is fixed within a passage, and would lose someone who walks.
        if self._session.settings.separation == "cooperative" and placed and job.seat_m is not None:
            helpers = self._nodes.helpers(node_id, passage.position_m, spans_s)
        for helper in helpers:
            wiring = self._nodes.wirings[helper][0]
            exchange.tell(helper, Lend(passage, exchange.peers[node_id], wiring))

        turns_s = {s: _turns_near(s, spans_s) for s in (job.source, *self._everyone)}
        heard = [s for s, turns in turns_s.items() if turns or s is job.source]
        points_m = np.array([np.median(_path_m(s, turns_s[s] or spans_s), axis=0) for s in heard])
        ranges_m = distances_m(points_m, self._mics_m[node_id])
        heard_s = np.array([np.diff(np.reshape(turns_s[s], (-1, 2))).sum() for s in heard])
        # The wanted source comes first. The faintest others are left to the class for echoes.
        loudness = (heard_s + 1) / (1 + ranges_m.min(axis=1) ** 2)
        order = [0, *(1 + np.argsort(-loudness[1:])[: MAX_TALKERS - 1])]
        sources = [heard[index] for index in order]
        return Separate(
            passage,
            [self._guide(node_id, sources, span) for span in passage.spans],
            [(first_m, second_m) for first_m, second_m in ranges_m[order].tolist()],
            [turns_s[source] for source in sources],
            helpers,
            placed,
        )

    def add(self, node_id: str, job: _Job, sound: Floats) -> None:
        """Put a passage into its voice, at a level that does not depend on the node's range."""
        for start, stop in job.passage.spans:
            piece, sound = sound[: stop - start], sound[stop - start :]
            frames = np.array(_frames((start, stop)))
            points_m = job.source.positions_at(frames) if job.seat_m is None else job.seat_m[None]
            ranges_m = distances_m(points_m, self._mics_m[node_id]).mean(axis=1)
            gains = 1 / np.hypot(1 / np.maximum(ranges_m, NEAREST_M), 1 / _ECHOES_FROM_M)
            if len(gains) > 1:
                gains = np.interp(np.arange(start, stop), frames * FRAME_S * RATE_HZ, gains)
            job.voice.add(start - self._first, faded(piece * gains.astype(np.float32)))

    def _guide(self, node_id: str, sources: Sequence[Source], span: Span) -> Guide:
        frames = _frames(span)
        cuts = [replace(during(source, frames), id=row) for row, source in enumerate(sources)]
        code = PsiCode(self._session.settings.psi_bits, len(self._session.nodes))
        return Guide(
            Section(frames.start, len(frames), self._nodes.wirings[node_id]),
            hypotheses(cuts, self._nodes.layout, frames, [node_id])[node_id],
            code.packed(np.array([source.during(source.psi, frames) for source in sources])),
        )

    def _still(self, position_m: Floats, turns_s: Turns, weight: float) -> Source:
        """A source that is known only by its place and its turns, with the same ψ throughout."""
        frames, tdoas_m = _frames(self._window), self._nodes.layout.tdoas_m(position_m[None])
        psi = np.broadcast_to(np.float32(weight), len(frames))
        unheard = np.full_like(tdoas_m, np.inf)
        still = Source(0, np.zeros(1), position_m[None], tdoas_m, unheard, frames, psi, psi, psi)
        return replace(still, turns_s=turns_s)


def _audible_s(source: Source) -> Turns:
    """Its turns, and the times at which ψ says that it may have spoken without making one."""
    frames = source.frames.start + runs(presence(source.psi) > _LIKELY, PAUSE_S)
    return united([*source.turns_s, *((a, b) for a, b in (frames * FRAME_S).tolist())])


def _frames(span: Span) -> range:
    """The estimator's frames that cover a span."""
    start, stop = (sample / RATE_HZ / FRAME_S for sample in span)
    return range(math.floor(start), math.ceil(stop) + 1)


def _seconds(spans: Sequence[Span]) -> list[tuple[float, float]]:
    return [(start / RATE_HZ, stop / RATE_HZ) for start, stop in spans]


def _path_m(source: Source, spans_s: SpansS) -> Floats:
    """(moment, 3): where a source is during these spans, four times a second."""
    times_s = np.concatenate([np.arange(a, b + 1e-6, 0.25) for a, b in spans_s])
    return source.positions_at(times_s / FRAME_S)


def _turns_near(source: Source, spans_s: SpansS) -> list[tuple[float, float]]:
    reaches_s = [(start_s - _TURN_REACH_S, stop_s + _TURN_REACH_S) for start_s, stop_s in spans_s]
    clipped = ((max(a, c), min(b, d)) for a, b in source.turns_s for c, d in reaches_s)
    return [(start_s, stop_s) for start_s, stop_s in clipped if start_s < stop_s]
