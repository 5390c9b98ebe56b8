"""Coordinate descent and the active-set method, on a Gram matrix."""
