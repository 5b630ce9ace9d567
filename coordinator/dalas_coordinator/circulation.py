"""A name that release 0.1.0 documented here."""

from dalas_coordinator.scene.circulation import circulate

__all__ = ["circulate"]
