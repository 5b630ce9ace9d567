"""Runs what remains of a sweep, and writes what it found."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from dalas_dsp.folders import require_replaceable
from dalas_dsp.outputs import SWEEP
from dalas_sim.sweeps.executors import Report
from dalas_sim.sweeps.journal import SABINE_FORMAT, Journal, stored_format
from dalas_sim.sweeps.methods import Method
from dalas_sim.sweeps.results import Sweep, tabulate
from dalas_sim.sweeps.spec import Spec
from dalas_sim.sweeps.trials import Job, Outcome, plan_jobs


def run_sweep(
    spec: Spec,
    methods: Mapping[str, Method],
    execute: Callable[[Sequence[Job], Report], None],
    out: Path | None,
    *,
    force: bool,
    progress: bool,
) -> Sweep:
    if out is not None and not force and stored_format(out) == SABINE_FORMAT:
        spec = replace(spec, t60_is_sabines="t60" in spec.scene.choices)
    jobs = plan_jobs(spec, methods)
    trials = [trial for job in jobs for trial in job.trials]
    if out is not None:
        require_replaceable(out, SWEEP)
    journal = Journal(out, {trial.key for trial in trials}, force=force)
    remaining = [
        replace(job, trials=undone)
        for job in jobs
        if (undone := tuple(trial for trial in job.trials if trial.key not in journal.outcomes))
    ]
    console = Console(stderr=True)
    with _progress(console, len(jobs) - len(remaining), len(jobs), progress) as advance:

        def report(outcomes: dict[str, Outcome]) -> None:
            journal.add(outcomes)
            advance()

        if remaining:
            execute(remaining, report)
    sweep = tabulate([trial.columns | journal.outcomes[trial.key] for trial in trials], spec.axes)
    sweep = replace(sweep, x=spec.x, t60_is_sabines=spec.t60_is_sabines)
    for note in sweep.notes:
        console.print(note, style="yellow", markup=False, highlight=False)
    if out is not None:
        sweep.write(out)
    return sweep


@contextmanager
def _progress(console: Console, done: int, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """A live bar in a terminal. A log or a notebook gets a line at each tenth."""
    live = console.is_terminal and not console.is_jupyter
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not (shown and live)) as bar:
        task = bar.add_task("Scenes", total=total, completed=done)

        def advance() -> None:
            nonlocal done
            done += 1
            bar.advance(task)
            if shown and not live and 10 * done // total > 10 * (done - 1) // total:
                print(f"Scenes {done}/{total}", file=sys.stderr)

        yield advance
