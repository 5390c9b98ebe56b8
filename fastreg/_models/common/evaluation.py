"""Predictions and errors of given coefficients, for any linear model."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.recipes import Pairs
from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import rounded
from fastreg._data.bad_cells import check_cells
from fastreg._data.matrix import Cells
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale, exponents_of
from fastreg._features.feature_map import Features
from fastreg._linalg.gram import Gram, add_grams
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.missing_rows import check_all_but_nan

# The bits to take from X and from y, in turn, until their products are within range.
_OVERFLOW_BITS = (0, 0), (0, 520), (520, 520), (520, 1040), (520, 1560)

# From this many features, copying a model costs more than finding the columns that rows use.
_WIDE = 1 << 15


def without_projection(
    features: Features | None, predictor: LinearPredictor
) -> tuple[Features | None, LinearPredictor]:
    """Move a map's last matrix product into the coefficients, where it is taken only once."""
    if not (features and isinstance(recipe := features.recipe, Pairs)) or recipe.projection is None:
        return features, predictor
    # einsum and C order, because other layouts, such as a loaded model's, would give other bits.
    projection, coef = map(np.ascontiguousarray, (recipe.projection, predictor.coef))
    level = predictor.level - (predictor.origin[:, None] * coef).sum(axis=0)
    unprojected = features._replace(recipe=recipe._replace(projection=None))
    return unprojected, LinearPredictor.of(np.einsum("ck,kp->cp", projection, coef), level)


def scaling_and_parameters(predictor: LinearPredictor) -> tuple[ShiftScale, Floats]:
    """Return a model as the passes take it."""
    shift = np.append(predictor.origin, 0.0)
    return ShiftScale(shift, np.ones(len(shift))), np.vstack([predictor.coef, predictor.level])


def _for_stored_columns(rows: Rows, predictor: LinearPredictor) -> tuple[Rows, LinearPredictor]:
    """Leave out the columns that a few sparse rows lack, which saves copies of a wide model."""
    x = rows.x
    if x.shape[1] < _WIDE or len(x) * x.entries_per_row > x.shape[1] / 8:
        return rows, predictor
    kept, x = x.without_empty_columns()
    if kept is None:
        return rows, predictor
    coef, origin, level, remainder = predictor
    is_shifted = origin != 0
    is_shifted[kept] = False
    rest = np.flatnonzero(is_shifted)
    # C order, because a loaded model's layout must not change the bits.
    level = level - np.einsum("j,jk->k", origin[rest], np.ascontiguousarray(coef[rest]))
    return rows._replace(x=x), LinearPredictor(coef[kept], origin[kept], level, remainder)


def predictions(
    problem: Problem, predictor: LinearPredictor, is_vector: bool, allows_nan: bool = False
) -> Array:
    """Return (m,) or (m, p) predictions where X lies, in its array type, and in float32 if X is."""
    rows, backend, threads = problem
    predictor.check_features(rows)
    stored, predictor = _for_stored_columns(rows, predictor)
    scaling, parameters = scaling_and_parameters(predictor)

    def fill(out: Cells) -> None:
        matrix = out[:, None] if is_vector else out
        if len(out) == 0 or backend.predict(stored, scaling, parameters, matrix, threads):
            return
        if allows_nan:
            check_all_but_nan(problem)
        else:
            check_cells(rows)

    trailing = () if is_vector else (len(predictor.level),)
    return rows.x.raw.new_output((len(rows.x), *trailing), rows.prediction_dtype, fill)


def _means_despite_overflow(
    problem: Problem, scaling: ShiftScale, parameters: Floats, gradient: bool
) -> Floats:
    """Take each product in the first units that hold it. A sum that overflows loses its sign."""
    design, p = parameters.shape
    means, is_lost = np.empty((p, design + 1)), np.ones((p, design + 1), bool)
    for x_bits, y_bits in _OVERFLOW_BITS:
        bits = np.repeat([x_bits, 0, y_bits], [design - 1, 1, p])
        shift, scale = np.ldexp(scaling[:2], -bits)
        own = np.ldexp(parameters, bits[:design, None] - y_bits)
        products, weight = problem.residual(
            scaling._replace(shift=shift, scale=scale), own, gradient
        )
        np.ldexp(products / weight, bits[: design + 1] + y_bits, out=means, where=is_lost)
        is_lost &= ~np.isfinite(products)
        if not (is_lost if gradient else is_lost[:, -1]).any():
            break
    return means


