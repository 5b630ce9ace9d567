"""Separates the last seconds of a stream, in short rounds that run beside it."""

from __future__ import annotations

import math
import secrets
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from dalas_coordinator.best_nodes import SAME_PLACE_M, BestNodes, seat
from dalas_coordinator.cluster.exchange import Exchange, NodesLost
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.extraction import extract_voices
from dalas_coordinator.live.company import Company
from dalas_coordinator.live.party import Record, speaks
from dalas_coordinator.results import Speaker
from dalas_coordinator.scene.census import Census
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.smoothing import during, joined
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import RunError
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.clock import RATE_HZ, Clock
from dalas_protocol.link import Link
from dalas_protocol.messages.membership import Open, Status, Tallied, Tally
from dalas_protocol.sharing import Share, exceeds
from dalas_protocol.traffic import COORDINATOR, Meter, Traffic
from dalas_protocol.transport import Transport

_CONTEXT_S = 3.0  # A voice is separated with so much of what went before,
_LONGEST_S = 15.0  # and in one passage, which a node must still hold.
_MARGIN_S = 0.4  # Turns miss soft beginnings and endings.
_SILENCE_S = 1.5  # A node that is silent for so long is lost, and the voices go on without it.
_ABSENT = Status("dropped", "", 0.0, 0, False, 0.0, b"")


class Separation:
    """`traffic` is that of all its rounds, and `homes` has each speaker's last best node."""

    def __init__(self, plan: Plan, transport: Transport, company: Company, layout: Layout) -> None:
        self._plan, self._transport, self._company, self._layout = plan, transport, company, layout
        self.traffic = Traffic((), 0)
        self.homes: dict[str, str] = {}
        self._seats_m: dict[str, Floats] = {}

    def voices(
        self, records: Mapping[str, Record], shares: Mapping[str, Share], start: int, stop_s: float
    ) -> tuple[int, dict[str, Floats]]:
        """The voices that sound from sample `start` on, and the sample at which they begin.

        `shares` are those of the nodes that are listening. Raises `RunError` if none can serve.
        """
        start_s = start / RATE_HZ
        talking = [
            i
            for i, record in records.items()
            if speaks(i) and record.turns_s and record.turns_s[-1][1] + _MARGIN_S > start_s
        ]
        # Someone who has only now got an id may have been speaking for a while.
        firsts_s = [records[i].turns_s[0][0] - _MARGIN_S for i in talking if i not in self.homes]
        from_s = max(min([start_s - _CONTEXT_S, *firsts_s]), stop_s - _LONGEST_S, 0)
        first, span_s = round(from_s * RATE_HZ), (from_s, stop_s)
        frames = range(math.floor(from_s / FRAME_S), math.ceil(stop_s / FRAME_S) + 1)
        sources = {i: s for i, each in records.items() if (s := _recent(each, frames, span_s))}
        wanted = {i: self._steadied(i, sources[i]) for i in talking if i in sources}
        others = [source for i, source in sources.items() if i not in wanted]
        able = {i: share for i, share in shares.items() if share != "none"}
        while wanted and able:
            try:
                return first, self._round(wanted, others, able, span_s)
            except NodesLost as lost:
                able = {i: share for i, share in able.items() if i not in lost.reasons}
        if wanted:
            raise RunError("no node that is listening shares voices")
        return first, {}

    def _steadied(self, speaker_id: str, source: Source) -> Source:
        """A sitter keeps one place in every round, or their voice would jump in time and level."""
        seat_m = self._seats_m.get(speaker_id, np.inf)
        if np.linalg.norm(source.positions_m - seat_m, axis=1).max() > SAME_PLACE_M:
            self._seats_m[speaker_id] = seat(source)
            return source
        return replace(source, positions_m=np.broadcast_to(seat_m, source.positions_m.shape))

    def _round(
        self,
        wanted: Mapping[str, Source],
        others: list[Source],
        shares: Mapping[str, Share],
        span_s: tuple[float, float],
    ) -> dict[str, Floats]:
        members = [member for member in self._company.members if member.peer.id in shares]
        meter, speed = Meter(), self._plan.settings.sound_speed
        link = Link(COORDINATOR, secrets.token_bytes(8), 0, meter, self._transport.resend_s)
        exchange = Exchange(self._transport, link, [m.peer for m in members], set(shares))
        exchange.silence_s, exchange.patience_s = _SILENCE_S, _LONGEST_S
        tallies: dict[str, Tallied] = {}
        try:
            requests = {m.peer.id: Open(m.mics_m, speed, span_s) for m in members}
            session = self._session(exchange, exchange.ask(requests, Status), span_s)
            groups, nothing = [[source] for source in wanted.values()], np.zeros(0)
            census = Census([], nothing, nothing, self._layout, groups, noise_sources=others)
            nodes, speakers = BestNodes(session, census), []
            for speaker_id, source in wanted.items():
                speaker = Speaker(None, None, False, source.turns_s)
                self.homes[speaker_id] = nodes.for_speaker(speaker, [source]).id
                speakers.append(replace(speaker, node=self.homes[speaker_id]))
            voices, _ = extract_voices(session, replace(census, speakers=speakers), nodes)
            if session.settings.separation == "cooperative":  # Only then do nodes send to nodes.
                tallies, _ = exchange.poll_all(dict.fromkeys(shares, Tally()), Tallied)
            return {
                i: voice.unscaled(0, voice.length) for i, voice in zip(wanted, voices, strict=True)
            }
        finally:
            exchange.release(exchange.peers)
            flows = [*meter.flows(), *(flow for each in tallies.values() for flow in each.flows)]
            self.traffic += Traffic.merged(flows, 0)

    def _session(
        self, exchange: Exchange, statuses: Mapping[str, Status], span_s: tuple[float, float]
    ) -> Session:
        """A node that may not lend its sound counts as degraded, so it is never asked to."""
        arrays, needed = self._company.arrays, self._plan.share
        judged = dict.fromkeys(arrays, _ABSENT) | {
            i: structs.replace(s, condition="degraded") if exceeds(needed, s.share) else s
            for i, s in statuses.items()
        }
        session = Session(self._plan, exchange, judged)
        session.arrays, session.span_s = dict(arrays), span_s
        session.clocks = dict.fromkeys(arrays, Clock(span_s[0]))
        return session


def _recent(record: Record, frames: range, span_s: tuple[float, float]) -> Source | None:
    """One source for all that a party has sounded in these frames, if it has a turn there."""
    turns_s = tuple((a, b) for a, b in record.turns_s[-len(frames) :] if b > span_s[0])
    stretches = [each for each in record.stretches if each.frames.stop > frames.start]
    if not (turns_s and stretches):
        return None
    psi = np.max([each.during(each.psi, frames) for each in stretches], axis=0)
    return replace(during(joined(stretches, stretches[0].id), frames), psi=psi, turns_s=turns_s)
