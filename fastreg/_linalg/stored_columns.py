"""Leaving out empty columns, which are most of those of hashed text. Their coefficient is 0."""

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.bad_cells import check_cells
from fastreg._data.options import Options
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import EXTRA_ROWS, Solution


class StoredColumns:
    """The `problem` and `options` of the columns that have entries, if those are few."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options, self._width = problem, options, problem.rows.x.shape[1]
        self._kept, x = problem.rows.x.without_empty_columns()
        if (bounds := options.bounds) is not None and ((bounds[0] > 0) | (bounds[1] < 0)).any():
            self._kept = None  # A bound may keep an empty column's coefficient away from 0.
        if self._kept is not None:
            check_cells(problem.rows)  # While the columns still have the user's numbers.
            self.problem = problem.with_rows(problem.rows._replace(x=x))
            self.options = options.of_features(self._kept)

    def widened_coef(self, coef: Floats) -> Floats:
        """Return (k, n, p) coefficients with all of the columns, in C order."""
        if self._kept is None:
            return np.ascontiguousarray(coef)
        whole = np.zeros((len(coef), self._width, coef.shape[2]))
        whole[:, self._kept] = coef
        return whole

    def widened(self, solution: Solution) -> Solution:
        """Return a solution of `problem` with all of the columns."""
        if (kept := self._kept) is None:
            return solution
        n, p = self._width, solution.table.shape[1]
        table, origin = np.zeros((n + EXTRA_ROWS, p)), np.zeros(n + 1 + p)
        table[kept], table[n:] = np.split(solution.table, [len(kept)])
        origin[kept], origin[n:] = np.split(solution.origin, [len(kept)])
        return solution._replace(table=table, origin=origin)
