"""Times one feature through Python, in a process of its own: python -m benchmarks.features ..."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import dalas
from benchmarks.inputs import SCENES, SEED, network_of
from benchmarks.meter import best_s

ROUNDS: dict[str, dict[str, Any]] = {
    "run": {},
    "run, cooperative": {"separation": "cooperative"},
    "run, no separation": {"separation": "none"},
    "run, paper": {"preset": "paper", "speakers": 2},
}
FEATURES = (*ROUNDS, "track", "check", "beamform", "report", "simulate", "sweep")
SWEEP_SEEDS = 4


def beam_files(network: Path) -> list[Path]:
    """Up to eight channels."""
    return sorted(network.parent.glob("n*.wav"))[:4]


def task(feature: str, name: str, out: Path) -> Callable[[], object]:
    network = network_of(name)
    if feature == "report":
        result, page = dalas.run(network), import_module("dalas_coordinator.output.report")
        return lambda: page.write_report(result, out)
    function = getattr(dalas, feature.partition(",")[0])  # Imported before the clock starts.
    if feature == "beamform":
        return lambda: function(beam_files(network), out=out, force=True)
    if feature == "simulate":
        return lambda: function(seed=SEED, **SCENES[name]).write(out, force=True)
    if feature == "sweep":
        return lambda: function({"seeds": SWEEP_SEEDS, "scene": SCENES[name]}, progress=False)
    return lambda: function(network, **ROUNDS.get(feature, {}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(best_s(task(sys.argv[1], sys.argv[2], Path(scratch))))
