"""`LinearFit`, the result of `fit` and of `Moments.solve`."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._arrays import Floats
from fastreg._models.plane_model import PlaneModel
from fastreg._models.result import read_only
from fastreg._solvers.solution import INTERCEPT, LEVEL, R2, RSS, Plane, Solution

_NAMED_COLUMNS = 20


class LinearFields(NamedTuple):
    """All that a `LinearFit` holds."""

    solution: Solution
    alpha: Floats
    backend: str
    is_vector: bool


class LinearFit(PlaneModel):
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
    __slots__ = ()
    _FORMAT = 1
    _fields: LinearFields

    @property
    def intercept(self) -> Any:
        """The constant term of each target."""
        return self._per_target(self._fields.solution.table[INTERCEPT])

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals of each target, without the penalty."""
        return self._per_target(self._fields.solution.table[RSS])

    @property
    def r2(self) -> Any:
        """The R² of each target on the fitted rows. It is centred, also without an intercept."""
        return self._per_target(self._fields.solution.table[R2])

    @property
    def alpha(self) -> Any:
        """The penalty: a number, or an array if there was one per target."""
        alpha = self._fields.alpha
        return float(alpha[0]) if len(alpha) == 1 else read_only(alpha)

    @property
    def rank(self) -> int:
        """The number of independent columns of X, centred if there is an intercept."""
        return self._fields.solution.rank

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._fields.solution.n_rows

    @property
    def condition(self) -> float:
        """An estimate of the condition number of the scaled problem that was factored."""
        return self._fields.solution.condition

    @property
    def solver(self) -> str:
        """The steps that were taken, in words."""
        return self._fields.solution.solver

    @property
    def backend(self) -> str:
        """The backend that passed over the data."""
        return self._fields.backend

    def _plane(self) -> Plane:
        solution = self._fields.solution
        coef = solution.table[:LEVEL]
        return Plane(coef, solution.origin[: len(coef)], solution.table[LEVEL])

    def _is_vector(self) -> bool:
        return self._fields.is_vector

    def _rank_in_words(self) -> str:
        columns, n = self._fields.solution.dependent, len(self.coef)
        if self.rank == n:
            return f"{n:,} (full)"
        cause = "more features than independent rows"
        if columns:
            names = ", ".join(f"x{column}" for column in columns[:_NAMED_COLUMNS])
            more = len(columns) - _NAMED_COLUMNS
            cause = f"constant or dependent columns: {names}" + f" and {more:,} more" * (more > 0)
        return f"{self.rank:,} of {n:,}; {cause}"

    def __repr__(self) -> str:
        shown = ["coef", "intercept", "r2", "rss", *["alpha"] * bool(np.any(self.alpha))]
        solver = f"{self.solver} on {self.backend}, condition {self.condition:.2g}"
        words = {"rank": self._rank_in_words(), "solver": solver}
        return self._describe({"row": self.n_rows}, shown, words)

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

    @staticmethod
    def _restore(state: dict[str, Any]) -> object:
        table = np.vstack([state[name] for name in ("coef", "level", "intercept", "rss", "r2")])
        names = ("origin", "rank", "n_rows", "condition", "solver", "dependent")
        solution = Solution(table, *(state[name] for name in names))
        return LinearFields(solution, state["alpha"], state["backend"], state["is_vector"])
