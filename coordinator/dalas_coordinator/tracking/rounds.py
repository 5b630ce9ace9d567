"""A tracking round: gather the nodes' delays section by section, and decode them."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dalas_coordinator.cluster.membership import conduct
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.scene.clocks import align_clocks
from dalas_coordinator.scene.layout import note_layout, on_one_line
from dalas_coordinator.tracking.decoder import Decoder
from dalas_coordinator.tracking.identities import people
from dalas_coordinator.tracking.paths import path, turns_s
from dalas_coordinator.tracking.positions import Heard
from dalas_coordinator.tracking.results import Track, Tracks
from dalas_protocol import search
from dalas_protocol.messages.tracking import (
    FRAME_S,
    PARTS,
    SECTION_FRAMES,
    Delays,
)
from dalas_protocol.transport import Transport


def run_tracking(plan: Plan, transport: Transport) -> Tracks:
    tracks, outcome = conduct(plan, transport, _work)
    return Tracks(**vars(outcome), tracks=tracks)


def _work(session: Session) -> tuple[Track, ...]:
    note_layout(session)
    align_clocks(session)
    mics_m = np.array([node.mics_m for node in session.nodes])
    # Onset frames are centred on their times; take the first that lies wholly within the span.
    onset_frame = math.ceil(session.span_s[0] / search.FRAME_S + 0.5)
    span_s = (onset_frame - 0.5) * search.FRAME_S, session.span_s[1]
    frames = max(round((span_s[1] - span_s[0]) / FRAME_S), 0)
    sections = max(math.ceil(frames / SECTION_FRAMES), 1)

    heard: list[Heard] = []
    decoder = Decoder(session, mics_m)
    with session.step("tracking"):
        for first, stop in pairwise(sorted({frames * n // sections for n in range(sections + 1)})):
            session.plan.progress(f"tracking, {first * FRAME_S:.0f} of {frames * FRAME_S:.0f} s")
            query = Delays(first=onset_frame + first * PARTS, frames=stop - first, step=1)
            found = decoder.decode(query)
            heard.append(replace(found, frames=found.frames + first))
        decoder.mark_nodes()
        area_m2 = math.prod(session.grid.room.size_m[:2])
        everyone = _as_many_as_said(session, people(Heard.merged(heard), area_m2))
    ambiguous = on_one_line(mics_m)
    return tuple(
        Track(f"s{number}", path(person, span_s), turns_s(person, span_s), ambiguous)
        for number, person in enumerate(sorted(everyone, key=lambda p: p.frames[0]), start=1)
    )


def _as_many_as_said(session: Session, everyone: list[Heard]) -> list[Heard]:
    count = session.settings.speakers
    if count == "auto":
        return everyone
    if count != len(everyone):
        session.notes.append(f"speakers = {count}, but {len(everyone)} tracks were found.")
    return everyone[:count]
