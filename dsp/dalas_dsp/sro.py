"""The sampling rate offset (SRO) between two recorders, from the drift of their coherence.

An SRO of ε makes one recording slip by ε·t, which turns the cross-spectrum by ω·ε·t. The estimate
is the ε that undoes this best (correlation maximisation; Wang and Doclo, 2016). Cross-spectra are
(bin, channel, frame), and 1e-6 is 1 ppm.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.gcc_phat import parabolic_offset
from dalas_dsp.spectral import phasors, power

MAX_SRO = 400e-6  # Between two cheap crystals.

_EVIDENCE = 1.01  # Coherence must grow by this factor, or the clocks count as one.


def estimate_sro(cross: Complexes, frequencies_hz: Floats, elapsed_s: Floats) -> float:
    """(S6): argmax over ε of Σ_ω |Σₜ cross · exp(jωεt)|², where t is `elapsed_s` (frame,)."""

    def coherence(sros: Floats, stride: int = 1) -> Floats:
        part, part_hz = np.ascontiguousarray(cross[::stride]), frequencies_hz[::stride]
        return np.array([power(coherent_sum(part, part_hz, e * elapsed_s)).sum() for e in sros])

    # The peak is about a cycle wide: that many cycles of the top frequency slip over the frames.
    step = 0.7 / (frequencies_hz[-1] * max(float(np.ptp(elapsed_s)), 1))
    grid = step * np.arange(-(MAX_SRO // step) - 1, MAX_SRO // step + 2)
    sro = float(grid[coherence(grid, stride=4).argmax()])
    for width in (step / 2, step / 6):
        sro += width * float(parabolic_offset(*coherence(sro + width * np.arange(-1.0, 2.0))))
    without, with_sro = coherence(np.array([0, sro]))
    return sro if with_sro > _EVIDENCE * without else 0.0


def coherent_sum(cross: Complexes, frequencies_hz: Floats, slips_s: Floats) -> Complexes:
    """The sum over frames, (bin, channel), once each frame's slip is taken out."""
    angles = np.outer((2 * np.pi * frequencies_hz).astype(np.float32), slips_s.astype(np.float32))
    return np.asarray(cross @ phasors(angles)[..., None])[..., 0]
