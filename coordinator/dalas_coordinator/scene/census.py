"""The whole estimator on a recording: who spoke, when and where, and what else made sound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.results import Candidate, Noise, Speaker, Turns
from dalas_coordinator.scene import remarks
from dalas_coordinator.scene.calibration.corrections import reconciled
from dalas_coordinator.scene.calibration.self_calibration import Survey, calibrate
from dalas_coordinator.scene.findings import Locator, locator_of, path_rows, psi_map
from dalas_coordinator.scene.hearing import Hearing, completed, first_pass
from dalas_coordinator.scene.identity.displacements import rejoined
from dalas_coordinator.scene.identity.given_places import at_positions
from dalas_coordinator.scene.identity.people import Person
from dalas_coordinator.scene.identity.places import Place, places_of
from dalas_coordinator.scene.identity.roles import (
    Roles,
    as_many_as,
    confirmed,
    needed_proof,
    roles_of,
)
from dalas_coordinator.scene.identity.sightings import Sighting
from dalas_coordinator.scene.layouts.fitting import Fix
from dalas_coordinator.scene.layouts.free_layout import FreeLayout
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.layouts.room_layout import RoomLayout
from dalas_coordinator.scene.pipeline import Pipeline, sections
from dalas_coordinator.scene.search.births import still
from dalas_coordinator.scene.smoothing import joined, smoothed
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.turns import turns_s, united, within
from dalas_dsp.arrays import Floats
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.geometry import ArrayGeometry
from dalas_protocol.messages.estimator import Changes
from dalas_protocol.network import Network
from dalas_protocol.settings import MAX_SPEAKERS

_WIDE_M = 0.5  # An array that is wider than this senses range too.
_GUESS_M = 0.5  # The least uncertainty of a speaker who did not stand out.
_APART_M = 0.4  # A guess keeps this far from everyone who was found.
_MOST_NOISES = 16
_DOUBTFUL = 0.5  # A candidate with this share of the proof that is needed is worth a mention.
_HARMONICS = 0.25  # A node hears about this many harmonic onsets in a frame that is barely speech.
_TURN_MARGIN_S = 0.3  # Voices are separated at least this far beyond their turns.


@dataclass(frozen=True)
class Census:
    """`sources` holds each speaker's, and `noise_sources` each noise's."""

    speakers: list[Speaker]
    psi: Floats
    log_likelihood: Floats
    layout: Layout
    sources: list[list[Source]] = field(default_factory=list)
    noises: list[Noise] = field(default_factory=list)
    noise_sources: list[Source] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    unassigned_s: Turns = ()
    wirings: list[Changes] = field(default_factory=list)  # For each baseline.
    bystanders: list[Source] = field(default_factory=list)  # Speech that is no speaker's.


def layout_of(session: Session) -> Layout:
    return layout_for(session.network, session.arrays, session.lenders)


def layout_for(
    network: Network, arrays: Mapping[str, ArrayGeometry], lenders: Mapping[str, Sequence[str]]
) -> Layout:
    """A room's, if the layout is measured and can fix a position. One small array cannot."""
    array, *others = arrays.values()
    wide = others or array.gaps_m.max() > _WIDE_M or (len(array) == 2 and network.room)
    if network.measured and (region := network.region) and wide:
        return RoomLayout(arrays, region)
    return FreeLayout(arrays, lenders)


