"""The way into the solvers: the quick paths in C first, and the general ones if those decline."""

import numpy as np

from fastreg._backends.choice import is_serial
from fastreg._base.arrays import Floats
from fastreg._base.double_double import rounded
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import Options
from fastreg._data.rows import RowArrays
from fastreg._linalg.gram import Gram
from fastreg._linalg.problem import TRIVIAL_ORDER, Problem
from fastreg._linalg.solution import Solution
from fastreg._linalg.target_batches import changes_too_often
from fastreg._native import fitting

# Up to this many cells, a fit that one call to C declines loses little by starting again.
_ONE_CALL_CELLS = 1 << 19

# Up to this many products, double-double sums in C take less time than starting the general solver.
# Solving costs as much as so many rows for each column.
_EXTENDED_PRODUCTS, _SOLVE_ROWS_PER_COLUMN = 1 << 20, 2

# Up to here a wide ridge with factors takes the n x n matrix, which is cheap and more accurate.
_MOST_COLUMNS_WITH_FACTORS = 200

# Above this condition a float64 Gram matrix may leave standard errors fewer than 10 digits.
MAX_PLAIN_CONDITION = 100


def without_empty_penalty(options: Options) -> Options:
    """Return options with no factors and an alpha of 0, if those leave nothing penalised."""
    if options.penalty_factor is None or (options.penalty_factor.any() and options.alpha.any()):
        return options
    return options.as_given()._replace(alpha=np.zeros(1))


def has_more_features_than_rows(problem: Problem, spare: int = 0) -> bool:
    """Return whether X is wide enough to avoid an n x n matrix, with `spare` fewer rows."""
    if problem.is_chunked:  # Those that are wide have been gathered, unless they are too large.
        return False
    count, n = problem.rows.x.shape
    if count - spare >= n > TRIVIAL_ORDER:
        count = problem.rows.count_present()
    return bool(count - spare < n > TRIVIAL_ORDER)


def _solve_full_rank(arrays: RowArrays, options: Options) -> Solution | None:
    n, p = arrays.x.shape[1], arrays.y.shape[1]
    kept = np.empty((n + 1 + p) * (n + 3))
    if not (answer := fitting.fit_rows(arrays, options, kept)):
        return None
    table, origin, report = answer
    solver = "cholesky + refinement" if report.refined else "cholesky"
    return Solution(table, origin, n, report.counted, report.condition, solver, (), None, kept)


def _ranked(answer: fitting.Ranked, kept: Gram | Floats) -> Solution:
    table, origin, report, rank, dependent = answer
    solver = "extended + refinement" if report.refined else "extended"
    facts = rank, report.counted, report.condition, solver, dependent
    return Solution(table, origin, *facts, None, kept)


def _suits_any_rank(count: int, n: int, p: int, options: Options) -> bool:
    is_cheap = (count + _SOLVE_ROWS_PER_COLUMN * n) * (n + 2) * (n + 1 + p) <= _EXTENDED_PRODUCTS
    return is_cheap and n > 0 and options.precision == "auto" and not options.tolerance_was_given


def solve_any_rank(arrays: RowArrays, options: Options) -> Solution | None:
    """Return the fit of a few rows by double-double sums in C, unless that declines."""
    (count, n), p = arrays.x.shape, arrays.y.shape[1]
    if not _suits_any_rank(count, n, p, options):
        return None
    kept = np.empty((n + 1 + p) * (2 * n + 5))
    answer = fitting.fit_any_rank(arrays, options, kept)
    return answer and _ranked(answer, kept)


def solve_in_c(arrays: RowArrays, options: Options) -> Solution | None:
    """Return the fit of a few rows if the C library alone gives all that is needed."""
    count, n = arrays.x.shape
    solution = _solve_full_rank(arrays, options) if count >= n else None
    solution = solution or solve_any_rank(arrays, options)
    if solution and solution.n_rows < n > TRIVIAL_ORDER:
        return solution._replace(dependent=(), kept=None)  # As from the solver of larger ones.
    return solution


