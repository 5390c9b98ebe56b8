"""The `cpu` backend: kernels with explicit SIMD, on a pool of threads.

This folder launches and tunes them. `kernels` alone imports Numba, and is loaded only to compile.
"""
