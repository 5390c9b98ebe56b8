"""The likelihood and the tests of a whole model, as statsmodels defines them."""

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._native import algebra

# A scaled covariance with a smaller eigenvalue than this supports no test.
LEAST_EIGENVALUE = 1e-12


def two_sided_p(df: float | Floats, ratios: Floats) -> Floats:
    """Return the p-values of Student's t, which with infinite `df` is the normal."""
    from scipy.special import stdtr

    pvalues: Floats = 2 * stdtr(df, -np.abs(ratios))
    return pvalues


def interval_reach(df: float, level: float) -> float:
    """Return how many standard errors a confidence interval reaches to each side."""
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - level) / 2))


def wald_f(estimates: Floats, covariance: Floats, errors: Floats | None = None) -> float:
    """Return the F form of Wald's test that some estimates are all 0, or NaN if there is none.

    The covariance is known to within rounding of the `errors`, which by default are its own.
    """
    errors = np.sqrt(covariance.diagonal()) if errors is None else errors
    if len(estimates) == 0 or not (errors > 0).all():
        return np.nan
    correlations = np.ascontiguousarray(covariance / errors / errors[:, None])
    # A factor exists only if all eigenvalues are positive, and is quicker to find than they.
    is_regular = algebra.cholesky_in_place(correlations - LEAST_EIGENVALUE * np.eye(len(errors)))
    if not (is_regular and algebra.cholesky_in_place(correlations)):
        return np.nan
    ratios = estimates / errors
    return float(algebra.cholesky_solve(correlations, ratios[None])[0] @ ratios / len(ratios))


def classical_statistics(
    rss: Floats,
    unexplained: Floats,
    df_resid: Floats,
    *,
    n_rows: int,
    n_parameters: int,
    has_constant: bool,
    log_weight: float,
) -> dict[str, Floats]:
    """Return those of a `Summary` but R², for Gaussian errors. `unexplained` is 1 less R².

    They are NaN for a target whose `df_resid` is.
    """
    sigma2, df_model = rss / df_resid, n_parameters - has_constant
    sigma2_mle = sigma2 * df_resid / n_rows
    log_likelihood = (log_weight - n_rows * (np.log(2 * np.pi * sigma2_mle) + 1)) / 2
    return {
        "sigma2": sigma2,
        "sigma2_mle": sigma2_mle,
        "log_likelihood": log_likelihood,
        "aic": 2 * n_parameters - 2 * log_likelihood,
        "bic": np.log(n_rows) * n_parameters - 2 * log_likelihood,
        "fvalue": (1 - unexplained) / unexplained * df_resid / (df_model or np.nan),
        "r2_adj": 1 - (n_rows - has_constant) / df_resid * unexplained,
    }