def take_census(session: Session, layout: Layout) -> Census:
    hearing, survey = _placed_hearing(session, layout)
    pipeline, parts, wirings = hearing.pipeline, hearing.parts, hearing.wirings
    heard, span_s = hearing.sources, session.span_s
    if pipeline.room:
        remarks.on_wiring(session, pipeline.layout, wirings, hearing.scrambled)
    elif len(layout) == 1:
        remarks.on_one_delay(session)

    needed = needed_proof(span_s[1] - span_s[0], pipeline.layout)
    places, moves = rejoined(places_of(heard, pipeline.layout), pipeline.layout.detours_m, needed)
    remarks.on_moves(session, moves)
    found = roles_of(places, needed, pipeline.layout)
    roles = _as_asked(session, pipeline, found)
    source_of, log_likelihood = _followed(session, pipeline, roles)
    if (
        session.settings.speakers == "auto"
        and (fewer := confirmed(found, source_of, needed)) != found
    ):
        found, roles = fewer, _as_asked(session, pipeline, fewer)
        source_of, log_likelihood = _followed(session, pipeline, roles)

    proven, people = list(chain(*found.speakers)), list(chain(*roles.speakers))
    locator, noises = locator_of(session, hearing, survey), roles.noises[:_MOST_NOISES]
    candidates = _candidates(roles.rejected, needed, locator)
    weakest = min((person.standing for person in proven), default=np.inf) / needed
    if not session.plan.given:
        remarks.on_count(session, len(proven), candidates, weakest)
    fixes = {p: locator.where(p, source) for p, source in source_of.items()}
    # A guess that has someone else's signature is never fitted, and so has no turn.
    seated = roles.speakers[: sum(bool(each.position) for each in session.plan.given)]
    groups = [g for g in roles.speakers if g in seated or any(source_of[p].turns_s for p in g)]
    sources = [[source_of[person] for person in group] for group in groups]
    placed = {p: locator.placed(source) for p, source in source_of.items()}
    sure = proven + [person for (person,) in seated if person.proof]
    speakers = [
        speaker_of(
            [placed[p] for p in g],
            fixes[g[0]],
            span_s,
            moves=len(g) > 1 or g[0].moves,
            guessed=g[0] not in sure,
        )
        for g in groups
    ]
    kept = {source for person in people for source in person.sources}
    refused = [s for person in proven + found.rejected for s in person.sources if s not in kept]
    harmonics = np.concatenate([part.harmonics for part in parts])
    return Census(
        speakers=speakers,
        psi=psi_map(list(placed.values()), session.grid) if locator.places else np.zeros((0, 0)),
        layout=pipeline.layout,
        log_likelihood=log_likelihood,
        sources=sources,
        noises=[
            noise_of(f"x{n}", fixes[each], source_of[each]) for n, each in enumerate(noises, 1)
        ],
        noise_sources=[source_of[noise] for noise in noises],
        candidates=candidates,
        unassigned_s=_unassigned_s(harmonics, speakers, refused, span_s),
        wirings=wirings,
    )


def _placed_hearing(session: Session, layout: Layout) -> tuple[Hearing, Survey | None]:
    """The first pass under the best layout to be had, and the map of one that remains free.

    Devices with no layout are first placed by a sample of the recording. If they are all arrays,
    that gives a layout like a measured one, which tells echoes from people better.
    """
    if not isinstance(layout, FreeLayout) or len(session.nodes) == 1:
        return reconciled(session, first_pass(session, layout)), None
    sample = first_pass(session, layout, sampled=True)
    survey = calibrate(session, layout, sample.sources)
    if survey and session.network.measured and (region := session.network.region):
        hearing = first_pass(session, RoomLayout(session.arrays, region))
        return replace(hearing, maps=[survey.map]), None
    return completed(session, sample), survey


def _candidates(rejected: Sequence[Person], needed: float, locator: Locator) -> list[Candidate]:
    return [
        Candidate(
            (fix := locator.where(person, person.sources[0])).position,
            person.standing / needed,
            fix.azimuth_deg,
        )
        for person in rejected[:MAX_SPEAKERS]
        if person.standing >= _DOUBTFUL * needed
    ]


def noise_of(noise_id: str, fix: Fix, source: Source) -> Noise:
    return Noise(noise_id, fix.position, fix.uncertainty_m, source.turns_s, fix.azimuth_deg)


