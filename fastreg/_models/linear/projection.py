"""`project` and `projection_matrix`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from fastreg._base.arrays import Array, Floats
from fastreg._base.limits import check_work_matrix
from fastreg._data.dtypes import native
from fastreg._data.options import AS_GIVEN, options_for
from fastreg._data.read.arrays import read_features, read_names, read_rows
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._linalg.solve import has_more_features_than_rows, solve
from fastreg._models.common import evaluation
from fastreg._models.linear import accuracy


@contextmanager
def _errors_that_name_a_and_b() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        # Quoted text is the user's own, and stays as it is.
        words, names = r"""(?<!\w)(?:'[^']*'|"[^"]*"|[Xy]\b)""", {"X": "A", "y": "b"}
        error.args = (re.sub(words, lambda word: names.get(word[0], word[0]), str(error)),)
        raise


def project(A: ArrayLike, b: ArrayLike) -> Array:
    """Return the point nearest to b among the combinations of A's columns.

    No m x m matrix is formed. Columns that are dependent up to rounding count once.

    Parameters
    ----------
    A : array_like of shape (m,) or (m, n)
        A vector, or a matrix of any rank.
    b : array_like of shape (m,) or (m, p)
        A vector, or one in each column.

    Returns
    -------
    array
        Shaped like b. Its type, device and precision follow A, as predictions follow X.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.project([1, 1, 0], [1, 3, 5])
    array([2., 2., 0.])
    """
    with _errors_that_name_a_and_b():
        rows, is_vector = read_rows(A, b, None, read_names(A, None))
        problem = Problem.of(rows, "auto", None)
        solution = solve(problem, options_for(rows, fit_intercept=False))
    if solution.error_estimate:
        accuracy.warn_of_inaccuracy(
            solution, "Drop nearly dependent columns of A, or check for huge rows."
        )
    features = problem.with_rows(rows.without_y())
    return evaluation.predictions(features, solution.predictor, is_vector)


def _orthonormal_basis(problem: Problem) -> Floats:
    from fastreg._linalg.direct.adaptive import AdaptiveSolver
    from fastreg._linalg.underdetermined.svd_path import WideRows, spectrum_of_all

    options = options_for(problem.rows, fit_intercept=False)
    if has_more_features_than_rows(problem):
        x = problem.rows.x.to_numpy()
        # The span does not depend on the units of the columns, so its rank must not either.
        peaks = np.abs(x, dtype=np.float64).max(axis=0)
        scaled = x / np.where((peaks > 0) & (peaks < np.inf), peaks, 1.0)
        return spectrum_of_all(WideRows.of(Rows.of(scaled)), options, AS_GIVEN).u
    solver = AdaptiveSolver(problem, options)
    basis = solver.dependence().basis
    columns = native(problem.rows.x.to_numpy()[:, basis]) * solver.gram.scaling.scale[basis]
    return np.linalg.qr(columns)[0]


def projection_matrix(A: ArrayLike) -> Array:
    """Return the m x m matrix P for which ``P @ b`` is ``project(A, b)``.

    Parameters
    ----------
    A : array_like of shape (m,) or (m, n)
        As in `project`.

    Returns
    -------
    array of shape (m, m)
        In float64, and exactly symmetric. Its type and device follow A.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.projection_matrix([1, 2]).round(12)
    array([[0.2, 0.4],
           [0.4, 0.8]])
    """
    with _errors_that_name_a_and_b(), np.errstate(all="ignore"):
        rows = read_features(A, None, read_names(A, None))
        check_work_matrix(len(rows.x), len(rows.x), "Call project, which needs no such matrix")
        basis = _orthonormal_basis(Problem.of(rows, "auto", None))
    return rows.deliver(basis @ basis.T)
