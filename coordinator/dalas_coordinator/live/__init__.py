"""A stream: the estimator beat by beat, and what it says as people speak."""
