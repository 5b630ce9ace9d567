"""Fetches each speaker's voice from their best node, a passage at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from dalas_coordinator.cluster.exchange import NodesLost
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.passages import OVERHANG, faded, passages, share_out, speech_spans
from dalas_coordinator.results import Speaker
from dalas_coordinator.voice import Voice
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import Point
from dalas_protocol.messages.voices import MAX_TALKERS, Extracted, Lend, Mask, Passage, Separate

_HELPER_COVERAGE = 0.8  # The share of a passage that a helper must have recorded.
_TURN_REACH_S = 0.5  # Turns that come this close to a passage bear on it.


def extract_voices(session: Session, speakers: Sequence[Speaker]) -> list[Voice]:
    """One voice for each speaker, whose `node` is already chosen. Nodes work side by side."""
    first, last = (round(time_s * RATE_HZ) for time_s in session.span_s)
    voices = [Voice(last - first) for _ in speakers]
    queues: dict[str, list[tuple[int, Passage]]] = defaultdict(list)
    for index, speaker in enumerate(speakers):
        for node_id, passage in _passages(session, speaker, first, last):
            queues[node_id].append((index, passage))
    for heads in zip_longest(*queues.values()):
        jobs = {node_id: job for node_id, job in zip(queues, heads, strict=True) if job}
        requests = {n: _prepare(session, n, speakers, *job) for n, job in jobs.items()}
        for node_id, reply in session.exchange.ask(requests, Extracted).items():
            index, passage = jobs[node_id]
            if reply.audio.samples.shape != (1, passage.length):
                raise NodesLost({node_id: "sent a voice of the wrong length"})
            sound = reply.audio.sound()[0]
            for start, stop in passage.spans:
                voices[index].add(start - first, faded(sound[: stop - start]))
                sound = sound[stop - start :]
    return voices


def _published(session: Session) -> bool:
    return (session.settings.preset, session.settings.separation) == ("paper", "local")


def _passages(
    session: Session, speaker: Speaker, first: int, last: int
) -> Iterator[tuple[str, Passage]]:
    """Where the best node was not recording, the nearest node that was stands in."""
    window = first - OVERHANG, last + OVERHANG  # The voice's own ends are not faded.
    if _published(session):
        shares = {speaker.node: [window]}
    else:
        recorded = {}
        for node_id in [speaker.node, *_nearest_first(session, speaker.position)]:
            clock, duration_s = session.clocks[node_id], session.statuses[node_id].duration_s
            start, stop = (round(clock.to_network(t) * RATE_HZ) for t in (0.0, duration_s))
            recorded[node_id] = start, stop
        shares = share_out(speech_spans(speaker.turns_s, window), recorded)
    for node_id, share in shares.items():
        for spans in passages(share):
            yield node_id, Passage(speaker.position, spans)


def _prepare(
    session: Session, node_id: str, speakers: Sequence[Speaker], index: int, passage: Passage
) -> Mask | Separate:
    """The request for one passage. Any helpers are asked for their audio here."""
    if _published(session):
        return Mask(passage)
    spans_s = [(start / RATE_HZ, stop / RATE_HZ) for start, stop in passage.spans]
    helpers = _helpers(session, node_id, passage.position_m, spans_s)
    for helper in helpers:
        session.exchange.tell(helper, Lend(passage, session.exchange.peers[node_id]))

    turns_s = [_turns_near(speaker, spans_s) for speaker in speakers]
    node = next(node for node in session.nodes if node.id == node_id)

    def loudness(other: int) -> float:
        spoken_s = sum(stop_s - start_s for start_s, stop_s in turns_s[other])
        return (spoken_s + 1) / (1 + node.range_m(speakers[other].position) ** 2)

    others = sorted(set(range(len(speakers))) - {index}, key=loudness, reverse=True)
    others = others[: MAX_TALKERS - 1]  # The faintest are left to the class for reverberation.
    positions_m = [speakers[other].position for other in others]
    return Separate(passage, positions_m, [turns_s[i] for i in (index, *others)], helpers)


def _helpers(
    session: Session, best: str, position_m: Point, spans_s: Sequence[tuple[float, float]]
) -> list[str]:
    if session.settings.separation != "cooperative":
        return []
    needed_s = _HELPER_COVERAGE * session.recorded_s(best, spans_s)
    return [
        node_id
        for node_id in _nearest_first(session, position_m)
        if node_id != best
        and session.statuses[node_id].condition != "degraded"
        and session.recorded_s(node_id, spans_s) >= needed_s
    ][: session.settings.helpers]


def _turns_near(
    speaker: Speaker, spans_s: Sequence[tuple[float, float]]
) -> list[tuple[float, float]]:
    reaches_s = [(start_s - _TURN_REACH_S, stop_s + _TURN_REACH_S) for start_s, stop_s in spans_s]
    clipped = ((max(a, c), min(b, d)) for a, b in speaker.turns_s for c, d in reaches_s)
    return [(start_s, stop_s) for start_s, stop_s in clipped if start_s < stop_s]


def _nearest_first(session: Session, position_m: Point) -> list[str]:
    """The nodes that are not dropped, with the degraded ones last."""
    condition = {node_id: status.condition for node_id, status in session.statuses.items()}
    fit = session.fit_nodes
    fit.sort(key=lambda node: (condition[node.id] == "degraded", node.range_m(position_m)))
    return [node.id for node in fit]
