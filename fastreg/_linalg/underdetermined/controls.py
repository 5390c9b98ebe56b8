"""Partialling out the unpenalised columns of a wide X, which leaves a plain ridge problem."""

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import shifted
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LinearPredictor, Solution
from fastreg._linalg.underdetermined.wide_rows import WideRows


class Controls:
    """The intercept and the `columns` that have no penalty, fitted to the rows at some places.

    Attributes
    ----------
    weights : array
        Those of the rows.
    contrasts : array
        An orthonormal basis of what they leave of the weighted rows.
    """

    def __init__(
        self, wide: WideRows, columns: Integers, options: Options, train: Integers
    ) -> None:
        self.columns, self._train, self.weights = columns, train, wide.weights[train]
        self._cells = wide.x.take_columns(columns).to_numpy(wide.listed)
        self._options = options._replace(alpha=np.zeros(1), penalty_factor=None)
        self._of_unit_vectors, roots = self.fit(np.eye(len(train))), np.sqrt(self.weights)
        values, vectors = np.linalg.eigh(roots[:, None] * self.hat_matrix(train) / roots)
        self.contrasts: Floats = vectors[:, values < 0.5]

    def fit(self, y: Floats) -> Solution:
        """Regress some targets on them."""
        rows = Rows.of(self._cells[self._train], y, self.weights[:, None])
        return AdaptiveSolver(Problem.of(rows, "blas", None), self._options).solve_all()

    def predict(self, predictor: LinearPredictor, places: Integers) -> Floats:
        """Return the values of such a fit in some rows."""
        coef, origin, level, _ = predictor
        values: Floats = shifted(self._cells[places], np.ones(1), origin) @ coef + level
        return values

    def hat_matrix(self, places: Integers) -> Floats:
        """Return what turns the training rows' y into the fitted values of some rows."""
        return self.predict(self._of_unit_vectors.predictor, places)
