"""The hyperparameters of a Gaussian prior, and its posterior for more features than rows."""

from typing import NamedTuple

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.blas.fitting import log_weight
from fastreg._backends.interface import Frame
from fastreg._double_double import shifted
from fastreg._inputs.options import Options
from fastreg._inputs.rows import Rows
from fastreg._limits import check_work_matrix
from fastreg._solvers.decay import Evidence
from fastreg._solvers.decomposing import decompose
from fastreg._solvers.row_spectrum import RowSpectrum, Wide
from fastreg._solvers.row_values import row_values
from fastreg._solvers.sums import Data, Sums

# With more features than rows the evidence often rises to the end as alpha falls, so that stops
# this many decades below the least squared size, where predictive variances still have digits.
_WIDE_DECADES_BELOW = 6


class WidePosterior(NamedTuple):
    """The (n, r) axes along which the rows inform the coefficients, and their sizes."""

    axes: Floats
    sizes: Floats
    x_mean: Floats
    intercept_variance: float

    def covariance(self, alpha: float) -> Floats:
        """Return the covariance of the coefficients for a noise variance of 1."""
        check_work_matrix(len(self.axes), len(self.axes), "Use predict_interval, which needs none")
        informed = self.axes / np.sqrt(1 + alpha / self.sizes**2)
        covariance: Floats = (np.eye(len(self.axes)) - informed @ informed.T) / alpha
        return covariance

    def variances(self, data: Data, alphas: Floats) -> Floats:
        """Return those of the (m, p) fitted values, for a noise variance of 1."""
        x, n = data.rows.x, len(self.axes)
        frame = Frame(np.append(self.x_mean, 0.0), np.ones(n + 1))
        out = np.empty((len(x), len(alphas)))
        features = data._replace(rows=Rows(x, x[:, :0], data.rows.weights))
        kept = 1 / (1 + alphas / self.sizes[:, None] ** 2)
        for block in row_values(features, frame, np.pad(self.axes, ((0, 1), (0, 0))), kept):
            centred = shifted(np.asarray(x[block.rows]), frame.scale[:n], self.x_mean)
            out[block.rows] = np.maximum(
                np.square(centred).sum(axis=1, keepdims=True) - block.forms, 0.0
            )
        return out / alphas + self.intercept_variance


def _wide_posterior(wide: Wide, spectrum: RowSpectrum, fit_intercept: bool) -> WidePosterior:
    check_work_matrix(wide.x.shape[1], len(spectrum.sizes), "Call fit, which keeps no covariance")
    shares, roots = wide.weights / wide.weights.sum() * fit_intercept, np.sqrt(wide.weights)
    to_axes = roots[:, None] * spectrum.directions / spectrum.sizes
    parts = [(cells.T @ to_axes, shares @ cells) for cells, _, _ in wide.blocks(fit_intercept)]
    axes, offsets = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    x_mean = wide.x[wide.listed[0]] * fit_intercept + offsets
    return WidePosterior(axes, spectrum.sizes, x_mean, fit_intercept / wide.weights.sum())


class Prior(NamedTuple):
    """An entry per target, then the plain sums of tall rows or the posterior of wide ones."""

    alphas: Floats
    variances: Floats
    log_evidence: Floats
    sums: Sums | None
    wide: WidePosterior | None


def choose_prior(
    data: Data, options: Options, alphas: Floats | None, variances: Floats | None
) -> Prior:
    """Maximise the evidence over whatever is None."""
    (spectrum, sums), posterior, search = decompose(data, options), None, {}
    if sums:
        count, log_total = sums.n_rows, np.log(sums.weight) - np.log(sums.frame.weight_scale)
    else:
        assert isinstance(spectrum, RowSpectrum)
        wide, search = Wide.of(data.rows), {"decades_below": _WIDE_DECADES_BELOW}
        count, log_total = len(wide.listed), np.log(wide.weights.sum())
        posterior = _wide_posterior(wide, spectrum, options.fit_intercept)
    count -= options.fit_intercept
    if count == 0 and variances is None:
        raise ValueError(
            "One row cannot tell the noise from the intercept. Pass sigma2, or more rows."
        )

    constant, chosen = (log_weight(data.rows) - options.fit_intercept * log_total) / 2, []
    for target, unit in enumerate(spectrum.y_units):
        rss = spectrum.least_rss[target] * unit * unit
        evidence = Evidence(spectrum.sizes, spectrum.loads[target] * unit, rss, count, constant)
        sigma2 = None if variances is None else float(variances[target])
        alpha = np.array(
            evidence.best_alpha(sigma2, **search) if alphas is None else alphas[target]
        )
        chosen.append([alpha, evidence.variances(alpha, sigma2), evidence.logarithm(alpha, sigma2)])
    best_alphas, best_variances, log_evidence = np.array(chosen).T.copy()
    return Prior(best_alphas, best_variances, log_evidence, sums, posterior)
