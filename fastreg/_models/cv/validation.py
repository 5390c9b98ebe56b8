"""A whole cross-validation: the grid, and the errors in the form that suits the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._data.options import Options
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.paths.full_fit import FullFit
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solve import has_more_features_than_rows
from fastreg._linalg.target_batches import LEAST_TARGETS_PER_PASS, target_batches
from fastreg._linalg.underdetermined.svd_path import RowBasis, RowSpace, WideRows
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.held_out import HeldOut, Piece
from fastreg._models.cv.iterative import IterativeValidation
from fastreg._models.cv.kfold import grams_by_parts, kfold_errors
from fastreg._models.cv.leave_one_out import leave_one_out_errors
from fastreg._models.cv.ridge_path import easy_rss, extreme_singular_values, fit_ridge_path
from fastreg._models.cv.underdetermined import wide_fold_errors, wide_leave_one_out, wide_refits

_ALPHAS_PER_DECADE, _FEWEST_ALPHAS, _MOST_ALPHAS = 3, 20, 100

# The default grid ends where a fit keeps this share of its largest direction.
_LEAST_KEPT = 1e-3

# A training set with fewer rows than features has a singular Gram matrix, which may lose many
# digits. If so, and there are at most twice as many rows in all, the spectrum of the rows serves.
# The products of the rows are held to the same error.
_MAX_GRAM_ERROR = 1e-9

# Unpenalised columns that leave less of some row than this all but fit it by themselves.
_LEAST_LEFT_BY_CONTROLS = 1e-6


class Curves(NamedTuple):
    """The (alphas, p) errors on all rows, the errors of fitting no feature, and those of folds.

    All are in the user's units. For a lasso, `is_empty` says which of the fits on all rows have no
    penalised coefficient that is not 0.
    """

    train: Floats
    variances: Floats
    held_out: HeldOut
    is_empty: Array | None = None


class _OfWideRows:
    """As `_OfTallRows`, for more features than rows."""

    gram = None

    def __init__(self, problem: Problem, folds: Folds | None, options: Options) -> None:
        self._folds, self._units = folds, options.units
        self._wide = WideRows.of(problem.rows, options.fit_intercept)
        self._space = RowSpace(self._wide, options, problem, _MAX_GRAM_ERROR)
        self._basis: tuple[float, RowBasis] | None = None
        self.count = len(self._wide.listed)

    def _basis_for(self, least_alpha: float) -> RowBasis:
        if self._basis is None or least_alpha < self._basis[0]:
            self._basis = least_alpha, self._space.basis(self._units, least_alpha)
        return self._basis[1]

    @property
    def singular_values(self) -> Floats:
        return self._basis_for(0.0).singular_values

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        wide, basis, grid = self._wide, self._basis_for(alphas.min()), np.append(alphas, np.inf)
        batches = target_batches(wide.target_count, self.count, LEAST_TARGETS_PER_PASS)
        rss = [basis.spectrum(wide.of_targets(targets).y).rss(grid) for targets in batches]
        errors = np.hstack(rss) / wide.weights.sum()
        return errors[:-1], errors[-1]

    def _has_closed_form(self, alphas: Floats) -> bool:
        """Return whether leaving a row out changes neither the penalty nor the controls' rank."""
        if self._units.standardize or not alphas.all():
            return False
        basis = self._basis_for(alphas.min())
        left = np.square(np.hstack([basis.u, basis.u_null])).sum(axis=1)
        return bool(left.min() > _LEAST_LEFT_BY_CONTROLS)

    def errors(self, alphas: Floats, keeps_errors: bool = True) -> HeldOut:
        wide, folds = self._wide, self._folds
        if folds:
            self._basis = None  # Its memory is needed for those of the folds.
            return wide_fold_errors(self._space, folds, alphas, self._units)
        if self._units.is_scaled and not self._has_closed_form(alphas):
            pieces = partial(wide_refits, self._space, alphas, self._units)
        else:
            pieces = partial(wide_leave_one_out, wide, self._basis_for(alphas.min()), alphas)
        shape = len(alphas), wide.target_count
        return HeldOut.of_pieces(pieces, wide.weights, shape, keeps_errors)


