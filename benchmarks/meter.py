"""Times functions and commands, and prints tables. Needs Linux or macOS."""

from __future__ import annotations

import compileall
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_ENOUGH_S = 3.0  # Whatever is quicker than this is repeated, and its best time stands.
_MOST_RUNS = 5
# A child's peak memory starts at its parent's, so a small process does the measuring.
_METER = """\
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024))
"""


@dataclass(frozen=True, order=True)
class Cost:
    wall_s: float
    peak_mb: float  # Of the largest process.


def program(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def best_s(function: Callable[[], object]) -> float:
    times_s: list[float] = []
    while sum(times_s) < _ENOUGH_S and len(times_s) < _MOST_RUNS:
        start_s = time.perf_counter()
        function()
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)


def measured(command: Sequence[object], *, self_timed: bool = False, **options: Any) -> Cost:
    """A self-timed command prints its own time as its last line, and is run once."""
    _compile_as_installed()
    costs = []

    def run() -> None:
        line = [sys.executable, "-S", "-c", _METER, *map(str, command)]
        printed = subprocess.check_output(line, text=True, **options).split()
        costs.append(Cost(float(printed[-3 if self_timed else -2]), float(printed[-1]) / 1e6))

    run() if self_timed else best_s(run)
    return min(costs)


@cache
def _compile_as_installed() -> None:
    """pip compiles a package as it installs it. A checkout may lack that bytecode."""
    for pattern in ("dalas", "*/dalas_*"):
        for package in Path(__file__).parents[1].glob(pattern):
            compileall.compile_dir(package, quiet=1)


def row(heading: str, cells: Iterable[str]) -> None:
    print("|", " | ".join([heading, *cells]), "|")


def header(heading: str, columns: Sequence[str]) -> None:
    row(heading, columns)
    row("---", ["---:"] * len(columns))
