"""Rows with their backend, and the moments that a pass over them gives."""

from typing import NamedTuple, Protocol

import numpy as np

from fastreg._backends.choice import (
    BackendName,
    choose_backend_name,
    is_pinned_to_host,
    is_serial,
    load_backend,
)
from fastreg._backends.interface import Backend
from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers, rounded
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT, POLISHED_CELLS
from fastreg._data.columns import check_matrix_for
from fastreg._data.options import check_count
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._data.sparse import Sparse
from fastreg._native.fitting import choose_shift
from fastreg._native.weights import log_weight

_FEWER_COLUMNS = "Use fewer columns"


class Mapping(Protocol):
    """What `Problem` needs of a feature map."""

    @property
    def width(self) -> int:
        """The number of features."""

    def applied(self, rows: Rows, backend: Backend) -> Rows:
        """Return rows with the features in place of X."""


class Problem(NamedTuple):
    """Rows, and who passes over them."""

    rows: Rows
    backend: Backend
    threads: int | None

    @classmethod
    def of(
        cls, rows: Rows, backend: BackendName, threads: object, features: Mapping | None = None
    ) -> "Problem":
        """Join rows with a caller's `backend` and `threads` arguments, which this checks."""
        name = choose_backend_name(backend, rows, features.width if features else 0)
        chosen = load_backend(name, isinstance(rows.x, Sparse) and not features)
        if is_pinned_to_host(backend) and rows.gpu:
            rows = rows.on_host()
        if features:
            rows = features.applied(rows, chosen)
        return cls(rows, chosen, None if threads is None else check_count("threads", threads))

    def log_weight(self) -> float:
        """Return the sum of the logarithms of the positive weights."""
        return log_weight(self.rows, 1 if is_serial(self.backend.NAME) else self.threads)


class Gram(NamedTuple):
    """The result of a moments pass, or the total of several.

    `unit` is the size of the rounding errors, relative to the squares of the columns. A total has
    `error_scale` in their place: the squares that were rounded, each about its own chunk's shift.
    """

    values: Numbers
    scaling: ShiftScale
    n_rows: int
    unit: float
    error_scale: Floats | None = None

    @property
    def features(self) -> int:
        """The number of columns of X, which is also the index of the constant."""
        return int(self.values.shape[1] - 2)

    @property
    def weight(self) -> Numbers:
        """The total weight."""
        return self.values[self.features, self.features]

    @property
    def given_weight(self) -> float:
        """The total weight, in the user's units."""
        return float(rounded(self.weight)) / self.scaling.weight_scale

    def totals(self) -> Numbers:
        """Return the weighted sum of each column of ``[X, 1, Y]``."""
        columns, n = np.arange(self.values.shape[0]), self.features
        return self.values[np.maximum(columns, n), np.minimum(columns, n)]

    def of_features(self, kept: list[int]) -> "Gram":
        """Return the sums that some of X's columns would have had, in ascending order."""
        n, (shift, scale, weight_scale) = self.features, self.scaling
        lines = np.array([*kept, *range(n, len(shift))])
        return self._replace(
            values=self.values[lines[:, None], np.array([*kept, n, n + 1])].copy(),
            scaling=ShiftScale(shift[lines], scale[lines], weight_scale),
            error_scale=None if self.error_scale is None else self.error_scale[lines],
        )

    def error_squares(self) -> Floats:
        """Return the squares that the rounding errors are relative to."""
        return rounded(self.squares()) if self.error_scale is None else self.error_scale

    def squares(self) -> Numbers:
        """Return the weighted sum of squares of each column of ``[X, 1, Y]``."""
        columns = np.arange(self.values.shape[0])
        return self.values[columns, np.minimum(columns, self.features + 1)]


def is_worth_polishing(rows: Rows) -> bool:
    """Return whether rows are so few that their fit may as well get every digit."""
    return bool(len(rows.x) * (rows.x.shape[1] + 1) * rows.y.shape[1] <= POLISHED_CELLS)


def exponents_of(powers_of_two: Floats | float) -> Integers:
    """Return the base-2 logarithms of a frame's scales."""
    exponents: Integers = np.frexp(powers_of_two)[1].astype(np.int64) - 1
    return exponents


def plain_gram(problem: Problem, scaling: ShiftScale | None = None) -> Gram:
    """Make one plain pass, by default about the medians of a few rows. Nothing is checked yet."""
    rows, backend, threads = problem
    check_matrix_for(rows.raw_x, rows.width, rows.x.shape[1] + 2, _FEWER_COLUMNS)
    scaling = scaling or ShiftScale(choose_shift(rows), np.ones(rows.width))
    values, n_rows = backend.moments(rows, scaling, threads)
    return Gram(values, scaling, n_rows, PLAIN_UNIT)


def extended_gram(problem: Problem, scaling: ShiftScale) -> Gram:
    """Make one double-double pass."""
    rows, backend, threads = problem
    remedy = f"{_FEWER_COLUMNS}, pass precision='double'"
    check_matrix_for(rows.raw_x, rows.width, rows.x.shape[1] + 2, remedy, words=2)
    values, n_rows = backend.extended_moments(rows, scaling, threads)
    return Gram(values, scaling, n_rows, EXTENDED_UNIT)


def symmetric(lower: Numbers) -> Numbers:
    """Return a square matrix with its lower triangle mirrored."""
    if isinstance(lower, DoubleDouble):
        return DoubleDouble(np.array([symmetric(word) for word in lower.words]))
    return np.where(np.tri(len(rounded(lower)), dtype=bool), lower, lower.T)
