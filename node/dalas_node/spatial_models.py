"""Spatial models: how much likelier an onset's phase is from a source than from the background."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.errors import RunError
from dalas_dsp.phases import Phases
from dalas_node.em import log_von_mises
from dalas_protocol.plugins import Plugins
from dalas_protocol.settings import Settings

SpatialModel = Callable[[Phases, Settings], Floats]  # Gives likelihood ratios (source, onset).


def coherence(phases: Phases, _: Settings) -> Floats:
    """(E2): a direct path in a diffuse field, against that field alone."""
    return phases.coherence_ratios()


def gaussian(phases: Phases, settings: Settings) -> Floats:
    """The paper's (2): a Gaussian round the PRP of the direct path, against a uniform phase."""
    return 2 * np.pi * np.exp(log_von_mises(phases.errors_rad, 2 / settings.variance))


SPATIAL_MODELS = Plugins[SpatialModel](
    "spatial model", "dalas.spatial_models", {"coherence": coherence, "gaussian": gaussian}
)


def likelihood_ratios(settings: Settings, phases: Phases) -> Floats:
    """By the model that the settings name."""
    name, shape = settings.spatial_model, (len(phases.frame_tdoas_m), len(phases.bins))
    if not shape[0]:
        return np.zeros(shape, np.float32)
    ratios = np.asarray(SPATIAL_MODELS[name](phases, settings), np.float32)
    if ratios.shape != shape or not 0 <= ratios.min(initial=0) <= ratios.max(initial=0) < np.inf:
        raise RunError(
            f"the spatial model {name!r} must give finite ratios from 0 up, of shape (source, "
            f"onset) = {shape}, and gave {ratios.shape} from {ratios.min(initial=np.inf):g} to "
            f"{ratios.max(initial=-np.inf):g}"
        )
    return ratios
