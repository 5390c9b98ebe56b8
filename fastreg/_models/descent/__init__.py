"""Gradient descent.

A *point* is a (p, n + 1) array in scaled units. Each target has its coefficients, and then
how far its fit lies above the mean of the data. In these terms the objective separates from the
intercept, and offsets cannot cancel. The *gradient* at a point is that of half the objective.
"""
