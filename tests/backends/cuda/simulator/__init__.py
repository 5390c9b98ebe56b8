"""The kernels as plain Python in Numba's simulator, where every index is checked."""
