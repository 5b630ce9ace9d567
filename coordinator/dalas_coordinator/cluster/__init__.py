"""Who takes part in a round, and how they are reached. It knows no acoustics."""
