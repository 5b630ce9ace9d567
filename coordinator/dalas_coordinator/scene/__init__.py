"""What the nodes heard, put together: who spoke, where and when."""
