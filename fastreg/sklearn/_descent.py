"""`GDRegressor`."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from fastreg._models.descent.fit import fit_gd
from fastreg.sklearn._base import LinearWrapper, read_data


class GDRegressor(LinearWrapper, MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`fastreg.fit_gd` as an estimator. It starts from zeros.

    Parameters
    ----------
    alpha, learning_rate, batch_size, max_iter, tol, fit_intercept
        As in `fastreg.fit_gd`.
    random_state : int or RandomState, optional
        For the order of the minibatches. None is the seed 0.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : int
    loss_curve_ : ndarray
        The loss after each iteration.
    """

    __module__ = "fastreg.sklearn"
    _parameter_constraints: ClassVar[dict[str, Any]] = {"random_state": ["random_state"]}

    def __init__(
        self,
        alpha: Any = 0.0,
        *,
        learning_rate: Any = "auto",
        batch_size: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        fit_intercept: bool = True,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to y, and return self."""
        X, y, weights = read_data(self, X, y, sample_weight)
        names = "alpha", "learning_rate", "batch_size", "max_iter", "tol", "fit_intercept"
        seed: Any = self.random_state or 0
        seed = seed.randint(2**31 - 1) if hasattr(seed, "randint") else seed
        options = {name: getattr(self, name) for name in names}
        model = fit_gd(X, y, sample_weight=weights, init="zeros", seed=int(seed), **options)
        self._keep(model, X)
        self.n_iter_, self.loss_curve_ = model.n_iter, np.array(model.losses)
        return self
