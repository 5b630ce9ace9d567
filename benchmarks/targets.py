"""dalas against its peers and against itself at other sizes."""

from __future__ import annotations

import sys
import tempfile
from typing import Any

import dalas
from benchmarks.inputs import SCENES, network_of
from benchmarks.meter import best_s, header, measured, program, row
from benchmarks.peers import baseline_s, literal_s


def round_s(name: str, **options: Any) -> float:
    network = network_of(name)
    return best_s(lambda: dalas.run(network, **options))


def main() -> None:
    def compare(what: str, ours_s: float, other: str, other_s: float) -> None:
        ratio = f"{other_s / ours_s:.3g} times faster"
        if ours_s > other_s:
            ratio = f"{ours_s / other_s:.2f} times as long"
        row(what, [f"{ours_s:.3f}", other, f"{other_s:.3f}", ratio])

    header("dalas", ["s", "Against", "s", "dalas is"])
    compare("Default round", round_s("4 s"), "pyroomacoustics SRP and ILRMA", baseline_s())
    paper_s = round_s("4 s", preset="paper", separation="none")
    for name, blocked in (("as written", False), ("in cache-sized blocks", True)):
        slow_s = min(literal_s(blocked=blocked) for _ in range(2))
        compare("`paper` localization", paper_s, f"Algorithm 1 {name}", slow_s)
    with tempfile.TemporaryDirectory() as out:
        run = [program("dalas"), "run", network_of("4 s"), "--out", out, "--force"]
        processes, one = (measured(run + more).wall_s for more in ([], ["--in-process"]))
    compare("`dalas run`, 12 processes", processes, "`--in-process`", one)
    numpy_s = measured([sys.executable, "-c", "import numpy"]).wall_s
    compare(
        "`dalas --help`", measured([program("dalas"), "--help"]).wall_s, "`import numpy`", numpy_s
    )
    long_s, real_s = round_s("10 min"), SCENES["10 min"]["duration_s"]
    for separation in ("local", "cooperative"):
        ours_s = round_s("10 min", processes=True, separation=separation)
        compare(f"10-minute meeting, {separation}, 8 processes", ours_s, "Real time", real_s)
    compare("10-minute meeting, local, one process", long_s, "Real time", real_s)
    compare("The same", long_s, "1 minute of it", round_s("1 min"))
    compare("60 nodes", round_s("60 nodes"), "6 nodes", round_s("6 nodes"))
