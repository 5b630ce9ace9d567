"""What a node does on each message. Importing a module registers its handlers."""

from dalas_node.handlers import bridges, clocks, estimator, membership, paper, sums, voices

__all__ = ["bridges", "clocks", "estimator", "membership", "paper", "sums", "voices"]
