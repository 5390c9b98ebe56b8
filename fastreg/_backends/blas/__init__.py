"""The `blas` backend, and the small dense algebra of all backends: the C library in csrc/."""
