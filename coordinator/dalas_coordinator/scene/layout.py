"""What the places of the microphones leave open, whatever they hear."""

from __future__ import annotations

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_dsp.arrays import Floats

_ONE_LINE = (
    "All microphones lie on one line, so positions are ambiguous: "
    "a place and its mirror image sound the same, and one pair gives only a direction."
)


def on_one_line(mics_m: Floats) -> bool:
    """Then a position and its mirror image sound the same."""
    plan_m = mics_m.reshape(-1, 3)[:, :2]
    return bool(np.linalg.eigvalsh(np.cov(plan_m.T))[0] < 0.02**2)


def note_layout(session: Session) -> None:
    if on_one_line(np.array([node.mics_m for node in session.nodes])):
        session.notes.append(_ONE_LINE)