@np.errstate(all="ignore")
def _mean_residual_products(problem: Problem, predictor: LinearPredictor, gradient: bool) -> Floats:
    """Return the products of a residual pass, over the total weight."""
    rows = problem.rows
    predictor.check_targets(rows)
    scaling = ShiftScale(
        np.concatenate([predictor.origin, [0.0], predictor.level]), np.ones(rows.width)
    )
    parameters = np.concatenate([predictor.coef, predictor.remainder[None]])
    products, weight = problem.residual(scaling, parameters, gradient)
    is_finite = np.isfinite(products if gradient else products[:, -1]).all()
    if is_finite and 2.0**-100 < weight < 2.0**100:
        return products / weight
    check_cells(rows)
    # The cells are sound, so try weights that add up to at most 1.
    peak = 1.0 if rows.weights is None else rows.weight_vector().max()
    bits = int(np.frexp(peak)[1]) + len(rows.x).bit_length()
    scaling = scaling._replace(weight_scale=2.0 ** -max(min(bits, 1070), -1020))
    return _means_despite_overflow(problem, scaling, parameters, gradient)


def mean_squared_errors(problem: Problem, predictor: LinearPredictor) -> Floats:
    """Return the loss of each target."""
    return _mean_residual_products(problem, predictor, gradient=False)[:, -1]


def mean_squared_error(problem: Problem, predictor: LinearPredictor) -> float:
    """Return the loss."""
    return float(sum(mean_squared_errors(problem, predictor).tolist()))


def loss_gradient(problem: Problem, predictor: LinearPredictor) -> Floats:
    """Return the (n + 1, p) gradient of the loss."""
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(
            -2 * _mean_residual_products(problem, predictor, gradient=True)[:, :-1].T
        )


class WeightedMean(NamedTuple):
    """Means over some rows, and their weight as a fraction, which cannot overflow."""

    values: Floats
    weight: Fraction

    @classmethod
    def of(cls, values: Any, rows: Rows) -> "WeightedMean":
        """Join means with the weight of their rows."""
        peak = (weights := rows.weight_vector()).max()
        return cls(values, Fraction(peak) * Fraction((weights / peak).sum()))

    def merged(self, other: "WeightedMean") -> "WeightedMean":
        """Return the means over the rows of both."""
        total = self.weight + other.weight
        a, b = (own.values * float(own.weight / total) for own in (self, other))
        return WeightedMean(a + b, total)


def weighted_loss(problem: Problem, predictor: LinearPredictor) -> WeightedMean:
    """Return the loss of a chunk."""
    return WeightedMean.of(mean_squared_error(problem, predictor), problem.rows)


class ScoreSums(NamedTuple):
    """The Gram matrix of y alone, and each target's rss in the scaling of that. These add."""

    of_y: Gram
    rss: Floats

    def _rss_in(self, scaling: ShiftScale) -> Floats:
        own = self.of_y.scaling
        bits = 2 * (exponents_of(scaling.scale[1:]) - exponents_of(own.scale[1:]))
        bits += exponents_of(scaling.weight_scale) - exponents_of(own.weight_scale)
        return np.ldexp(self.rss, bits)

    def merged(self, other: "ScoreSums") -> "ScoreSums":
        """Return those of the rows of both."""
        of_y = add_grams(self.of_y.widened(), other.of_y.widened())
        return ScoreSums(of_y, self._rss_in(of_y.scaling) + other._rss_in(of_y.scaling))

    @np.errstate(all="ignore")
    def mean_squares(self) -> Floats:
        """Return the loss of each target."""
        scale = self.of_y.scaling.scale[1:]
        return self.rss / float(rounded(self.of_y.weight)) / scale / scale

    @np.errstate(all="ignore")
    def scores(self) -> Floats:
        """Return the centred R² of each target."""
        from fastreg._linalg.direct.finish import r_squared
        from fastreg._linalg.normal_equations import NormalEquations

        spread = NormalEquations(self.of_y.in_own_precision(), fit_intercept=True)
        is_perfect = np.sqrt(self.rss) <= 2.0**-50 * spread.uncentred[1:]
        return r_squared(self.rss, spread.centred_squares[1:], is_perfect)


@np.errstate(all="ignore")
def score_sums(problem: Problem, predictor: LinearPredictor) -> ScoreSums:
    """Return what R² is made of."""
    rows = problem.rows
    predictor.check_targets(rows)
    of_y = recenter_and_rescale(problem.with_rows(rows.without_x()))
    # Residuals are taken in the units that kept the squares of y in range.
    y_scale = of_y.scaling.scale[1:]
    scaling = ShiftScale(
        np.concatenate([predictor.origin, [0.0], predictor.level * y_scale]),
        np.append(np.ones(len(predictor.coef) + 1), y_scale),
        of_y.scaling.weight_scale,
    )
    parameters = np.vstack([predictor.coef, predictor.remainder]) * y_scale
    rss = problem.residual(scaling, parameters)[0][:, -1]
    if not np.isfinite(rss).all():
        check_cells(rows)
    rss[np.isnan(rss)] = np.inf  # The cells are sound, so a residual overflowed.
    return ScoreSums(of_y, rss)
