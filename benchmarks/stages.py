"""What each stage of the estimator contributes: the same meetings, with one stage patched out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from statistics import mean, median
from typing import Any
from unittest.mock import patch

import numpy as np

import dalas
from benchmarks.comparison import SEEDS
from benchmarks.meetings import MEETINGS
from benchmarks.meter import header, row
from dalas_coordinator.scene.smoothing import joined
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats
from dalas_dsp.source_mixture import SourceMixture

_E_STEP = SourceMixture.e_step
_ABSENT = -100.0  # The lead of someone who was not found in a section.
_CELL_TDOA_M = 0.003  # About how far the TDOAs of the nearest cell are out.
_DURATION_S = 24
_SCENE = "dalas_coordinator.scene."


def _e_step_that_leaves_psi(mixture: SourceMixture, psi: Floats) -> Floats:
    return 0 * _E_STEP(mixture, psi)


def _e_step_that_leaves_gains(mixture: SourceMixture, psi: Floats) -> Floats:
    rise = _E_STEP(mixture, psi)
    mixture.gains[:] = 1
    return rise


def _joined_as_first_heard(sources: Sequence[Source], source_id: int) -> Source:
    """One person's sources end to end, with the ψ and the leads of the first pass."""
    frames = range(min(s.frames.start for s in sources), max(s.frames.stop for s in sources))
    psi, evidence = (
        np.max([source.during(getattr(source, name), frames) for source in sources], axis=0)
        for name in ("psi", "evidence")
    )
    lead = np.max([s.during(s.lead - _ABSENT, frames) for s in sources], axis=0) + _ABSENT
    return replace(joined(sources, source_id), frames=frames, psi=psi, evidence=evidence, lead=lead)


def _as_born(sources: Sequence[Source], *_: object) -> list[Source]:
    """They keep their cell's TDOAs. Without a variance, those would count as never heard."""
    return [replace(s, variances_m2=np.full_like(s.tdoas_m, _CELL_TDOA_M**2)) for s in sources]


def _unchanged(first: object, *_: object) -> object:
    return first


def _always(value: object) -> Callable[..., object]:
    return lambda *_: value


# For each stage, what stands in for the names that make it up.
STAGES: dict[str, dict[str, object]] = {
    "nothing": {},
    "ψ's updates": {"dalas_dsp.source_mixture.SourceMixture.e_step": _e_step_that_leaves_psi},
    "the learnt gains": {
        "dalas_dsp.source_mixture.SourceMixture.e_step": _e_step_that_leaves_gains
    },
    "signature refinement": {
        _SCENE + "pipeline.refined": _as_born,
        _SCENE + "smoothing.refined": _as_born,
        _SCENE + "smoothing.followed": _unchanged,
    },
    "the pooled births": {_SCENE + "search.births._POOLED_PEAKS": 0},
    "the Viterbi walkers": {_SCENE + "search.grid_trails._walk": _always(None)},
    "the noise classifier": {_SCENE + "speech._CUE_BIAS": 100.0},
    "the voice match": {
        f"{_SCENE}{each}.same_voice": _always(0.0)
        for each in ("identity.people", "identity.places")
    },
    "the smoothing pass": {
        _SCENE + "census.joined": _joined_as_first_heard,
        _SCENE + "census.smoothed": lambda _pipeline, _sections, sources, *_: sources,
    },
    "the calibration of wiring": {_SCENE + "calibration.wiring._WITNESSES": np.inf},
    "the calibration of poses": {_SCENE + "calibration.poses.PoseFit.update": _always(None)},
}


def scores(scene: dalas.Scene) -> dict[str, dalas.Score]:
    """By the stage that is left out. Voices are neither separated nor scored."""
    audio = {node.id: node.audio.read() for node in scene.network.nodes}  # type: ignore[union-attr]
    speakers = tuple(replace(one, audio=None, microphone=None) for one in scene.truth.speakers)
    truth, found = replace(scene.truth, speakers=speakers), {}
    for stage, stand_ins in STAGES.items():
        with ExitStack() as patches:
            for name, stand_in in stand_ins.items():
                patches.enter_context(patch(name, stand_in))
            result = dalas.run(scene.network, audio=audio, rate_hz=16_000, separation="none")
        found[stage] = dalas.score(result, truth)
    return found


def main(
    meetings: Mapping[str, dict[str, Any]] = MEETINGS, seeds: Sequence[int] = SEEDS[:3]
) -> None:
    columns = [
        [
            scores(dalas.simulate("meeting", seed=seed, duration_s=_DURATION_S, **options))
            for seed in seeds
        ]
        for options in meetings.values()
    ]
    print(f"Scenes of {len(seeds)} counted right, diarization error, and median error in cm.\n")
    header("Without", list(meetings))
    for stage in STAGES:
        row(stage, [_cell([scene[stage] for scene in column]) for column in columns])


def _cell(own: Sequence[dalas.Score]) -> str:
    errors_m = [s.error_m for score in own for s in score.speakers if s.error_m is not None]
    error = f"{100 * median(errors_m):.1f}" if errors_m else "nobody"
    der = mean(score.der for score in own if score.der is not None)
    return f"{sum(score.count_right for score in own)}, {der:.1%}, {error}"
