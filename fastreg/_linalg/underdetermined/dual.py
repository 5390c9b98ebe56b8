"""The dual form, for more features than rows.

With the rows D of `RowProducts`, ``coef = D' a``, where the multipliers a solve
``(D D' + alpha * (diag(1 / w) + 1 / w_pivot)) a = y - y_pivot``.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, Numbers, rounded
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    EXTENDED_UNIT,
    LEAST_COEFFICIENT_NORM,
    MAX_CONTRACTION,
    POLISH_TOLERANCE,
    ROUNDING_LEVEL,
    ROUNDINGS,
    RSS_TOLERANCE,
    SAFE_SQUARE,
    SUM_ERROR,
)
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.direct.error_bounds import relative
from fastreg._linalg.direct.finish import unscaled
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import ErrorEstimate, Solution
from fastreg._linalg.target_batches import has_many_alphas
from fastreg._linalg.underdetermined.dependent_rows import DependentRows, find_dependent_rows
from fastreg._linalg.underdetermined.repeated_rows import Distinct
from fastreg._linalg.underdetermined.row_products import (
    Eigen,
    RowProducts,
    ScaledFactor,
    are_in_range,
)
from fastreg._native import algebra

_MAX_STEPS = 12

# Up to this relative error, the least eigenvalue can be trusted to bound the inverse.
_MAX_EIGEN_ERROR = 1e-5


class _System(NamedTuple):
    """The equations of a batch of targets. `scales` are the roots of their diagonals.

    `solve` also returns the norms of its residuals over the scales, unless those are mere rounding.
    """

    products: RowProducts
    solve: Callable[[Floats], tuple[Floats, Floats | float]]
    scales: Floats
    inverse_norm: Floats | float
    condition: float
    name: str

    @classmethod
    def of_factor(cls, products: RowProducts, factor: ScaledFactor) -> "_System":
        facts = factor.scales[None], factor.inverse_norm, factor.condition, "dual cholesky"
        return cls(products, lambda rhs: (factor.solve(rhs), 0.0), *facts)

    @classmethod
    def of_eigen(cls, products: RowProducts, eigen: Eigen, alphas: Floats) -> "_System":
        weights, shifted = products.weights[products.others], eigen.values + alphas[:, None]
        vectors = eigen.u[products.others]
        vectors *= np.sqrt(weights)[:, None]
        penalties = np.outer(alphas, 1 / weights + 1 / products.pivot_weight)
        scales = np.sqrt(products.matrix.diagonal() + penalties)

        def solve(rhs: Floats) -> tuple[Floats, Floats]:
            multipliers = algebra.product(algebra.product(rhs, vectors) / shifted, vectors.T)
            totals = multipliers.sum(axis=1, keepdims=True) / products.pivot_weight
            fitted = algebra.product(multipliers, products.matrix)
            fitted += alphas[:, None] * (multipliers / weights + totals)
            return multipliers, row_norms((rhs - fitted) / scales)

        inverse_norms = (scales**2 * weights).max(axis=1) / shifted[:, -1]
        condition = float(np.sqrt(shifted[:, 0] / shifted[:, -1]).max())
        return cls(products, solve, scales, inverse_norms, condition, "dual eigenvectors")


class _Targets(NamedTuple):
    """A batch's (p, listed rows) y less `origin`, which is that of the pivot.

    `norms` are weighted, and centred if there is an intercept. `squares` always are.
    """

    y: Numbers
    origin: DoubleDouble
    within_rss: Floats
    norms: Floats
    squares: Floats


class _Fits(NamedTuple):
    """(p, n + 1) parameters whose constants are the fitted y of the pivot, less its own."""

    parameters: Numbers
    rss: Floats
    error: Floats
    rss_error: Floats
    is_refined: bool


class Dual:
    """The fits of some rows of positive weight, for a batch of targets at a time."""

    def __init__(self, problem: Problem, distinct: Distinct, options: Options) -> None:
        self._problem, self._distinct, self._options = problem, distinct, options
        self.n = problem.rows.x.shape[1]
        self.products = RowProducts(problem, distinct.rows, distinct.weights, options.fit_intercept)
        self._factors: dict[float, ScaledFactor] = {}
        # The factor that the first targets need may spare that of no penalty.
        least, tolerance = float(options.alpha.min()), options.rank_tolerance
        least = 0.0 if has_many_alphas(options.alpha) else least
        is_sure = self.products.is_surely_independent(self._factor(least), tolerance, least)
        if least and not is_sure:
            is_sure = self.products.is_surely_independent(self.products.factor(0.0), tolerance)
        self.rows_are_surely_independent = is_sure

    def _factor(self, alpha: float) -> ScaledFactor:
        """Return that of an alpha. Only the last is kept, so batches come in order of alpha."""
        if alpha not in self._factors:
            self._factors.clear()
            self._factors[alpha] = self.products.factor(alpha)
        return self._factors[alpha]

    @cached_property
    def _basis(self) -> Integers:
        if self.rows_are_surely_independent:
            return np.arange(len(self.products.others))
        return self.products.basis(self._options.rank_tolerance)

    @cached_property
    def _dependent_rows(self) -> DependentRows | None:
        if self._options.precision == "auto" and self._problem.is_worth_polishing:
            return None  # A small input gets every digit, which takes the column basis.
        return find_dependent_rows(self.products, self._basis, self._options.rank_tolerance)

    @cached_property
    def _eigen(self) -> Eigen:
        self._factors.clear()
        return self.products.eigen(np.arange(len(self.products.listed)))

    def _system(self, alphas: Floats) -> _System | None:
        """Return the equations, unless they are too close to singular."""
        products, least = self.products, float(alphas.min())
        if least < alphas.max():
            if len(products.others) and self._eigen.relative_error(least) < _MAX_EIGEN_ERROR:
                return _System.of_eigen(products, self._eigen, alphas)
        elif least or self.rows_are_surely_independent:
            factor = self._factor(least)
            if factor.contraction < MAX_CONTRACTION:
                return _System.of_factor(products, factor)
        return None

    def _read(self, y: Array, is_exact: bool) -> _Targets | None:
        """Return a batch of targets, unless they are near overflow or underflow."""
        values, within_rss = self._distinct.targets(y)
        values = DoubleDouble.exactly(values) if is_exact else values
        weights, has_pivot = self.products.weights, self.products.pivot is not None
        heaviest = values[:, int(weights.argmax())]
        moved = values - heaviest[:, None]
        squares = np.einsum("i,ji,ji->j", weights, rounded(moved), rounded(moved))
        totals = np.einsum("i,ji->j", weights, rounded(moved))
        squares = np.maximum(squares - totals**2 / weights.sum(), 0.0)
        origin, norms = DoubleDouble.exactly(heaviest), np.sqrt(squares)
        if not has_pivot:
            moved, origin = values, DoubleDouble.zeros(len(squares))
            norms = np.sqrt(np.einsum("i,ji,ji->j", weights, rounded(moved), rounded(moved)))
        peaks = np.maximum(rounded(moved).max(axis=1), -rounded(moved).min(axis=1))
        if not (are_in_range(peaks[peaks != 0] ** 2) and (origin.high**2 < SAFE_SQUARE).all()):
            return None
        return _Targets(moved, origin, within_rss, norms, squares + within_rss)

    def _iterate(
        self, system: _System, alphas: Floats, targets: _Targets, steps: int, tolerance: float
    ) -> _Fits:
        """Solve in float64, or with more than one step, refine in double-double."""
        products, y = system.products, targets.y
        weights, inverse_norm = products.weights[products.others], system.inverse_norm
        reach = alphas * np.sqrt((1 / weights / system.scales**2).sum(axis=1))
        parameters: Numbers = np.zeros((len(alphas), products.n + 1))
        changes = parameters[:, :-1]
        lhs: Numbers = 0.0
        if steps > 1:
            parameters = DoubleDouble.zeros(*parameters.shape)
            multipliers = DoubleDouble.zeros(len(alphas), len(weights))
        for step in range(steps):
            change, unsolved = system.solve(rounded(y[:, products.others] - lhs))
            products.combine(change, changes)
            rounding = SUM_ERROR * row_norms(change * system.scales) + unsolved
            if steps > 1:
                multipliers, parameters[:, :-1] = multipliers + change, parameters[:, :-1] + changes
                rounding += ROUNDINGS * EXTENDED_UNIT * row_norms(multipliers.high * system.scales)
            own: Numbers = multipliers if steps > 1 else change
            residuals, rss = own * alphas[:, None] / weights, targets.within_rss.copy()
            rss += np.einsum("i,ji,ji->j", weights, rounded(residuals), rounded(residuals))
            if products.pivot is not None:
                total = own.sum() if steps > 1 else change.sum(axis=1)
                parameters[:, -1] = total * alphas / products.pivot_weight
                rss += rounded(parameters[:, -1]) ** 2 * products.pivot_weight

            error = rounding * np.sqrt(inverse_norm) * products.norms.max()
            rss_error = 4 * reach * rounding * inverse_norm * np.sqrt(rss)
            fits = _Fits(parameters, rss, error, rss_error, step > 0)
            if step + 1 == steps or _is_within(self._errors(fits, targets), tolerance):
                break
            parameters[:, :-1], fitted = products.combine_exactly(multipliers)
            lhs = fitted + residuals + parameters[:, -1:]
        return fits

    def _sizes(self, fits: _Fits, norms: Floats) -> Floats:
        coefficients = rounded(fits.parameters)[:, :-1]
        sizes: Floats = np.sqrt(np.einsum("ij,ij,j->i", coefficients, coefficients, norms**2))
        return sizes

    def _errors(self, fits: _Fits, targets: _Targets) -> ErrorEstimate:
        least = LEAST_COEFFICIENT_NORM * targets.norms
        sizes = np.maximum(self._sizes(fits, self.products.norms), least)
        worst = relative(fits.error, sizes).max(), relative(fits.rss_error, fits.rss).max()
        return ErrorEstimate(*worst, False)

    def _on_basis(
        self, dependent: DependentRows, system: _System, targets: _Targets, steps: int
    ) -> _Fits:
        """Fit y less its residuals on a basis of the rows, with no penalty."""
        y, weights, pivot = rounded(targets.y), self.products.weights, self.products.pivot
        residuals = dependent.residuals(y)
        level = np.zeros(len(y)) if pivot is None else -residuals[:, pivot]
        fitted = targets._replace(y=y - residuals - level[:, None])
        fits = self._iterate(system, np.zeros(len(y)), fitted, steps, COEFFICIENT_TOLERANCE / 2)
        fits.parameters[:, -1], rss = level, np.square(residuals) @ weights

        norms, coefficients = self.products.norms, rounded(fits.parameters)[:, :-1]
        error = fits.error + dependent.coefficient_errors(coefficients, rss) * norms.max()
        terms = np.sqrt(np.square(y) @ weights) + self._sizes(fits, norms)
        rounding = dependent.error * terms
        rss_error = 2 * np.sqrt(rss) * rounding + rounding**2
        total = fits.rss + rss
        rss_error[np.sqrt(total) <= 2 * ROUNDING_LEVEL * terms] = 0.0
        return fits._replace(rss=total, error=error, rss_error=rss_error)

    def solve(self, alphas: Floats, y: Array, batch: Integers) -> Solution | None:
        """Fit some columns of y, or return None if the system is too hard.

        Alphas that differ must all be positive, and are solved by eigenvectors.
        """
        system, dependent = self._system(alphas), None
        if not (system or alphas.any()) and (dependent := self._dependent_rows):
            system = _System.of_factor(dependent.basis, dependent.factor)
        if system is None:
            return None
        is_pinned = self._options.precision == "double"
        is_small = not is_pinned and self._problem.is_worth_polishing
        tolerance = POLISH_TOLERANCE if is_small else COEFFICIENT_TOLERANCE
        for steps in (_MAX_STEPS,) if is_small else (1, _MAX_STEPS):
            if (targets := self._read(y[:, batch], is_exact=steps > 1)) is None:
                return None
            if dependent:
                fits = self._on_basis(dependent, system, targets, steps)
            else:
                fits = self._iterate(system, alphas, targets, steps, tolerance)
            if (errors := self._errors(fits, targets)).meets_tolerance or is_pinned:
                return self._solution(system, targets, fits, errors)
        return None

    def _with_empty_columns(self, values: Floats) -> Floats:
        """Widen a table or an origin by zeros, for the columns that the products left out."""
        if (columns := self.products.columns) is None:
            return values
        count = len(columns)
        widened = np.zeros((self.n + len(values) - count, *values.shape[1:]))
        widened[columns], widened[self.n :] = values[:count], values[count:]
        return widened

    def _solution(
        self, system: _System, targets: _Targets, fits: _Fits, errors: ErrorEstimate
    ) -> Solution:
        x_pivot, parameters = DoubleDouble.exactly(self.products.x_pivot), fits.parameters
        parameters[:, -1] = parameters[:, -1] + targets.origin.low
        if x_pivot.low.any():
            parameters[:, -1] = parameters[:, -1] - rounded(parameters)[:, :-1] @ x_pivot.low
        shift = np.concatenate([x_pivot.high, [0.0], targets.origin.high])
        scaling, columns = ShiftScale(shift, np.ones(len(shift))), np.arange(len(fits.rss))
        scaled = columns, parameters, fits.rss, targets.squares, self.products.norms
        table, origin = map(self._with_empty_columns, unscaled(scaling, *scaled))
        return Solution(
            table,
            origin,
            rank=len(self._basis),
            n_rows=self._problem.rows.count_present(),
            condition=system.condition,
            solver=system.name + " + refinement" * fits.is_refined,
            error_estimate=None if errors.meets_tolerance else errors,
        )


def _is_within(errors: ErrorEstimate, tolerance: float) -> bool:
    return errors.coefficient_error <= tolerance and errors.rss_error <= RSS_TOLERANCE
