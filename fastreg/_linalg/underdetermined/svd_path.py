"""The spectrum of an X with more features than rows, on the host and with no n x n matrix.

It comes from the eigenvectors of the products of the rows where those are accurate enough. Else it
takes a pivoted QR factorisation of X, which is far slower but holds for columns of any scale.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from fastreg._backends.choice import choose_backend
from fastreg._base.arrays import Floats, Integers
from fastreg._base.tolerances import FLOAT64_TOLERANCE
from fastreg._data.options import Options, PenaltyUnits
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.paths.svd import graded_svd
from fastreg._linalg.paths.svd_path import Spectrum
from fastreg._linalg.problem import Problem
from fastreg._linalg.underdetermined.controls import Controls
from fastreg._linalg.underdetermined.dependent_rows import find_dependent_rows
from fastreg._linalg.underdetermined.row_products import Eigen, RowProducts
from fastreg._linalg.underdetermined.wide_rows import Compressed, compress
from fastreg._linalg.underdetermined.wide_rows import WideRows as WideRows

# A direction is rounding if it is below this many times the norm of the cells' errors.
_NOISE_MARGIN = 4

# Eigenvectors serve up to this relative error, unless a caller allows more.
_MAX_EIGEN_ERROR = 2e-11

# An eigenvalue within this many times its error may be that of dependent rows.
_NULL_MARGIN = 1000

_NO_PLACES: Integers = np.arange(0)


@dataclass
class RowSpectrum(Spectrum):
    """A spectrum with the U of the weighted rows, and a basis `u_null` of what X does not span."""

    u: Floats
    u_null: Floats
    y_mean: Floats


class RowBasis(NamedTuple):
    """What the spectrum of some rows holds for any y.

    `fractions` give the mean that is taken off. `u_test` continues U for rows that were held out.
    With unpenalised columns, `control_hat` turns y less that mean into their fit of those rows.
    """

    singular_values: Floats
    u: Floats
    u_null: Floats
    u_test: Floats
    weights: Floats
    fractions: Floats
    control_hat: Floats | None = None

    def spectrum(self, y: Floats) -> RowSpectrum:
        """Return that of some targets."""
        y_mean = self.fractions @ y
        weighted_y = y - y_mean
        weighted_y *= np.sqrt(self.weights)[:, None]
        least_rss = np.square(self.u_null.T @ weighted_y).sum(axis=0)
        scaling = ShiftScale(np.zeros(y.shape[1]), np.ones(y.shape[1]))
        parts = self.u, self.u_null, y_mean
        return RowSpectrum(self.singular_values, weighted_y.T @ self.u, least_rss, scaling, *parts)


def _contrasts(roots: Floats, fit_intercept: bool) -> Floats:
    """Return an orthonormal basis of what the intercept leaves of the weighted rows."""
    basis: Floats = qr(roots[:, None])[0][:, 1:] if fit_intercept else np.eye(len(roots))
    return basis


def _by_qr(
    compressed: Compressed, x_test: Floats, weights: Floats, fit_intercept: bool, contrasts: Floats
) -> RowBasis:
    """Decompose what some contrasts leave of compressed rows."""
    roots, fractions = np.sqrt(weights), weights / weights.sum() * fit_intercept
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
    u_test = (x_test - fractions @ compressed.x) @ (v / singular_values)
    return RowBasis(singular_values, u, u_null, u_test, weights, fractions)


class RowSpace:
    """Decomposes all of some wide rows or a part of them, and keeps what those share."""

    def __init__(
        self,
        wide: WideRows,
        options: Options,
        problem: Problem | None = None,
        max_error: float = _MAX_EIGEN_ERROR,
    ) -> None:
        self.wide, self._options, self._max_error = wide, options, max_error
        rows = Rows.of(wide.x)
        self._problem = problem or Problem(rows, choose_backend("blas", rows), None)

    def _products_of(self, places: Integers) -> RowProducts:
        listed, weights = self.wide.listed[places], self.wide.weights[places]
        return RowProducts(self._problem, listed, weights, self._options.fit_intercept)

    @cached_property
    def _products(self) -> RowProducts | None:
        products = self._products_of(np.arange(len(self.wide.listed)))
        return products if len(products.others) and products.is_in_range() else None

    @cached_property
    def _compressed(self) -> Compressed:
        return compress(self.wide, self._options)

    @cached_property
    def _by_factors(self) -> Compressed:
        return compress(self.wide, self._options, self._options.units)

    def _rank(self, products: RowProducts, eigen: Eigen, train: Integers) -> int | None:
        """Return how many eigenvalues are not 0, if all of those are accurate."""
        tolerance = self._options.rank_tolerance
        rank = int(np.count_nonzero(eigen.values > _NULL_MARGIN * eigen.error))
        least = eigen.values[:rank].min(initial=np.inf)
        squares = 2 * (products.matrix.trace() + len(train) * products.pivot_square)
        noise = (_NOISE_MARGIN * tolerance) ** 2 * self.wide.weights[train].mean() * squares
        if not (rank and least > max(noise, eigen.error / self._max_error)):
            return None
        if rank == len(eigen.values):
            return rank
        own = self._products_of(train)
        basis = own.basis(tolerance)
        return rank if len(basis) == rank and find_dependent_rows(own, basis, tolerance) else None

    def _by_products(self, least_alpha: float, train: Integers, test: Integers) -> RowBasis | None:
        if (products := self._products) is None or len(train) < 2:
            return None
        eigen, weights = products.eigen(train), self.wide.weights[train]
        # A penalty makes the rank irrelevant, unless coarse rounding is to count as dependence.
        is_penalised = least_alpha > 0 and self._options.rank_tolerance <= FLOAT64_TOLERANCE
        is_penalised = is_penalised and eigen.relative_error(least_alpha) <= self._max_error
        rank = len(eigen.values) if is_penalised else self._rank(products, eigen, train)
        if rank is None:
            return None
        u, u_null = np.hsplit(eigen.u, [rank])
        fractions = weights / weights.sum() * self._options.fit_intercept
        crossed = products.between(test, train)
        if len(test) and self._options.fit_intercept:
            crossed -= products.between(train, train) @ fractions
            crossed -= (crossed @ fractions)[:, None]
        u_test = (crossed * np.sqrt(weights)) @ u / eigen.values[:rank]
        return RowBasis(np.sqrt(eigen.values[:rank]), u, u_null, u_test, weights, fractions)

    def basis(
        self,
        units: PenaltyUnits,
        least_alpha: float = 0.0,
        train: Integers | None = None,
        test: Integers = _NO_PLACES,
    ) -> RowBasis:
        """Decompose the rows at some places, or all, for fits with no less than some penalty."""
        wide, options = self.wide, self._options
        train = np.arange(len(wide.listed)) if train is None else train
        with np.errstate(all="ignore"):
            if not units.is_scaled and (basis := self._by_products(least_alpha, train, test)):
                return basis
        if units.standardize:
            compressed = compress(wide, options, units, train)
        else:
            compressed = self._by_factors if units.is_scaled else self._compressed
        of_train, x_test, weights = compressed.rows(train), compressed.x[test], wide.weights[train]
        if not len(units.controls):
            contrasts = _contrasts(np.sqrt(weights), options.fit_intercept)
            return _by_qr(of_train, x_test, weights, options.fit_intercept, contrasts)
        controls = Controls(wide, units.controls, options, train)
        hat, mean = controls.hat_matrix(test), np.average(of_train.x, 0, weights)
        x_test = x_test - hat @ (of_train.x - mean * options.fit_intercept)
        basis = _by_qr(of_train, x_test, weights, options.fit_intercept, controls.contrasts)
        return basis._replace(control_hat=hat)


def spectrum_of_all(wide: WideRows, options: Options, units: PenaltyUnits) -> RowSpectrum:
    """Decompose all present rows."""
    return RowSpace(wide, options).basis(units).spectrum(wide.y)


def leave_one_out(spectrum: RowSpectrum, wide: WideRows, alphas: Floats) -> tuple[Floats, Floats]:
    """Return (rows, alphas) leverages, and (rows, alphas, p) residuals of fits without each row."""
    u, u_null, singular_values = spectrum.u, spectrum.u_null, spectrum.singular_values
    roots = np.sqrt(wide.weights)[:, None]
    # Only a row that others explain has a part outside the span of X. Elsewhere that is rounding.
    is_explained = np.square(u_null).sum(axis=1) > len(roots) * FLOAT64_TOLERANCE
    u_null = u_null * is_explained[:, None]

    def parts(factors: Floats) -> tuple[Floats, Floats]:
        filtered = factors[:, :, None] * spectrum.uty.T[:, None]
        return np.square(u) @ factors, np.tensordot(u, filtered, 1)

    complements, residuals = parts(spectrum.residual_factors(alphas))
    complements += np.square(u_null).sum(axis=1, keepdims=True)
    leverages = 1 - complements
    if is_explained.any():
        weighted_y = roots * (wide.y - spectrum.y_mean)
        residuals += (u_null @ (spectrum.u_null.T @ weighted_y))[:, None]
    # As alpha goes to 0, both go to 0 for a row that no other explains, but their ratio does not.
    if not complements.all():
        limits = parts((singular_values.min(initial=np.inf) / singular_values[:, None]) ** 2)
        is_limit = (complements == 0) & (limits[0] > 0)
        complements = np.where(is_limit, limits[0], complements)
        residuals = np.where(is_limit[..., None], limits[1], residuals)
    residuals /= (complements * roots)[..., None]
    return leverages, residuals
