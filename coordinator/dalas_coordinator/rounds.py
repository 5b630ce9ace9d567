"""Algorithm 2: locate, choose the best nodes, and extract the voices."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, zip_longest

from msgspec import structs

from dalas_coordinator.best_nodes import BestNodes
from dalas_coordinator.clocks.alignment import align_clocks
from dalas_coordinator.cluster.membership import conduct
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.extraction import extract_voices, fetch_unprocessed
from dalas_coordinator.output.result_files import UNASSIGNED_NAME
from dalas_coordinator.results import Outcome, Result, Speaker, Track, Tracks, Unassigned
from dalas_coordinator.scene.census import Census, layout_of, take_census
from dalas_coordinator.scene.given import as_given, require_recorded
from dalas_coordinator.scene.layouts.room_layout import ONE_LINE, RoomLayout, on_one_line
from dalas_coordinator.scene.paper.circulation import circulate
from dalas_coordinator.scene.paper.detection import detect
from dalas_coordinator.scene.turns import seconds, united
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal
from dalas_protocol.transport import Transport


def run_round(plan: Plan, transport: Transport) -> Result:
    (census, unassigned, unprocessed), outcome = conduct(plan, transport, _locate_and_separate)
    return Result(
        **vars(outcome),
        speakers=tuple(census.speakers),
        psi=census.psi,
        log_likelihood=census.log_likelihood,
        noises=tuple(census.noises),
        candidates=tuple(census.candidates),
        unassigned=unassigned,
        unprocessed=unprocessed,
    )


def run_tracking(plan: Plan, transport: Transport) -> Tracks:
    """The same estimator, without voices. The paper has no tracking, so its preset is not used."""
    if plan.settings.preset == "paper":
        plan = replace(plan, settings=structs.replace(plan.settings, preset="robust"))
    census, outcome = conduct(plan, transport, _locate)
    speakers = sorted(census.speakers, key=lambda speaker: speaker.turns_s[0])
    tracks = (
        Track(f"s{n}", s.path, s.turns_s, s.ambiguous, s.azimuth_deg)
        for n, s in enumerate(speakers, 1)
    )
    return Tracks(**vars(outcome), tracks=tuple(tracks), noises=tuple(census.noises))


def run_check(plan: Plan, transport: Transport) -> Outcome:
    """Some faults, such as swapped channels, show only in the fit to the other nodes."""
    return conduct(plan, transport, _locate)[1]


def _locate(session: Session) -> Census:
    layout = layout_of(session)
    if isinstance(layout, RoomLayout) and on_one_line(layout.mics_m):
        session.notes.append(ONE_LINE)
    if not layout.placed and any(each.position for each in session.plan.given):
        raise InputError(
            "one small array hears directions and not positions; give the speakers' turns instead"
        )
    align_clocks(session)
    require_recorded(session)
    with session.step("locating"):
        if session.settings.preset != "paper":
            return take_census(session, layout)
        psi, log_likelihood = circulate(session)
        return Census(detect(session, psi), psi.reshape(session.grid.shape), log_likelihood, layout)


def _rank(speaker: Speaker) -> tuple[float, ...]:
    """Speakers are numbered by position, or without one, in the order in which they first speak."""
    return speaker.position or speaker.turns_s[0]


def _identified(session: Session, census: Census) -> Census:
    """With the speakers' ids, and in their order."""
    if session.plan.given:
        return census if session.settings.preset == "paper" else as_given(session, census)
    order = sorted(range(len(census.speakers)), key=lambda index: _rank(census.speakers[index]))
    speakers = [replace(census.speakers[index], id=f"s{n}") for n, index in enumerate(order, 1)]
    sources = [census.sources[index] for index in order if census.sources]
    return replace(census, speakers=speakers, sources=sources)


def _locate_and_separate(session: Session) -> tuple[Census, Unassigned, Signal | None]:
    census = _identified(session, _locate(session))
    nodes = BestNodes(session, census)
    speakers = [
        replace(speaker, node=nodes.for_speaker(speaker, own).id)
        for speaker, own in zip_longest(census.speakers, census.sources)
    ]
    census, unprocessed = replace(census, speakers=speakers), None
    others_s = chain(census.unassigned_s, *(source.turns_s for source in census.bystanders))
    unassigned = Unassigned(united(others_s, 0))
    if (speakers or unassigned.times_s) and session.settings.separation != "none":
        with session.step("separating"):
            voices, rest = extract_voices(session, census, nodes)
            if session.settings.separation == "cooperative":
                unprocessed = fetch_unprocessed(session, nodes)
        unassigned = replace(unassigned, voice=rest)
        speakers = [replace(s, voice=voice) for s, voice in zip(speakers, voices, strict=True)]
        session.notes += [
            f"The mask of {speaker.id} passed no sound, so that voice is silent."
            for speaker, voice in zip(speakers, voices, strict=True)
            if speaker.turns_s and not voice.peak
        ]
    if spoken_s := seconds(unassigned.times_s):
        kept = f"is in {UNASSIGNED_NAME}" if unassigned.voice else "was not fetched from the nodes"
        session.notes.append(f"{spoken_s:.1f} s of what sounds like speech is nobody's; it {kept}.")
    return replace(census, speakers=speakers), unassigned, unprocessed
