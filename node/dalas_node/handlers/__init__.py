"""What a node does on each message. Importing a module registers its handlers."""

from dalas_node.handlers import clocks, membership, psi, search, sums, tracking, voices

__all__ = ["clocks", "membership", "psi", "search", "sums", "tracking", "voices"]
