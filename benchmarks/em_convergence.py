"""Does incremental EM converge faster than batch EM?"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np

import dalas
from benchmarks.meter import header, row
from dalas_sim.baselines.locating import CentralEm, Evidence

LAPS = (1, 2, 4, 8)
_FINAL_LAP = 60


def main(seeds: Sequence[int] = range(10, 20)) -> None:
    """Both start from the same ψ, and a lap costs both one E-step per node."""
    settings = dalas.settings("paper")
    gains, needed = [], []
    for seed in seeds:
        em = CentralEm(Evidence(dalas.simulate(seed=seed), settings), settings)
        batch, incremental = (
            np.array([em.log_likelihood(psi) for psi in islice(laps, _FINAL_LAP + 1)])
            for laps in (em.laps(incremental=False), em.laps(incremental=True))
        )
        whole = max(batch[-1], incremental[-1]) - batch[0]
        gains.append([(curve[list(LAPS)] - batch[0]) / whole for curve in (batch, incremental)])
        needed.append(np.interp(incremental[list(LAPS)], batch, np.arange(len(batch))))
    batch_share = f"Batch: share of the gain in log-likelihood by lap {_FINAL_LAP}"
    header("Laps", [batch_share, "Incremental", "Laps that batch needs to match incremental"])
    for lap, shares, laps in zip(LAPS, np.mean(gains, 0).T, np.transpose(needed), strict=True):
        spread = f"{laps.mean():.1f} ({laps.min():.1f} to {laps.max():.1f})"
        row(str(lap), [f"{shares[0]:.0%}", f"{shares[1]:.0%}", spread])
