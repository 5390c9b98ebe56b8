"""Every public call, on every kind of X, gives what it gives on the plain float64 array.

A case is drawn from its seed. `sizes` gives its shape, `kinds` its container and `calls` its
function, `cases` puts them together, and `judging` compares the two sides.
"""
