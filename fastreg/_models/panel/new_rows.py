"""Predictions and residuals of a panel's fit, for rows whose levels may be new."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.choice import BackendName, name_for_host_work
from fastreg._backends.cuda.runtime import presence
from fastreg._base.arrays import Array, Floats
from fastreg._base.warnings import warn_caller
from fastreg._data.options import Missing, is_dropping
from fastreg._data.read.arrays import read_features, read_rows
from fastreg._data.rows import Rows
from fastreg._linalg.finish import r_squared
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._models.common import evaluation
from fastreg._models.common.missing_rows import leaving_out, refuse_all_missing
from fastreg._models.common.reading import some_complete_rows
from fastreg._models.inference.leverage import row_statistics
from fastreg._models.panel.columns import Columns
from fastreg._models.panel.effects import UNSEEN, places_among
from fastreg._models.panel.fields import PanelFields
from fastreg._models.panel.reading import check_alignment, without_unlabelled

_UNSEEN = "have a level that no fitted row has, as the singletons that a fit drops do"
_APART = "join levels that no chain of fitted rows connects, so their effects have no definite sum"


class _NewRows(NamedTuple):
    """The labelled rows, the total of their effects, and which rows have none, by the cause."""

    rows: Rows
    totals: Floats | float
    lacking: dict[str, Array]


def fitted_codes(
    fields: PanelFields, columns: Columns, rows: Rows, missing: Missing
) -> tuple[Rows, Array]:
    """Return the labelled rows, and each one's place among the fitted levels of each factor."""
    assert fields.effects
    codes = np.empty((len(fields.roles.absorbed), columns.count), np.int32)
    for out, at, levels in zip(codes, fields.roles.absorbed, fields.effects.levels, strict=True):
        keys, own, first = columns.levels(at)
        rows = without_unlabelled(columns, at, own < first, rows, missing)[0]
        places = np.append(places_among(levels, keys), UNSEEN).astype(np.int32)
        places.take(np.subtract(own, first, dtype=np.int64, casting="unsafe"), out=out, mode="wrap")
    return rows, codes


def _with_effects(fields: PanelFields, columns: Columns, rows: Rows, missing: Missing) -> _NewRows:
    if not fields.roles.regressors:
        rows = rows.without_x()
    if not (effects := fields.effects):
        return _NewRows(rows, 0.0, {})
    rows, codes = fitted_codes(fields, columns, rows, missing)
    totals, is_unseen, is_apart = effects.at(codes)
    is_present = True if rows.weights is None else rows.weight_vector() > 0
    return _NewRows(rows, totals, {_UNSEEN: is_unseen & is_present, _APART: is_apart & is_present})


def _columns(fields: PanelFields, X: Any) -> tuple[Columns, Any]:
    """Return all columns of a later X, and its regressors."""
    roles = fields.roles
    columns = Columns(X).arranged_as(roles, sorted([*roles.regressors, *roles.absorbed]))
    return columns, columns.take(roles.regressors)


def _warn(lacking: dict[str, Array], consequence: str) -> None:
    for cause, is_lacking in lacking.items():
        if len(listed := np.flatnonzero(is_lacking)):
            warn_caller(
                f"{len(listed):,} row(s), from row {listed[0]} on, {cause}. {consequence}",
                RuntimeWarning,
            )


def predictions(
    fields: PanelFields, X: Any, missing: Missing, backend: BackendName, threads: int | None
) -> Array:
    """Return those of `Model.predict`, with the effects."""
    columns, x = _columns(fields, X)
    rows = read_features(x, None, fields.metadata.names, may_be_empty=True)
    new, dtype = _with_effects(fields, columns, rows, missing), rows.prediction_dtype
    problem = Problem.of(new.rows._replace(weights=None), name_for_host_work(backend), threads)
    values = evaluation.predictions(problem, fields.predictor, False, is_dropping(missing))
    values = np.add(values, new.totals, dtype=np.float64).astype(dtype, copy=False)
    _warn(new.lacking, "Their predictions are NaN.")
    values = values[:, 0] if fields.metadata.is_vector else values
    return read_features(X).deliver(values) if presence.is_on_gpu(X) else values


@np.errstate(all="ignore")
def errors(
    fields: PanelFields,
    data: tuple[Any, Any, Any],
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> tuple[Floats, Floats, bool]:
    """Return each target's mean squared error and R², and whether y is a vector."""
    (X, y, sample_weight), backend = data, name_for_host_work(backend)
    check_alignment(*data)
    columns, x = _columns(fields, X)
    rows, is_vector = read_rows(x, y, sample_weight, fields.metadata.names)
    rows, totals, lacking = _with_effects(
        fields, columns, some_complete_rows(rows, missing, backend, threads)[0], missing
    )
    if effects := fields.effects:
        rows, skipped = leaving_out(rows, np.logical_or(*lacking.values()))
        if len(skipped) and not rows.count_present():
            raise ValueError("No row has effects to be scored with. Pass rows with fitted levels.")
        refuse_all_missing(rows, np.arange(int(is_dropping(missing))))
        if (len(skipped), rows.count_present()) != (
            effects.n_singletons,
            fields.slopes.solution.n_rows,
        ):
            _warn(lacking, "They are left out.")
    problem = Problem.of(rows, backend, threads)
    fields.predictor.check_targets(rows)
    of_rows = row_statistics(problem, fields.predictor, [])
    spread = NormalEquations(recenter_and_rescale(problem.with_rows(rows.without_x())), True)
    scale, weights = spread.scaling.scale[1:], of_rows.weights * spread.scaling.weight_scale
    residuals = np.where(weights > 0, (of_rows.values - totals) * scale, 0.0)
    rss = np.einsum("ij,ij,ij->j", weights, residuals, residuals)
    is_perfect = np.sqrt(rss) <= 2.0**-50 * spread.uncentred[1:]
    scores = r_squared(rss, spread.centred_squares[1:], is_perfect)
    return rss / spread.weight / scale / scale, scores, is_vector
