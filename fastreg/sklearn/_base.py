"""What the estimators share: scikit-learn's checks of shapes and names, and its attributes."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from fastreg._backends.cuda.runtime.presence import is_on_gpu
from fastreg._base.arrays import Array
from fastreg._data.kinds.store import is_store
from fastreg._data.penalties import Bounds
from fastreg._data.read.arrays import read_features, table_of
from fastreg._data.read.lazy import chunked_or_gathered
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common import evaluation
from fastreg._models.common.model import LinearModel

_NO_CHUNKS = "The estimators do not work on chunks. Call fastreg.fit or its kin, which do."


def _checked(values: Any, name: str, **options: Any) -> Any:
    """Check types and shapes as scikit-learn does. fastreg's own pass checks the cells."""
    if is_on_gpu(values):
        return values
    array = check_array(values, ensure_all_finite=False, input_name=name, **options)
    return array.astype(np.float64) if array.dtype == object else array


def on_host(values: Any) -> Any:
    """Download a vector or matrix, if it lies on a GPU."""
    if not is_on_gpu(values):
        return values
    matrix = read_features(values).x
    return matrix.to_numpy().astype(matrix.dtype).reshape(values.shape)


def read_x(estimator: Any, X: Any, reset: bool) -> Any:
    """Return X, with no copy of an array, a sparse matrix, a store or a frame of numbers."""
    table = table_of("X", X)
    X = chunked_or_gathered(X, None, None, _NO_CHUNKS)[0]
    is_read_in_place = (
        table and table.labels and len(table.frame) and not table.is_series and table.is_numeric()
    ) or (is_store(X) and len(X.shape) == 2 and all(X.shape))
    cells = X if is_read_in_place else _checked(X, "X", accept_sparse=True, estimator=estimator)
    validate_data(estimator, X if table else cells, reset=reset, skip_check_array=True)
    return cells


def read_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, has_labels: bool = False, reset: bool = True
) -> tuple[Any, Any, Any]:
    """Check the estimator's parameters, and return the arguments of its fit."""
    estimator._validate_params()
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    X = read_x(estimator, X, reset)
    if has_labels:
        y = check_array(on_host(y), "csr", dtype=None, ensure_2d=False, input_name="y")
    else:
        y = _checked(y, "y", ensure_2d=False)
    check_consistent_length(X, y)
    if sample_weight is not None and not np.isscalar(sample_weight):
        sample_weight = _checked(sample_weight, "sample_weight", ensure_2d=False)
    return X, y, sample_weight


def float_type(X: Any) -> Any:
    """Return float32 if all of X is, as scikit-learn's attributes follow it, and else float64."""
    dtypes = set(map(str, X.dtypes if hasattr(X, "dtypes") else [getattr(X, "dtype", None)]))
    names = {name.lower().removeprefix("torch.") for name in dtypes}
    return np.float32 if names == {"float32"} else np.float64


def bounds_for(positive: bool) -> Bounds | None:
    """Return the `bounds` that stand for scikit-learn's `positive`."""
    return (0.0, None) if positive else None


def routed(estimator: Any, params: dict[str, Any], sample_weight: Any) -> Any:
    """Return what scikit-learn's metadata routing sends to the splitter and scorer, if it is on."""
    if get_config()["enable_metadata_routing"]:
        return process_routing(estimator, "fit", sample_weight=sample_weight, **params)
    if params:
        raise ValueError(
            f"Passing {', '.join(params)} to fit is only supported if "
            "enable_metadata_routing=True. Set that with sklearn.set_config."
        )
    return None


class Wrapper:
    """A base for all estimators."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags


class LinearWrapper(Wrapper):
    """A base for those with `coef_` and `intercept_`."""

    fit_intercept: bool

    def _keep(self, model: Any, X: Any, is_flat: bool = False) -> None:
        """Set the attributes from a model. If `is_flat`, one column of y counts as a vector."""
        dtype, coef = float_type(X), model.coef.T
        self.coef_ = np.array(coef[0] if is_flat and coef.shape[:-1] == (1,) else coef, dtype)
        self.intercept_ = np.array(model.intercept, dtype)[()] if self.fit_intercept else 0.0
        self._model: LinearModel = model

    def _predictor(self) -> LinearPredictor:
        """Return the fit's own, which does not cancel, unless a user has set the attributes."""
        coef = np.atleast_2d(self.coef_).T
        level = np.broadcast_to(self.intercept_, coef.shape[1])
        if model := getattr(self, "_model", None):
            own, dtype = model._predictor(), coef.dtype
            intercept = np.atleast_1d(model.intercept).astype(dtype)
            is_same = np.array_equal(own.coef.astype(dtype, copy=False), coef)
            if is_same and np.array_equal(intercept, level):
                return own  # type: ignore[no-any-return]
        return LinearPredictor.of(coef.astype(np.float64), level.astype(np.float64))

    def predict(self, X: Any) -> Array:
        """Return the fitted values.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_targets)
        """
        check_is_fitted(self, "coef_")
        problem = Problem.of(read_features(read_x(self, X, reset=False)), "auto", None)
        return evaluation.predictions(problem, self._predictor(), np.ndim(self.coef_) == 1)
