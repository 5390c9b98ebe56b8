"""A whole descent: choosing its parts, and deciding when to stop."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastreg._arrays import Floats
from fastreg._inputs.descent_options import DescentOptions
from fastreg._inputs.options import Options
from fastreg._limits import max_bytes
from fastreg._solvers.descent import points
from fastreg._solvers.descent.automatic import Automatic, AutomaticMinibatch
from fastreg._solvers.descent.columns import measure_columns
from fastreg._solvers.descent.epochs import Epochs
from fastreg._solvers.descent.fixed_rate import FixedRate
from fastreg._solvers.descent.nearness import Judge, MomentJudge, ProbeJudge
from fastreg._solvers.descent.objective import MomentObjective, Objective, RowObjective
from fastreg._solvers.descent.preconditioner import Preconditioner, preconditioner_for
from fastreg._solvers.descent.probe import Probe, project_on_rows
from fastreg._solvers.ladder import Ladder
from fastreg._solvers.settling import settled
from fastreg._solvers.solution import Plane
from fastreg._solvers.sums import Data, exponents_of, plain_sums

# The moments cost about one pass of a gradient for each this many features.
_FEATURES_PER_PASS = 64

# A run that may stop early is expected to take this many steps.
_EXPECTED_STEPS = 32

# Up to this many features the moments are worth their exact test of convergence in any case.
_ALWAYS_MOMENTS = 256


class Descent(NamedTuple):
    """Where a descent ended. `was_stopped` says that the observer asked for it."""

    plane: Plane
    intercept: Floats
    losses: Floats
    converged: bool
    rate: float
    was_stopped: bool


def _moments_are_cheaper(data: Data, settings: DescentOptions) -> bool:
    (m, n), p = data.rows.x.shape, data.rows.y.shape[1]
    steps = min(settings.max_iter, _EXPECTED_STEPS) if settings.aim else settings.max_iter
    is_cheaper = n <= _ALWAYS_MOMENTS or n <= min(m, _FEATURES_PER_PASS * steps * p)
    return bool(is_cheaper and 16 * data.rows.width * (n + 2) <= max_bytes())


def _set_up(
    data: Data, options: Options, settings: DescentOptions, starts_at_zero: bool
) -> tuple[Objective, Preconditioner, Judge]:
    objective: Objective
    if _moments_are_cheaper(data, settings):
        ladder = Ladder(data, settled(data, plain_sums(data)), options)
        objective = MomentObjective(data, ladder, options)
        judge = MomentJudge(objective, ladder, options.alpha)
        return objective, preconditioner_for(objective), judge
    objective = RowObjective(data, measure_columns(data, options.fit_intercept), options)
    preconditioner = preconditioner_for(objective)
    if settings.rate is not None and not starts_at_zero:
        preconditioner.keeps_to_rows[:] = False  # Textbook steps take their start as it is.
    probe = Probe(objective, preconditioner, options.rank_tolerance)
    return objective, preconditioner, ProbeJudge(objective, probe)


def _method(
    objective: Objective, factors: Floats, settings: DescentOptions, rng: np.random.Generator
) -> FixedRate | Automatic:
    epochs = Epochs(objective.data, settings.batch_size, rng) if settings.batch_size else None
    if settings.rate is not None:
        return FixedRate(objective, settings.rate, epochs)
    if epochs:
        return AutomaticMinibatch(objective, factors, epochs, rng)
    return Automatic(objective, factors)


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
    data: Data,
    options: Options,
    settings: DescentOptions,
    start: Plane | None,
    observe: Callable[[int, float], bool] | None,
) -> Descent:
    """Minimise from a plane, or from a fresh start. `observe` sees each loss and can stop it."""
    rng = np.random.default_rng(settings.seed)
    starts_at_zero = start is None and not settings.starts_at_random
    objective, preconditioner, judge = _set_up(data, options, settings, starts_at_zero)
    if start is None:
        point = points.fresh_point(objective, rng if settings.starts_at_random else None)
    else:
        point = points.point_of(objective, start)
    if settings.rate is None:
        if start is None:
            point[preconditioner.keeps_to_rows] = 0.0
        project_on_rows(objective, preconditioner, point)
    method = _method(objective, preconditioner.factors, settings, rng)

    # In two factors, so that a loss within range never passes through infinity.
    units = np.ldexp(1.0, -exponents_of(objective.columns.frame.scale[objective.n + 1 :]))
    losses: list[float] = []
    converged = was_stopped = False
    for values, slope in _padded(method.steps(point), objective, point, forever=not settings.aim):
        losses.append(max(float((values * units).dot(units)), 0.0))
        was_stopped = observe is not None and observe(len(losses), losses[-1])
        converged = settings.aim > 0 and judge.is_near(point, slope, settings.aim)
        if converged or was_stopped or len(losses) == settings.max_iter:
            break
    converged = converged or judge.is_near(point, slope, settings.accepted)
    plane, intercept = points.plane_of(objective, point)
    return Descent(plane, intercept, np.array(losses), converged, method.rate, was_stopped)
