"""One device: its health, its part of the estimator and of separation, and its server."""
