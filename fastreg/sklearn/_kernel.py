"""`KernelRidge`."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import kernel_ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.validation import check_is_fitted

from fastreg._base.arrays import Array
from fastreg._data.kinds.store import is_store
from fastreg._data.read.arrays import as_numbers, table_of
from fastreg._models.kernel.fit import fit_kernel
from fastreg.sklearn._base import Wrapper, float_type, read_data, read_x


class KernelRidge(Wrapper, kernel_ridge.KernelRidge):  # type: ignore[misc]
    """`fastreg.fit_kernel`, with the parameters and attributes of scikit-learn's ``KernelRidge``.

    As there, it has no intercept. A kernel that is not positive definite is an error.
    """

    __module__ = "fastreg.sklearn"

    def _kernel_options(self) -> dict[str, Any]:
        """Name one of fastreg's kernels, or else have scikit-learn evaluate it."""
        if callable(self.kernel):
            return {
                "kernel": partial(pairwise_kernels, metric=self.kernel, **self.kernel_params or {})
            }
        name = "polynomial" if self.kernel == "poly" else self.kernel
        shape = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        if name in ("linear", "precomputed"):
            return {"kernel": name}
        if name in ("rbf", "laplacian") and self.gamma != 0:
            return {"kernel": name, "gamma": self.gamma}
        if name == "polynomial" and self.gamma != 0 and self.degree == int(self.degree) > 0:
            return {"kernel": name, **shape}
        return {"kernel": partial(pairwise_kernels, metric=name, filter_params=True, **shape)}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to y, and return self."""
        X, y, weights = read_data(self, X, y, sample_weight)
        # A table's columns then go by position, and X_fit_ outlives a store's file.
        X = as_numbers("X", X) if table_of("X", X) or is_store(X) else X
        options = {"alpha": self.alpha, "fit_intercept": False, **self._kernel_options()}
        self._model = fit_kernel(X, y, sample_weight=weights, **options)
        self.dual_coef_ = np.array(self._model.dual_coef, np.result_type(*map(float_type, (X, y))))
        self.X_fit_ = X
        return self

    def predict(self, X: Any) -> Array:
        """Return the fitted values of the rows of X."""
        check_is_fitted(self)
        return self._model.predict(read_x(self, X, reset=False))
