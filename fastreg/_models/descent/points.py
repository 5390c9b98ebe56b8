"""Points to start from, and the conversion of points to and from the user's units."""

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, dot_rows
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.direct.finish import check_in_range, in_user_units
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.descent.objective import MAX_PENALTY, Objective

# The norm of a random start's standardised coefficients. Where the minimiser is not unique, part of
# the start stays in the result, so it is small.
_RANDOM_NORM = 0.01


def _exponents_to_scaled(objective: Objective) -> tuple[Integers, Integers]:
    """Return the exponents that take (p, n) coefficients and (p,) levels to scaled units."""
    bits, n = exponents_of(objective.scaling.scale), objective.n
    return bits[n + 1 :, None] - bits[:n], bits[n + 1 :]


def point_of(objective: Objective, predictor: LinearPredictor) -> Floats:
    """Return the point of a model."""
    scaling, offsets, n = objective.scaling, objective.offsets, objective.n
    coef_bits, level_bits = _exponents_to_scaled(objective)
    coef = np.ldexp(predictor.coef.T, coef_bits)
    to_mean = scaling.shift[:n] - predictor.origin * scaling.scale[:n] + offsets[:n]
    level, remainder = np.ldexp([predictor.level, predictor.remainder], level_bits)
    height = level - scaling.shift[n + 1 :] + remainder - offsets[n + 1 :]
    return np.column_stack([coef, height + dot_rows(coef, to_mean)])


def predictor_of(objective: Objective, point: Floats) -> tuple[LinearPredictor, Floats]:
    """Return the model at a point, and its intercepts."""
    scaling, offsets, n = objective.scaling, objective.offsets, objective.n
    coef = np.where(objective.penalty < MAX_PENALTY, point, 0.0)[:, :n]
    above_shift = point[:, n] + offsets[n + 1 :] - dot_rows(coef, offsets[:n])
    level = DoubleDouble.of(scaling.shift[n + 1 :], above_shift)
    intercept = level - dot_rows(DoubleDouble.exactly(coef), scaling.shift[:n])

    coef_bits, level_bits = _exponents_to_scaled(objective)
    levels = np.ldexp([level.high, level.low, intercept.high], -level_bits) + 0.0
    spreads = np.sqrt(objective.mean_squares)
    converted = in_user_units(coef, -coef_bits, spreads[:n], spreads[n + 1 :])
    predictor = LinearPredictor(
        converted, scaling.shift[:n] / scaling.scale[:n], levels[0], levels[1]
    )
    check_in_range(predictor.coef, levels)
    return predictor, levels[2]


def with_intercepts(objective: Objective, point: Floats, sign: int = 1) -> Floats:
    """Put the intercepts in place of the heights, or with a sign of -1 do the reverse."""
    means, n, converted = objective.means, objective.n, point.copy()
    converted[:, n] += sign * (means[n + 1 :] - dot_rows(point[:, :n], means[:n]))
    return converted


def fresh_point(objective: Objective, rng: np.random.Generator | None) -> Floats:
    """Return intercepts of 0, and coefficients that are random if there is a generator."""
    point, n = np.zeros_like(objective.scales), objective.n
    if rng is not None:
        sizes = _RANDOM_NORM * np.sqrt(objective.y_variance[:, None] / n)
        point[:, :n] = rng.normal(0.0, sizes, (len(point), n)) * objective.inverse_scales[:, :n]
    return with_intercepts(objective, point, sign=-1)
