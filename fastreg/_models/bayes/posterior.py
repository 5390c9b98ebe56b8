"""The hyperparameters of a Gaussian prior, and its posterior for more features than rows."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, runs
from fastreg._base.double_double import shifted
from fastreg._base.warnings import ConvergenceWarning, warn_caller
from fastreg._data.bad_cells import check_squares_of_y
from fastreg._data.legend import check_matrix_for
from fastreg._data.matrix import DesignMatrix
from fastreg._data.options import Options
from fastreg._linalg.full_fit import decompose
from fastreg._linalg.gram import Gram
from fastreg._linalg.problem import Problem
from fastreg._linalg.svd import cleared
from fastreg._linalg.underdetermined.svd_path import RowSpectrum, WideRows
from fastreg._models.bayes.evidence import Evidence

# With more features than rows the evidence often rises to the end as alpha falls, so that stops
# this many decades below the least squared singular value.
_WIDE_DECADES_BELOW = 6
# An alpha whose root is below this share of that value marks no peak.
_NO_PEAK = 2e-3

_CENTRED_CELLS = 1 << 19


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


def choose_prior(
    problem: Problem, options: Options, alphas: Floats | None, variances: Floats | None
) -> Prior:
    """Maximise the evidence over whatever is None."""
    (spectrum, gram), posterior, search = decompose(problem, options), None, {}
    if gram:
        count, log_total = gram.n_rows, np.log(gram.weight) - np.log(gram.scaling.weight_scale)
    else:
        assert isinstance(spectrum, RowSpectrum)
        wide, search = WideRows.of(problem.rows), {"decades_below": _WIDE_DECADES_BELOW}
        count, log_total = len(wide.listed), np.log(wide.weights.sum())
        posterior = wide_posterior(wide, spectrum, options.fit_intercept)
    count -= options.fit_intercept
    if count == 0 and variances is None:
        raise ValueError(
            "One row cannot tell the noise from the intercept. Pass sigma2, or more rows."
        )

    check_squares_of_y(problem.rows, spectrum.rss(np.array([np.inf]))[0] * spectrum.y_units**2)
    constant, chosen = (problem.log_weight() - options.fit_intercept * log_total) / 2, []
    for target, unit in enumerate(spectrum.y_units):
        rss = spectrum.least_rss[target] * unit * unit
        evidence = Evidence(
            spectrum.singular_values, spectrum.uty[target] * unit, rss, count, constant
        )
        sigma2 = None if variances is None else float(variances[target])
        alpha = np.array(
            evidence.best_alpha(sigma2, **search) if alphas is None else alphas[target]
        )
        chosen.append([alpha, evidence.variances(alpha, sigma2), evidence.logarithm(alpha, sigma2)])
    best_alphas, best_variances, log_evidence = np.array(chosen).T.copy()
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