def _suits_c(options: Options, n: int) -> bool:
    is_scaled_ridge = options.units.is_scaled and options.alpha.any()
    return not (is_scaled_ridge or changes_too_often(options.alpha, n))


def solve_gram_in_c(gram: Gram, options: Options, extended: bool = False) -> Solution | None:
    """Return the fit from a Gram matrix alone. In float64, C gives only those of full rank."""
    if not (gram.scaling.is_unscaled and _suits_c(options, gram.features)):
        return None
    if extended and not options.tolerance_was_given:
        ranked = fitting.solve_any_rank(gram.chunk, gram.n_rows, options)
        return ranked and _ranked(ranked, gram)
    errors = None if gram.error_scale is None else gram.unit / PLAIN_UNIT * gram.error_scale
    values, shift = rounded(gram.values), gram.scaling.shift
    if extended or not (answer := fitting.solve_gram(values, shift, options, errors)):
        return None
    table, origin, report = answer
    facts = gram.features, gram.n_rows, report.condition, "cholesky"
    return Solution(table, origin, *facts, kept=gram)


def few_rows(problem: Problem) -> RowArrays | None:
    """Return the rows as arrays, if they are few enough to try one call to C."""
    x, y, _ = problem.rows
    is_small = is_serial(problem.backend.NAME) and x.size + y.size <= _ONE_CALL_CELLS
    return problem.rows.to_numpy() if is_small and not problem.is_chunked else None


def _solve_tall(problem: Problem, options: Options, gram: Gram | None) -> Solution:
    suits_c = options.precision != "extended" and _suits_c(options, problem.rows.x.shape[1])
    arrays = few_rows(problem) if suits_c else None
    if arrays and (solution := solve_in_c(arrays, options)):
        return solution
    if gram is None or not gram.scaling.is_unscaled:
        gram = problem.gram()
    is_untried = suits_c and not (arrays or problem.is_worth_polishing)
    if is_untried and (solution := solve_gram_in_c(gram, options)):
        return solution

    from fastreg._linalg.direct.adaptive import AdaptiveSolver
    from fastreg._linalg.recenter import recenter_and_rescale

    with np.errstate(all="ignore"):
        return AdaptiveSolver(problem, options, recenter_and_rescale(problem, gram)).solve_all()


def _solve_wide(problem: Problem, options: Options) -> Solution:
    (count, n), p = problem.rows.x.shape, problem.rows.y.shape[1]
    suits_c = _suits_any_rank(count, n, p, options) and _suits_c(options, n)
    if suits_c and (arrays := few_rows(problem)) and (solution := solve_in_c(arrays, options)):
        return solution

    from fastreg._linalg.underdetermined.solve import solve_underdetermined

    with np.errstate(all="ignore"):
        return solve_underdetermined(problem, options)


def with_precise_gram(solution: Solution, problem: Problem, options: Options) -> Solution:
    """Let a small fit of a poor condition keep a double-double Gram matrix, for inference."""
    is_poor = solution.condition > MAX_PLAIN_CONDITION and options.precision == "auto"
    gram = solution.gram if is_poor and problem.is_worth_polishing else None
    if gram is None or gram.unit < PLAIN_UNIT:
        return solution
    return solution._replace(kept=problem.gram(gram.scaling, extended=True))


def solve(problem: Problem, options: Options, gram: Gram | None = None) -> Solution:
    """Fit all targets. A float64 Gram matrix of the rows spares a pass."""
    rows, n = problem.rows, problem.rows.x.shape[1]
    options = without_empty_penalty(options)
    # Partialling out unpenalised columns rounds the others, so it waits until it pays.
    has_few_columns = n <= _MOST_COLUMNS_WITH_FACTORS and options.penalty_factor is not None
    if has_more_features_than_rows(problem) and not (has_few_columns and options.alpha.all()):
        return _solve_wide(problem, options)
    if n > TRIVIAL_ORDER:
        rows.check_work_matrix(rows.width, n + 2, "Use fewer columns")
    return with_precise_gram(_solve_tall(problem, options, gram), problem, options)
