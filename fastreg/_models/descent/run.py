"""A whole descent: choosing its parts, and deciding when to stop."""

from collections.abc import Callable, Iterator

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.limits import max_bytes
from fastreg._data.options import Options
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.column_stats import ColumnStats, sum_columns
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.descent import points
from fastreg._models.descent.conjugate_gradient import ConjugateGradient, SvrgConjugateGradient
from fastreg._models.descent.epochs import Epochs
from fastreg._models.descent.fixed_rate import FixedRate
from fastreg._models.descent.objective import GramObjective, Objective, RowObjective
from fastreg._models.descent.options import DescentOptions
from fastreg._models.descent.preconditioner import Preconditioner, preconditioner_for
from fastreg._models.descent.probe import Probe, project_on_row_space
from fastreg._models.descent.result import DescentFields
from fastreg._models.descent.stopping import GramStoppingRule, ProbeStoppingRule, StoppingRule

# The moments cost about one pass of a gradient for each this many features.
_FEATURES_PER_PASS = 64

# A run that may stop early is expected to take this many steps.
_EXPECTED_STEPS = 32

# Up to this many features the moments are worth their exact test of convergence in any case.
_ALWAYS_MOMENTS = 256


def _moments_are_cheaper(problem: Problem, settings: DescentOptions) -> bool:
    (m, n), p = problem.rows.x.shape, problem.rows.y.shape[1]
    steps = min(settings.max_iter, _EXPECTED_STEPS) if settings.tol else settings.max_iter
    is_cheaper = n <= _ALWAYS_MOMENTS or n <= min(m, _FEATURES_PER_PASS * steps * p)
    is_cheaper |= problem.is_chunked
    return bool(is_cheaper and 16 * problem.rows.width * (n + 2) <= max_bytes())


def _set_up(
    problem: Problem, options: Options, settings: DescentOptions, starts_at_zero: bool
) -> tuple[Objective, Preconditioner, StoppingRule]:
    objective: Objective
    if _moments_are_cheaper(problem, settings):
        solver = AdaptiveSolver(problem, options)
        objective = GramObjective(problem, solver, options)
        stopping_rule = GramStoppingRule(objective, solver, options.alpha)
        return objective, preconditioner_for(objective), stopping_rule
    stats = ColumnStats(sum_columns(problem), options.fit_intercept)
    objective = RowObjective(problem, stats, options)
    preconditioner = preconditioner_for(objective)
    if settings.rate is not None and not starts_at_zero:
        preconditioner.in_row_space[:] = False  # Textbook steps take their start as it is.
    probe = Probe(objective, preconditioner, options.rank_tolerance)
    return objective, preconditioner, ProbeStoppingRule(objective, probe)


def _method(
    objective: Objective, factors: Floats, settings: DescentOptions, rng: np.random.Generator
) -> FixedRate | ConjugateGradient:
    epochs = Epochs(objective.problem, settings.batch_size, rng) if settings.batch_size else None
    if settings.rate is not None:
        return FixedRate(objective, settings.rate, epochs)
    if epochs:
        return SvrgConjugateGradient(objective, factors, epochs, rng)
    return ConjugateGradient(objective, factors)


def _padded(
    steps: Iterator[tuple[Floats, Floats]], objective: Objective, point: Floats, forever: bool
) -> Iterator[tuple[Floats, Floats]]:
    """Go on with steps of length 0 after a method has arrived: at least one in all, or forever."""
    last = None
    for last in steps:
        yield last
    if last is None:
        yield (last := objective.evaluate(point))
    while forever:
        yield last


def minimise(
    problem: Problem,
    metadata: Metadata,
    options: Options,
    settings: DescentOptions,
    start: LinearPredictor | None,
    observe: Callable[[int, float], bool] | None,
) -> tuple[DescentFields, bool]:
    """Minimise from a model or a fresh start. Also return whether `observe` has ended the run."""
    rng = np.random.default_rng(settings.seed)
    starts_at_zero = start is None and not settings.starts_at_random
    objective, preconditioner, stopping_rule = _set_up(problem, options, settings, starts_at_zero)
    if start is None:
        point = points.fresh_point(objective, rng if settings.starts_at_random else None)
    else:
        point = points.point_of(objective, start)
    if settings.rate is None:
        if start is None:
            point[preconditioner.in_row_space] = 0.0
        project_on_row_space(objective, preconditioner, point)
    method = _method(objective, preconditioner.factors, settings, rng)

    # In two factors, so that a loss within range never passes through infinity.
    units = np.ldexp(1.0, -exponents_of(objective.scaling.scale[objective.n + 1 :]))
    losses: list[float] = []
    converged = was_stopped = False
    for values, grad in _padded(method.steps(point), objective, point, forever=not settings.tol):
        losses.append(max(float((values * units).dot(units)), 0.0))
        was_stopped = observe is not None and observe(len(losses), losses[-1])
        converged = settings.tol > 0 and stopping_rule.is_near(point, grad, settings.tol)
        if converged or was_stopped or len(losses) == settings.max_iter:
            break
    converged = converged or stopping_rule.is_near(point, grad, settings.accepted)
    predictor, intercept = points.predictor_of(objective, point)
    course = np.array(losses), converged, method.rate, settings.rate is None, settings.step_name
    return DescentFields(predictor, intercept, *course, metadata), was_stopped