def _as_asked(session: Session, pipeline: Pipeline, roles: Roles) -> Roles:
    """As many speakers as the user said. Where too few were heard, the rest are guesses."""
    wanted = session.settings.speakers
    if wanted == "auto":
        return as_many_as(roles, min(len(roles.speakers), MAX_SPEAKERS))
    if positions := [each.position for each in session.plan.given if each.position]:
        return at_positions(roles, positions, partial(_supposed, pipeline))
    if session.plan.given:  # Their turns will say who is who.
        return as_many_as(roles, min(max(len(roles.speakers), wanted), MAX_SPEAKERS))
    known = [*chain(*roles.speakers), *roles.noises, *roles.rejected]
    taken_m = [place.centre_m for person in known for place in person.places]
    guesses: list[Person] = []
    for _, point_m in sorted(pipeline.leftovers, key=lambda each: -each[0]):
        apart = all(np.linalg.norm(point_m[:-1] - each) > _APART_M for each in taken_m)
        if apart and len(guesses) < wanted:
            taken_m.append(point_m[:-1])
            guesses.append(_supposed(pipeline, point_m))
    return as_many_as(replace(roles, rejected=roles.rejected + guesses), wanted)


def _supposed(pipeline: Pipeline, point_m: Floats) -> Person:
    source = still(pipeline.space, point_m, pipeline.ring.frames, next(pipeline.ids))
    return Person.at(Place(Sighting.of(source, pipeline.layout)))


def _followed(
    session: Session, pipeline: Pipeline, roles: Roles
) -> tuple[dict[Person, Source], Floats]:
    """Each speaker's and noise's source after the smoothing pass, and the log-likelihood by hop.

    Every speaker gets at least one turn.
    """
    people = sum(map(len, roles.speakers))
    everyone = [*chain(*roles.speakers), *roles.noises[:_MOST_NOISES]]
    size, span_s = len(session.nodes), session.span_s
    trace = np.zeros((session.settings.laps + 1) * size)
    sources = [joined(person.sources, next(pipeline.ids)) for person in everyone]
    walkers = {source.id for source, person in zip(sources, everyone, strict=True) if person.walks}
    noises, source_of = {source.id for source in sources[people:]}, {}
    if sources:
        sources = smoothed(pipeline, sections(span_s), sources, walkers, noises, trace)
    for index, source in enumerate(sources):
        own_s = turns_s(source.lead, source.frames.start, span_s, some=index < people)
        source_of[everyone[index]] = replace(source, turns_s=own_s)
    # Each node's latest term stands in for it until its next turn, as in the M-step.
    return source_of, np.convolve(trace, np.ones(size), "valid")


def speaker_of(
    sources: Sequence[Source],
    fix: Fix,
    span_s: tuple[float, float],
    *,
    moves: bool,
    guessed: bool = False,
) -> Speaker:
    turns = united(turn for source in sources for turn in source.turns_s)
    if fix.position is None or fix.uncertainty_m is None:
        return Speaker(None, None, fix.ambiguous, turns, azimuth_deg=fix.azimuth_deg)
    path = path_rows(sources, turns, span_s)
    if not moves:
        path[:, 1:] = fix.position
    uncertainty_m = max(fix.uncertainty_m, _GUESS_M * guessed)
    return Speaker(fix.position, uncertainty_m, fix.ambiguous, turns, path=path, moves=moves)


def _unassigned_s(
    harmonics: Floats,
    speakers: Sequence[Speaker],
    refused: Sequence[Source],
    span_s: tuple[float, float],
) -> Turns:
    """When the nodes heard a voice while nobody had a turn, or a refused source spoke."""
    first = next(sections(span_s)).start
    taken_s = united(
        ((a - _TURN_MARGIN_S, b + _TURN_MARGIN_S) for s in speakers for a, b in s.turns_s), 0
    )
    free = ~within(taken_s, (first + np.arange(len(harmonics))) * FRAME_S)
    own_s = (turn for s in refused for turn in turns_s(s.lead, s.frames.start, span_s))
    return united([*turns_s(harmonics * free / _HARMONICS - 1, first, span_s), *own_s])
