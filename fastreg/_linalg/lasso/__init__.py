"""Least squares with an L1 penalty or bounds. `solve.py` is the way in."""
