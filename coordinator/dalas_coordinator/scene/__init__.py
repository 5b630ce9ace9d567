"""What the nodes heard, put together: their clocks, and who spoke where."""
