"""`fit_kernel`."""
