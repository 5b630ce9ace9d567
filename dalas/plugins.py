"""All that a plug-in needs. docs/extending.md explains it."""

from dalas_coordinator.cluster.topologies import TOPOLOGIES, Topology
from dalas_dsp.phases import Phases
from dalas_node.separators import SEPARATORS, Excerpt, Separator
from dalas_node.spatial_models import SPATIAL_MODELS, SpatialModel

__all__ = [
    "SEPARATORS",
    "SPATIAL_MODELS",
    "TOPOLOGIES",
    "Excerpt",
    "Phases",
    "Separator",
    "SpatialModel",
    "Topology",
]
