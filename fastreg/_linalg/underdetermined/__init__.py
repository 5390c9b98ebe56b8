"""More features than rows, without an n x n matrix. `solve.py` is the way in."""
