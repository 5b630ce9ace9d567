"""A scene as people see it: in words for the terminal, and drawn for a notebook."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text

from dalas_coordinator.output.notebook import html
from dalas_coordinator.output.report.figures import Draw
from dalas_coordinator.output.report.floor_plan import floor_plan
from dalas_coordinator.output.report.palette import voice_colour
from dalas_coordinator.output.report.people import Cast, Person, still
from dalas_coordinator.output.report.timelines import who_spoke_when
from dalas_coordinator.results import Turns
from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import Point
from dalas_protocol.network import Network, NodeSpec
from dalas_sim.devices import as_mics
from dalas_sim.truth import Account

if TYPE_CHECKING:
    from dalas_sim.scene import Scene


def scene_lines(scene: Scene) -> Iterator[str]:
    """The room's T60, then a line for each speaker, noise and fault."""
    options = scene.options
    if scene.measured_t60_s is not None:
        sabine = f", {options.sabine_t60:g} s by Sabine's formula" if options.sabine_t60 else ""
        yield f"T60: {scene.measured_t60_s:.2f} s measured{sabine}."
    for index, speaker in enumerate(scene.truth.speakers):
        verb = "sits at" if options.table else "stands at"
        if len(scene.motions[index].places) > 1:
            verb = "walks from" if index < options.walkers else "changes seats from"
        yield f"{speaker.id} {verb} {_place(speaker.position)}, nearest to {speaker.node}."
    for noise in scene.truth.noises:
        yield f"{noise.id} is {noise.kind} at {_place(noise.position)}."
    for fault in scene.faults:
        what = f"is {fault.kind}" if fault.lost_s is None else f"loses {fault.lost_s:.3f} s"
        yield f"{fault.node} {what} from {fault.at_s:.2f} s."


def scene_html(scene: Scene) -> str:
    """The plan shows where the devices really are, whatever the network tells."""
    truth = scene.truth
    nodes = tuple(NodeSpec(name, as_mics(own_m)) for name, own_m in truth.devices.items())
    title = f"{len(nodes)} nodes, {scene.options.duration_s:g} s, seed {scene.options.seed}"
    people = tuple(
        replace(one, colour=voice_colour(index), position=talker.position)
        for index, (one, talker) in enumerate(zip(people_of(truth), truth.speakers, strict=True))
    )
    noises = tuple(
        Person(noise.id, still(noise.position), _spans(noise.times_s), colour="muted")
        for noise in truth.noises
    )
    cast, layout = Cast(people, noises=noises), Network(scene.room, nodes)
    figures: list[Draw] = [partial(floor_plan, scene.room, layout, layout, (), cast, None)]
    if cast.sources:
        figures.append(partial(who_spoke_when, cast, (0, scene.options.duration_s)))
    return html([Text(title, "bold"), *scene_lines(scene)], figures)


def people_of(truth: Account) -> list[Person]:
    """The speakers in the form that figures and the report take."""
    turns = {name: _spans(own) for name, own in (truth.turns or {}).items()}
    return [
        Person(one.id, still(one.position) if one.path is None else one.path, turns.get(one.id))
        for one in truth.speakers
    ]


def _spans(times_s: Floats) -> Turns:
    return tuple(map(tuple, times_s.tolist()))


def _place(position_m: Point | None) -> str:
    assert position_m is not None  # A simulated truth knows every place.
    return "({:.2f}, {:.2f}, {:.2f}) m".format(*position_m)
