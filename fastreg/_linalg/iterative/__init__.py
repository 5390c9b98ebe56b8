"""Least squares from products with X alone, with no n x n or m x m matrix. See `solve.py`."""
