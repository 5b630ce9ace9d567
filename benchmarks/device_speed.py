"""The whole `dalas run` on recordings from phones and from single arrays."""

from __future__ import annotations

import tempfile

from benchmarks.inputs import SCENES, network_of
from benchmarks.meter import header, measured, program, row

TIMED = [name for name, options in SCENES.items() if options.get("told") == "nothing"]


def main() -> None:
    header("`dalas run FILE...`", ["s", "Times faster than real time", "Largest process, MB"])
    for name in TIMED:
        with tempfile.TemporaryDirectory() as out:
            files = sorted(network_of(name).parent.glob("*.wav"))
            cost = measured([program("dalas"), "run", *files, "--out", out, "--force"])
        ratio = SCENES[name]["duration_s"] / cost.wall_s
        row(name.capitalize(), [f"{cost.wall_s:.1f}", f"{ratio:.1f}", f"{cost.peak_mb:.0f}"])
