"""A whole cross-validation: the grid, and the errors in the form that suits the rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.blas.fitting import choose_shift
from fastreg._backends.interface import Frame
from fastreg._inputs.folds import Folds
from fastreg._inputs.options import Options
from fastreg._limits import check_work_matrix
from fastreg._solvers.decomposing import Whole
from fastreg._solvers.dispatch import has_more_features_than_rows
from fastreg._solvers.equations import Equations
from fastreg._solvers.row_spectrum import RowSpectrum, Wide, leave_one_out, spectrum_of_all
from fastreg._solvers.selection.from_moments import easy_rss, fold_errors, part_sums, total_of
from fastreg._solvers.selection.single_rows import row_errors
from fastreg._solvers.selection.wide_rows import wide_fold_errors
from fastreg._solvers.settling import settled
from fastreg._solvers.spectrum import Spectrum
from fastreg._solvers.sums import Data, Sums, plain_sums

_ALPHAS_PER_DECADE, _FEWEST_ALPHAS, _MOST_ALPHAS = 3, 20, 100

# The default grid ends where a fit keeps this share of its largest direction.
_LEAST_KEPT = 1e-3

# Training sets with fewer rows than features have singular moments, which may lose many digits. If
# so, and there are at most twice as many rows in all, the slower products of the rows serve.
_MAX_DOUBT_OF_MOMENTS = 1e-9


class Errors(NamedTuple):
    """Mean squared errors in the user's units, each fold's share of all weight, and a doubt.

    That is an estimate of their relative error.
    """

    folds: Floats
    shares: Floats
    doubt: float


class Curves(NamedTuple):
    """The (alphas, p) errors on all rows, the errors of fitting no feature, and those of folds."""

    train: Floats
    variances: Floats
    held_out: Errors


def _check_size(folds: Folds | None, count: int, alphas: Floats, data: Data) -> None:
    kept = count if folds is None else len(folds.tests_on)
    check_work_matrix(kept, len(alphas) * data.rows.y.shape[1], "Use fewer alphas or folds")


class _OfWideRows:
    """As `_OfTallRows`, for more features than rows."""

    sums = None

    def __init__(self, data: Data, folds: Folds | None, options: Options) -> None:
        self._data, self._folds, self._options = data, folds, options
        self._wide = Wide.of(data.rows, options.fit_intercept)
        self.count = len(self._wide.listed)

    @cached_property
    def spectrum(self) -> RowSpectrum:
        return spectrum_of_all(self._wide, self._options, self._options.standardize)

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        errors = self.spectrum.rss(np.append(alphas, np.inf)) / self._wide.weights.sum()
        return errors[:-1], errors[-1]

    def errors(self, alphas: Floats) -> Errors:
        wide, folds = self._wide, self._folds
        _check_size(folds, self.count, alphas, self._data)
        if folds is None and not self._options.standardize:
            errors, weights = leave_one_out(self.spectrum, wide, alphas)[1] ** 2, wide.weights
        else:
            folds = folds or Folds.of_single_rows(wide.listed, np.arange(self.count))
            errors, weights = wide_fold_errors(wide, folds, alphas, self._options)
        return Errors(errors, weights / wide.weights.sum(), 0.0)


def _sums_by_parts(data: Data, folds: Folds) -> tuple[Sums, list[Sums]]:
    """Return the settled sums of all rows, and those of the parts. Mostly that is one read."""
    frame = Frame(choose_shift(data.rows), np.ones(data.rows.width))
    parts = part_sums(data, folds, frame)
    total = settled(data, total_of(parts) if folds.is_partition else plain_sums(data, frame))
    return total, parts if total.frame is frame else part_sums(data, folds, total.frame)


class _OfTallRows:
    """The sums of all rows and of their folds, which then serve any alphas."""

    def __init__(self, data: Data, folds: Folds | None, options: Options) -> None:
        self._data, self._folds, self._options = data, folds, options
        self.sums, self._parts = (
            _sums_by_parts(data, folds) if folds else (settled(data, plain_sums(data)), [])
        )
        self._whole, self.count = Whole(data, self.sums, options), self.sums.n_rows
        self._targets = np.s_[self.sums.features + 1 :]

    @property
    def spectrum(self) -> Spectrum:
        return self._whole.spectrum

    def _in_user_units(self, squares: Floats) -> Floats:
        units = 1 / self.sums.frame.scale[self._targets]
        return squares if self.sums.frame.is_unscaled else squares * units * units

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return the first two fields of `Curves`."""
        if (rss := easy_rss(self.sums, alphas, self._options)) is None:
            rss = self.spectrum.rss(alphas)
        squares = Equations(self.sums, self._options.fit_intercept).norms[self._targets] ** 2
        errors = self._in_user_units(np.vstack([rss, squares]) / self.sums.weight)
        return errors[:-1], errors[-1]

    def errors(self, alphas: Floats) -> Errors:
        data, folds, options, whole = self._data, self._folds, self._options, self._whole
        _check_size(folds, self.count, alphas, data)
        if folds:
            errors, weights, doubt = fold_errors(data, folds, self._parts, alphas, options, whole)
            if doubt > _MAX_DOUBT_OF_MOMENTS and has_more_features_than_rows(
                data, self.count // 2 + 1
            ):
                return _OfWideRows(data, folds, options).errors(alphas)
        else:
            errors, weights, doubt = row_errors(data, whole, alphas, options)
        return Errors(self._in_user_units(errors), weights / self.sums.weight, doubt)


Validation = _OfTallRows | _OfWideRows


def validation_of(data: Data, folds: Folds | None, options: Options) -> Validation:
    """Read the rows for some folds, or without any for leaving one row out at a time."""
    form = _OfWideRows if has_more_features_than_rows(data, spare=2) else _OfTallRows
    return form(data, folds, options)


def default_alphas(validations: list[Validation]) -> Floats:
    """Span all sizes: from far below one row's share of the least, to far above the largest."""
    sizes = np.concatenate([validation.spectrum.sizes for validation in validations])
    least, largest = (sizes.min(), sizes.max()) if len(sizes) else (1.0, 1.0)
    margins = 100 * min(validations[0].count, 1e4), _LEAST_KEPT
    low, high = np.clip(2 * np.log10([least, largest]) - np.log10(margins), -300, 300)
    points = np.clip(round(_ALPHAS_PER_DECADE * (high - low)), _FEWEST_ALPHAS, _MOST_ALPHAS)
    return np.logspace(low, high, points)
