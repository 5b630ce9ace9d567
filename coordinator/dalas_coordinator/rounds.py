"""Algorithm 2: locate, choose the best nodes, and extract the voices."""

from __future__ import annotations

from dataclasses import replace

from dalas_coordinator.cluster.membership import conduct
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.counting.search import find_speakers
from dalas_coordinator.extraction import extract_voices
from dalas_coordinator.passages import COVERAGE_SLACK_S
from dalas_coordinator.results import Outcome, Result, Speaker
from dalas_coordinator.scene.clocks import align_clocks
from dalas_coordinator.scene.layout import note_layout
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_protocol.network import NodeSpec
from dalas_protocol.transport import Transport


def run_round(plan: Plan, transport: Transport) -> Result:
    (speakers, psi, log_likelihood), outcome = conduct(plan, transport, _work)
    return Result(**vars(outcome), speakers=speakers, psi=psi, log_likelihood=log_likelihood)


def run_check(plan: Plan, transport: Transport) -> Outcome:
    """Some faults, such as swapped channels, show only in the fit to the other nodes."""
    return conduct(plan, transport, _locate)[1]


def _locate(session: Session) -> tuple[list[Speaker], Floats, Floats]:
    note_layout(session)
    align_clocks(session)
    with session.step("locating"):
        return find_speakers(session)


def _work(session: Session) -> tuple[tuple[Speaker, ...], Floats, Floats]:
    found, psi, log_likelihood = _locate(session)
    speakers = [
        replace(speaker, id=f"s{number}", node=_best_node(session, speaker).id)
        for number, speaker in enumerate(sorted(found, key=lambda s: s.position), start=1)
    ]
    if speakers and session.settings.separation != "none":
        with session.step("separating"):
            voices = extract_voices(session, speakers)
        speakers = [replace(s, voice=voice) for s, voice in zip(speakers, voices, strict=True)]
        session.notes += [
            f"The mask of {speaker.id} passed no sound, so that voice is silent."
            for speaker, voice in zip(speakers, voices, strict=True)
            if not voice.peak
        ]
    return tuple(speakers), psi.reshape(session.grid.shape), log_likelihood


def _best_node(session: Session, speaker: Speaker) -> NodeSpec:
    """The plan's rule, among the healthiest of the nodes that recorded most of this speaker."""
    fit = session.fit_nodes
    heard_s = {node.id: session.recorded_s(node.id, speaker.turns_s) for node in fit}
    present = [n for n in fit if heard_s[n.id] >= max(heard_s.values()) - COVERAGE_SLACK_S]
    sound = [n for n in present if session.statuses[n.id].condition != "degraded"]
    candidates = sound or present or session.nodes
    chosen = session.plan.best_node(speaker.position, candidates)
    if not any(chosen is node for node in candidates):
        raise InputError(f"best_node must return one of the nodes it is given, not {chosen!r}")
    return chosen
