"""The usual round after a stream, on the nodes' recordings of it, and under the stream's ids."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

import numpy as np

from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.results import Result
from dalas_coordinator.rounds import run_round
from dalas_coordinator.scene.turns import seconds, without
from dalas_dsp.errors import DalasError
from dalas_protocol.transport import Transport

_SPEAKER = re.compile(r"(?<= )s\d+(?= )")  # In a note. A node's id would stand in quotes.


def round_after(live: Result, plan: Plan, transport: Transport, used: int, zero_s: float) -> Result:
    """The stream's result stands if the round fails. It gave out ids up to number `used`.

    The round's times count from the first recording, which began at `zero_s` of the stream.
    """
    try:
        result = run_round(replace(plan, to_s=live.span_s[1]), transport)
    except DalasError as error:
        return replace(live, notes=(*live.notes, f"The round after the stream failed: {error}."))
    ids = _ids(live, result, used, zero_s)
    speakers = (replace(s, id=i) for s, i in zip(result.speakers, ids, strict=True))
    renamed = {speaker.id: i for speaker, i in zip(result.speakers, ids, strict=True)}
    notes = (_SPEAKER.sub(lambda old: renamed.get(old[0], old[0]), each) for each in result.notes)
    note = "This is the result of a round on the stream's recordings."
    if zero_s:
        note += f" Its times count from when they began, about {zero_s:.0f} s into the stream."
    return replace(
        result,
        speakers=tuple(sorted(speakers, key=lambda speaker: int(speaker.id[1:]))),
        traffic=result.traffic + replace(live.traffic, raw_audio_bytes=0),
        timings_s={**live.timings_s, **result.timings_s},
        notes=(*notes, note),
    )


def _ids(live: Result, result: Result, used: int, zero_s: float) -> list[str]:
    """The Hungarian method pairs the speakers by their turns. Anyone left over gets a new id."""
    from scipy.optimize import linear_sum_assignment  # Slow to load.

    turns = [tuple((a + zero_s, b + zero_s) for a, b in s.turns_s) for s in result.speakers]
    both_s = np.reshape(
        [seconds(own) - seconds(without(own, s.turns_s)) for own in turns for s in live.speakers],
        (len(result.speakers), len(live.speakers)),
    )
    pairs = zip(*linear_sum_assignment(both_s, maximize=True), strict=True)
    known = {row: live.speakers[column].id for row, column in pairs if both_s[row, column] > 0}
    numbers = itertools.count(used + 1)
    return [known.get(row) or f"s{next(numbers)}" for row in range(len(result.speakers))]
