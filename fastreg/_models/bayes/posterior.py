"""The hyperparameters of a Gaussian prior, and its posterior for more features than rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, runs
from fastreg._base.double_double import shifted
from fastreg._base.warnings import ConvergenceWarning, warn_caller
from fastreg._data.bad_cells import check_squares_of_y
from fastreg._data.legend import check_matrix_for
from fastreg._data.matrix import DesignMatrix
from fastreg._data.options import AS_GIVEN, Options
from fastreg._linalg.gram import Gram
from fastreg._linalg.paths.full_fit import FullFit
from fastreg._linalg.paths.svd import cleared
from fastreg._linalg.paths.svd_path import Spectrum
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solve import has_more_features_than_rows
from fastreg._linalg.target_batches import target_batches
from fastreg._linalg.underdetermined.svd_path import RowSpace, RowSpectrum, WideRows
from fastreg._models.bayes.evidence import Evidence

# With more features than rows the evidence often rises to the end as alpha falls, so that stops
# this many decades below the least squared singular value.
_WIDE_DECADES_BELOW = 6
# An alpha whose root is below this share of that value marks no peak.
_NO_PEAK = 2e-3

_CENTRED_CELLS = 1 << 19

# The search holds about so many arrays of singular values for a target, or values on its grid.
_WORK_ARRAYS, _GRID_POINTS = 4, 256


class WidePosterior(NamedTuple):
    """The (n, r) right singular vectors, along which the rows inform the coefficients."""

    v: Floats
    singular_values: Floats
    x_mean: Floats
    intercept_variance: float

    def _uninformed(self, rows: Floats) -> Floats:
        """Return what V does not span. The second round removes the rounding of the first."""
        for _ in range(2):
            rows = rows - rows @ self.v @ self.v.T
        return rows

    def covariance(self, alpha: float) -> Floats:
        """Return the covariance of the coefficients for a noise variance of 1."""
        informed = self.v / np.sqrt(self.singular_values**2 + alpha)
        prior = self._uninformed(np.eye(len(self.v)))
        covariance: Floats = informed @ informed.T + (prior + prior.T) / (2 * alpha)
        return covariance

    def variances(self, x: DesignMatrix, alphas: Floats) -> Floats:
        """Return those of the (m, p) fitted values, for a noise variance of 1."""
        out = np.empty((len(x), len(alphas)))
        along_v = 1 / (self.singular_values[:, None] ** 2 + alphas)
        for part in runs(len(x), _CENTRED_CELLS // x.shape[1]):
            centred = shifted(x.slice_rows(part).to_numpy(), np.ones(x.shape[1]), self.x_mean)
            out[part] = np.square(self._uninformed(centred)).sum(axis=1, keepdims=True) / alphas
            out[part] += np.square(centred @ self.v) @ along_v
        return out + self.intercept_variance


def wide_posterior(wide: WideRows, spectrum: RowSpectrum, fit_intercept: bool) -> WidePosterior:
    """Find V from the U of some rows."""
    check_matrix_for(
        wide.x.raw.legend,
        wide.x.shape[1],
        len(spectrum.singular_values),
        "Call fit, which keeps no covariance",
    )
    fractions, roots = wide.weights / wide.weights.sum() * fit_intercept, np.sqrt(wide.weights)
    to_v = roots[:, None] * spectrum.u / spectrum.singular_values
    parts = [(cells.T @ to_v, fractions @ cells) for cells, _, _ in wide.blocks(fit_intercept)]
    v, offsets = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    x_mean = wide.first_row().astype(np.float64) * fit_intercept + offsets
    variance = fit_intercept / wide.weights.sum()
    return WidePosterior(cleared(np.linalg.qr(v)[0]), spectrum.singular_values, x_mean, variance)


class Prior(NamedTuple):
    """An entry per target, then the Gram matrix of tall rows or the posterior of wide ones."""

    alphas: Floats
    variances: Floats
    log_evidence: Floats
    gram: Gram | None
    wide: WidePosterior | None


class _Decomposed(NamedTuple):
    """A function from some targets to their spectrum, and what else the rows tell."""

    spectrum_of: Callable[[slice], Spectrum]
    n_rows: int
    log_total_weight: float
    gram: Gram | None
    wide: WidePosterior | None


def _decompose(problem: Problem, options: Options) -> _Decomposed:
    if not has_more_features_than_rows(problem):
        gram = recenter_and_rescale(problem)
        log_total = np.log(gram.weight) - np.log(gram.scaling.weight_scale)
        spectrum = FullFit(problem, gram, options).spectrum
        return _Decomposed(spectrum.of_targets, gram.n_rows, log_total, gram, None)
    wide = WideRows.of(problem.rows, options.fit_intercept)
    basis = RowSpace(wide, options).basis(AS_GIVEN)

    def spectrum_of(targets: slice) -> RowSpectrum:
        return basis.spectrum(wide.of_targets(targets).y)

    posterior = wide_posterior(wide, spectrum_of(slice(0)), options.fit_intercept)
    return _Decomposed(spectrum_of, len(wide.listed), np.log(wide.weights.sum()), None, posterior)


def choose_prior(
    problem: Problem, options: Options, alphas: Floats | None, variances: Floats | None
) -> Prior:
    """Maximise the evidence over whatever is None."""
    spectrum_of, count, log_total, gram, posterior = _decompose(problem, options)
    search = {"decades_below": _WIDE_DECADES_BELOW} if posterior else {}
    p, cells = problem.rows.y.shape[1], _WORK_ARRAYS * min(count, problem.rows.x.shape[1])
    count -= options.fit_intercept
    if count == 0 and variances is None:
        raise ValueError(
            "One row cannot tell the noise from the intercept. Pass sigma2, or more rows."
        )

    constant = (problem.log_weight() - options.fit_intercept * log_total) / 2
    best_alphas, best_variances, log_evidence, y_squares = (np.empty(p) for _ in range(4))
    for targets in target_batches(p, max(cells, _GRID_POINTS)):
        units = (spectrum := spectrum_of(targets)).y_units
        squares, rss = (spectrum.uty * units[:, None]) ** 2, spectrum.least_rss * units * units
        sigma2 = None if variances is None else variances[targets]
        evidence = Evidence(spectrum.singular_values, squares, rss, sigma2, count, constant)
        best_alphas[targets] = evidence.best_alphas(**search) if alphas is None else alphas[targets]
        best_variances[targets], log_evidence[targets] = evidence.at(best_alphas[targets])
        y_squares[targets] = rss + squares.sum(axis=1)
    check_squares_of_y(problem.rows, y_squares)
    is_unpinned = (
        alphas is None and variances is None and 0 < len(spectrum.singular_values) == count
    )
    if is_unpinned and (np.sqrt(best_alphas) < _NO_PEAK * spectrum.singular_values[-1]).any():
        warn_caller(
            "X can fit y exactly, and the evidence rises for ever as the noise goes to 0. So "
            "sigma2 is not estimated, and intervals may be too narrow. Pass sigma2 or alpha.",
            ConvergenceWarning,
        )
    return Prior(best_alphas, best_variances, log_evidence, gram, posterior)
