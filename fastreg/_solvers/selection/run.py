"""A whole cross-validation: the grid, and the errors in the form that suits the rows."""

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
from fastreg._solvers.row_spectrum import Wide, leave_one_out, spectrum_of_all
from fastreg._solvers.selection.from_moments import fold_errors, part_sums, total_of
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


def _grid(alphas: Floats | None, spectrum: Spectrum, count: int, folds: Folds | None) -> Floats:
    alphas = default_alphas(spectrum, count) if alphas is None else alphas
    kept = count if folds is None else len(folds.tests_on)
    check_work_matrix(kept, len(alphas) * len(spectrum.loads), "Use fewer alphas or folds")
    return alphas


def _curves(
    spectrum: Spectrum, total: float, alphas: Floats, errors: Floats, weights: Floats, *rest: object
) -> Curves:
    units = 1 / spectrum.frame.scale[-errors.shape[-1] :]
    train = spectrum.rss(np.append(alphas, np.inf)) / total * units * units
    if (units != 1).any():
        errors = errors * units * units
    return Curves(alphas, train[:-1], errors, weights / weights.sum(), train[-1], *rest)  # type: ignore[arg-type]


def _of_wide_rows(
    data: Data, folds: Folds | None, alphas: Floats | None, options: Options
) -> Curves:
    wide = Wide.of(data.rows)
    spectrum = spectrum_of_all(wide, options, options.standardize)
    alphas = _grid(alphas, spectrum, len(wide.listed), folds)
    if folds is None and not options.standardize:
        errors, weights = leave_one_out(spectrum, wide, alphas)[1] ** 2, wide.weights
    else:
        folds = folds or Folds.of_single_rows(wide.listed, np.ones(len(wide.listed), bool))
        errors, weights = wide_fold_errors(wide, folds, alphas, options)
    return _curves(spectrum, wide.weights.sum(), alphas, errors, weights, 0.0, None)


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
    if has_more_features_than_rows(data, spare=2):
        return _of_wide_rows(data, folds, alphas, options)
    sums, parts = _sums_by_parts(data, folds) if folds else (settled(data, plain_sums(data)), [])
    whole = Whole.of(data, sums, options)
    spectrum = whole.spectrum(options.standardize)
    alphas = _grid(alphas, spectrum, sums.n_rows, folds)
    if folds:
        errors, weights, doubt = fold_errors(data, folds, parts, alphas, options, whole.factor)
    else:
        errors, weights, doubt = row_errors(
            data, whole, spectrum, alphas, options, data.rows.present()
        )
    return _curves(spectrum, float(sums.weight), alphas, errors, weights, doubt, sums)
