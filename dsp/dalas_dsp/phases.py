"""What a spatial model is asked about: one baseline's onsets, and the sources' TDOAs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Bools, Floats, Ints
from dalas_dsp.baseline import PHASE_STEP_RAD, Baseline


@dataclass(frozen=True)
class Phases:
    """The fields are as the estimator holds them. The properties spell them out for each onset."""

    baseline: Baseline
    bins: Ints  # (onset,)
    codes: Ints  # (onset,): the phase, as one byte.
    frame_sizes: Ints  # (frame,): how many onsets each has. Onsets are in the order of frames.
    frame_tdoas_m: Floats  # (source, frame)
    moving: Bools | bool  # (source,)

    @property
    def spacing_m(self) -> float:
        return self.baseline.spacing_m

    @property
    def wavenumbers(self) -> Floats:
        """(onset,): ω / c, in rad/m."""
        return self.baseline.wavenumbers[self.bins]

    @property
    def observed_rad(self) -> Floats:
        """(onset,): the second microphone's phase less the first's, from 0 to 2π."""
        return np.asarray(self.codes * np.float32(PHASE_STEP_RAD))

    @property
    def tdoas_m(self) -> Floats:
        """(source, onset): how much further each source is from the second microphone."""
        return self.frame_tdoas_m.repeat(self.frame_sizes, axis=-1)

    @property
    def errors_rad(self) -> Floats:
        """(source, onset): the observed phase less that of each source's direct path, within ±π."""
        return (self.observed_rad + self.wavenumbers * self.tdoas_m + np.pi) % (2 * np.pi) - np.pi

    def coherence_ratios(self) -> Floats:
        """(source, onset): the likelihood ratios of the default model, (E2)."""
        return self.baseline.likelihood_ratios(
            self.frame_tdoas_m, self.bins, self.codes, self.frame_sizes, self.moving
        )
