"""The dual form for a sparse X. Its differences are dense only where the pivot row is not zero."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import DoubleDouble
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._data.sparse import Sparse
from fastreg._linalg.underdetermined.dual import Dual
from fastreg._native import algebra

_DENSE_COLUMNS = 256


class SparseDual(Dual):
    """Its blocks are one sparse matrix of most features, and a few dense ones of the others."""

    @cached_property
    def _is_dense(self) -> Array:
        is_dense: Array = self._pivot_row(self.rows.x).high != 0
        return is_dense

    @cached_property
    def _rest(self) -> Any:
        return cast(Sparse, self.rows.x).as_scipy()[self.others][:, np.flatnonzero(~self._is_dense)]

    def _dense_columns(self) -> Iterator[tuple[Any, Array]]:
        listed = np.flatnonzero(self._is_dense)
        for first in range(0, len(listed), _DENSE_COLUMNS):
            yield (part := listed[first : first + _DENSE_COLUMNS]), self.rows.x[:, part]

    def _plain_blocks(self) -> Iterator[tuple[Any, Floats]]:
        yield ~self._is_dense, self._rest.astype(np.float64)
        yield from ((part, self._differences(cells)) for part, cells in self._dense_columns())

    def _products_of(self, block: Any) -> Floats:
        return (
            super()._products_of(block)
            if isinstance(block, np.ndarray)
            else (block @ block.T).toarray()
        )

    def _totals_and_squares(self, differences: Any) -> tuple[Floats, Floats]:
        if isinstance(differences, np.ndarray):
            return super()._totals_and_squares(differences)
        return self.weights @ differences, self.weights @ differences.power(2)

    def _combine(self, multipliers: Floats) -> Floats:
        coefficients = np.empty((len(multipliers), self.n))
        for features, block in self._plain_blocks():
            coefficients[:, features] = multipliers @ block
        return coefficients

    def _exact_product(self, left: DoubleDouble, right: Any) -> DoubleDouble:
        """Return ``left @ right``. With parameters of zero, the words of `left` are residuals."""
        count, n = left.shape[0], right.shape[1]
        if 0 in right.shape:
            return DoubleDouble.zeros(count, n)
        rows = Rows(
            cast(Array, Sparse.of(right, right.dtype)), np.vstack([left.high, left.low]).T, None
        )
        zeros, (_, backend, threads) = DoubleDouble.zeros(n + 1, 2 * count), self.problem
        sums = backend.compensated_residual(
            rows, ShiftScale.identity(rows), zeros, np.arange(2 * count), threads
        )
        return sums[:count, :n] + sums[count:, :n]

    def _combine_exactly(self, multipliers: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
        coefficients = DoubleDouble.zeros(multipliers.shape[0], self.n)
        coefficients[:, ~self._is_dense] = part = self._exact_product(multipliers, self._rest)
        fitted = self._exact_product(part, self._rest.T)
        for features, cells in self._dense_columns():
            block = self._exact_differences(cells)
            coefficients[:, features] = part = algebra.extended_products(multipliers, block.T)
            fitted = fitted + algebra.extended_products(part, block)
        return coefficients, fitted
