"""A whole cross-validation: the grid, and the errors in the form that suits the rows."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.limits import check_work_matrix
from fastreg._data.options import Options
from fastreg._linalg.full_fit import FullFit
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solve import has_more_features_than_rows
from fastreg._linalg.svd_path import Spectrum
from fastreg._linalg.underdetermined.svd_path import (
    RowSpectrum,
    WideRows,
    leave_one_out,
    spectrum_of_all,
)
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.kfold import FoldErrors, kfold_errors, part_grams, total_of
from fastreg._models.cv.leave_one_out import leave_one_out_errors
from fastreg._models.cv.ridge_path import easy_rss, fit_ridge_path
from fastreg._models.cv.underdetermined import wide_fold_errors

_ALPHAS_PER_DECADE, _FEWEST_ALPHAS, _MOST_ALPHAS = 3, 20, 100

# The default grid ends where a fit keeps this share of its largest direction.
_LEAST_KEPT = 1e-3

# A training set with fewer rows than features has a singular Gram matrix, which may lose many
# digits. If so, and there are at most twice as many rows in all, the slower SVD of the rows serves.
_MAX_GRAM_ERROR = 1e-9


class Curves(NamedTuple):
    """The (alphas, p) errors on all rows, the errors of fitting no feature, and those of folds.

    All are in the user's units, and the weights of the folds are fractions of all weight.
    """

    train: Floats
    variances: Floats
    held_out: FoldErrors


def _check_size(folds: Folds | None, count: int, alphas: Floats, problem: Problem) -> None:
    kept = count if folds is None else len(folds.tests_on)
    check_work_matrix(kept, len(alphas) * problem.rows.y.shape[1], "Use fewer alphas or folds")


class _OfWideRows:
    """As `_OfTallRows`, for more features than rows."""

    gram = None

    def __init__(self, problem: Problem, folds: Folds | None, options: Options) -> None:
        self._problem, self._folds, self._options = problem, folds, options
        self._wide = WideRows.of(problem.rows, options.fit_intercept)
        self.count = len(self._wide.listed)

    @cached_property
    def spectrum(self) -> RowSpectrum:
        return spectrum_of_all(self._wide, self._options, self._options.standardize)

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        errors = self.spectrum.rss(np.append(alphas, np.inf)) / self._wide.weights.sum()
        return errors[:-1], errors[-1]

    def errors(self, alphas: Floats) -> FoldErrors:
        wide, folds = self._wide, self._folds
        _check_size(folds, self.count, alphas, self._problem)
        if folds is None and not self._options.standardize:
            errors, weights = leave_one_out(self.spectrum, wide, alphas)[1] ** 2, wide.weights
        else:
            folds = folds or Folds.of_single_rows(wide.listed, np.arange(self.count))
            errors, weights = wide_fold_errors(wide, folds, alphas, self._options)
        return FoldErrors(errors, weights / wide.weights.sum(), 0.0)


def _grams_by_parts(problem: Problem, folds: Folds) -> tuple[Gram, list[Gram]]:
    """Return the Gram matrices of all rows and of the parts. Mostly that is one read."""
    scaling = problem.centering()
    parts = part_grams(problem, folds, scaling)
    total = recenter_and_rescale(
        problem, total_of(parts) if folds.is_partition else problem.gram(scaling)
    )
    return total, parts if total.scaling is scaling else part_grams(problem, folds, total.scaling)


class _OfTallRows:
    """The Gram matrices of all rows and of their folds, which then serve any alphas."""

    def __init__(self, problem: Problem, folds: Folds | None, options: Options) -> None:
        self._problem, self._folds, self._options = problem, folds, options
        self.gram, self._parts = (
            _grams_by_parts(problem, folds) if folds else (recenter_and_rescale(problem), [])
        )
        self._full_fit, self.count = FullFit(problem, self.gram, options), self.gram.n_rows
        self._targets = np.s_[self.gram.features + 1 :]

    @property
    def spectrum(self) -> Spectrum:
        return self._full_fit.spectrum

    def _in_user_units(self, squares: Floats) -> Floats:
        units = 1 / self.gram.scaling.scale[self._targets]
        return squares if self.gram.scaling.is_unscaled else squares * units * units

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return the first two fields of `Curves`."""
        if (rss := easy_rss(self.gram, alphas, self._options)) is None:
            rss = self.spectrum.rss(alphas)
        squares = NormalEquations(self.gram, self._options.fit_intercept).norms[self._targets] ** 2
        errors = self._in_user_units(np.vstack([rss, squares]) / self.gram.weight)
        return errors[:-1], errors[-1]

    def errors(self, alphas: Floats) -> FoldErrors:
        problem, folds, options, full_fit = (
            self._problem,
            self._folds,
            self._options,
            self._full_fit,
        )
        _check_size(folds, self.count, alphas, problem)
        if folds:
            fit_path = partial(fit_ridge_path, alphas, options, full_fit)
            errors, weights, error = kfold_errors(problem, folds, self._parts, fit_path)
            if error > _MAX_GRAM_ERROR and has_more_features_than_rows(
                problem, self.count // 2 + 1
            ):
                return _OfWideRows(problem, folds, options).errors(alphas)
        else:
            errors, weights, error = leave_one_out_errors(problem, full_fit, alphas, options)
        return FoldErrors(self._in_user_units(errors), weights / self.gram.weight, error)


Validation = _OfTallRows | _OfWideRows


def validation_of(problem: Problem, folds: Folds | None, options: Options) -> Validation:
    """Read the rows for some folds, or without any for leaving one row out at a time."""
    form = _OfWideRows if has_more_features_than_rows(problem, spare=2) else _OfTallRows
    return form(problem, folds, options)


def default_alphas(validations: list[Validation]) -> Floats:
    """Go from far below one row's share of the least squared singular value, to above all."""
    singular_values = np.concatenate(
        [validation.spectrum.singular_values for validation in validations]
    )
    least, largest = (
        (singular_values.min(), singular_values.max()) if len(singular_values) else (1.0, 1.0)
    )
    margins = 100 * min(validations[0].count, 1e4), _LEAST_KEPT
    low, high = np.clip(2 * np.log10([least, largest]) - np.log10(margins), -300, 300)
    points = np.clip(round(_ALPHAS_PER_DECADE * (high - low)), _FEWEST_ALPHAS, _MOST_ALPHAS)
    return np.logspace(low, high, points)
