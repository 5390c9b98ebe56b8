"""The spectrum of an X with more features than rows, on the host and with no n x n matrix."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import DoubleDouble, shifted
from fastreg._base.tolerances import FLOAT64_TOLERANCE, PLAIN_UNIT
from fastreg._data.bad_cells import check_cells
from fastreg._data.matrix import DesignMatrix
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.svd import graded_svd
from fastreg._linalg.svd_path import Spectrum

_ROTATED_CELLS = 1 << 19

# A direction is rounding if it is below this many times the norm of the cells' errors.
_NOISE_MARGIN = 4


class ScaledColumns(NamedTuple):
    """Some columns over their scales, and their norms before anything was subtracted."""

    cells: Floats
    scales: Floats
    norms: Floats


class WideRows(NamedTuple):
    """Checked rows of positive weight: where they are in X, their y, and their weights.

    `y` is less `y_origin`, so that large integers are moved before they are rounded.
    """

    x: DesignMatrix
    listed: Integers
    y: Floats
    weights: Floats
    y_origin: Floats

    @classmethod
    def of(cls, rows: Rows, fit_intercept: bool = False) -> "WideRows":
        """Check some rows. Only an intercept lets y be moved."""
        check_cells(rows)
        y, listed = rows.y.to_numpy(), rows.present()
        rows.check_work_matrix(len(listed), len(listed), "Use fewer rows")
        weights = rows.weight_vector()[listed]
        origin = y[listed[weights.argmax()]].astype(np.float64) * fit_intercept
        return cls(rows.x, listed, shifted(y[listed], np.ones(1), origin), weights, origin)

    def first_row(self) -> Array:
        """Return that of X, which `blocks` subtracts."""
        row: Array = self.x.to_numpy(self.listed[:1])[0]
        return row

    def blocks(
        self, fit_intercept: bool, scales_from: Integers | None = None
    ) -> Iterator[ScaledColumns]:
        """Yield columns, less the first row if there is an intercept.

        `scales_from` lists the rows over which they are standardised, if they are.
        """
        step = max(_ROTATED_CELLS // len(self.listed), len(self.listed))
        for part in runs(self.x.shape[1], step):
            cells = self.x.slice_columns(part).to_numpy(self.listed)
            exact = DoubleDouble.exactly(cells) if cells.dtype.kind in "iu" else cells.astype(float)
            moved = DoubleDouble.exactly(exact - exact[0]).high
            block = moved if fit_intercept else cells.astype(np.float64)
            scales = np.ones(cells.shape[1])
            if scales_from is not None:
                scales = _deviations(moved[scales_from], cells[0], self.weights[scales_from])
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


def compress(wide: WideRows, options: Options, scales_from: Integers | None = None) -> Compressed:
    """Rotate the features, which changes no ridge fit."""
    noises: list[Floats] = []

    def as_they_are() -> Iterator[Floats]:
        for cells, _, norms in wide.blocks(options.fit_intercept, scales_from):
            own = FLOAT64_TOLERANCE * np.linalg.norm(cells, axis=0)
            noises.append(np.maximum(options.rank_tolerance * norms, own))
            yield cells

    @cache
    def balanced() -> Floats:
        pairs = zip(wide.blocks(options.fit_intercept, scales_from), noises, strict=True)
        blocks = (block.cells / np.where(noise > 0, noise, np.inf) for block, noise in pairs)
        return _rotated(blocks, len(wide.listed)) / math.sqrt(wide.x.shape[1])

    x = _rotated(as_they_are(), len(wide.listed))
    return Compressed(x, float(np.hypot.reduce(np.concatenate(noises))), balanced)


@dataclass
class RowSpectrum(Spectrum):
    """A spectrum with the U of the weighted rows, and a basis `u_null` of what X does not span."""

    u: Floats
    u_null: Floats
    x_mean: Floats
    y_mean: Floats
    to_coefficients: Floats

    def predict(self, x: Floats, alphas: Floats) -> Floats:
        """Return (rows, alphas, p) predictions for compressed rows."""
        filtered = self.filter_factors(alphas)[:, :, None] * self.uty.T[:, None]
        predictions: Floats = self.y_mean + np.tensordot(
            (x - self.x_mean) @ self.to_coefficients, filtered, 1
        )
        return predictions


def _contrasts(roots: Floats, fit_intercept: bool) -> Floats:
    """Return an orthonormal basis of what the intercept leaves of the weighted rows."""
    basis: Floats = qr(roots[:, None])[0][:, 1:] if fit_intercept else np.eye(len(roots))
    return basis


def row_spectrum(
    compressed: Compressed, y: Floats, weights: Floats, options: Options
) -> RowSpectrum:
    """Decompose some compressed rows."""
    roots, fractions = np.sqrt(weights), weights / weights.sum() * options.fit_intercept
    x_mean, y_mean = fractions @ compressed.x, fractions @ y
    contrasts = _contrasts(roots, options.fit_intercept)
    margin = _NOISE_MARGIN * np.sqrt(weights.mean())

    def decomposed(x: Floats, basis: Floats) -> tuple[Floats, Floats, Floats]:
        matrix = basis.T @ (roots[:, None] * (x - fractions @ x))
        padding = max(0, len(matrix) - x.shape[1])
        vectors, singular_values, v = graded_svd(np.pad(matrix, ((0, 0), (0, padding))))
        return basis @ vectors, singular_values, v[: x.shape[1]]

    u, singular_values, v = decomposed(compressed.x, contrasts)
    u_null = contrasts[:, :0]
    if not (singular_values > margin * compressed.noise).all():
        vectors, over_noise, _ = decomposed(compressed.balanced(), contrasts)
        span, u_null = np.hsplit(vectors, [np.count_nonzero(over_noise > margin)])
        u, singular_values, v = decomposed(compressed.x, span)

    weighted_y = roots[:, None] * (y - y_mean)
    least_rss = np.square(u_null.T @ weighted_y).sum(axis=0)
    scaling = ShiftScale(np.zeros(y.shape[1]), np.ones(y.shape[1]))
    parts = u, u_null, x_mean, y_mean, v / singular_values
    return RowSpectrum(singular_values, weighted_y.T @ u, least_rss, scaling, *parts)


def spectrum_of_all(wide: WideRows, options: Options, standardize: bool) -> RowSpectrum:
    """Decompose all present rows."""
    everything = np.arange(len(wide.listed)) if standardize else None
    return row_spectrum(compress(wide, options, everything), wide.y, wide.weights, options)


def leave_one_out(spectrum: RowSpectrum, wide: WideRows, alphas: Floats) -> tuple[Floats, Floats]:
    """Return (rows, alphas) leverages, and (rows, alphas, p) residuals of fits without each row."""
    u, u_null, singular_values = (
        spectrum.u,
        spectrum.u_null,
        spectrum.singular_values,
    )
    roots = np.sqrt(wide.weights)[:, None]
    # Only a row that others explain has a part outside the span of X. Elsewhere that is rounding.
    is_explained = np.square(u_null).sum(axis=1) > len(roots) * FLOAT64_TOLERANCE
    u_null = u_null * is_explained[:, None]
    least_residuals = u_null @ (spectrum.u_null.T @ (roots * (wide.y - spectrum.y_mean)))

    def parts(factors: Floats) -> tuple[Floats, Floats]:
        filtered = factors[:, :, None] * spectrum.uty.T[:, None]
        return u**2 @ factors, np.tensordot(u, filtered, 1)

    complements, residuals = parts(spectrum.residual_factors(alphas))
    complements += np.square(u_null).sum(axis=1, keepdims=True)
    leverages = 1 - complements
    residuals += least_residuals[:, None]
    # As alpha goes to 0, both go to 0 for a row that no other explains, but their ratio does not.
    limits = parts((singular_values.min(initial=np.inf) / singular_values[:, None]) ** 2)
    is_limit = (complements == 0) & (limits[0] > 0)
    complements = np.where(is_limit, limits[0], complements)
    residuals = np.where(is_limit[..., None], limits[1], residuals)
    return leverages, residuals / (complements * roots)[..., None]
