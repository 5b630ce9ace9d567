"""Fetches the voices from their best nodes, a passage at a time."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dalas_coordinator.best_nodes import NEAREST_M, BestNodes, SpansS, moments_s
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
from dalas_dsp.fourier import fast_size, rfft
from dalas_dsp.onsets import FRAME_S
from dalas_dsp.presence import presence
from dalas_dsp.signals import spans as even_spans
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.estimator import PsiCode, Section
from dalas_protocol.messages.voices import (
    MAX_PASSAGE_SAMPLES,
    MAX_TALKERS,
    TONE_HZ,
    Arrival,
    Extracted,
    Guide,
    Lend,
    Mask,
    Passage,
    Replay,
    Separate,
    Span,
    Unprocessed,
)

_TURN_REACH_S = 0.5  # Turns that come this close to a passage bear on it.
_ECHOES_FROM_M = 2.0  # Beyond this range a voice is mostly early echoes, and fades no further.
_MOST_TONE_DB = 12.0  # More would only raise the noise of a band that a node hardly records.
_LIKELY = 0.3  # A voice is fetched wherever its source's `presence` is above this.


@dataclass(frozen=True)
class _Job:
    """One passage of a source's sound, and the voice that it belongs in."""

    voice: Voice
    source: Source | None  # None for speech in which the estimator found no source.
    turns_s: Turns
    passage: Passage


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
        replies = session.exchange.ask(requests, Extracted)
        extraction.tones_db |= {node_id: reply.tone_db for node_id, reply in replies.items()}
        for node_id, reply in replies.items():
            if reply.audio.samples.shape != (1, jobs[node_id].passage.length):
                raise NodesLost({node_id: "sent a voice of the wrong length"})
            extraction.add(node_id, jobs[node_id], reply.audio.sound()[0])
    return extraction.voices, extraction.rest


def fetch_unprocessed(session: Session, nodes: BestNodes) -> Voice:
    """One microphone over the round, to compare the voices with. Its node must share audio."""
    first, last = (round(time_s * RATE_HZ) for time_s in session.span_s)
    node_id, sound = nodes.fullest().id, Voice(last - first)
    for start, stop in even_spans(first, last, MAX_PASSAGE_SAMPLES):
        request = Replay(Passage([(start, stop)]))
        audio = session.exchange.ask({node_id: request}, Unprocessed)[node_id].audio
        if audio.samples.shape != (1, stop - start):
            raise NodesLost({node_id: "sent a microphone signal of the wrong length"})
        sound.add(start - first, audio.sound()[0])
    return sound


