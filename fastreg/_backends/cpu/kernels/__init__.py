"""The code that Numba compiles. `exports` lists all of it that the host calls."""
