"""`LinearRegression` and `Ridge`."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from fastreg._base.arrays import Array, Floats
from fastreg._base.warnings import warn_caller
from fastreg._data.names import NO_NAMES
from fastreg._data.read.arrays import read_features
from fastreg._linalg.underdetermined.svd_path import WideRows
from fastreg._models.linear.accuracy import EXTENDED_SUMS_REMEDY, warn_of_inaccuracy
from fastreg._models.linear.fit import fit
from fastreg._models.linear.result import LinearFit
from fastreg._models.linear.solving import CHEAPER
from fastreg._models.moments.functions import moments
from fastreg._models.moments.result import Moments
from fastreg._models.moments.solve import stored_spectrum
from fastreg.sklearn._base import LinearWrapper, bounds_for, read_data


def _sizes_of_wide(X: Any, sample_weight: Any, fit_intercept: bool) -> Floats:
    """Return singular values from the products of the rows, which a fit does not keep."""
    wide = WideRows.of(read_features(X, sample_weight))
    fractions, roots = wide.weights / wide.weights.sum() * fit_intercept, np.sqrt(wide.weights)
    blocks = (roots[:, None] * (b.cells - fractions @ b.cells) for b in wide.blocks(fit_intercept))
    squares = np.linalg.eigvalsh(sum(block @ block.T for block in blocks))
    return np.sqrt(np.maximum(squares[::-1], 0.0))


class IncrementalWrapper(LinearWrapper):
    """A base for those with `partial_fit`. Only that keeps moments, so `fit` must drop them."""

    positive: bool
    _moments: Moments | None = None

    def _add_rows(self, X: Any, y: Any, weights: Any, alpha: Any) -> tuple[LinearFit, Any]:
        """Return the fit of all rows so far, and X as it was read. An error loses no rows."""
        earlier = self._moments
        if earlier is None and hasattr(self, "coef_"):
            warn_caller(
                "partial_fit starts afresh, since fit keeps nothing that it could add rows to. To "
                "go on from the first rows, pass those to partial_fit too.",
                UserWarning,
            )
        X, y, weights = read_data(self, X, y, weights, reset=earlier is None)
        # The sums serve either choice, so `set_params` may change it between two calls.
        summed_for = self.fit_intercept if earlier is None else earlier._fields.fit_intercept
        chunk = moments(X, y, sample_weight=weights, fit_intercept=summed_for)._fields
        # Columns go by position, and scikit-learn has checked their names.
        total = Moments._of(chunk._replace(metadata=chunk.metadata._replace(names=NO_NAMES)))
        total = total if earlier is None else earlier + total
        request = total._request(alpha, fit_intercept=self.fit_intercept)
        fields = total._solved(*request, bounds=bounds_for(self.positive))
        if fields.solution.error_estimate:
            warn_of_inaccuracy(fields.solution, EXTENDED_SUMS_REMEDY.format(function="fit"))
        self._moments = total
        return LinearFit._of(fields), X


class LinearRegression(IncrementalWrapper, linear_model.LinearRegression):  # type: ignore[misc]
    """`fastreg.fit`, with the parameters and attributes of scikit-learn's ``LinearRegression``.

    `n_jobs`, `tol` and `copy_X` have no effect. As there, ``positive=True`` leaves no `rank_` and
    no `singular_`.
    """

    __module__ = "fastreg.sklearn"
    _model: LinearFit
    _rows: int
    _sizes: Floats | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to y, and return self."""
        X, y, weights = read_data(self, X, y, sample_weight)
        options = {"sample_weight": weights, "fit_intercept": self.fit_intercept}
        model = fit(X, y, bounds=bounds_for(self.positive), **options)
        self._keep_ols(model, X, X.shape[0])
        self._moments = None
        is_wide = model.rank is not None and model._fields.solution.gram is None
        if is_wide and not (self.positive or hasattr(X, "tocsr")):
            self._sizes = _sizes_of_wide(X, weights, self.fit_intercept)[: self.rank_]
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add some rows, and get what `fit` gives on those of all calls so far.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. After `fit` it starts afresh, with a warning.

        Returns
        -------
        self
        """
        earlier_rows = self._rows if self._moments else 0
        model, X = self._add_rows(X, y, sample_weight, alpha=0.0)
        self._keep_ols(model, X, earlier_rows + X.shape[0])
        return self

    def _keep_ols(self, model: LinearFit, X: Any, rows: int) -> None:
        self._keep(model.lean() if self.positive else model, X)
        self.rank_, self._rows, self._sizes = model.rank, rows, None
        if self.positive:
            del self.rank_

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
        return self._keep_ridge(model, X)

    def _keep_ridge(self, model: LinearFit, X: Any) -> Self:
        self._keep(model.lean(), X, is_flat=True)
        self.n_iter_ = np.ones(len(np.atleast_2d(self.coef_)), np.int32)
        self.solver_ = "lbfgs" if self.positive else "cholesky"
        return self


class Ridge(RidgeWrapper, IncrementalWrapper, linear_model.Ridge):  # type: ignore[misc]
    """`fastreg.fit`, with the parameters and attributes of scikit-learn's ``Ridge``.

    It factors or iterates, whichever is cheaper, to the same accuracy. `solver`, `max_iter`, `tol`,
    `random_state` and `copy_X` have no effect. `n_iter_` is 1 for each target.
    """

    __module__ = "fastreg.sklearn"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to y, and return self."""
        self._fit_ridge(*read_data(self, X, y, sample_weight))
        self._moments = None
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add some rows, and get what `fit` gives on those of all calls so far.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. After `fit` it starts afresh, with a warning.

        Returns
        -------
        self
        """
        return self._keep_ridge(*self._add_rows(X, y, sample_weight, self.alpha))
