"""The moments of rows in memory, in the precision that their own fit needs."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import EXTENDED_UNIT
from fastreg._data.options import Options, Precision, options_for, read_options, rounding_of
from fastreg._data.rows import RowArrays
from fastreg._data.shift_scale import ShiftScale, unit_scales
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._linalg.direct.uneven_rows import typical_magnitudes
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.precision import escalate
from fastreg._linalg.problem import Problem, is_worth_polishing
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solve import few_rows, solve_any_rank, solve_gram_in_c
from fastreg._models.common.reading import read_problem
from fastreg._models.linear.small import SmallData
from fastreg._models.moments.result import MomentFields, Moments
from fastreg._models.moments.solve import without_rows
from fastreg._native.fitting import sum_few_rows

# A column is uneven if its root mean square is this many times its typical cell.
_UNEVEN = 1000


def _rank_of_uneven_rows(solver: AdaptiveSolver) -> int:
    """Return the rank of rows if a few dwarf the others, which sums cannot show. Else return 0."""
    gram, n = solver.gram, solver.gram.features
    typical = typical_magnitudes(solver.sample[0]) * gram.scaling.scale[:n]
    if (gram.squares()[:n] <= gram.weight * (_UNEVEN * typical) ** 2)[typical > 0].all():
        return 0
    return len(solver.dependence().basis)


def _by_extended_fit(arrays: RowArrays, options: Options) -> tuple[Gram, int] | None:
    """Return the Gram matrix and the rank of a fit in C, which has checked both on the rows."""
    solution = solve_any_rank(arrays, options)
    return (gram, solution.rank) if solution and (gram := solution.gram) else None


def _of_one_row(arrays: RowArrays) -> tuple[Gram, int] | None:
    """As `_by_extended_fit`, for a row that no other can hide, and so needs no fit."""
    if not (found := sum_few_rows(arrays.x, arrays.y)):
        return None
    values, shift = found
    return Gram(values, ShiftScale(shift, unit_scales(len(shift))), 1, EXTENDED_UNIT), 0


@np.errstate(all="ignore")
def _gram_and_rank(problem: Problem, options: Options) -> tuple[Gram, int]:
    """Return the Gram matrix, and a rank that the rows surely have. Others cannot lower it."""
    gram, (_, n), precision = problem.gram(), problem.rows.x.shape, options.precision
    if gram.n_rows == 0 and problem.rows.count_present() == 0:
        return Gram.empty(n, problem.rows.width), 0
    if precision == "auto" and problem.is_worth_polishing:
        precision = "extended"
    # C solves only what has full rank, is in range and is precise enough, which spares all checks.
    is_easy = solve_gram_in_c(gram, options) is not None
    if is_easy and precision == "auto":
        return gram, n
    if (arrays := few_rows(problem)) and (found := _by_extended_fit(arrays, options)):
        return found

    def is_accurate(plain: Gram) -> bool:
        equations, targets = NormalEquations(plain, options.fit_intercept), problem.rows.y.shape[1]
        fits = without_rows(equations, 0.0, np.arange(targets), options.rank_tolerance)
        return fits.errors().meets_tolerance

    gram = recenter_and_rescale(problem, gram)
    least_rank = n if is_easy else _rank_of_uneven_rows(AdaptiveSolver(problem, options, gram))
    extended = partial(problem.gram, gram.scaling, extended=True)
    return escalate(precision, lambda: gram, extended, is_accurate), least_rank


def moments_of_small(data: SmallData, fit_intercept: bool, precision: Precision) -> Moments | None:
    """Return the moments of rows so few that they take double-double sums, if C gives them."""
    arrays, metadata = data
    (count, n), p = arrays.x.shape, arrays.y.shape[1]
    options = read_options(0.0, fit_intercept, precision, None, rounding_of(arrays.x.dtype), p)
    found: tuple[Gram, int] | None = None
    if count == 1 and precision == "auto":
        found = _of_one_row(arrays)
    elif is_worth_polishing(count, n, p):
        found = _by_extended_fit(arrays, options)
    if not found:
        return None
    facts = options.rank_tolerance, options.fit_intercept, "blas", 0.0, metadata
    return Moments._of(MomentFields(found[0], *facts, found[1]))


def moments_in_memory(X: ArrayLike, y: ArrayLike, precision: Precision, **common: Any) -> Moments:
    """Return what `fastreg.moments` does, for anything but Dask collections."""
    problem, metadata = read_problem(X, y, is_chunk=True, **common)
    options = options_for(problem.rows, 0.0, common["fit_intercept"], precision)
    gram, least_rank = _gram_and_rank(problem, options)
    gram = gram._replace(values=DoubleDouble.exactly(gram.values))
    facts = problem.backend.NAME, problem.log_weight(), metadata, least_rank
    return Moments._of(MomentFields(gram, options.rank_tolerance, options.fit_intercept, *facts))
