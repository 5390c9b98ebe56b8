"""The penalties and bounds of some fits, in scaled units.

There, a fit minimises ``rss / 2 + sum(l1 * |c| + l2 * c**2 / 2)``.
"""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import Options
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.gram import Gram

# Beside scaled columns this already leaves nothing of a coefficient, and sums cannot overflow.
_MAX_PENALTY = 2.0**900

# A smaller L1 penalty, relative to the terms of its gradient, may be lost in double-double sums.
_LEAST_RESOLVED_L1 = 1e-20

# The relative error of a float64 `l1`.
L1_ERROR = 4 * PLAIN_UNIT

_OPEN_ENDS = np.array([-np.inf, np.inf])[:, None, None]


class Penalties(NamedTuple):
    """Each has a row for each fit, and a column for each feature."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats

    def subset(self, which: Array | slice | int) -> "Penalties":
        """Return those of some fits."""
        return Penalties(*(values[which] for values in self))

    def nearest_to_zero(self) -> Floats:
        """Return the coefficients that an infinite penalty leaves."""
        nearest: Floats = np.clip(0.0, self.lower, self.upper)
        return nearest

    def is_free(self, values: Floats) -> Array:
        """Return which coefficients are neither 0 nor on a bound."""
        found: Array = (values != 0) & (self.lower < values) & (values < self.upper)
        return found

    def downhill(self, grad: Floats) -> Floats:
        """Return how steeply a gradient falls from `nearest_to_zero`, where the bounds allow."""
        rest = self.nearest_to_zero()
        upwards = np.where(rest < self.upper, -grad, -np.inf)
        return np.maximum(upwards, np.where(rest > self.lower, grad, -np.inf))


def is_below_resolution(l1: Floats, l2: Floats, sizes: Floats) -> Array:
    """Return which penalties would break a tie of dependent columns, if they could be resolved.

    An L2 penalty always does. `sizes` are those of the terms of the gradient.
    """
    found: Array = (l2 > 0) | ((l1 > 0) & (l1 < _LEAST_RESOLVED_L1 * sizes))
    return found


def _shares(stats: ColumnStats, options: Options) -> tuple[Floats, Floats]:
    """Return each feature's share of the L1 and of the L2 penalty."""
    ratio = options.l1_ratio or 0.0
    factors = np.ones(stats.n) if options.penalty_factor is None else options.penalty_factor
    return ratio * factors, (1 - ratio) * factors


def _product(alphas: Floats, per_feature: Floats, bits: Integers) -> Floats:
    """Return an outer product times powers of two. An infinite alpha times 0 is 0."""
    if not per_feature.any():
        return np.zeros((len(alphas), len(per_feature)))
    fractions, exponents = np.frexp(alphas)
    values = np.ldexp(fractions[:, None] * per_feature, (exponents[:, None] + bits).astype(np.intc))
    # A penalty that underflows must still count as one.
    is_penalty = (fractions[:, None] > 0) & (per_feature > 0)
    return np.where(is_penalty, values.clip(np.finfo(np.float64).tiny, _MAX_PENALTY), 0.0)


def penalties_of(
    stats: ColumnStats,
    options: Options,
    alphas: Floats,
    targets: Integers,
    columns: Integers | slice = np.s_[:],
) -> Penalties:
    """Return those of the fits of some targets, each at one of the alphas."""
    n, scaling = stats.n, stats.scaling
    units, unit_bits = np.frexp(stats.penalised_units(options.standardize)[columns])
    y_bits = exponents_of(scaling.scale[n + 1 + targets])[:, None]
    weight = scaling.weight_scale if options.l1_ratio is None else stats.weight
    of_l1, of_l2 = (shares[columns] for shares in _shares(stats, options))
    l1 = _product(alphas, of_l1 * units * weight, unit_bits + y_bits)
    l2 = _product(alphas, of_l2 * units**2 * weight, 2 * unit_bits)
    bounds = np.empty((2, *l1.shape))
    bounds[:] = _OPEN_ENDS if options.bounds is None else options.bounds[:, None, columns]
    if options.bounds is not None and not scaling.is_unscaled:
        bounds = np.ldexp(bounds, y_bits - exponents_of(scaling.scale[:n][columns]))
    return Penalties(l1, l2, *bounds)


def alphas_for(stats: ColumnStats, options: Options, l1: Floats, targets: Integers) -> Floats:
    """Return the lasso's alpha at which each feature has some `l1`, or 0 if it has no penalty."""
    units, unit_bits = np.frexp(stats.penalised_units(options.standardize))
    bits = unit_bits + exponents_of(stats.scaling.scale[stats.n + 1 + targets])[:, None]
    shares = _shares(stats, options)[0] * units * stats.weight
    return np.where(shares > 0, np.ldexp(l1 / shares, -bits), 0.0)


def exact_l1(
    gram: Gram, stats: ColumnStats, options: Options, alpha: float, target: int
) -> DoubleDouble:
    """Return the `l1` of one fit in double-double, from a Gram matrix in that precision.

    Nearly equal columns magnify the rounding errors of their penalties.
    """
    n, weight, totals = stats.n, gram.weight, gram.totals()[: stats.n]
    units = DoubleDouble.exactly(stats.penalised_units(options.standardize))
    if options.standardize:
        variances = (gram.squares()[:n] - totals * totals / weight) / weight
        roots = (units + variances / units) * 0.5  # A step of Newton's method.
        units[~stats.is_constant()] = roots[~stats.is_constant()]
    fraction, exponent = np.frexp(alpha)
    l1: DoubleDouble = units * weight * fraction * (options.l1_ratio or 0.0)
    l1 = l1 if options.penalty_factor is None else l1 * options.penalty_factor
    l1 = l1.ldexp(exponent + exponents_of(stats.scaling.scale[n + 1 + target]))
    plain = penalties_of(stats, options, np.array([alpha]), np.array([target])).l1[0]
    is_out_of_range = ~(l1.high < _MAX_PENALTY) | (l1.high == 0)
    l1[is_out_of_range] = plain[is_out_of_range]
    return l1
