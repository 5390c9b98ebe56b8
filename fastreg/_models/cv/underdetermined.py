"""The errors of folds where there are more features than rows."""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Floats, Integers, runs
from fastreg._data.options import AS_GIVEN, PenaltyUnits
from fastreg._linalg.target_batches import LEAST_TARGETS_PER_PASS, target_batches
from fastreg._linalg.underdetermined.svd_path import RowBasis, RowSpace, WideRows, leave_one_out
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.held_out import HeldOut, Piece

# The alphas, the targets, their means, and the (test rows, alphas, targets) predictions less those.
_Predictions = Iterator[tuple[slice, slice, Floats, Floats]]


def _by_spectra(wide: WideRows, train: Integers, basis: RowBasis, alphas: Floats) -> _Predictions:
    """Predict from U'y."""
    factors = basis.spectrum(wide.targets(slice(0), train)).filter_factors(alphas)
    for targets in target_batches(wide.target_count, len(train), LEAST_TARGETS_PER_PASS):
        spectrum = basis.spectrum(wide.targets(targets, train))
        cells = max(len(train), len(basis.u_test)) * len(spectrum.uty)
        for part in target_batches(len(alphas), cells):
            filtered = factors[:, part, None] * spectrum.uty.T[:, None]
            yield part, targets, spectrum.y_mean, np.tensordot(basis.u_test, filtered, 1)


def _by_hat_matrices(
    wide: WideRows, train: Integers, basis: RowBasis, alphas: Floats
) -> _Predictions:
    """Predict straight from y, for so many targets that U'y would cost more than those matrices."""
    factors = basis.spectrum(wide.targets(slice(0), train)).filter_factors(alphas)
    tested = len(basis.u_test)
    for part in runs(len(alphas), len(wide.listed) // tested):
        scaled = (basis.u_test[:, None] * factors.T[part]).reshape(-1, len(factors))
        hats = scaled @ basis.u.T
        del scaled
        hats *= np.sqrt(basis.weights)
        for targets in target_batches(wide.target_count, len(wide.listed), LEAST_TARGETS_PER_PASS):
            y = wide.targets(targets, train)
            y_mean = basis.fractions @ y
            y -= y_mean
            yield part, targets, y_mean, (hats @ y).reshape(tested, -1, y.shape[1])


def _squared_errors(
    wide: WideRows, train: Integers, test: Integers, basis: RowBasis, alphas: Floats
) -> Floats:
    """Return the (alphas, p) weighted sums over the test rows."""
    squares, weights = np.empty((len(alphas), wide.target_count)), wide.weights[test]
    is_many = wide.target_count > len(alphas) * len(test) and len(basis.singular_values) > 0
    predict = _by_hat_matrices if is_many else _by_spectra
    for part, targets, y_mean, residuals in predict(wide, train, basis, alphas):
        residuals -= (wide.targets(targets, test) - y_mean)[:, None]
        if basis.control_hat is not None:
            residuals += (basis.control_hat @ (wide.targets(targets, train) - y_mean))[:, None]
        squares[part, targets] = np.tensordot(weights, np.square(residuals, out=residuals), 1)
    return squares


def _mean_errors(
    space: RowSpace, train: Integers, test: Integers, alphas: Floats, units: PenaltyUnits
) -> Floats:
    """Return the (alphas, p) errors of one split, whose training rows are decomposed once."""
    wide, is_scaled = space.wide, (alphas > 0) & units.is_scaled
    squares = np.empty((len(alphas), wide.target_count))
    for own, scales in ((~is_scaled, AS_GIVEN), (is_scaled, units)):
        if own.any():
            basis = space.basis(scales, alphas[own].min(), train, test)
            squares[own] = _squared_errors(wide, train, test, basis, alphas[own])
    errors: Floats = squares / wide.weights[test].sum()
    return errors


def wide_fold_errors(space: RowSpace, folds: Folds, alphas: Floats, units: PenaltyUnits) -> HeldOut:
    """Return the errors of all folds."""
    wide, count = space.wide, len(folds.tests_on)
    errors, weights = np.empty((count, len(alphas), wide.target_count)), np.empty(count)
    for fold, split in enumerate(folds.splits()):
        train, test = (np.searchsorted(wide.listed, rows) for rows in split)
        errors[fold] = _mean_errors(space, train, test, alphas, units)
        weights[fold] = wide.weights[test].sum()
    return HeldOut.of(errors, weights)


def wide_refits(space: RowSpace, alphas: Floats, units: PenaltyUnits) -> Iterator[Piece]:
    """Yield the errors of each row, from a decomposition of the others."""
    places = np.arange(len(space.wide.listed))
    for test in places[:, None]:
        errors = _mean_errors(space, np.delete(places, test), test, alphas, units)
        yield Piece(test, np.s_[:], errors[None])


def wide_leave_one_out(wide: WideRows, basis: RowBasis, alphas: Floats) -> Iterator[Piece]:
    """Yield the errors of all rows in closed form, for a batch of targets at a time."""
    for targets in target_batches(wide.target_count, len(wide.listed) * len(alphas)):
        batch = wide.of_targets(targets)
        residuals = leave_one_out(basis.spectrum(batch.y), batch, alphas)[1]
        yield Piece(np.s_[:], targets, np.square(residuals, out=residuals))
