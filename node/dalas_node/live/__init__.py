"""A node that listens now: its sound as it comes, and its part in each beat of a stream."""
