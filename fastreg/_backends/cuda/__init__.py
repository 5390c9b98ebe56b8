"""Numba CUDA kernels. docs/development.md tells how they work."""
