"""Two-stage least squares, from the Gram matrix of the regressors and instruments together.

The first stage gives the Gram matrix of the projected regressors, and the second is an ordinary fit
on that. Both are repeated in double-double if their error bounds call for it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble, dot_rows, rounded
from fastreg._base.tolerances import PLAIN_UNIT, RSS_TOLERANCE, SUM_ERROR
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.direct.error_bounds import Iterate, relative
from fastreg._linalg.direct.finish import solution_of
from fastreg._linalg.gram import Gram, symmetric
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.precision import escalate
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import Solution
from fastreg._models.inference.inverse import Projection
from fastreg._models.moments.solve import without_rows
from fastreg._native import algebra
from fastreg._saving.state import State


class FeatureRoles(NamedTuple):
    """Where the columns of each role lie among all, in ascending order."""

    regressors: list[int]
    endogenous: list[int]
    instruments: list[int]

    @property
    def controls(self) -> list[int]:
        """The regressors that are their own instruments."""
        return sorted({*self.regressors} - {*self.endogenous})

    @property
    def exogenous(self) -> list[int]:
        """The controls and the instruments."""
        return sorted(self.controls + self.instruments)


class FirstStage(NamedTuple):
    """What a fit keeps of its instruments. `sargan` has the statistic of each target."""

    projection: Projection
    fvalues: Floats
    sargan: Floats
    n_restrictions: int

    def state(self) -> dict[str, Any]:
        """Return built-in types and arrays."""
        _, mixing, scaling = self.projection
        return {"mixing": mixing, **scaling._asdict(), **dict(list(self._asdict().items())[1:])}

    @classmethod
    def restore(cls, state: State, features: FeatureRoles, p: int) -> "FirstStage":
        """Undo `state`."""
        regressors, endogenous, instruments = features
        design = len(regressors) + len(instruments) + 1
        shift, scale = state.array("shift", design + p), state.array("scale", design + p)
        mixing = state.array("mixing", design, len(regressors) + 1)
        return cls(
            Projection(regressors, mixing, ShiftScale(shift, scale, state.number("weight_scale"))),
            state.array("fvalues", len(endogenous)),
            state.array("sargan", p),
            state.count("n_restrictions", len(instruments)),
        )


class Underidentified(Exception):
    """The projections of these regressors are dependent, though the regressors are not."""


class _Stages:
    """Both stages, in the precision of a Gram matrix."""

    def __init__(self, gram: Gram, features: FeatureRoles, options: Options) -> None:
        self._gram, self._features, self._options = gram, features, options
        self._columns = NormalEquations(gram, options.fit_intercept)
        self._endogenous = np.searchsorted(features.regressors, features.endogenous)
        self.first = self._fit(gram.with_targets(features.exogenous, features.endogenous))
        self.restricted = self._fit(gram.with_targets(features.controls, features.endogenous))
        self.structural = self._fit(gram.of_features(features.regressors))
        self.projected, self.mixing = self._project()
        self.second = self._fit(self.projected)
        self._explained = self.second.rss - self.first.rss[len(self._endogenous) :]
        self._take_structural_residuals()

    def _fit(self, gram: Gram) -> Iterate:
        equations = NormalEquations(gram, self._options.fit_intercept)
        targets = np.arange(gram.values.shape[0] - gram.features - 1)
        return without_rows(equations, 0.0, targets, self._options.rank_tolerance)

    def _project(self) -> tuple[Gram, Floats]:
        """Return the Gram matrix of the projected regressors, and their mixing of all columns."""
        gram, (regressors, endogenous, _) = self._gram, self._features
        n, own, exogenous = gram.features, self._endogenous, self._features.exogenous
        plain, fitted = gram.of_features(regressors), self.first.parameters[: len(own)]
        weights, shift = DoubleDouble.zeros(len(own), n + 1), plain.scaling.shift.copy()
        weights[:, [*exogenous, n]] = fitted
        if (
            not self._options.fit_intercept
        ):  # The fit is of unshifted columns, but the sums are not.
            at_shift = dot_rows(fitted[:, :-1], gram.scaling.shift[exogenous])
            shift[own], weights[:, n] = at_shift.high, at_shift.low

        sums = DoubleDouble.exactly(gram.values)[:, : n + 1]
        sums[: n + 1] = symmetric(sums[: n + 1])
        products = algebra.extended_products(sums, weights)
        lines = products[[*regressors, *range(n, sums.shape[0])]]
        lines[own] = algebra.extended_products(weights, products[: n + 1].T.copy())
        values, design = DoubleDouble.exactly(plain.values).copy(), len(regressors) + 1
        values[:, own] = lines
        values[own, :design] = lines[:design].T

        # The errors of both stages are relative to the terms of the first.
        columns, changed = self._columns, [*own, *range(design, len(shift))]
        sources = [*endogenous, *range(n + 1, sums.shape[0])]
        kept, sizes = [*regressors, *range(n, sums.shape[0])], np.abs(self.first.coefficients)
        errors = columns.error_norms[kept]
        errors[changed] = columns.error_norms[sources] + sizes @ columns.error_norms[exogenous]
        subtracted = columns.subtracted[kept]
        # Of a column's rounding errors, only the part in the instruments' span is projected.
        share = min(np.sqrt(len(exogenous) / gram.n_rows), 1.0)
        subtracted[own] = share * columns.uncentred[endogenous]
        subtracted[own] += sizes[: len(own)] @ columns.uncentred[exogenous]
        subtracted /= plain.scaling.scale * np.sqrt(columns.weight)

        mixing = np.eye(n + 1)[:, [*regressors, n]]
        mixing[:, own] = 0.0
        mixing[np.array([*exogenous, n])[:, None], own] = fitted.high.T
        scaling = plain.scaling._replace(shift=shift)
        projected = Gram(values, scaling, gram.n_rows, gram.unit, errors**2, subtracted)
        return projected.in_own_precision(), mixing

    def _take_structural_residuals(self) -> None:
        """Give the second stage the rss of the regressors themselves.

        It exceeds that of their least-squares fit by a square, so nothing more cancels.
        """
        second, least = self.second, self.structural
        equations, change = least.equations, (second.parameters - least.parameters)[:, :-1]
        products = algebra.extended_products(change, DoubleDouble.exactly(equations.xx))
        second.rss = least.rss + np.maximum(rounded(dot_rows(products, change)), 0.0)
        terms = equations.error_norms[least.columns] + second.size(equations.error_norms)
        # The fitted values' error has a part in the instruments' span, and a part outside it.
        outside = np.sqrt(np.abs(self.first.rss[: len(own := self._endogenous)]))
        ratios = relative(outside, second.equations.norms[own])[np.isin(own, second.factor.basis)]
        self._moved = (second.factor.inverse_norm**-0.5 + np.hypot.reduce(ratios)) * second.error
        distance = np.sqrt(second.rss - least.rss) + self._moved
        second.rss_error = least.rss_error + least.factor.sum_error * terms**2
        second.rss_error += 2 * distance * self._moved

    def measure_rss(self, problem: Problem) -> None:
        """Take the rss from a pass over the rows, for a fit so close that the sums cancel."""
        second, n = self.second, self._gram.features
        parameters = DoubleDouble.zeros(n + 1, len(second.rss))
        parameters[[*self._features.regressors, n]] = second.parameters.T
        targets = np.arange(len(second.rss))
        second.rss = problem.compensated_residual(self._columns.scaling, parameters, targets).high[
            :, -1
        ]
        second.rss_error = SUM_ERROR * second.rss + self._moved * (
            2 * np.sqrt(second.rss) + self._moved
        )

    def is_accurate(self) -> bool:
        """Return whether float64 has settled every rank, and meets the tolerance."""
        fits = self.first, self.restricted, self.structural, self.second
        is_full = not any(own.rank_is_unsure or len(own.factor.dependent) for own in fits)
        has_rss = (self.first.rss_error <= RSS_TOLERANCE * self.first.rss).all()
        return bool(is_full and has_rss and self.second.errors().meets_tolerance)

    def first_stage(self, absorbed: int) -> FirstStage:
        """Return the tests, where absorbed effects have taken some degrees of freedom."""
        count, rank = len(self._endogenous), len(self.first.factor.basis)
        n_rows, rss = self._gram.n_rows, self.first.rss[:count]
        rss = np.where(rss > self.first.rounding_level()[:count] ** 2, rss, 0.0)
        df_num = rank - len(self.restricted.factor.basis)
        df_resid = n_rows - rank - self._options.fit_intercept - absorbed
        fvalues = np.maximum(self.restricted.rss[:count] - rss, 0.0) / df_num / (rss / df_resid)
        is_explained = self.restricted.rss[:count] <= self.restricted.rounding_level()[:count] ** 2
        fvalues[is_explained | (df_resid < 1)] = np.nan
        sargan = n_rows * np.maximum(self._explained, 0.0) / self.second.rss
        sargan[self.second.rss <= self.second.rounding_level() ** 2] = np.nan
        projection = Projection(self._features.regressors, self.mixing, self._columns.scaling)
        return FirstStage(projection, fvalues, sargan, rank - len(self.second.factor.basis))


@np.errstate(all="ignore")
def solve_two_stage(
    problem: Problem, gram: Gram, features: FeatureRoles, options: Options, absorbed: int
) -> tuple[Solution, FirstStage]:
    """Fit all targets, from a float64 Gram matrix of the problem."""
    stages = escalate(
        "extended" if problem.is_worth_polishing else "auto",
        lambda: _Stages(gram, features, options),
        lambda: _Stages(problem.gram(gram.scaling, extended=True), features, options),
        _Stages.is_accurate,
    )
    second = stages.second
    if len(second.factor.basis) < len(stages.structural.factor.basis):
        raise Underidentified(*(features.regressors[at] for at in second.dependence.involved()))
    if second.errors().rss_error > RSS_TOLERANCE:
        stages.measure_rss(problem)
    first_stage = stages.first_stage(absorbed)
    second.rank_is_unsure |= stages.first.rank_is_unsure and second.equations.unit < PLAIN_UNIT
    return solution_of(second, None)._replace(kept=stages.projected), first_stage
