"""A sweep's unit of work: one scene, simulated once, and every method and setting on it."""

from __future__ import annotations

import hashlib
import json
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from dalas_dsp.errors import DalasError, InputError
from dalas_sim.building import build_scene
from dalas_sim.options import scene_options
from dalas_sim.scene import Scene
from dalas_sim.scoring import Scorer
from dalas_sim.sweeps.methods import Method
from dalas_sim.sweeps.spec import MAX_ROWS, PATH_OPTIONS, Spec, Values, renamed, with_count
from dalas_sim.sweeps.versions import COLUMN, FIRST_RELEASE, code_version

_POSITION_FIGURES = (
    "count",
    "count_right",
    "misses",
    "extras",
    "error_m",
    "error_deg",
    "noises_found",
)
# Keys keep the names of the first release, in which `t60` was Sabine's.
_NAMES_IN_KEYS = {"sabine_t60": "t60", "t60": "measured_t60"}

Outcome = dict[str, Any]  # "status", "error", the version and the figures.


@dataclass(frozen=True)
class Trial:
    """One row. `key` is a digest of all that decides its outcome, but for the code's version."""

    key: str
    columns: Values
    method: Method
    settings: Values
    radio: Values


@dataclass(frozen=True)
class Job:
    options: Values
    trials: tuple[Trial, ...]


def plan_jobs(spec: Spec, methods: Mapping[str, Method]) -> list[Job]:
    """Seed by seed, so that a sweep that is stopped early has covered the grid evenly."""
    rows = len(spec.seeds) * len(methods) * spec.scene.size * spec.run.size * spec.radio.size
    if rows > MAX_ROWS:
        raise InputError(f"this sweep has {rows:,} rows; the limit is {MAX_ROWS:,}")
    stamp = cache(_stamp)
    jobs = []
    for seed, (scene_columns, point) in product(spec.seeds, spec.scene_points()):
        options = spec.located(point) | {"seed": seed}
        files = [stamp(path) for path in _paths(options)]
        scene, trials = renamed(point, _NAMES_IN_KEYS), []
        for run, radio, name in product(spec.run.points(), spec.radio.points(), methods):
            method = methods[name]
            # The first entry never changes, so that every release's journals can be resumed.
            identity = [FIRST_RELEASE, scene, files, seed, run, radio, name, method.source]
            columns = scene_columns | spec.run.columns(run) | spec.radio.columns(radio)
            trials.append(
                Trial(
                    hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24],
                    columns | {"method": name, "seed": seed},
                    method,
                    run if method.uses_settings else {},
                    radio if method.uses_radio else {},
                )
            )
        jobs.append(Job(options, tuple(trials)))
    return jobs


def run_job(job: Job) -> dict[str, Outcome]:
    """The outcome of each trial, by key. Failures are outcomes too."""
    try:
        scene = build_scene(scene_options(job.options))
        scorer = Scorer(scene.truth)
    except Exception as error:
        return {trial.key: failure(error) for trial in job.trials}
    outcomes, shared = {}, {}
    for trial in job.trials:
        inputs = repr((trial.columns["method"], trial.settings, trial.radio))
        if inputs not in shared:
            shared[inputs] = _attempt(scene, scorer, trial)
        outcomes[trial.key] = shared[inputs]
    return outcomes


def failure(error: BaseException) -> Outcome:
    kind = "" if isinstance(error, DalasError) else f"{type(error).__name__}: "
    return {"status": "failed", "error": " ".join(f"{kind}{error}".split()), COLUMN: code_version()}


def _attempt(scene: Scene, scorer: Scorer, trial: Trial) -> Outcome:
    settings = with_count(trial.settings, scene.options.speakers)
    try:
        started = time.perf_counter()
        estimate = trial.method.call(scene, settings, trial.radio)
        wall_s = time.perf_counter() - started
        figures = scorer.score(estimate).summary()
        if not trial.method.locates:
            figures |= dict.fromkeys(_POSITION_FIGURES)
        figures |= {"measured_t60_s": scene.measured_t60_s, "wall_s": wall_s}
        if taken := estimate.figures.keys() & {*figures, *trial.columns, "status", "error", COLUMN}:
            raise InputError(f"the figure {min(taken)!r} has the name of a standard column")
        numbers = {
            name: _number(value) for name, value in (figures | dict(estimate.figures)).items()
        }
    except Exception as error:  # A researcher's method may raise anything.
        return failure(error)
    return {"status": "ok", "error": None, COLUMN: code_version()} | numbers


def _number(value: Any) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return int(value) if isinstance(value, int | np.integer) else float(value)


def _paths(options: Values) -> Iterator[str]:
    for key in PATH_OPTIONS:
        value = options.get(key) or []
        yield from [value] if isinstance(value, str) else value


def _stamp(name: str) -> str:
    """Changes with a file's bytes, or with the names and sizes of a folder's files."""
    path = Path(name)
    try:
        if path.is_dir():
            sizes = [(p.name, p.stat().st_size) for p in sorted(path.rglob("*")) if p.is_file()]
            return hashlib.sha256(repr(sizes).encode()).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from None
