"""Slow, obvious versions of the passes, in exact integer arithmetic."""

from fractions import Fraction

import numpy as np


class Exact:
    """An array of binary fractions, as Python integers over a shared power of two."""

    def __init__(self, integers, bits):
        self.integers, self.bits = integers, bits

    @classmethod
    def of(cls, values):
        values = np.asarray(values)
        if values.dtype.kind != "f":
            return cls(np.vectorize(int, otypes="O")(values), 0)
        fractions, exponents = np.frexp(values.astype(np.float64))
        bits = 53 - int(exponents[fractions != 0].min(initial=53))
        significands = np.ldexp(fractions, 53).astype(np.int64).astype(object)
        return cls(significands << np.maximum(exponents + bits - 53, 0).astype(object), bits)

    @classmethod
    def join(cls, parts):
        bits = max(part.bits for part in parts)
        return cls(np.hstack([part.integers << bits - part.bits for part in parts]), bits)

    def __getitem__(self, index):
        return Exact(self.integers[index], self.bits)

    def __add__(self, other):
        bits = max(self.bits, other.bits)
        return Exact(
            (self.integers << bits - self.bits) + (other.integers << bits - other.bits), bits
        )

    def __sub__(self, other):
        return self + Exact(-other.integers, other.bits)

    def __mul__(self, other):
        return Exact(self.integers * other.integers, self.bits + other.bits)

    def __matmul__(self, other):
        return Exact(self.integers @ other.integers, self.bits + other.bits)

    @property
    def T(self):
        return Exact(self.integers.T, self.bits)

    def fractions(self):
        return self.integers * Fraction(1, 1 << self.bits)

    def floats(self):
        return (self.integers / (1 << self.bits)).astype(np.float64)


def columns_and_weights(rows, scaling):
    """Return ``[X, 1, Y]`` and a column of weights, scaled and without absent rows."""
    weights = rows.weight_vector()[:, None]
    present = weights[:, 0] != 0
    parts = rows.x.to_numpy()[present], np.ones((present.sum(), 1)), rows.y.to_numpy()[present]
    columns = Exact.join([Exact.of(part) for part in parts])
    return (
        columns * Exact.of(scaling.scale) - Exact.of(scaling.shift),
        Exact.of(weights[present]) * Exact.of([scaling.weight_scale]),
    )


def sums_of(columns, design, weights):
    """Return the products of each column with the design and with itself."""
    weighted = (columns * weights).T
    squares = (weighted * columns.T) @ Exact.of(np.ones((len(weights.integers), 1), int))
    return Exact.join([weighted @ design, squares])


def moments(rows, scaling):
    columns, weights = columns_and_weights(rows, scaling)
    return sums_of(columns, columns[:, : rows.x.shape[1] + 1], weights)


def residual(rows, scaling, parameters, targets):
    columns, weights = columns_and_weights(rows, scaling)
    design = columns[:, : rows.x.shape[1] + 1]
    y = columns[:, rows.x.shape[1] + 1 + targets] * Exact.of(targets >= 0)
    return sums_of(y - design @ parameters, design, weights)


def predict(rows, scaling, parameters):
    return (columns_and_weights(rows, scaling)[0] @ Exact.of(parameters)).floats()


def descend(rows, scaling, order, ends_batch, rule, state):
    """Return the new state. Only the cells are exact here."""
    listed = rows.take_rows(order)
    columns, weights = (part.floats() for part in columns_and_weights(listed, scaling))
    (gain, decay, drift), (parameters, pending, visited) = rule, state.copy()
    for row, weight, is_last in zip(columns, weights, ends_batch, strict=True):
        design, y = np.split(row, [rows.x.shape[1] + 1])
        pending += np.outer(weight * (y - parameters @ design), design)
        if is_last:
            parameters += gain * pending - decay * parameters - drift
            visited += parameters
            pending[:] = 0
    return np.array([parameters, pending, visited])
