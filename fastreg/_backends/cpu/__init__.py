"""The `cpu` backend: Numba kernels with explicit SIMD, on a pool of threads."""
