"""`fit_bayes`, for ridge regression as a Gaussian prior."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._data.options import Missing, options_for, read_positive
from fastreg._features.binding import Map
from fastreg._models.bayes.result import BayesFields, BayesFit
from fastreg._models.common.chunked import read_any_problem
from fastreg._models.linear.solving import fitted_fields


def fit_bayes(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: ArrayLike | None = None,
    sigma2: ArrayLike | None = None,
    features: Map | None = None,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> BayesFit:
    """Return the posterior for noise ``N(0, sigma2 / w)`` and a prior ``N(0, sigma2 / alpha)``.

    Its mean is what `fit` gives at the same alpha. The intercept has a flat prior.

    Parameters
    ----------
    X, y
        As in `fit`.
    alpha, sigma2 : float or array_like of shape (p,), optional
        The ridge penalty, and the noise variance at a weight of 1. Whichever is not given is chosen
        for each target by maximising the evidence.
    features, sample_weight, fit_intercept, missing, backend, threads
        As in `fit`.

    Returns
    -------
    BayesFit

    Examples
    --------
    >>> import fastreg
    >>> model = fastreg.fit_bayes([-1, 0, 1], [98, 100, 102], alpha=2, sigma2=1)
    >>> model.coef, model.intercept, model.coef_cov.round(12)
    (array([1.]), 100.0, array([[0.25]]))
    """
    from fastreg._models.bayes.posterior import choose_prior

    common: dict[str, Any] = {"sample_weight": sample_weight, "fit_intercept": fit_intercept}
    common |= {"missing": missing, "backend": backend, "threads": threads}
    problem, metadata = read_any_problem(X, y, features=features, **common)
    targets = problem.rows.y.shape[1]
    alphas = read_positive("alpha", alpha, targets)
    variances = read_positive("sigma2", sigma2, targets)
    options = options_for(problem.rows, 0.0, fit_intercept)
    with np.errstate(all="ignore"):
        prior = choose_prior(problem, options, alphas, variances)
    options = options._replace(alpha=prior.alphas)
    linear = fitted_fields(problem, options, metadata, prior.gram)
    return BayesFit._of(BayesFields(linear, prior.variances, prior.log_evidence, prior.wide))
