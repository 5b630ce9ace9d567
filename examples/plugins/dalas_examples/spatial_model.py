"""A spatial model with heavy tails: dalas run ... --set spatial_model=cauchy"""

import numpy as np

CONCENTRATION = 0.7


def cauchy(phases, settings):
    """The wrapped Cauchy density of each phase's error, over a uniform density."""
    cosines = np.cos(phases.errors_rad)  # (source, onset)
    return (1 - CONCENTRATION**2) / (1 + CONCENTRATION**2 - 2 * CONCENTRATION * cosines)
