"""Time and memory of the whole `BeamformIt` command on 10 minutes of 8 channels at 16 kHz.

The yardstick is 19,200 rfft + irfft pairs of 16,384 float32 samples, 64 at a time, on one core.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy import fft

from benchmarks.meter import best_s, measured, program
from dalas.api.simulate import simulate
from dalas_dsp.arrays import reuse_freed_memory

MINUTES = 10
RECIPE = """\
scroll_size = 250
window_size = 500
nbest_amount = 4
do_noise_threshold = 1
noise_percent = 10
trans_weight_multi = 25
trans_weight_nbest = 25
print_features = 1
do_avoid_bad_frames = 1
do_compute_reference = 1
do_use_uem_file = 0
do_adapt_weights = 1
do_write_sph_files = 1
"""


def yardstick_s() -> float:
    reuse_freed_memory()  # As the command does, or page faults would slow the yardstick.
    samples = np.random.default_rng(0).standard_normal((64, 16_384), np.float32)

    def run() -> None:
        for _ in range(19_200 // len(samples)):
            fft.irfft(fft.rfft(samples))

    return best_s(run)


def write_meeting(folder: Path) -> None:
    """A simulated minute of three people in turn, repeated."""
    scene = simulate(
        seed=0, nodes=4, speakers=3, sabine_t60=0.4, duration_s=60, turns=True, snr_db=10
    )
    channels = np.concatenate([node.audio.read() for node in scene.network.nodes])
    names = [f"ch{index}.wav" for index in range(len(channels))]
    for name, channel in zip(names, channels, strict=True):
        soundfile.write(folder / name, np.tile(channel, MINUTES), 16_000, "PCM_16")
    (folder / "channels").write_text(f"talk {' '.join(names)}\n")
    (folder / "recipe.cfg").write_text(RECIPE)


def main() -> None:
    arguments = ["-s", "talk", "-c", "channels", "--config_file", "recipe.cfg"]
    arguments += ["--source_dir", ".", "--result_dir", "out"]
    with tempfile.TemporaryDirectory() as folder:
        write_meeting(Path(folder))
        cost = measured([program("BeamformIt"), *arguments], cwd=folder)
    yardstick = yardstick_s()
    print(
        f"The command takes {cost.wall_s:.2f} s and {cost.peak_mb:.0f} MB. That is "
        f"{cost.wall_s / yardstick:.2f} times the yardstick's {yardstick:.2f} s."
    )
