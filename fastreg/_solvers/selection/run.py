"""A whole cross-validation: the grid, and the errors in the form that suits the rows."""

from typing import NamedTuple

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.blas.fitting import choose_shift
from fastreg._backends.interface import Frame
from fastreg._inputs.folds import Folds
from fastreg._inputs.options import FLOAT64_TOLERANCE, Options
from fastreg._limits import check_work_matrix
from fastreg._solvers.decomposing import Whole
from fastreg._solvers.dispatch import has_more_features_than_rows
from fastreg._solvers.equations import Equations
from fastreg._solvers.row_spectrum import Wide, leave_one_out, spectrum_of_all
from fastreg._solvers.selection.from_moments import easy_rss, fold_errors, part_sums, total_of
from fastreg._solvers.selection.single_rows import row_errors
from fastreg._solvers.selection.wide_rows import wide_fold_errors
from fastreg._solvers.spectrum import Spectrum
from fastreg._solvers.sums import Data, Sums, plain_sums, settled

_ALPHAS_PER_DECADE, _FEWEST_ALPHAS, _MOST_ALPHAS = 3, 20, 100

# The default grid ends where a fit keeps this share of its largest direction.
_LEAST_KEPT = 1e-3


class Curves(NamedTuple):
    """Mean squared errors in the user's units, and the share of the weight that each fold has.

    `variances` are the errors of fitting no feature. `doubt` estimates the folds' relative error.
    """

    alphas: Floats
    train: Floats
    folds: Floats
    shares: Floats
    variances: Floats
    doubt: float
    sums: Sums | None


def default_alphas(spectrum: Spectrum, count: int) -> Floats:
    """Span the sizes: from far below one row's share of the least, to far above the largest."""
    least, largest = spectrum.sizes[[-1, 0]] if len(spectrum.sizes) else (1.0, 1.0)
    ends = 2 * np.log10([least, largest]) - np.log10([100 * min(count, 1e4), _LEAST_KEPT])
    low, high = np.clip(ends, -300, 300)
    points = np.clip(round(_ALPHAS_PER_DECADE * (high - low)), _FEWEST_ALPHAS, _MOST_ALPHAS)
    return np.logspace(low, high, points)


def _check_size(folds: Folds | None, count: int, alphas: Floats, data: Data) -> None:
    kept = count if folds is None else len(folds.tests_on)
    check_work_matrix(kept, len(alphas) * data.rows.y.shape[1], "Use fewer alphas or folds")


def _of_wide_rows(
    data: Data, folds: Folds | None, alphas: Floats | None, options: Options
) -> Curves:
    wide = Wide.of(data.rows)
    spectrum, total = spectrum_of_all(wide, options, options.standardize), wide.weights.sum()
    alphas = default_alphas(spectrum, len(wide.listed)) if alphas is None else alphas
    _check_size(folds, len(wide.listed), alphas, data)
    if folds is None and not options.standardize:
        errors, weights = leave_one_out(spectrum, wide, alphas)[1] ** 2, wide.weights
    else:
        folds = folds or Folds.of_single_rows(wide.listed, np.arange(len(wide.listed)))
        errors, weights = wide_fold_errors(wide, folds, alphas, options)
    train, (variances,) = spectrum.rss(alphas) / total, spectrum.rss(np.array([np.inf])) / total
    return Curves(alphas, train, errors, weights / weights.sum(), variances, 0.0, None)


def _sums_by_parts(data: Data, folds: Folds) -> tuple[Sums, list[Sums]]:
    """Return the settled sums of all rows, and those of the parts. Mostly that is one read."""
    frame = Frame(choose_shift(data.rows), np.ones(data.rows.width))
    parts = part_sums(data, folds, frame)
    total = settled(data, total_of(parts) if folds.is_partition else plain_sums(data, frame))
    return total, parts if total.frame is frame else part_sums(data, folds, total.frame)


def cross_validate(
    data: Data, folds: Folds | None, alphas: Floats | None, options: Options
) -> Curves:
    """Return the curves for some folds, or without any for leaving one row out at a time."""
    if alphas is not None and alphas.all():
        # A penalised fit uses even what rounding to float32 has put into the columns.
        options = options._replace(rank_tolerance=min(options.rank_tolerance, FLOAT64_TOLERANCE))
    if has_more_features_than_rows(data, spare=2):
        return _of_wide_rows(data, folds, alphas, options)
    sums, parts = _sums_by_parts(data, folds) if folds else (settled(data, plain_sums(data)), [])
    whole, targets = Whole(data, sums, options), np.s_[sums.features + 1 :]
    alphas = default_alphas(whole.spectrum, sums.n_rows) if alphas is None else alphas
    _check_size(folds, sums.n_rows, alphas, data)
    if folds:
        errors, weights, doubt = fold_errors(data, folds, parts, alphas, options, whole)
    else:
        errors, weights, doubt = row_errors(data, whole, alphas, options)
    if (rss := easy_rss(sums, alphas, options)) is None:
        rss = whole.spectrum.rss(alphas)
    variances = Equations(sums, options.fit_intercept).norms[targets] ** 2 / sums.weight
    train, units = rss / sums.weight, 1 / sums.frame.scale[targets]
    if not sums.frame.is_unscaled:
        train, errors, variances = (values * units * units for values in (train, errors, variances))
    return Curves(alphas, train, errors, weights / weights.sum(), variances, doubt, sums)
