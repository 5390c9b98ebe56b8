"""The errors of folds where there are more features than rows."""

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._data.options import Options
from fastreg._linalg.underdetermined.svd_path import Compressed, WideRows, compress, row_spectrum
from fastreg._models.cv.folds import Folds


def wide_fold_errors(
    wide: WideRows, folds: Folds, alphas: Floats, options: Options
) -> tuple[Floats, Floats]:
    """Return the mean squared errors, and each fold's weight."""
    unscaled = compress(wide, options)
    is_scaled = (alphas > 0) & options.standardize

    def squares(compressed: Compressed, train: Integers, test: Integers, alphas: Floats) -> Floats:
        spectrum = row_spectrum(compressed.rows(train), wide.y[train], wide.weights[train], options)
        residuals = wide.y[test, None] - spectrum.predict(compressed.x[test], alphas)
        return np.tensordot(wide.weights[test], residuals**2, 1)

    errors = np.empty((len(folds.tests_on), len(alphas), wide.y.shape[1]))
    weights = np.empty(len(errors))
    for fold, split in enumerate(folds.splits()):
        train, test = (np.searchsorted(wide.listed, rows) for rows in split)
        if not is_scaled.all():
            errors[fold, ~is_scaled] = squares(unscaled, train, test, alphas[~is_scaled])
        if is_scaled.any():
            scaled = compress(wide, options, scales_from=train)
            errors[fold, is_scaled] = squares(scaled, train, test, alphas[is_scaled])
        weights[fold] = wide.weights[test].sum()
    return errors / weights[:, None, None], weights
