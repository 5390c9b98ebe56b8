"""The `Summary` of a panel's fit, which is that of its slopes with fixest's corrections."""

from typing import Any

import numpy as np

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Array
from fastreg._data.kinds.demeaned import demeaned
from fastreg._data.options import Missing
from fastreg._data.read.arrays import read_rows
from fastreg._linalg.problem import Problem
from fastreg._models.common.missing_rows import leaving_out
from fastreg._models.common.reading import some_complete_rows
from fastreg._models.inference.chunked import FittedChunks
from fastreg._models.inference.options import CovarianceOptions
from fastreg._models.inference.sandwich import LEVERAGE_POWERS
from fastreg._models.inference.summary import SummaryFields
from fastreg._models.linear import per_row, summarise
from fastreg._models.panel.columns import Columns
from fastreg._models.panel.effects import UNSEEN
from fastreg._models.panel.fields import PanelFields
from fastreg._models.panel.new_rows import fitted_codes
from fastreg._models.panel.reading import check_alignment, host_threads

_NO_LIKELIHOOD = "Two-stage least squares has no likelihood, and its R2 may be negative."


def check_covariance(fields: PanelFields, cov: str) -> None:
    """Refuse the kinds that need leverage, or with absorbed effects the order of the rows."""
    if cov in LEVERAGE_POWERS or (cov == "HAC" and fields.effects):
        model = "absorbed effects" if fields.effects else "instruments"
        raise ValueError(f"cov={cov!r} is not offered with {model}. Pass 'HC1' or 'cluster'.")


def read_fitted(
    fields: PanelFields,
    data: tuple[Any, Any, Any],
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> tuple[Problem, Array]:
    """Read the rows of a fit again. Return them demeaned, and the codes of the present ones."""
    (X, y, sample_weight), roles, effects = data, fields.roles, fields.effects
    check_alignment(*data)
    if effects:
        columns = Columns(X).arranged_as(roles, range(roles.width))
        X, threads, backend = columns.take(roles.numeric), host_threads(backend, threads), "cpu"
    rows, _ = some_complete_rows(
        read_rows(X, y, sample_weight, roles.names)[0], missing, backend, threads
    )
    rows = rows if roles.numeric else rows.without_x()
    stage, predictor = fields.first_stage, fields.predictor
    (stage.projection.widened(predictor) if stage else predictor).check_targets(rows)
    codes = np.empty((0, len(rows.x)), np.int32)
    if effects:
        rows, codes = fitted_codes(fields, columns, rows, missing)
        rows = leaving_out(rows, (codes == UNSEEN).any(axis=0))[0]  # Those were singletons.
        codes += np.array(effects.starts, np.int32)[:, None]
    per_row.check_row_count(fields.slopes, rows.count_present())
    problem = Problem.of(
        demeaned(rows, codes, effects.table) if effects else rows, backend, threads
    )
    return problem, codes if rows.weights is None else codes[:, rows.present()]


def with_corrections(
    fields: PanelFields, codes: Array, options: CovarianceOptions
) -> CovarianceOptions:
    """Add those for clusters, by which effects that lie within them take no degrees of freedom."""
    n_nested = fields.effects.n_nested(codes, options.clusters) if fields.effects else 0
    return options._replace(uses_least_count=True, n_nested=n_nested)


def summary_of(
    fields: PanelFields,
    problem: Problem | FittedChunks | None,
    options: CovarianceOptions,
    use_t: bool,
) -> SummaryFields:
    """Return all statistics. Only a robust covariance has the `problem`."""
    roles = fields.roles
    projection = fields.first_stage and fields.first_stage.projection
    slopes = fields.slopes._replace(metadata=fields.metadata)
    found = summarise.summarise(slopes, problem, options, use_t, projection)
    statistics, notes = found.statistics | {"r2_within": fields.r2_within}, found.notes
    if projection:
        statistics |= dict.fromkeys(("log_likelihood", "aic", "bic"), np.nan * fields.r2_within)
        notes = (*notes, _NO_LIKELIHOOD)
    return found._replace(
        names=("intercept",) * slopes.options.fit_intercept + fields.coefficient_names,
        statistics=statistics,
        notes=notes,
        absorbed=tuple(map(roles.name, roles.absorbed)),
    )
