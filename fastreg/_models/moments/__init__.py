"""`moments`, `gram`, and fits from the moments of chunks."""
