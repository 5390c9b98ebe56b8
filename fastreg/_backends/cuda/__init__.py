"""Numba CUDA kernels. docs/gpu.md tells how they work."""