class _Extraction:
    """Cuts each source's sound into jobs, words them as requests, and adds up the answers."""

    def __init__(self, session: Session, census: Census, nodes: BestNodes) -> None:
        self._session, self._speakers, self._nodes = session, census.speakers, nodes
        self._first, last = (round(time_s * RATE_HZ) for time_s in session.span_s)
        self._window = self._first - OVERHANG, last + OVERHANG  # A voice's ends are not faded.
        self.voices = [Voice(last - self._first) for _ in census.speakers]
        self.rest = Voice(last - self._first) if census.unassigned_s or census.bystanders else None
        self.tones_db: dict[str, Sequence[float]] = {}  # Of the nodes that have answered.
        self._homes = {v: s.node for v, s in zip(self.voices, census.speakers, strict=True)}
        self._unassigned_s, self._bystanders = census.unassigned_s, census.bystanders
        self._turns_given = any(each.turns_s is not None for each in session.plan.given)
        # The paper's method finds only positions, where everyone speaks throughout.
        self._groups = census.sources or [
            [self._still(np.array(s.position), s.turns_s, 1 / (len(census.speakers) + 1))]
            for s in census.speakers
        ]
        self._everyone = [*itertools.chain(*self._groups), *census.noise_sources, *self._bystanders]

    def jobs(self) -> Iterator[tuple[str, _Job]]:
        for voice, speaker, group in zip(self.voices, self._speakers, self._groups, strict=True):
            if self._nodes.fixed:
                for spans in passages([self._window]):
                    yield speaker.node, _Job(voice, group[0], speaker.turns_s, Passage(spans))
                continue
            if not group:
                yield from self._jobs(voice, None, speaker.turns_s)
            for source in group:
                likely = [] if self._turns_given else speech_spans(_audible_s(source), self._window)
                yield from self._jobs(voice, source, source.turns_s, likely)
        if self.rest:
            yield from self._jobs(self.rest, None, self._unassigned_s)
            for source in self._bystanders:
                yield from self._jobs(self.rest, source, source.turns_s)

    def _jobs(
        self, voice: Voice, source: Source | None, turns_s: Turns, spans: Sequence[Span] = ()
    ) -> Iterator[tuple[str, _Job]]:
        """Over `spans`, or else just round the turns."""
        if spans := spans or padded(turns_s, self._window):
            for node_id, share in self._nodes.along(source, spans).items():
                for pieces in passages(share):
                    yield node_id, _Job(voice, source, turns_s, Passage(pieces))

    def request(self, node_id: str, job: _Job) -> Mask | Separate:
        """Any helpers are asked for their audio here."""
        wanted, passage, spans_s = job.source, job.passage, _seconds(job.passage.spans)
        if self._nodes.fixed and wanted:
            x, y, z = wanted.positions_m[0].tolist()
            return Mask(passage, (x, y, z))
        exchange, helpers = self._session.exchange, []
        if self._session.settings.separation == "cooperative" and wanted:
            helpers = self._nodes.helpers(node_id, self._point_m(wanted, spans_s), spans_s)
        for helper in helpers:
            arrival = self._arrival(helper, wanted, spans_s)
            exchange.tell(helper, Lend(passage, arrival, exchange.peers[node_id]))

        others = self._loudest(node_id, [s for s in self._everyone if s is not wanted], spans_s)
        sources = [wanted, *others] if wanted else others
        turns_s = [job.turns_s, *(s.turns_s for s in others)]
        return Separate(
            passage,
            self._arrival(node_id, wanted, spans_s),
            [self._guide(node_id, sources, span) for span in passage.spans],
            [_turns_near(each, spans_s) for each in turns_s],
            helpers,
            known=wanted is not None,
        )

    def add(self, node_id: str, job: _Job, sound: Floats) -> None:
        """Put a passage into its voice, at a level and tone that do not depend on the node."""
        home = self._homes.get(job.voice, node_id)
        if home != node_id and home in self.tones_db:
            sound = _recoloured(sound, np.subtract(self.tones_db[home], self.tones_db[node_id]))
        for start, stop in job.passage.spans:
            piece, sound = sound[: stop - start], sound[stop - start :]
            if job.source:
                times_s = moments_s(_seconds([(start, stop)]))
                ranges_m = self._nodes.ranges_m(self._nodes.settled(job.source, times_s), node_id)
                gains = 1 / np.hypot(1 / np.maximum(ranges_m, NEAREST_M), 1 / _ECHOES_FROM_M)
                piece = piece * np.interp(np.arange(start, stop), times_s * RATE_HZ, gains)
            job.voice.add(start - self._first, faded(piece.astype(np.float32)))

    def _point_m(self, source: Source, spans_s: SpansS) -> Floats:
        """Where a source usually is while it sounds in these spans."""
        times_s = moments_s(_turns_near(source.turns_s, spans_s) or spans_s)
        return np.asarray(np.median(self._nodes.settled(source, times_s), axis=0))

    def _arrival(self, node_id: str, source: Source | None, spans_s: SpansS) -> Arrival:
        count, faults = len(self._session.arrays[node_id].baselines), self._nodes.faults[node_id]
        if source is None:
            return Arrival(0.0, [0.0] * count, faults)
        (range_m,) = self._nodes.ranges_m(self._point_m(source, spans_s)[None], node_id).tolist()
        tdoas_m = source.tdoas_at(moments_s(spans_s) / FRAME_S)
        own_m = tdoas_m[:, self._nodes.layout.baselines_of[node_id]][:, :count]
        return Arrival(range_m, np.median(own_m, axis=0).tolist(), faults)

    def _loudest(self, node_id: str, sources: Sequence[Source], spans_s: SpansS) -> list[Source]:
        """Those that a node hears most of in these spans. The rest are left to the background."""
        loudness = {}
        for source in sources:
            if turns_s := _turns_near(source.turns_s, spans_s):
                (range_m,) = self._nodes.ranges_m(self._point_m(source, spans_s)[None], node_id)
                loudness[source] = (np.diff(turns_s).sum() + 1) / (1 + range_m**2)
        return sorted(loudness, key=lambda source: -loudness[source])[: MAX_TALKERS - 1]

    def _guide(self, node_id: str, sources: Sequence[Source], span: Span) -> Guide:
        frames = _frames(span)
        cuts = [replace(during(source, frames), id=row) for row, source in enumerate(sources)]
        code = PsiCode(self._session.settings.psi_bits, len(self._session.nodes))
        psi = [source.during(source.psi, frames) for source in sources]
        return Guide(
            Section(frames.start, len(frames), self._nodes.wirings[node_id]),
            hypotheses(cuts, self._nodes.layout, frames, [node_id])[node_id],
            code.packed(np.reshape(psi, (len(sources), len(frames)))),
        )

    def _still(self, position_m: Floats, turns_s: Turns, weight: float) -> Source:
        """A source that is known only by its place and its turns, with the same ψ throughout."""
        frames, tdoas_m = _frames(self._window), self._nodes.layout.tdoas_m(position_m[None])
        psi = np.broadcast_to(np.float32(weight), len(frames))
        unheard = np.full_like(tdoas_m, np.inf)
        still = Source(0, np.zeros(1), position_m[None], tdoas_m, unheard, frames, psi, psi, psi)
        return replace(still, turns_s=turns_s)


def _recoloured(sound: Floats, gains_db: Floats) -> Floats:
    """Filtered by these gains at `TONE_HZ`."""
    size = fast_size(len(sound) + OVERHANG)
    curve_db = np.interp(np.fft.rfftfreq(size, 1 / RATE_HZ), TONE_HZ, gains_db)
    curve = 10 ** (curve_db.clip(-_MOST_TONE_DB, _MOST_TONE_DB) / 20)
    return np.asarray(np.fft.irfft(rfft(sound, size) * curve, size)[: len(sound)], np.float32)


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


def _turns_near(turns_s: Turns, spans_s: SpansS) -> list[tuple[float, float]]:
    reaches_s = [(start_s - _TURN_REACH_S, stop_s + _TURN_REACH_S) for start_s, stop_s in spans_s]
    clipped = ((max(a, c), min(b, d)) for a, b in turns_s for c, d in reaches_s)
    return [(start_s, stop_s) for start_s, stop_s in clipped if start_s < stop_s]
