"""`LinearRegression` and `Ridge`."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from fastreg._base.arrays import Array, Floats
from fastreg._data.read.arrays import read_features
from fastreg._linalg.underdetermined.svd_path import WideRows
from fastreg._models.linear.fit import fit
from fastreg._models.linear.result import LinearFit
from fastreg._models.linear.solving import CHEAPER
from fastreg._models.moments.solve import stored_spectrum
from fastreg.sklearn._base import LinearWrapper, bounds_for, read_data


def _sizes_of_wide(X: Any, sample_weight: Any, fit_intercept: bool) -> Floats:
    """Return singular values from the products of the rows, which a fit does not keep."""
    wide = WideRows.of(read_features(X, sample_weight))
    fractions, roots = wide.weights / wide.weights.sum() * fit_intercept, np.sqrt(wide.weights)
    blocks = (roots[:, None] * (b.cells - fractions @ b.cells) for b in wide.blocks(fit_intercept))
    squares = np.linalg.eigvalsh(sum(block @ block.T for block in blocks))
    return np.sqrt(np.maximum(squares[::-1], 0.0))


class LinearRegression(LinearWrapper, linear_model.LinearRegression):  # type: ignore[misc]
    """`fastreg.fit`, with the parameters and attributes of scikit-learn's ``LinearRegression``.

    `n_jobs`, `tol` and `copy_X` have no effect. As there, ``positive=True`` leaves no `rank_` and
    no `singular_`.
    """

    __module__ = "fastreg.sklearn"
    _model: LinearFit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to y, and return self."""
        X, y, weights = read_data(self, X, y, sample_weight)
        options = {"sample_weight": weights, "fit_intercept": self.fit_intercept}
        model = fit(X, y, bounds=bounds_for(self.positive), **options)
        self._keep(model.lean() if self.positive else model, X)
        if self.positive:
            self.__dict__.pop("rank_", None)  # That of an earlier fit.
            self._sizes = None
            return self
        self.rank_, self._rows, self._sizes = self._model.rank, X.shape[0], None
        is_wide = self.rank_ is not None and self._model._fields.solution.gram is None
        if is_wide and not hasattr(X, "tocsr"):
            self._sizes = _sizes_of_wide(X, weights, self.fit_intercept)[: self.rank_]
        return self

    @property
    def singular_(self) -> Array:
        """The singular values of X, weighted and centred as in the fit, found on demand."""
        singular_values, fields = self._sizes, self._model._fields
        if gram := fields.solution.gram:
            with np.errstate(all="ignore"):
                singular_values = stored_spectrum(gram, fields.options).singular_values
        if singular_values is None:
            raise AttributeError(
                "singular_ is not kept with positive=True, for a sparse X with more columns than "
                "rows, or for an X so large that it was fitted iteratively."
            )
        count = min(self._rows, self.n_features_in_)
        return np.pad(singular_values, (0, count))[:count].astype(self.coef_.dtype)


class RidgeWrapper(LinearWrapper):
    """A base for ridge with a given alpha, on numbers or on class indicators."""

    alpha: Any
    positive: bool

    def _fit_ridge(self, X: Any, y: Any, weights: Any) -> Self:
        options = {"alpha": self.alpha, "fit_intercept": self.fit_intercept, "solver": CHEAPER}
        model = fit(X, y, sample_weight=weights, bounds=bounds_for(self.positive), **options)
        self._keep(model.lean(), X, is_flat=True)
        self.n_iter_ = np.ones(len(np.atleast_2d(self.coef_)), np.int32)
        self.solver_ = "lbfgs" if self.positive else "cholesky"
        return self


class Ridge(RidgeWrapper, linear_model.Ridge):  # type: ignore[misc]
    """`fastreg.fit`, with the parameters and attributes of scikit-learn's ``Ridge``.

    It factors or iterates, whichever is cheaper, to the same accuracy. `solver`, `max_iter`, `tol`,
    `random_state` and `copy_X` have no effect. `n_iter_` is 1 for each target.
    """

    __module__ = "fastreg.sklearn"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to y, and return self."""
        return self._fit_ridge(*read_data(self, X, y, sample_weight))
