"""The sampling rate offset (SRO) between two recorders, from the drift of their coherence.

An SRO of ε makes one recording slip by ε·t, which turns the cross-spectrum by ω·ε·t. The estimate
is the ε that undoes this best (correlation maximisation; Wang and Doclo, 2016). Cross-spectra are
(bin, channel, frame), and 1e-6 is 1 ppm.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.gcc_phat import parabolic_offset
from dalas_dsp.spectral import advances, power

MAX_SRO = 400e-6  # Between two cheap crystals.

_COARSER = 3  # The first search is in the lowest bins, whose peak is this many times as wide.
_EVIDENCE = 1.01  # Coherence must grow by this factor, or the clocks count as one.


def estimate_sro(cross: Complexes, frequencies_hz: Floats, elapsed_s: Floats) -> float:
    """(S8): argmax over ε of Σ_ω |Σₜ cross · exp(jωεt)|², where t is `elapsed_s` (frame,)."""

    def coherence(sros: Floats, bins: slice) -> Floats:
        part, part_hz = np.ascontiguousarray(cross[bins]), frequencies_hz[bins]
        return np.array([power(coherent_sum(part, part_hz, e * elapsed_s)).sum() for e in sros])

    # The peak is about a cycle wide: that many cycles of the top frequency slip over the frames.
    step = 0.7 / (frequencies_hz[-1] * max(float(np.ptp(elapsed_s)), 1))
    low, sparse, dense = slice(0, len(cross) // _COARSER, 2), slice(0, None, 4), slice(0, None, 2)
    reach = MAX_SRO // (_COARSER * step) + 1
    grid = _COARSER * step * np.arange(-reach, reach + 1)
    grid = grid[coherence(grid, low).argmax()] + step * np.arange(-_COARSER, _COARSER + 1)
    sro = float(grid[coherence(grid, sparse).argmax()])
    for width in (step / 2, step / 6):
        around = coherence(sro + width * np.arange(-1.0, 2.0), dense)
        sro += width * float(parabolic_offset(*around))
    return sro if around.max() > _EVIDENCE * coherence(np.zeros(1), dense)[0] else 0.0


def coherent_sum(cross: Complexes, frequencies_hz: Floats, slips_s: Floats) -> Complexes:
    """The sum over frames, (bin, channel), once each frame's slip is taken out."""
    return np.asarray(np.vecdot(advances(frequencies_hz, -slips_s)[:, None], cross))
