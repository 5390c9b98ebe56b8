"""The kernels of `fit_batched`."""
