"""`WideRows`: a wide X on the host, a block of columns at a time, and its compression by QR."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import DoubleDouble, shifted
from fastreg._base.tolerances import FLOAT64_TOLERANCE, PLAIN_UNIT
from fastreg._data.bad_cells import check_cells
from fastreg._data.matrix import DesignMatrix
from fastreg._data.options import AS_GIVEN, Options, PenaltyUnits
from fastreg._data.rows import Rows

_ROTATED_CELLS = 1 << 19


class ScaledColumns(NamedTuple):
    """Some columns over their scales, and their norms before anything was subtracted."""

    cells: Floats
    scales: Floats
    norms: Floats


class WideRows(NamedTuple):
    """Checked rows of positive weight: their numbers in X and y, and their weights.

    Targets are read less `y_origin`, so that large integers are moved before they are rounded.
    """

    x: DesignMatrix
    listed: Integers
    given_y: Array
    weights: Floats
    y_origin: Floats

    @classmethod
    def of(cls, rows: Rows, fit_intercept: bool = False) -> "WideRows":
        """Check some rows. Only an intercept lets y be moved."""
        # Pieces of a wide X may be single rows, so y is walked beside it only if it is suspect.
        is_suspect = rows.is_mapped or any(rows.x.pieces_with("not_finite", rows.piece_rows))
        check_cells(rows if is_suspect else rows.without_x())
        y, listed = rows.y.to_numpy(), rows.present()
        rows.check_work_matrix(len(listed), len(listed), "Use fewer rows")
        weights = rows.weight_vector()[listed]
        origin = y[listed[weights.argmax()]].astype(np.float64) * fit_intercept
        return cls(rows.x, listed, y, weights, origin)

    @property
    def target_count(self) -> int:
        """The number of targets."""
        return len(self.y_origin)

    @property
    def y(self) -> Floats:
        """A copy of all targets."""
        return self.targets(np.s_[:], np.arange(len(self.listed)))

    def targets(self, part: slice, places: Integers) -> Floats:
        """Return a copy of some targets, at some places among the listed rows."""
        cells = self.given_y[self.listed[places], part]
        out = cells if cells.dtype == np.float64 else None
        return shifted(cells, np.ones(1), self.y_origin[part], out)

    def of_targets(self, part: slice) -> "WideRows":
        """Return the rows with some of the targets."""
        return self._replace(given_y=self.given_y[:, part], y_origin=self.y_origin[part])

    def first_row(self) -> Array:
        """Return that of X, which `blocks` subtracts."""
        row: Array = self.x.to_numpy(self.listed[:1])[0]
        return row

    def blocks(
        self,
        fit_intercept: bool,
        units: PenaltyUnits = AS_GIVEN,
        train: Integers | slice = np.s_[:],
    ) -> Iterator[ScaledColumns]:
        """Yield columns in a penalty's units, less the first row if there is an intercept.

        Any standardising is by the rows at the places `train`. Unpenalised columns are 0.
        """
        step = max(_ROTATED_CELLS // len(self.listed), len(self.listed))
        for part in runs(self.x.shape[1], step):
            cells = self.x.slice_columns(part).to_numpy(self.listed)
            exact = DoubleDouble.exactly(cells) if cells.dtype.kind in "iu" else cells.astype(float)
            moved = DoubleDouble.exactly(exact - exact[0]).high
            block = moved if fit_intercept else cells.astype(np.float64)
            scales = np.ones(cells.shape[1])
            if units.standardize:
                scales = _deviations(moved[train], cells[0], self.weights[train])
            if units.factors is not None:
                scales *= np.sqrt(np.where(units.factors[part], units.factors[part], np.inf))
            yield ScaledColumns(block / scales, scales, np.linalg.norm(cells / scales, axis=0))


def _deviations(moved: Floats, origin: Array, weights: Floats) -> Floats:
    """Return the weighted standard deviation of columns less an origin, or 1 for a constant one."""
    moved, fractions = moved - moved[0], weights / weights.sum()
    deviations = np.sqrt(fractions @ (moved - fractions @ moved) ** 2)
    return np.where(deviations > PLAIN_UNIT * np.abs(origin), deviations, 1.0)


class Compressed(NamedTuple):
    """At most m columns with the same products of rows as X, and the norm of their errors.

    `balanced` returns the like for columns that each have errors of norm 1. It shows the rank
    whatever their units are, but takes a second factorisation.
    """

    x: Floats
    noise: float
    balanced: Callable[[], Floats]

    def rows(self, listed: Integers) -> "Compressed":
        """Return some of the rows."""
        return Compressed(self.x[listed], self.noise, lambda: self.balanced()[listed])


def _rotated(blocks: Iterable[Floats], count: int) -> Floats:
    root = np.empty((0, count))
    for block in blocks:
        stacked = np.vstack([root, block.T])
        # With the largest first and with pivots, QR keeps what small features say.
        stacked = stacked[np.argsort(-np.abs(stacked).max(axis=1))]
        triangle, order = qr(stacked, mode="r", pivoting=True, check_finite=False)
        root = triangle[: len(order), np.argsort(order)]
    return root.T


def compress(
    wide: WideRows,
    options: Options,
    units: PenaltyUnits = AS_GIVEN,
    train: Integers | slice = np.s_[:],
) -> Compressed:
    """Rotate the features, which changes no ridge fit."""
    noises: list[Floats] = []

    def as_they_are() -> Iterator[Floats]:
        for cells, _, norms in wide.blocks(options.fit_intercept, units, train):
            own = FLOAT64_TOLERANCE * np.linalg.norm(cells, axis=0)
            noises.append(np.maximum(options.rank_tolerance * norms, own))
            yield cells

    @cache
    def balanced() -> Floats:
        pairs = zip(wide.blocks(options.fit_intercept, units, train), noises, strict=True)
        blocks = (block.cells / np.where(noise > 0, noise, np.inf) for block, noise in pairs)
        return _rotated(blocks, len(wide.listed)) / math.sqrt(wide.x.shape[1])

    x = _rotated(as_they_are(), len(wide.listed))
    return Compressed(x, float(np.hypot.reduce(np.concatenate(noises))), balanced)
