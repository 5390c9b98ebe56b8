"""`LinearFit`, the result of `fit` and of `Moments.solve`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Array, Floats
from fastreg._backends.choice import BackendName, choose_backend
from fastreg._inputs.arrays import read_features, read_rows
from fastreg._inputs.options import check_threads
from fastreg._models import evaluation
from fastreg._models.result import Result, read_only
from fastreg._solvers.solution import INTERCEPT, LEVEL, R2, RSS, Solution
from fastreg._solvers.sums import Data

_NAMED_COLUMNS = 20


class LinearFit(Result):
    """A fitted linear model, ``X @ coef + intercept``. It is immutable and keeps no data.

    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    coef : ndarray of shape (n,) or (n, p)
    intercept, rss, r2 : float or ndarray
    alpha : float or ndarray
    rank, n_rows : int
    condition : float
    backend, solver : str
    """

    __module__ = "fastreg"
    __slots__ = ("_fields",)
    _FORMAT = 1
    _fields: tuple[Solution, Floats, str, bool]  # With alpha, the backend, and if y was a vector.

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._fields[3] else read_only(values)

    @property
    def coef(self) -> Floats:
        """The coefficients, of shape (n,) if y was a vector, and otherwise (n, p)."""
        solution, _, _, is_vector = self._fields
        return read_only(solution.table[:LEVEL, 0] if is_vector else solution.table[:LEVEL])

    @property
    def intercept(self) -> Any:
        """The constant term of each target."""
        return self._per_target(self._fields[0].table[INTERCEPT])

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals of each target, without the penalty."""
        return self._per_target(self._fields[0].table[RSS])

    @property
    def r2(self) -> Any:
        """The R² of each target on the fitted rows. It is centred, also without an intercept."""
        return self._per_target(self._fields[0].table[R2])

    @property
    def alpha(self) -> Any:
        """The penalty: a number, or an array if there was one per target."""
        alpha = self._fields[1]
        return float(alpha[0]) if len(alpha) == 1 else read_only(alpha)

    @property
    def rank(self) -> int:
        """The number of independent columns of X, centred if there is an intercept."""
        return self._fields[0].rank

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._fields[0].n_rows

    @property
    def condition(self) -> float:
        """An estimate of the condition number of the scaled problem that was factored."""
        return self._fields[0].condition

    @property
    def solver(self) -> str:
        """The steps that were taken, in words."""
        return self._fields[0].solver

    @property
    def backend(self) -> str:
        """The backend that passed over the data."""
        return self._fields[2]

    def _plane(self) -> evaluation.Plane:
        table, origin = self._fields[0][:2]
        return evaluation.Plane(table[:LEVEL], origin[: len(table) + LEVEL], table[LEVEL])

    def predict(
        self, X: ArrayLike, *, backend: BackendName = "auto", threads: int | None = None
    ) -> Array:
        """Return ``X @ coef + intercept``, computed so that large offsets in X do not cancel.

        Parameters
        ----------
        X : array_like of shape (m, n) or (m,)
        backend, threads
            As in `fit`.

        Returns
        -------
        ndarray of shape (m,) or (m, p)
            Shaped like the fitted y. It is float32 if X is, and otherwise float64.
        """
        rows = read_features(X)
        data = Data(rows, choose_backend(backend, rows), check_threads(threads))
        predictions = evaluation.predictions(data, self._plane())
        return predictions[:, 0] if self._fields[3] else predictions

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
        data = Data(rows, choose_backend(backend, rows), check_threads(threads))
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
        data = Data(rows, choose_backend(backend, rows), check_threads(threads))
        return float(evaluation.mean_residual_sums(data, self._plane(), False)[:, -1].sum())

    def _rank_in_words(self) -> str:
        columns, n = self._fields[0].dependent, len(self.coef)
        if self.rank == n:
            return f"{n:,} (full)"
        cause = "more features than independent rows"
        if columns:
            names = ", ".join(f"x{column}" for column in columns[:_NAMED_COLUMNS])
            more = len(columns) - _NAMED_COLUMNS
            cause = f"constant or dependent columns: {names}" + f" and {more:,} more" * (more > 0)
        return f"{self.rank:,} of {n:,}; {cause}"

    def __repr__(self) -> str:
        n, p = self._plane().coef.shape
        shown = ["coef", "intercept", "r2", "rss", *["alpha"] * bool(np.any(self.alpha))]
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
        lines["rank"] = self._rank_in_words()
        lines["solver"] = f"{self.solver} on {self.backend}, condition {self.condition:.2g}"
        counts = ((self.n_rows, "row"), (n, "feature"), (p, "target"))
        title = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts)
        return "\n".join([f"LinearFit: {title}", *(f"  {k:<10} {v}" for k, v in lines.items())])

    def _state(self) -> dict[str, Any]:
        solution, alpha, backend, is_vector = self._fields
        coef, origin, level = self._plane()
        table = solution.table
        return {
            "coef": coef.copy(),
            "origin": origin.copy(),
            "level": level.copy(),
            "intercept": table[INTERCEPT].copy(),
            "rss": table[RSS].copy(),
            "r2": table[R2].copy(),
            "alpha": alpha.copy(),
            "rank": solution.rank,
            "dependent": solution.dependent,
            "n_rows": solution.n_rows,
            "condition": solution.condition,
            "solver": solution.solver,
            "backend": backend,
            "is_vector": is_vector,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        table = np.vstack([state[name] for name in ("coef", "level", "intercept", "rss", "r2")])
        names = ("origin", "rank", "n_rows", "condition", "solver", "dependent")
        solution = Solution(table, *(state[name] for name in names))
        fields = solution, state["alpha"], state["backend"], state["is_vector"]
        object.__setattr__(self, "_fields", fields)


def linear_fit(solution: Solution, alpha: Floats, backend: str, is_vector: bool) -> LinearFit:
    """Wrap a solution."""
    model = object.__new__(LinearFit)
    object.__setattr__(model, "_fields", (solution, alpha, backend, is_vector))
    return model
