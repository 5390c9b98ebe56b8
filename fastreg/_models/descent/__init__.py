"""Gradient descent.

A *point* is a (p, n + 1) array in the units of a frame. Each target has its coefficients, and then
how far its plane lies above the mean of the data. In these terms the objective separates from the
intercept, and offsets cannot cancel. A *slope* is half the objective's gradient at a point.
"""
