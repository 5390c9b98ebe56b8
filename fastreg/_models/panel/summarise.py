"""The `Summary` of a panel's fit, which is that of its slopes with fixest's corrections."""

from typing import Any

import numpy as np

from fastreg._backends.choice import BackendName, name_for_host_work
from fastreg._data.options import Missing
from fastreg._data.read.arrays import read_rows
from fastreg._linalg.absorb.demean import Demeaning
from fastreg._models.common.reading import some_complete_rows
from fastreg._models.inference.options import CovarianceOptions, read_robust_options
from fastreg._models.inference.sandwich import LEVERAGE_POWERS
from fastreg._models.inference.summary import SummaryFields
from fastreg._models.linear import per_row, summarise
from fastreg._models.panel.columns import Columns
from fastreg._models.panel.fields import PanelFields
from fastreg._models.panel.reading import Panel, check_alignment, panel_of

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
) -> Panel:
    """Read the rows of a fit again."""
    (X, y, sample_weight), roles, effects = data, fields.roles, fields.effects
    check_alignment(*data)
    columns, x, scanning = None, X, backend
    if effects:
        columns = Columns(X).arranged_as(roles, range(roles.width))
        x, scanning = columns.take(roles.numeric), name_for_host_work(backend)
    rows, _ = some_complete_rows(
        read_rows(x, y, sample_weight, roles.names)[0], missing, scanning, threads
    )
    drops_singletons = bool(effects and effects.drops_singletons)
    panel = panel_of(columns, roles, rows, drops_singletons, missing, backend, threads)
    stage, predictor = fields.first_stage, fields.predictor
    (stage.projection.widened(predictor) if stage else predictor).check_targets(panel.problem.rows)
    per_row.check_row_count(fields.slopes, panel.problem.rows)
    return panel


def robust_options(
    panel: Panel, cov: str, lags: object, clusters: object, X: Any
) -> CovarianceOptions:
    """Read them. Effects that are nested in clusters give back their degrees of freedom."""
    options = read_robust_options(cov, lags, clusters, panel.problem.rows, X)
    nested = panel.factors.nested_in(options.clusters) if panel.factors else []
    spared = panel.factors.rank(nested) - 1 if panel.factors and nested else 0
    return options._replace(uses_least_count=True, n_nested=spared)


def summary_of(
    fields: PanelFields, panel: Panel | None, options: CovarianceOptions, use_t: bool
) -> SummaryFields:
    """Return all statistics. Only a robust covariance has the `panel`."""
    problem, roles = panel and panel.problem, fields.roles
    if panel and panel.factors:
        known = None if fields.first_stage else fields.slopes.solution.gram
        problem = Demeaning(panel.problem, panel.factors, known).problem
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
