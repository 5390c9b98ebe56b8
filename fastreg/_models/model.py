"""What all models do: each is a plane over X, or over some features of it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Array, Floats
from fastreg._backends.choice import BackendName
from fastreg._features.feature_map import Features
from fastreg._inputs.arrays import read_features, read_rows
from fastreg._inputs.rows import Rows
from fastreg._models import evaluation
from fastreg._result import Savable, read_only
from fastreg._solvers.solution import Plane
from fastreg._solvers.sums import Data


class Model(Savable):
    """A base for results that predict."""

    __slots__ = ()

    def _plane(self) -> Plane:
        raise NotImplementedError

    def _is_vector(self) -> bool:
        """Return whether the fitted y was a vector."""
        raise NotImplementedError

    def _features(self) -> Features | None:
        raise NotImplementedError

    def _data(self, rows: Rows, backend: BackendName, threads: int | None) -> Data:
        return Data.of(rows, backend, threads, self._features())

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._is_vector() else read_only(values)

    def predict(
        self, X: ArrayLike, *, backend: BackendName = "auto", threads: int | None = None
    ) -> Array:
        """Return the fitted values, computed so that large offsets in X do not cancel.

        Parameters
        ----------
        X : array_like of shape (m, n) or (m,)
        backend, threads
            As in `fit`.

        Returns
        -------
        array of shape (m,) or (m, p)
            Shaped like the fitted y. It is float32 if X is, and otherwise float64. If X is on a
            GPU, so is this, in X's array type.
        """
        rows = read_features(X)
        data = self._data(rows, backend, threads)
        return evaluation.predictions(data, self._plane(), self._is_vector())

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> Any:
        """Return the centred R² of each target on some rows.

        Parameters
        ----------
        X, y, sample_weight, backend, threads
            As in `fit`.

        Returns
        -------
        float or ndarray of shape (p,)
            A number if y is a vector. A constant target scores 1 if it is predicted, else 0.
        """
        rows, is_vector = read_rows(X, y, sample_weight)
        data = self._data(rows, backend, threads)
        scores = evaluation.scores(data, self._plane())
        return float(scores[0]) if is_vector else scores

    def loss(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> float:
        """Return the mean squared residual on some rows, summed over targets.

        Parameters
        ----------
        X, y, sample_weight, backend, threads
            As in `fit`.

        Returns
        -------
        float
        """
        rows, _ = read_rows(X, y, sample_weight)
        data = self._data(rows, backend, threads)
        return evaluation.mean_squared_error(data, self._plane())

    def _describe(self, counts: dict[str, int], shown: list[str], words: dict[str, Any]) -> str:
        """Return a repr, of some things to count, some attributes, and some ready lines."""
        counts = {**counts, "target": len(self._plane().level)}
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
        body = (f"  {name:<10} {text}" for name, text in (lines | words).items())
        return "\n".join([f"{type(self).__name__}: {title}", *body])
