"""From a panel to the fields of its fit, with absorbed effects, instruments or both."""

import reprlib

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.tolerances import FLOAT64_TOLERANCE, PLAIN_UNIT
from fastreg._data.options import Options, options_for
from fastreg._linalg.absorb.demean import Demeaning
from fastreg._linalg.column_stats import ColumnStats, ColumnSums
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._linalg.gram import Gram
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solution import LEVEL, R2, ErrorEstimate, Solution
from fastreg._linalg.solve import with_precise_gram
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear.accuracy import warn_of_inaccuracy
from fastreg._models.linear.fields import LinearFields
from fastreg._models.panel.columns import Columns, Roles
from fastreg._models.panel.effects import Effects
from fastreg._models.panel.fields import PanelFields, features_of
from fastreg._models.panel.reading import Panel
from fastreg._models.panel.two_stage import FirstStage, Underidentified, solve_two_stage

# Above this condition a float64 Gram matrix may leave standard errors fewer than 8 digits.
_MAX_PLAIN_CONDITION = 1000

_REMEDY = "Drop or combine nearly dependent columns, or check for huge rows or weights."
_EFFECTS_REMEDY = (
    "The fixed effects could be found no more precisely. Drop columns that they nearly explain, "
    "check for extreme weights, or absorb fewer columns."
)


def _least_squares(problem: Problem, gram: Gram, options: Options) -> Solution:
    solution = with_precise_gram(
        AdaptiveSolver(problem, options, gram).solve_all(), problem, options
    )
    if (
        solution.condition > _MAX_PLAIN_CONDITION
        and solution.gram
        and solution.gram.unit == PLAIN_UNIT
    ):
        return solution._replace(kept=problem.gram(gram.scaling, extended=True))
    return solution


def _two_stage(
    problem: Problem, gram: Gram, options: Options, roles: Roles, absorbed: int
) -> tuple[Solution, FirstStage]:
    features = features_of(roles)
    try:
        return solve_two_stage(problem, gram, features, options, absorbed)
    except Underidentified as error:
        owners = [at for at in roles.endogenous if {*roles.features_of([at])} & {*error.args}]
        names = reprlib.repr([roles.name(at) for at in owners or roles.endogenous])
        others = "the controls, the effects" if absorbed else "the controls"
        raise ValueError(
            f"The model is underidentified: the instruments do not determine the coefficients of "
            f"{names}. Each endogenous column needs an instrument that moves it, and that {others} "
            "and the other instruments do not explain. Add instruments, or make fewer columns "
            "endogenous."
        ) from None


def _r_squared(solution: Solution, given: Problem) -> tuple[Floats, Floats]:
    """Return R² and the within R², which is NaN if the effects leave only rounding of a target."""
    gram = solution.gram
    assert gram
    of_y = recenter_and_rescale(given.with_rows(given.rows.without_x()))
    demeaned, whole = (ColumnStats(ColumnSums.of(own), True) for own in (gram, of_y))
    targets, within = np.s_[-len(solution.table[R2]) :], solution.table[R2]
    if not solution.table[:LEVEL].any():  # It would be rounding, of either sign.
        within = np.zeros_like(within)
    shares = demeaned.norms[targets] / whole.norms[targets]
    shares *= of_y.scaling.scale[targets] / gram.scaling.scale[targets]
    varies = demeaned.norms[targets] > FLOAT64_TOLERANCE * demeaned.subtracted[targets]
    return np.where(varies, 1 - (1 - within) * shares**2, 1.0), np.where(varies, within, np.nan)


@np.errstate(all="ignore")
def fitted_fields(
    panel: Panel,
    roles: Roles,
    metadata: Metadata,
    columns: Columns,
    fit_intercept: bool,
) -> PanelFields:
    """Solve, and warn of any inaccuracy."""
    given, factors = panel.problem, panel.factors
    n, p = given.rows.x.shape[1], given.rows.y.shape[1]
    options, demeaning, absorbed = options_for(given.rows, 0.0, fit_intercept), None, 0
    if factors:
        demeaning, absorbed = Demeaning(given, factors), factors.connections.rank()
        problem, gram = demeaning.problem, demeaning.gram
        # Demeaned rows are rounded, and one of them says nothing of the size of its rounding.
        tolerance = max(options.rank_tolerance, FLOAT64_TOLERANCE)
        options = Options(options.alpha, False, "auto", tolerance, tolerance_was_given=True)
    else:
        problem, gram = given, recenter_and_rescale(given)

    first_stage, regressors = None, roles.features_of(roles.regressors)
    if roles.endogenous:
        solution, first_stage = _two_stage(problem, gram, options, roles, absorbed)
    else:
        solution = _least_squares(problem, gram, options)
    effects, r2_within, remedy = None, np.full(p, np.nan), _REMEDY
    if factors and demeaning:
        error = demeaning.error_of(solution, np.array([*regressors, *range(n, n + 1 + p)]))
        if not error.meets_tolerance:
            errors = filter(None, (error, solution.error_estimate))
            solution = solution._replace(error_estimate=ErrorEstimate.worst_of(errors))
            remedy = (
                _REMEDY if demeaning.has_converged and solution.condition > 1e4 else _EFFECTS_REMEDY
            )
        table = solution.table
        table[R2], r2_within = _r_squared(solution, given)
        coef = np.zeros((n, p))
        coef[regressors] = table[:LEVEL]
        labels, of_levels = list(map(columns.label, roles.absorbed)), demeaning.effects
        effects = Effects.of(factors, labels, panel.levels, of_levels[:, : n + 1 + p], coef)
    if solution.error_estimate:
        warn_of_inaccuracy(solution, remedy)
    facts = problem.backend.NAME, given.log_weight(), metadata
    slopes = LinearFields(solution, options, *facts, n_absorbed=absorbed)
    return PanelFields(slopes, metadata, roles, effects, r2_within, first_stage)
