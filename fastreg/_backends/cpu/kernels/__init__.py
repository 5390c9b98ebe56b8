"""The code that Numba compiles. `signatures.py` in the folder above lists its entry points."""
