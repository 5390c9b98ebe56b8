"""The `blas` backend: the passes of the C library, on the caller's thread."""
