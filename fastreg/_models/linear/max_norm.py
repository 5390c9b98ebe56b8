"""The alpha at which a ridge fit meets a bound on its norm."""

import numpy as np
from scipy.optimize import brentq

from fastreg._linalg.paths.svd_path import LOG_ALPHA_RANGE, Spectrum


def alpha_for_max_norm(spectrum: Spectrum, max_norm: float) -> float:
    """Return the least alpha at which the penalised norm of all coefficients is small enough."""
    uty = np.hypot.reduce(spectrum.uty * spectrum.y_units[:, None], axis=0, initial=0.0)

    def excess(alpha: float) -> float:
        terms = spectrum.filter_factors(np.array([alpha]))[:, 0] * uty / spectrum.singular_values
        return float(np.hypot.reduce(terms, initial=0.0) / max_norm - 1)

    if excess(0.0) <= 0:
        return 0.0
    if not excess(np.exp(-LOG_ALPHA_RANGE)) > 0 > excess(np.exp(LOG_ALPHA_RANGE)):
        raise ValueError(
            f"max_norm is {max_norm:g}, which needs an alpha beyond float64. Rescale X or y."
        )
    root = brentq(
        lambda log: excess(np.exp(log)), -LOG_ALPHA_RANGE, LOG_ALPHA_RANGE, xtol=1e-14, maxiter=500
    )
    return float(np.exp(root))