class _OfTallRows:
    """The Gram matrices of all rows and of their folds, which then serve any alphas."""

    def __init__(self, problem: Problem, folds: Folds | None, options: Options) -> None:
        self._problem, self._folds, self._options = problem, folds, options
        self.gram, self._parts = (
            grams_by_parts(problem, folds) if folds else (recenter_and_rescale(problem), [])
        )
        self._full_fit, self.count = FullFit(problem, self.gram, options), self.gram.n_rows
        self._targets = np.s_[self.gram.features + 1 :]

    @property
    def singular_values(self) -> Floats:
        if self._folds:
            return extreme_singular_values(self._full_fit, self._options)
        return self._full_fit.spectrum.singular_values

    def _in_user_units(self, squares: Floats, targets: slice = np.s_[:]) -> Floats:
        units = 1 / self.gram.scaling.scale[self._targets][targets]
        return squares if self.gram.scaling.is_unscaled else squares * units * units

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return the first two fields of `Curves`."""
        # Leave-one-out needs the spectrum in any case.
        if not self._folds or (rss := easy_rss(self.gram, alphas, self._options)) is None:
            rss = self._full_fit.spectrum.rss(alphas)
        squares = NormalEquations(self.gram, self._options.fit_intercept).norms[self._targets] ** 2
        errors = self._in_user_units(np.vstack([rss, squares]) / self.gram.weight)
        return errors[:-1], errors[-1]

    def _single_rows(self, alphas: Floats) -> Iterator[Piece]:
        for piece in leave_one_out_errors(self._problem, self._full_fit, alphas, self._options):
            yield piece._replace(errors=self._in_user_units(piece.errors, piece.targets))

    def errors(self, alphas: Floats, keeps_errors: bool = True) -> HeldOut:
        """Return those of the folds. Only leave-one-out can do without keeping them."""
        problem, folds, options = self._problem, self._folds, self._options
        if not folds:
            weights = problem.rows.weight_vector()
            weights = weights[weights > 0] * self.gram.scaling.weight_scale
            pieces = partial(self._single_rows, alphas)
            shape = len(alphas), problem.rows.y.shape[1]
            return HeldOut.of_pieces(pieces, weights, shape, keeps_errors)
        fit_path = partial(fit_ridge_path, alphas, options, self._full_fit)
        errors, weights, error = kfold_errors(problem, folds, self._parts, fit_path)
        if error > _MAX_GRAM_ERROR and has_more_features_than_rows(problem, self.count // 2 + 1):
            return _OfWideRows(problem, folds, options).errors(alphas)
        return HeldOut.of(self._in_user_units(errors), weights, error)


Validation = _OfTallRows | _OfWideRows | IterativeValidation
Validate = Callable[[Problem, Folds | None, Options], Validation]


def validation_of(problem: Problem, folds: Folds | None, options: Options) -> Validation:
    """Read the rows for some folds, or without any for leaving one row out at a time."""
    form = _OfWideRows if has_more_features_than_rows(problem, spare=2) else _OfTallRows
    return form(problem, folds, options)


def default_alphas(validations: list[Validation]) -> Floats:
    """Go from far below one row's share of the least squared singular value, to above all."""
    singular_values = np.concatenate([validation.singular_values for validation in validations])
    singular_values = singular_values[singular_values < np.inf]
    least, largest = (
        (singular_values.min(), singular_values.max()) if len(singular_values) else (1.0, 1.0)
    )
    # Conjugate gradients would spend most of their steps on the alphas that one row calls for.
    count = 1 if isinstance(validations[0], IterativeValidation) else validations[0].count
    margins = 100 * min(count, 1e4), _LEAST_KEPT
    low, high = np.clip(2 * np.log10([least, largest]) - np.log10(margins), -300, 300)
    points = np.clip(round(_ALPHAS_PER_DECADE * (high - low)), _FEWEST_ALPHAS, _MOST_ALPHAS)
    return np.logspace(low, high, points)
