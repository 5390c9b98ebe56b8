"""Predictions and errors of given coefficients, for any linear model."""

import numpy as np

from fastreg._arrays import Array, Floats
from fastreg._backends.interface import Frame
from fastreg._backends.recipes import Pairs
from fastreg._features.feature_map import Features
from fastreg._inputs.bad_cells import check_cells
from fastreg._solvers.gaps import check_all_but_gaps
from fastreg._solvers.settling import settled
from fastreg._solvers.solution import Plane
from fastreg._solvers.sums import Data, plain_sums


def without_projection(features: Features | None, plane: Plane) -> tuple[Features | None, Plane]:
    """Move a map's last matrix product into the coefficients, where it is taken only once."""
    if not (features and isinstance(recipe := features.recipe, Pairs)) or recipe.projection is None:
        return features, plane
    # einsum, because a BLAS gives other bits for other layouts, such as that of a loaded model.
    coef = np.einsum("ck,kp->cp", *map(np.ascontiguousarray, (recipe.projection, plane.coef)))
    level = plane.level - (plane.origin[:, None] * np.ascontiguousarray(plane.coef)).sum(axis=0)
    unprojected = features._replace(recipe=recipe._replace(projection=None))
    return unprojected, Plane.of(coef, level)


def predictions(data: Data, plane: Plane, is_vector: bool, allows_gaps: bool = False) -> Array:
    """Return (m,) or (m, p) predictions where X lies, in its array type, and in float32 if X is."""
    rows, backend, threads = data
    plane.check_features(rows)
    frame = Frame(np.append(plane.origin, 0.0), np.ones(rows.width))
    parameters = np.vstack([plane.coef, plane.level])

    def fill(out: Array) -> None:
        matrix = out[:, None] if is_vector else out
        if len(out) == 0 or backend.predict(rows, frame, parameters, matrix, threads):
            return
        if allows_gaps:
            check_all_but_gaps(data)
        else:
            check_cells(rows)

    trailing = () if is_vector else (len(plane.level),)
    return rows.new_output((len(rows.x), *trailing), rows.prediction_dtype, fill)


def _mean_residual_sums(data: Data, plane: Plane, gradient: bool) -> Floats:
    """Return the sums of a residual pass, over the total weight."""
    rows, backend, threads = data
    plane.check_targets(rows)
    frame = Frame(np.concatenate([plane.origin, [0.0], plane.level]), np.ones(rows.width))
    parameters = np.vstack([plane.coef, plane.remainder])
    sums, weight = backend.residual(rows, frame, parameters, gradient, threads)
    is_finite = np.isfinite(sums if gradient else sums[:, -1]).all()
    if not (is_finite and 2.0**-100 < weight < 2.0**100):
        check_cells(rows)
        # The cells are sound, so try weights that add up to at most 1.
        peak = 1.0 if rows.weights is None else float(np.max(rows.weights))
        bits = int(np.frexp(peak)[1]) + len(rows.x).bit_length()
        frame = frame._replace(weight_scale=2.0 ** -max(min(bits, 1070), -1020))
        sums, weight = backend.residual(rows, frame, parameters, gradient, threads)
    with np.errstate(all="ignore"):
        return np.where(np.isnan(sums), np.inf, sums / weight)


def mean_squared_error(data: Data, plane: Plane) -> float:
    """Return the loss."""
    return float(sum(_mean_residual_sums(data, plane, gradient=False)[:, -1].tolist()))


def slopes(data: Data, plane: Plane) -> Floats:
    """Return the (n + 1, p) gradient of the loss."""
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(-2 * _mean_residual_sums(data, plane, gradient=True)[:, :-1].T)


def scores(data: Data, plane: Plane) -> Floats:
    """Return the centred R² of each target."""
    from fastreg._solvers.equations import Equations
    from fastreg._solvers.outcome import r_squared

    rows, backend, threads = data
    plane.check_targets(rows)
    n = len(plane.coef)
    targets_alone = data._replace(rows=rows._replace(x=rows.x[:, :0]))
    with np.errstate(all="ignore"):
        spread = Equations(settled(targets_alone, plain_sums(targets_alone)), fit_intercept=True)
        # Residuals are taken in the units that kept the squares of y in range.
        y_scale = spread.frame.scale[1:]
        frame = Frame(
            np.concatenate([plane.origin, [0.0], plane.level * y_scale]),
            np.append(np.ones(n + 1), y_scale),
            spread.frame.weight_scale,
        )
        parameters = np.vstack([plane.coef, plane.remainder]) * y_scale
        rss = backend.residual(rows, frame, parameters, False, threads)[0][:, -1]
        if not np.isfinite(rss).all():
            check_cells(rows)
        is_perfect = np.sqrt(rss) <= 2.0**-50 * spread.uncentred[1:]
        rss[np.isnan(rss)] = np.inf  # The cells are sound, so a residual overflowed.
        return r_squared(rss, spread.centred_squares[1:], is_perfect)
