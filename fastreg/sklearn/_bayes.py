"""`BayesianRidge`."""

import math
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils.validation import column_or_1d

from fastreg._base.arrays import Floats
from fastreg._base.limits import check_work_matrix
from fastreg._base.tolerances import FLOAT64_TOLERANCE
from fastreg._data.options import read_options
from fastreg._data.read.arrays import read_features
from fastreg._data.rows import Rows
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.paths.full_fit import decompose
from fastreg._linalg.paths.svd_path import ColumnSpectrum, Spectrum
from fastreg._linalg.underdetermined.svd_path import RowSpectrum, WideRows
from fastreg._models.bayes.posterior import WidePosterior, wide_posterior
from fastreg._models.common.reading import read_problem
from fastreg._models.linear.result import LinearFit
from fastreg._models.linear.solving import fitted_fields
from fastreg.sklearn._base import LinearWrapper, float_type, read_data


def _posterior(rows: Rows, spectrum: Spectrum, gram: Gram | None, centre: bool) -> WidePosterior:
    if isinstance(spectrum, RowSpectrum):
        return wide_posterior(WideRows.of(rows), spectrum, centre)._replace(intercept_variance=0.0)
    assert gram
    assert isinstance(spectrum, ColumnSpectrum)
    means = (NormalEquations(gram, True).means / gram.scaling.scale)[: gram.features]
    return WidePosterior(spectrum.v, spectrum.singular_values, means * centre, 0.0)


class BayesianRidge(LinearWrapper, linear_model.BayesianRidge):  # type: ignore[misc]
    """Scikit-learn's ``BayesianRidge``, with its parameters, attributes and iteration.

    Unlike `fastreg.fit_bayes`, it has gamma priors on the two precisions. It iterates on the
    spectrum of the moments, and so reads X once. `copy_X` and `verbose` have no effect.
    """

    __module__ = "fastreg.sklearn"

    def _score(
        self, noise: float, prior: float, singular_values: Floats, misfit: float, total: float
    ) -> float:
        """Return the log evidence, with the priors of the precisions."""
        of_priors = self.lambda_1 * np.log(prior) - self.lambda_2 * prior
        of_priors += self.alpha_1 * np.log(noise) - self.alpha_2 * noise
        spread = np.log1p(noise * singular_values**2 / prior).sum()
        return float(of_priors + (total * np.log(noise / math.tau) - misfit - spread) / 2)

    def _precisions(
        self, spectrum: Spectrum, v: Floats, total: float, variance: float
    ) -> tuple[float, float]:
        """Return those of the noise and of the prior, by MacKay's updates. Set the counts too."""
        singular_values, unit = spectrum.singular_values, spectrum.y_units[0]
        noise = self.alpha_init or 1 / (variance + np.finfo(float).eps)
        prior, scores, earlier, is_done = self.lambda_init or 1.0, [], np.inf, False
        for steps in range(self.max_iter + 1):
            # If the weights add up to less than the rank, the noise may be negative on the way.
            ratios = prior / noise / singular_values / singular_values
            kept, lost = 1 / (1 + ratios), 1 / (1 + 1 / ratios)
            rss = (spectrum.least_rss[0] + np.square(lost * spectrum.uty[0]).sum()) * unit**2
            coef = v @ (kept * spectrum.uty[0] * unit / singular_values)
            scores.append(
                self._score(noise, prior, singular_values, noise * rss + prior * coef @ coef, total)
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
        problem, metadata = read_problem(
            X, y, sample_weight=weights, fit_intercept=self.fit_intercept
        )
        options = read_options(0.0, self.fit_intercept, "auto", None, FLOAT64_TOLERANCE, 1)
        check_work_matrix(self.n_features_in_, self.n_features_in_, "Call fastreg.fit_bayes")
        row_weights = np.ones(len(y)) if weights is None else np.broadcast_to(weights, len(y))
        with np.errstate(all="ignore"):
            spectrum, gram = decompose(problem, options)
            posterior = _posterior(problem.rows, spectrum, gram, self.fit_intercept)
            variance = float(np.cov(y, aweights=row_weights, ddof=0))
            noise, prior = self._precisions(spectrum, posterior.v, row_weights.sum(), variance)
        options, dtype = options._replace(alpha=np.array([prior / noise])), float_type(X)
        self._keep(LinearFit._of(fitted_fields(problem, options, metadata, gram).lean()), X)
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
