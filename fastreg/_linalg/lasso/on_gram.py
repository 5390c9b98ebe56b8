"""Penalised and bounded fits from a Gram matrix, in the steps of docs/accuracy.md.

Each step minimises over a change to the coefficients, given the gradient where they are. The first
starts from 0. Refinement takes a gradient in double-double, so that only the change is rounded.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu import active_set
from fastreg._backends.cpu import active_set_layout as layout
from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import Numbers, dot_rows, rounded
from fastreg._base.tolerances import (
    EXTENDED_UNIT,
    MAX_CONTRACTION,
    PLAIN_RESOLUTION,
    PLAIN_UNIT,
    ROUNDINGS,
    SUM_ERROR,
)
from fastreg._data.options import Options
from fastreg._linalg.direct.refinement import centred_gradient
from fastreg._linalg.gram import Gram
from fastreg._linalg.lasso.dual import DualSolver
from fastreg._linalg.lasso.extended import ExtendedActiveSet
from fastreg._linalg.lasso.fits import FittedRun, Goal, LassoIterate
from fastreg._linalg.lasso.penalties import L1_ERROR, exact_l1, is_below_resolution, penalties_of
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._linalg.target_batches import batches_of
from fastreg._native import algebra

_MAX_STEPS = 8

_EXTENDED_SUM_ERROR = ROUNDINGS * EXTENDED_UNIT

# A tie that holds this well, relative to y, is one of truly dependent columns.
_EXACT_TIE = 1e-25

# A double-double Gram matrix of n columns costs as much as the residuals of n fits over this.
_COLUMNS_PER_FIT = 4


class Gradient(NamedTuple):
    """Half the gradient of the rss of some fits, and that rss.

    The sums are off by `noise` times the norm of their column, and the residuals in them by a norm
    of `residual_noise`, which dependent columns magnify less.
    """

    values: Numbers
    noise: Floats
    residual_noise: Floats
    rss: Floats
    rss_error: Floats


class GramSolver:
    """Fits the columns of a Gram matrix. With a `problem` it can read their rows again."""

    @np.errstate(all="ignore")
    def __init__(self, gram: Gram, options: Options, problem: Problem | None = None) -> None:
        self.gram, self._options, self._problem = gram.in_own_precision(), options, problem
        self.stats = stats = NormalEquations(self.gram, options.fit_intercept)
        # The norms that the errors of the products are relative to, once they are in float64.
        self._norms = np.maximum(stats.norms, np.sqrt(stats.unit / PLAIN_UNIT) * stats.error_norms)
        xx = np.ascontiguousarray(rounded(stats.xx))
        self._shared = layout.SharedGram(xx, self._norms[: stats.n], SUM_ERROR, PLAIN_RESOLUTION)

    @cached_property
    def _extended(self) -> tuple[Gram, NormalEquations]:
        if self.gram.unit < PLAIN_UNIT:
            return self.gram, self.stats
        assert self._problem
        gram = self._problem.gram(self.gram.scaling, extended=True)
        return gram, NormalEquations(gram, self._options.fit_intercept)

    def runs(
        self, alphas: Floats, goal: Goal, targets: Integers | None = None
    ) -> Iterator[FittedRun]:
        """Fit some targets, or all, at their rows of descending alphas. Places count along rows."""
        (p, count), n = alphas.shape, self.stats.n
        targets = np.arange(p) if targets is None else targets
        for batch in batches_of(targets, count * n * layout.TERM_ROWS):
            fits = self.solve(alphas[batch].ravel(), np.repeat(batch, count), goal)
            places = np.add.outer(batch * count, np.arange(count)).ravel()
            yield FittedRun(places, np.arange(n), fits, fits.grad)

    def solve(
        self, alphas: Floats, targets: Integers, goal: Goal, start: Floats | None = None
    ) -> LassoIterate:
        """Fit each target at its alpha. A fit starts from the one before if that has its target."""
        stats, precision = self.stats, self._options.precision
        penalties = penalties_of(stats, self._options, alphas, targets)
        fits, every = LassoIterate(stats, alphas, targets, penalties), np.arange(len(alphas))
        fits.parameters[:, -1], norms = stats.offsets[fits.columns], self._norms[fits.columns]
        squares = stats.norms[fits.columns] ** 2
        noise = SUM_ERROR * norms
        at_zero = Gradient(-rounded(stats.xy)[targets], noise, 0 * noise, squares, noise * norms)
        x = penalties.nearest_to_zero()
        if start is not None:
            x[0] = start
        self._double_step(fits, every, at_zero, x, np.append(False, np.diff(targets) == 0))

        if not (self._problem or stats.unit < PLAIN_UNIT):
            return fits
        is_open = ~fits.meets(goal) | (precision == "extended")
        if goal.needs_coefficients:  # What may be a zero has to be decided.
            is_open |= fits.nearest_breakpoints()[1].any(axis=1)
        if goal.needs_rss and self._problem and self._options.l1_ratio is None:
            is_open |= self._problem.is_worth_polishing
        if precision != "double" and is_open.any():
            self._escalate(fits, is_open, goal)
        return fits

    def _escalate(self, fits: LassoIterate, is_open: Array, goal: Goal) -> None:
        is_easy = (fits.contraction < MAX_CONTRACTION) & (fits.outcomes <= layout.TIED)
        is_easy &= is_open & (self._options.precision != "extended")
        self._refine(fits, np.flatnonzero(is_easy), goal, self._double_step)
        hard = np.flatnonzero(np.where(is_easy, ~fits.meets(goal), is_open))
        if (
            len(hard)
            and self._problem
            and DualSolver.suits(self.stats, self._options, fits.penalties.subset(hard))
        ):
            start = np.zeros(self.stats.n)
            hard = DualSolver(self._problem, self.stats).solve(fits, hard, goal, start)
        fits.is_extended = len(hard) > 0
        self._refine(fits, hard, goal, self._extended_step)
        fits.snap_to_breakpoints(goal)

    def _refine(
        self,
        fits: LassoIterate,
        which: Integers,
        goal: Goal,
        step: Callable[[LassoIterate, Integers, Gradient], Floats],
    ) -> None:
        """Take steps for some fits, until each is done or stops improving."""
        last_norms = np.full(len(which), np.inf)
        for _ in range(_MAX_STEPS):
            if len(which) == 0:
                return
            fits.is_refined[which], was_free = True, fits.is_free()[which]
            norms = step(fits, which, self._exact_gradient(fits, which))
            is_stalled = ~(norms < last_norms / 2) & (fits.is_free()[which] == was_free).all(axis=1)
            fits.error[which] = np.maximum(fits.error[which], 2 * norms * is_stalled)
            goes_on = ~is_stalled & ~fits.meets(goal)[which] & (fits.outcomes[which] <= layout.TIED)
            which, last_norms = which[goes_on], norms[goes_on]

    def _offsets(self, fits: LassoIterate) -> Numbers:
        """Return the features' means less the shift, as precise as the steps need them."""
        return (self._extended[1] if fits.is_extended else self.stats).offsets[: self.stats.n]

    def _exact_gradient(self, fits: LassoIterate, which: Integers) -> Gradient:
        """Take it from the rows or from their double-double Gram matrix, and mend the constants."""
        n, parameters, targets = self.stats.n, fits.parameters[which], fits.targets[which]
        are_few = _COLUMNS_PER_FIT * len(which) <= n or len(which) == len(set(targets.tolist()))
        if self._problem and are_few:
            stats, norms = self.stats, fits.term_size(self._norms)[which]
            grad, rss, mean = centred_gradient(
                self._problem, stats, parameters, targets, self._offsets(fits)
            )
            fits.parameters[which, n] = parameters[:, n] + mean
            grad[:, stats.norms[:n] == 0] = 0.0
            root, noise = np.sqrt(rss + stats.weight * mean.high**2), _EXTENDED_SUM_ERROR * norms
            return Gradient(grad, _EXTENDED_SUM_ERROR * root, noise, rss, noise * root)
        stats, coefficients, columns = self._extended[1], parameters[:, :n], fits.columns[which]
        constants = stats.offsets[columns] - dot_rows(coefficients, stats.offsets[:n])
        fits.parameters[which, n] = constants
        grad = algebra.extended_products(coefficients, stats.xx) - stats.xy[targets]
        rss = (stats.squares[columns] + dot_rows(coefficients, grad - stats.xy[targets])).high
        noise = _EXTENDED_SUM_ERROR * (norms := fits.term_size(stats.error_norms)[which])
        return Gradient(grad, noise, 0 * noise, np.maximum(rss, 0.0), noise * norms)

    def _double_step(
        self,
        fits: LassoIterate,
        which: Integers,
        gradient: Gradient,
        x: Floats | None = None,
        is_warm: Array | None = None,
    ) -> Floats:
        """Run the kernel on the changes to some fits, from changes of `x` or else of 0."""
        n, (l1, l2, lower, upper) = self.stats.n, fits.penalties.subset(which)
        old, is_first = fits.parameters[which, :n], x is not None
        smooth = gradient.values if is_first else gradient.values + old * l2
        terms = np.empty((len(which), layout.TERM_ROWS, n))
        terms[:, layout.LEFT], terms[:, layout.RIGHT] = rounded(smooth - l1), rounded(smooth + l1)
        terms[:, layout.RIDGE] = l2
        terms[:, layout.NOISE] = gradient.noise[:, None] * self._norms[:n] + L1_ERROR * l1
        breakpoints: dict[int, Numbers] = {
            layout.KINK: 0.0,
            layout.LOWER: lower,
            layout.UPPER: upper,
        }
        for row, values in breakpoints.items():
            terms[:, row] = values - old.high - old.low
        x = np.zeros(l1.shape) if x is None else x
        is_warm = np.zeros(len(x), bool) if is_warm is None else is_warm
        products, reports = active_set.minimise(self._shared, terms, x, is_warm)

        new = x if is_first else old + x
        for row, values in () if is_first else breakpoints.items():
            is_there = x == terms[:, row]
            new[is_there] = np.broadcast_to(values, x.shape)[is_there]
        fits.parameters[which, :n], outcomes = new, reports[:, layout.OUTCOME]
        norms = self._record_steps(
            fits, which, gradient, x, products, reports[:, layout.INVERSE_NORM]
        )
        if not is_first:  # Then a tie may prove exact, and leave a choice among minimisers.
            sizes = fits.term_size(self._norms)[which]
            is_exact = SUM_ERROR * norms + reports[:, layout.TIE_GAP] <= _EXACT_TIE * sizes
            is_unresolvable = is_below_resolution(l1, l2, np.outer(sizes, self._norms[:n])).any(
                axis=1
            )
            outcomes[(outcomes == layout.TIED) & is_exact & ~is_unresolvable] = layout.OPTIMAL

        # A column without a penalty must stand clear of the rounding errors of its cells.
        is_plain = (l1 == 0) & (l2 == 0) & fits.is_free()[which]
        ratios = np.where(is_plain, self.stats.uncentred[:n] / self.stats.norms[:n], 0.0)
        cell_noise = 2 * self._options.rank_tolerance * row_norms(ratios)
        outcomes[cell_noise**2 * reports[:, layout.INVERSE_NORM] >= 1] = layout.UNRESOLVED
        fits.outcomes[which] = outcomes
        return norms

    def _extended_step(self, fits: LassoIterate, which: Integers, gradient: Gradient) -> Floats:
        """As `_double_step`, one fit at a time."""
        (gram, equations), n, options = self._extended, self.stats.n, self._options
        old, grad = fits.parameters[which, :n], gradient.values.copy()
        inverse_norms = np.empty(len(which))
        sizes = fits.term_size(self._norms)[:, None] * self._norms[:n]
        is_unresolvable = is_below_resolution(*fits.penalties[:2], sizes)
        for row, at in enumerate(which.tolist()):
            method = ExtendedActiveSet(
                equations,
                fits.penalties.subset(at),
                exact_l1(gram, equations, options, fits.alphas[at], fits.targets[at]),
                old[row],
                grad[row],
                size=gradient.noise[row] / _EXTENDED_SUM_ERROR,
                rss=gradient.rss[row],
                tolerance=options.rank_tolerance,
            )
            fits.outcomes[at] = method.minimise(is_unresolvable[at])
            fits.parameters[at, :n], grad[row] = method.x, method.grad
            inverse_norms[row] = method.inverse_norm
        changes = fits.parameters[which, :n] - old, grad - gradient.values
        return self._record_steps(
            fits, which, gradient, *changes, inverse_norms, _EXTENDED_SUM_ERROR
        )

    def _record_steps(
        self,
        fits: LassoIterate,
        which: Integers,
        gradient: Gradient,
        steps: Numbers,
        products: Numbers,
        inverse_norms: Floats,
        sum_error: float = SUM_ERROR,
    ) -> Floats:
        """Update all else of some fits whose coefficients have taken steps. Return their norms."""
        n, is_free, scales = self.stats.n, fits.is_free()[which], fits.scales[which]
        rise = dot_rows(steps, self._offsets(fits))
        fits.parameters[which, n] = fits.parameters[which, n] - rise
        steps, before = rounded(steps), rounded(gradient.values)
        fits.grad[which] = grad = before + rounded(products)

        def of_free(values: Floats) -> Floats:
            return np.where(is_free, values / scales, 0.0)

        amplification = of_free(self._norms[:n]).max(axis=1, initial=1.0)
        norms = row_norms(
            steps * np.where(is_free, np.maximum(self._norms[:n], scales), self._norms[:n])
        )
        l1_noise = L1_ERROR * sum_error / SUM_ERROR * row_norms(of_free(fits.penalties.l1[which]))
        noise = amplification * (sum_error * norms + gradient.noise) + l1_noise
        noise += gradient.residual_noise / np.sqrt(inverse_norms)
        fits.error[which] = error = inverse_norms * noise
        fits.contraction[which] = sum_error * inverse_norms * amplification**2

        fits.rss[which] = np.maximum(gradient.rss + dot_rows(steps, before + grad), 0.0)
        rounding = SUM_ERROR * (gradient.rss + row_norms(steps * self._norms[:n]) ** 2)
        of_error = 2 * row_norms(of_free(grad)) * error + error * noise
        fits.rss_error[which] = gradient.rss_error + rounding + of_error
        return norms
