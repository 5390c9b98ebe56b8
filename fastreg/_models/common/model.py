"""What all models do: each is linear in X, or in some features of it."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import FEW_CELLS, BackendName
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.dtypes import NATIVE_DTYPES
from fastreg._data.names import NO_NAMES
from fastreg._data.options import Missing, is_dropping
from fastreg._data.read.arrays import read_features, read_rows
from fastreg._data.read.lazy import chunked_or_gathered, is_dask
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common import evaluation
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.reading import complete_rows, some_complete_rows
from fastreg._native.predicting import PreparedModel
from fastreg._saving.result import Savable, read_only


class Model(Savable):
    """A base for results that predict."""

    __slots__ = ()

    def _predictor(self) -> LinearPredictor:
        raise NotImplementedError

    def _fitted_predictor(self) -> LinearPredictor:
        """Return the predictor for all columns of the fitted X, with any instruments."""
        return self._predictor()

    def _metadata(self) -> Metadata:
        raise NotImplementedError

    def _given(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        needs_y: bool = False,
        are_fitted: bool = False,
    ) -> tuple[Any, Any, Any]:
        """Return a method's data as the fitting function took it, which a formula has to make.

        If the rows `are_fitted`, a formula supplies y and the fit's column of weights. X may be
        None.
        """
        if X is not None and (formula := self._metadata().formula):
            return formula.given(X, y, sample_weight, needs_y, are_fitted)
        if needs_y and y is None:
            raise TypeError("y is missing. Pass it after X. Only a formula's model finds it in X.")
        return X, y, sample_weight

    def _read_features(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Rows:
        return read_features(X, sample_weight, self._metadata().names, may_be_empty=True)

    def _read_rows(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None
    ) -> tuple[Rows, bool]:
        return read_rows(X, y, weights, self._metadata().names)

    def _checked(self, rows: Rows) -> Rows:
        """Return the rows of a later call, for a model that has its own demands on them."""
        return rows

    def _predict_small_array(self, X: Array) -> Array | None:
        """Return what `predict` would in one call to C, or None for all that is unusual."""
        return None

    def _missing(self, missing: Missing | None) -> Missing:
        if missing is not None:
            return missing
        return "drop" if self._metadata().drops_missing else "raise"

    def _problem(
        self, rows: Rows, missing: Missing | None, backend: BackendName, threads: int | None
    ) -> tuple[Problem, Integers]:
        """Return the complete rows as the model sees them, and the numbers of the dropped ones."""
        drop = some_complete_rows if rows.y.shape[1] else complete_rows
        rows, missing_rows = drop(self._checked(rows), self._missing(missing), backend, threads)
        return Problem.of(rows, backend, threads, self._metadata().features), missing_rows

    def _read_chunk(
        self, missing: Missing | None, backend: BackendName, threads: int, *data: Any, **use: bool
    ) -> tuple[Rows, Metadata]:
        """Return the complete rows of one of Dask's chunks, which may be none."""
        rows, is_vector = self._read_rows(*self._given(*data, needs_y=True, **use))
        rows, dropped = complete_rows(self._checked(rows), self._missing(missing), backend, threads)
        return rows, Metadata(is_vector, NO_NAMES, n_dropped=len(dropped))

    def _evaluated(
        self,
        function: Callable[[Problem, LinearPredictor], Any],
        data: tuple[Any, Any, Any],
        missing: Missing | None,
        backend: BackendName,
        threads: int | None,
    ) -> tuple[Any, bool]:
        """Return a function of some rows, `merged` over any chunks, and whether y is a vector."""
        data, predictor = chunked_or_gathered(*data), self._predictor()
        if not is_dask(data[0]):
            rows, is_vector = self._read_rows(*self._given(*data, needs_y=True))
            return function(self._problem(rows, missing, backend, threads)[0], predictor), is_vector
        from fastreg._models.common import chunked

        each, features = chunked.task_threads(backend, threads), self._metadata().features
        total, metadata, _ = chunked.add_up(
            chunked.chunks_of(*data),
            partial(self._read_chunk, missing, backend, each),
            lambda rows, _: function(Problem.of(rows, backend, each, features), predictor),
            lambda a, b: a.merged(b),
        )
        return total, metadata.is_vector

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._metadata().is_vector else read_only(values)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of X's columns and dummies, or None if it had none."""
        return self._metadata().names.features

    @property
    def target_names(self) -> tuple[str, ...] | None:
        """The names of y's columns, or None if it had none."""
        return self._metadata().names.targets

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out of the fit."""
        return self._metadata().n_dropped

    def predict(
        self,
        X: ArrayLike,
        *,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> Array:
        """Return the fitted values, computed so that large offsets in X do not cancel.

        Parameters
        ----------
        X : array_like of shape (m, n) or (m,)
        missing : {"raise", "drop"}, optional
            Whether a row with NaN is an error, or is predicted as NaN. By default as in the fit.
        backend, threads
            As in `fit`.

        Returns
        -------
        array of shape (m,) or (m, p)
            Shaped like the fitted y. It is float32 if X is, and otherwise float64. If X is on a
            GPU, so is this, in X's array type. For a Dask collection it is a NumPy array.
        """
        has_defaults = backend == "auto" and threads is None and missing is None
        if has_defaults and type(X) is np.ndarray and 0 < X.size <= FEW_CELLS:
            predictions = self._predict_small_array(X)
            if predictions is not None:
                return predictions
        X = chunked_or_gathered(X, None, None)[0]
        if is_dask(X):
            from fastreg._models.common import chunked

            options: dict[str, Any] = {"missing": missing, "backend": backend}
            options["threads"] = chunked.task_threads(backend, threads)
            chunks = chunked.chunks_of(X)
            parts = chunks.reduce(lambda x, *_: [self.predict(x, **options)], operator.add)
            return np.concatenate(parts)
        rows, metadata = self._read_features(self._given(X)[0]), self._metadata()
        features, predictor = evaluation.without_projection(metadata.features, self._predictor())
        problem = Problem.of(self._checked(rows), backend, threads, features)
        allows_nan = is_dropping(self._missing(missing))
        return evaluation.predictions(problem, predictor, metadata.is_vector, allows_nan)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> Any:
        """Return the centred R² of each target on some rows.

        Parameters
        ----------
        X, y, sample_weight, missing, backend, threads
            As in `fit`. By default `missing` is that of the fit. A formula's model finds y in X.

        Returns
        -------
        float or ndarray of shape (p,)
            A number if y is a vector. A constant target scores 1 if it is predicted, else 0.
        """
        sums, is_vector = self._evaluated(
            evaluation.score_sums, (X, y, sample_weight), missing, backend, threads
        )
        return float(sums.scores()[0]) if is_vector else sums.scores()

    def loss(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> float:
        """Return the mean squared residual on some rows, summed over targets.

        Parameters
        ----------
        X, y, sample_weight, missing, backend, threads
            As in `fit`. By default `missing` is that of the fit. A formula's model finds y in X.

        Returns
        -------
        float
        """
        data = chunked_or_gathered(X, y, sample_weight)
        function = evaluation.weighted_loss if is_dask(data[0]) else evaluation.mean_squared_error
        found, _ = self._evaluated(function, data, missing, backend, threads)
        return float(getattr(found, "values", found))

    def _describe(self, counts: dict[str, int], shown: list[str], words: dict[str, Any]) -> str:
        """Return a repr, of some things to count, some attributes, and some ready lines."""
        counts = {**counts, "target": len(self._predictor().level)}
        title = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        lines = {
            name: np.array2string(
                np.asarray(getattr(self, name)),
                formatter={"float_kind": "{:.6g}".format},
                threshold=60,
                max_line_width=100,
                prefix=" " * 13,
            )
            for name in shown
        }
        if formula := self._metadata().formula:
            lines = {"formula": " ".join(formula.text.split())} | lines
        if self.n_dropped:
            words = words | {"dropped": f"{self.n_dropped:,} row(s) with missing values"}
        body = (f"  {name:<10} {text}" for name, text in (lines | words).items())
        return "\n".join([f"{type(self).__name__}: {title}", *body])


class LinearModel(Model):
    """A base for results that predict ``X @ coef + intercept``, with features for X if mapped."""

    __slots__ = ("_prepared",)
    _prepared: PreparedModel | None

    def _predict_small_array(self, X: Array) -> Array | None:
        try:
            prepared = self._prepared
        except AttributeError:
            metadata, prepared = self._metadata(), None
            if not (metadata.features or metadata.formula):
                model = evaluation.scaling_and_parameters(self._predictor())
                prepared = PreparedModel(*model, metadata.is_vector)
            object.__setattr__(self, "_prepared", prepared)
        if prepared and X.ndim == 2 and X.shape[1] == prepared.n and X.dtype in NATIVE_DTYPES:
            return prepared.predict(X)
        return None

    @property
    def coef(self) -> Floats:
        """The coefficients, of shape (n,) if y was a vector, and otherwise (n, p)."""
        coef = self._predictor().coef
        return read_only(coef[:, 0] if self._metadata().is_vector else coef)

    @property
    def features(self) -> Any:
        """The bound feature map, or None. With one, `coef` has a row for each of its features."""
        features = self._metadata().features
        return features and features.map

    def _describe(self, counts: dict[str, int], shown: list[str], words: dict[str, Any]) -> str:
        mapping = {} if self.features is None else {"features": repr(self.features)}
        return super()._describe({**counts, "feature": len(self.coef)}, shown, mapping | words)
