"""A name that release 0.1.0 documented here."""

from dalas_coordinator.scene.detection import cells_above

__all__ = ["cells_above"]
