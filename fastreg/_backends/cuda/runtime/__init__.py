"""GPUs: their driver, the language of kernels, and arrays that lie on one.

This is the only package that imports NVIDIA's. It knows nothing of least squares.
"""
