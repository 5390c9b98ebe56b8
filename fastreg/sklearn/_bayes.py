"""`BayesianRidge`."""

import math
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils.validation import column_or_1d

from fastreg._arrays import Floats
from fastreg._inputs.arrays import read_features
from fastreg._inputs.options import FLOAT64_TOLERANCE, read_options
from fastreg._inputs.rows import Rows
from fastreg._limits import check_work_matrix
from fastreg._models.fitting import fitted_fields
from fastreg._models.linear import LinearFit
from fastreg._models.problem import read_problem
from fastreg._solvers.decomposing import decompose
from fastreg._solvers.equations import Equations
from fastreg._solvers.posterior import WidePosterior, wide_posterior
from fastreg._solvers.row_spectrum import RowSpectrum, Wide
from fastreg._solvers.spectrum import ColumnSpectrum, Spectrum
from fastreg._solvers.sums import Sums
from fastreg.sklearn._base import PlaneWrapper, float_type, read_data


def _posterior(rows: Rows, spectrum: Spectrum, sums: Sums | None, centre: bool) -> WidePosterior:
    if isinstance(spectrum, RowSpectrum):
        return wide_posterior(Wide.of(rows), spectrum, centre)._replace(intercept_variance=0.0)
    assert sums
    assert isinstance(spectrum, ColumnSpectrum)
    means = (Equations(sums, True).means / sums.frame.scale)[: sums.features]
    return WidePosterior(spectrum.axes, spectrum.sizes, means * centre, 0.0)


class BayesianRidge(PlaneWrapper, linear_model.BayesianRidge):  # type: ignore[misc]
    """Scikit-learn's ``BayesianRidge``, with its parameters, attributes and iteration.

    Unlike `fastreg.fit_bayes`, it has gamma priors on the two precisions. It iterates on the
    spectrum of the moments, and so reads X once. `copy_X` and `verbose` have no effect.
    """

    __module__ = "fastreg.sklearn"

    def _score(
        self, noise: float, prior: float, sizes: Floats, misfit: float, total: float
    ) -> float:
        """Return the log evidence, with the priors of the precisions."""
        of_priors = self.lambda_1 * np.log(prior) - self.lambda_2 * prior
        of_priors += self.alpha_1 * np.log(noise) - self.alpha_2 * noise
        spread = np.log1p(noise * sizes**2 / prior).sum()
        return float(of_priors + (total * np.log(noise / math.tau) - misfit - spread) / 2)

    def _precisions(
        self, spectrum: Spectrum, axes: Floats, total: float, variance: float
    ) -> tuple[float, float]:
        """Return those of the noise and of the prior, by MacKay's updates. Set the counts too."""
        sizes, unit = spectrum.sizes, spectrum.y_units[0]
        noise = self.alpha_init or 1 / (variance + np.finfo(float).eps)
        prior, scores, earlier, is_done = self.lambda_init or 1.0, [], np.inf, False
        for steps in range(self.max_iter + 1):
            # If the weights add up to less than the rank, the noise may be negative on the way.
            ratios = prior / noise / sizes / sizes
            kept, lost = 1 / (1 + ratios), 1 / (1 + 1 / ratios)
            rss = (spectrum.least_rss[0] + np.square(lost * spectrum.loads[0]).sum()) * unit**2
            coef = axes @ (kept * spectrum.loads[0] * unit / sizes)
            scores.append(
                self._score(noise, prior, sizes, noise * rss + prior * coef @ coef, total)
            )
            if is_done or steps == self.max_iter:
                break
            prior = (kept.sum() + 2 * self.lambda_1) / (coef @ coef + 2 * self.lambda_2)
            noise = (total - kept.sum() + 2 * self.alpha_1) / (rss + 2 * self.alpha_2)
            is_done, earlier = np.abs(earlier - coef).sum() < self.tol, coef
        if not (noise > 0 and prior > 0):
            raise ValueError(
                f"The weights count as {total:.3g} rows, which the coefficients use up. Scale "
                "sample_weight up, or call fastreg.fit_bayes."
            )
        self.n_iter_ = steps
        self.scores_: Any = np.array(scores) if self.compute_score else []
        return noise, prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to y, and return self."""
        X, y, weights = read_data(self, X, y, sample_weight)
        y = column_or_1d(y, warn=True)
        data, about = read_problem((X, y, weights, self.fit_intercept, "raise"), None, "auto", None)
        options = read_options(0.0, self.fit_intercept, "auto", None, FLOAT64_TOLERANCE, 1)
        check_work_matrix(self.n_features_in_, self.n_features_in_, "Call fastreg.fit_bayes")
        shares = np.ones(len(y)) if weights is None else np.broadcast_to(weights, len(y))
        with np.errstate(all="ignore"):
            spectrum, sums = decompose(data, options)
            posterior = _posterior(data.rows, spectrum, sums, self.fit_intercept)
            variance = float(np.cov(y, aweights=shares, ddof=0))
            noise, prior = self._precisions(spectrum, posterior.axes, shares.sum(), variance)
        options, dtype = options._replace(alpha=np.array([prior / noise])), float_type(X)
        self._keep(LinearFit._of(fitted_fields(data, options, about, sums)), X)
        self.alpha_, self.lambda_ = dtype(noise), dtype(prior)
        self.sigma_ = (posterior.covariance(prior / noise) / noise).astype(dtype)
        self.X_offset_, self.X_scale_ = posterior.x_mean.astype(dtype), np.ones_like(self.coef_)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the mean of each row's prediction, and with `return_std` its deviation too."""
        means = super().predict(X)
        if not return_std:
            return means
        centred = (piece.x - self.X_offset_ for _, piece in read_features(X).pieces())
        variances = np.concatenate([np.vecdot(rows @ self.sigma_, rows) for rows in centred])
        return means, np.sqrt(variances + 1 / self.alpha_)
