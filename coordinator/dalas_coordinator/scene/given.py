"""Makes a census agree with the positions or turns that the user gave.

The given speakers are then the only ones. Anyone else who was heard is a bystander, whose speech
is cancelled in their voices and kept as nobody's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from dalas_coordinator.cluster.plan import Given
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.matching import RADIUS_M, positions_at
from dalas_coordinator.results import Speaker, Turns
from dalas_coordinator.scene.census import Census
from dalas_coordinator.scene.deaths import LEAST_PROOF, proof
from dalas_coordinator.scene.findings import path_rows
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.turns import PAUSE_S, seconds, united, within, without
from dalas_dsp.errors import InputError
from dalas_dsp.onsets import FRAME_S

_LEAST_OVERLAP = 0.1  # Dice's coefficient. A label and a speaker who share less are not one.
_LATE_S = 1.0  # Annotators' clocks and the recorders' may differ by this much at the end.

_Part = tuple[Speaker, Source, Turns]  # Some turns of a label, and whose sound they are.


def require_recorded(session: Session) -> None:
    """A turn after the end of the recordings shows that the turns are not theirs."""
    end_s = session.span_s[1]
    for given in session.plan.given:
        late_s = [start_s for start_s, _ in given.turns_s or () if start_s > end_s + _LATE_S]
        if late_s and end_s < session.plan.to_s:
            raise InputError(
                f"{given.label} is given a turn from {late_s[0]:g} s, but the recordings end at "
                f"{end_s:.2f} s; the turns must be theirs, and in seconds. To use those before "
                f"that, end the window at {int(end_s)} s"
            )


def as_given(session: Session, census: Census) -> Census:
    """With positions, the census must begin with the speakers at them."""
    given, span_s = session.plan.given, session.span_s
    heard = [
        (s, source)
        for s, own in zip(census.speakers, census.sources, strict=True)
        for source in own
    ]
    turns = [_clipped(each.turns_s or (), span_s) for each in given]
    if given[0].position is None:
        parts = _shared_out(heard, turns)
    else:
        if given[0].turns_s is None:  # The census gives a turn even to an empty seat.
            turns = [s.turns_s if proof(s) > LEAST_PROOF else () for _, s in heard[: len(given)]]
        parts = [[(*pair, own_s)] for pair, own_s in zip(heard, turns, strict=False)]
    session.notes += [
        f"{each.label} has no turn: none was "
        + ("heard at that position." if each.turns_s is None else "given within the window.")
        for each, own_s in zip(given, turns, strict=True)
        if not own_s
    ]
    bystanders = [
        _during(source, rest_s)
        for _, source in heard
        if (rest_s := _beyond(source.turns_s, [t for _, s, t in chain(*parts) if s is source]))
    ]
    # Turns that were only heard may miss speech, which ψ then still shows.
    cut = _with_turns if given[0].turns_s is None else _during
    return replace(
        census,
        speakers=[_speaker(*each, span_s) for each in zip(given, turns, parts, strict=True)],
        sources=[[cut(source, own_s) for _, source, own_s in own] for own in parts],
        bystanders=bystanders,
        unassigned_s=_beyond(census.unassigned_s, turns),
    )


def _shared_out(
    heard: Sequence[tuple[Speaker, Source]], turns: Sequence[Turns]
) -> list[list[_Part]]:
    """Each label's parts, with the one first that was heard the most.

    Labels and sources are paired by their overlap. That leaves out a source that the estimator
    split off, or one that two labels share. So a label also gets what is heard during its turns
    while its own source is silent, unless that belongs to another label's turn.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to load, and seldom needed.

    overlaps = np.reshape(
        [_dice(own_s, source.turns_s) for own_s in turns for _, source in heard],
        (len(turns), len(heard)),
    )
    pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    paired = {int(label): int(row) for label, row in pairs if overlaps[label, row] > _LEAST_OVERLAP}
    taken_s = {row: [turns[label]] for label, row in paired.items()}
    parts = []
    for label, own_s in enumerate(turns):
        found = (
            {paired[label]: _both(own_s, heard[paired[label]][1].turns_s)}
            if label in paired
            else {}
        )
        for row in (int(row) for row in np.argsort(-overlaps[label]) if row not in found):
            free_s = _beyond(
                _both(own_s, heard[row][1].turns_s), [*found.values(), *taken_s.get(row, ())]
            )
            if free_s:
                found[row] = free_s
                taken_s.setdefault(row, []).append(free_s)
        rows = sorted(found, key=lambda row: -seconds(found[row]))
        if rows:  # It also stands for the times at which nobody was heard.
            found[rows[0]] = without(own_s, united(chain(*(found[row] for row in rows[1:])), 0))
        parts.append([(*heard[row], found[row]) for row in rows if found[row]])
    return parts


def _speaker(
    given: Given, turns_s: Turns, parts: Sequence[_Part], span_s: tuple[float, float]
) -> Speaker:
    if not parts:
        return Speaker(None, None, False, turns_s, given.id, name=given.name)
    main, source, _ = parts[0]
    speaker = replace(main, turns_s=turns_s, id=given.id, name=given.name, moves=False)
    if main.position is None or main.uncertainty_m is None:
        return speaker
    path = path_rows([source], turns_s, span_s)[:, [0, 0, 0, 0]]
    path[:, 1:] = position = given.position or main.position
    if given.position:
        miss_m = math.dist(position[:2], main.position[:2])
        speaker = replace(speaker, uncertainty_m=max(main.uncertainty_m, miss_m), ambiguous=False)
    elif len(path):
        for other, _, own_s in (part for part in parts if len(part[0].path)):
            rows = within(own_s, path[:, 0]) | (other is main)
            path[rows, 1:] = positions_at(other.path, path[rows, 0])
        x, y, z = np.median(path[:, 1:], axis=0).tolist()
        position = x, y, z
    moves = bool((np.linalg.norm(path[:, 1:] - position, axis=1) > RADIUS_M).any())
    return replace(speaker, position=position, path=path, moves=moves)


def _with_turns(source: Source, turns_s: Turns) -> Source:
    return replace(source, turns_s=turns_s)


def _during(source: Source, turns_s: Turns) -> Source:
    """The source as it sounds in these turns alone."""
    near = within(_widened(turns_s), np.array(source.frames) * FRAME_S)
    return replace(source, turns_s=turns_s, psi=source.psi * near)


def _beyond(turns_s: Turns, others: Sequence[Turns]) -> Turns:
    """What is left of some turns well clear of all the others, but for slivers."""
    rest_s = without(turns_s, _widened(tuple(chain(*others))))
    return tuple((start_s, stop_s) for start_s, stop_s in rest_s if stop_s - start_s > PAUSE_S)


def _widened(turns_s: Turns) -> Turns:
    return united(((start_s - PAUSE_S, stop_s + PAUSE_S) for start_s, stop_s in turns_s), 0)


def _both(first_s: Turns, second_s: Turns) -> Turns:
    return without(first_s, without(first_s, second_s))


def _clipped(turns_s: Turns, span_s: tuple[float, float]) -> Turns:
    return _both(turns_s, (span_s,))


def _dice(first_s: Turns, second_s: Turns) -> float:
    return 2 * seconds(_both(first_s, second_s)) / (seconds(first_s + second_s) or 1)
