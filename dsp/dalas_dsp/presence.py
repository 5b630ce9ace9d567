"""When a source may be sounding, by its ψ."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats

_PRESENCE_FRAMES = 31  # A second.
_PRESENCE_PSI = (0.045, 0.16)  # A silent source has about 0.03, and one that is talked over 0.15.


def presence(psi: Floats) -> Floats:
    """From 0 to 1: how surely a source sounds in each frame, by its ψ (frame,) round about.

    Speech that noise or others cover has few onsets. It may make no turn, but it still raises ψ.
    """
    window = np.hanning(_PRESENCE_FRAMES)
    mean = np.convolve(psi, window / window.sum())[_PRESENCE_FRAMES // 2 :][: len(psi)]
    return np.asarray(np.interp(mean, _PRESENCE_PSI, (0, 1)), np.float32)
