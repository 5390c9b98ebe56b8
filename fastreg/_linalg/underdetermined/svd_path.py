"""The spectrum of an X with more features than rows, on the host and with no n x n matrix."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble, shifted
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.bad_cells import check_cells
from fastreg._data.columns import check_matrix_for
from fastreg._data.options import FLOAT64_TOLERANCE, Options
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.svd import graded_svd
from fastreg._linalg.svd_path import Spectrum

_BLOCK_CELLS = 1 << 19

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

    x: Array
    listed: Integers
    y: Floats
    weights: Floats
    y_origin: Floats

    @classmethod
    def of(cls, rows: Rows, fit_intercept: bool = False) -> "WideRows":
        """Check some rows. Only an intercept lets y be moved."""
        check_cells(rows)
        _, y, weights = rows._replace(x=rows.x[:, :0]).on_host()
        listed = rows.present()
        check_matrix_for(rows.raw_x, len(listed), len(listed), "Use fewer rows")
        shares = np.ones(len(listed)) if weights is None else weights[listed, 0].astype(np.float64)
        origin = y[listed[shares.argmax()]].astype(np.float64) * fit_intercept
        return cls(rows.x, listed, shifted(y[listed], np.ones(1), origin), shares, origin)

    def blocks(
        self, fit_intercept: bool, scales_from: Integers | None = None
    ) -> Iterator[ScaledColumns]:
        """Yield columns, less the first row if there is an intercept.

        `scales_from` lists the rows over which they are standardised, if they are.
        """
        step = max(_BLOCK_CELLS // len(self.listed), len(self.listed))
        for first in range(0, self.x.shape[1], step):
            cells = self.x[:, first : first + step][self.listed]
            exact = DoubleDouble.exactly(cells) if cells.dtype.kind in "iu" else cells.astype(float)
            moved = DoubleDouble.exactly(exact - exact[0]).high
            block = moved if fit_intercept else cells.astype(np.float64)
            scales = np.ones(cells.shape[1])
            if scales_from is not None:
                scales = _deviations(moved[scales_from], cells[0], self.weights[scales_from])
            yield ScaledColumns(block / scales, scales, np.linalg.norm(cells / scales, axis=0))


def _deviations(moved: Floats, origin: Array, weights: Floats) -> Floats:
    """Return the weighted standard deviation of columns less an origin, or 1 for a constant one."""
    moved, shares = moved - moved[0], weights / weights.sum()
    deviations = np.sqrt(shares @ (moved - shares @ moved) ** 2)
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
    """A spectrum with its directions in the weighted rows, and the `others` that X lacks."""

    directions: Floats
    others: Floats
    x_mean: Floats
    y_mean: Floats
    slopes: Floats

    def predict(self, x: Floats, alphas: Floats) -> Floats:
        """Return (rows, alphas, p) predictions for compressed rows."""
        shares = self.kept(alphas)[:, :, None] * self.uty.T[:, None]
        predictions: Floats = self.y_mean + np.tensordot((x - self.x_mean) @ self.slopes, shares, 1)
        return predictions


def _contrasts(roots: Floats, fit_intercept: bool) -> Floats:
    """Return an orthonormal basis of what the intercept leaves of the weighted rows."""
    basis: Floats = qr(roots[:, None])[0][:, 1:] if fit_intercept else np.eye(len(roots))
    return basis


def row_spectrum(
    compressed: Compressed, y: Floats, weights: Floats, options: Options
) -> RowSpectrum:
    """Decompose some compressed rows."""
    roots, shares = np.sqrt(weights), weights / weights.sum() * options.fit_intercept
    x_mean, y_mean = shares @ compressed.x, shares @ y
    contrasts = _contrasts(roots, options.fit_intercept)
    margin = _NOISE_MARGIN * np.sqrt(weights.mean())

    def decomposed(x: Floats, basis: Floats) -> tuple[Floats, Floats, Floats]:
        matrix = basis.T @ (roots[:, None] * (x - shares @ x))
        padding = max(0, len(matrix) - x.shape[1])
        vectors, singular_values, v = graded_svd(np.pad(matrix, ((0, 0), (0, padding))))
        return basis @ vectors, singular_values, v[: x.shape[1]]

    directions, singular_values, v = decomposed(compressed.x, contrasts)
    others = contrasts[:, :0]
    if not (singular_values > margin * compressed.noise).all():
        vectors, over_noise, _ = decomposed(compressed.balanced(), contrasts)
        span, others = np.hsplit(vectors, [np.count_nonzero(over_noise > margin)])
        directions, singular_values, v = decomposed(compressed.x, span)

    weighted_y = roots[:, None] * (y - y_mean)
    least_rss = np.square(others.T @ weighted_y).sum(axis=0)
    scaling = ShiftScale(np.zeros(y.shape[1]), np.ones(y.shape[1]))
    parts = directions, others, x_mean, y_mean, v / singular_values
    return RowSpectrum(singular_values, weighted_y.T @ directions, least_rss, scaling, *parts)


def spectrum_of_all(wide: WideRows, options: Options, standardize: bool) -> RowSpectrum:
    """Decompose all present rows."""
    everything = np.arange(len(wide.listed)) if standardize else None
    return row_spectrum(compress(wide, options, everything), wide.y, wide.weights, options)


def leave_one_out(spectrum: RowSpectrum, wide: WideRows, alphas: Floats) -> tuple[Floats, Floats]:
    """Return (rows, alphas) leverages, and (rows, alphas, p) residuals of fits without each row."""
    directions, others, singular_values = (
        spectrum.directions,
        spectrum.others,
        spectrum.singular_values,
    )
    roots = np.sqrt(wide.weights)[:, None]
    # Only a row that others explain has a part outside X's directions. Elsewhere that is rounding.
    is_explained = np.square(others).sum(axis=1) > len(roots) * FLOAT64_TOLERANCE
    others = others * is_explained[:, None]
    least_residuals = others @ (spectrum.others.T @ (roots * (wide.y - spectrum.y_mean)))

    def parts(lost: Floats) -> tuple[Floats, Floats]:
        shares = lost[:, :, None] * spectrum.uty.T[:, None]
        return directions**2 @ lost, np.tensordot(directions, shares, 1)

    slack, residuals = parts(spectrum.lost(alphas))
    slack += np.square(others).sum(axis=1, keepdims=True)
    leverages = 1 - slack
    residuals += least_residuals[:, None]
    # As alpha goes to 0, both go to 0 for a row that no other explains, but their ratio does not.
    limits = parts((singular_values.min(initial=np.inf) / singular_values[:, None]) ** 2)
    is_limit = (slack == 0) & (limits[0] > 0)
    slack = np.where(is_limit, limits[0], slack)
    residuals = np.where(is_limit[..., None], limits[1], residuals)
    return leverages, residuals / (slack * roots)[..., None]
