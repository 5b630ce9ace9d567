"""A name that release 0.1.0 documented here."""

from dalas_coordinator.cluster.plan import nearest_node

__all__ = ["nearest_node"]
