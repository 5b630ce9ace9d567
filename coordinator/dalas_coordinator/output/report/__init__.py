"""report.html and its figures. A figure is a `Drawing`, which `svg` and `export` render."""

from dalas_coordinator.output.report.page import prepare, write_report

__all__ = ["prepare", "write_report"]
