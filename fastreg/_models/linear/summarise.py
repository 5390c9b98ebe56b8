"""The `Summary` of a linear fit: what it hands to inference, and which statistics it lacks."""

import math
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import dot_rows, rounded
from fastreg._base.limits import check_work_matrix
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    LEAST_UNEXPLAINED,
    SUM_ERROR,
)
from fastreg._linalg.column_stats import ColumnStats, ColumnSums
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import INTERCEPT, LEVEL, R2, RSS
from fastreg._models.inference.chunked import FittedChunks, sandwiches_of_chunks
from fastreg._models.inference.inverse import Inverse, Projection
from fastreg._models.inference.options import CovarianceOptions, df_for_tests
from fastreg._models.inference.sandwich import LEVERAGE_POWERS, Request, sandwiches
from fastreg._models.inference.statistics import classical_statistics, wald_f
from fastreg._models.inference.summary import SummaryFields
from fastreg._models.linear import per_row
from fastreg._models.linear.fields import LinearFields
from fastreg._models.linear.per_row import Terms

# A robust variance is rounding if it is below this share of the classical one, and also below what
# the coefficients' own errors could give.
_LEAST_SHARE_OF_CLASSICAL = 1e-4

_NOTES = {
    "ridge": "A ridge fit is biased, so standard errors, tests and the likelihood do not apply to "
    "it. fit_bayes gives intervals for the same coefficients, and fit_cv their error.",
    "bounded": "Some coefficient lies on its bound, so standard errors, tests and the likelihood "
    "do not apply.",
    "forgets": f"{per_row.FORGETTING}, so standard errors, tests and the likelihood do not apply. "
    "Fit a window of recent rows for those.",
    "saturated": "No residual degrees of freedom are left, so the noise cannot be estimated. Fit "
    "more rows or fewer columns.",
    "free": "A coefficient that is not identified is part of a dependence among the columns. Its "
    "value is that of the shortest fit, and has no standard error.",
    "explained": "A coefficient that is not identified is of a column that the absorbed effects "
    "explain, alone or with other columns. It has no standard error.",
    "unresolved": "The sums of this fit do not resolve its columns, so it has no standard errors.",
    "weights": "These moments were saved without what the likelihood needs of the weights.",
    "singular": "There is no F, since the covariance of the slopes is singular, as it is with no "
    "more clusters than slopes.",
    "indefinite": "There is no F, since the covariance of the slopes is not positive definite, as "
    "can happen with few clusters in some dimension.",
    "constant": "The columns already hold a constant, so pass fit_intercept=False.",
    "no slopes": "There is no F, since the model fits no more than a constant.",
    "wide": "With more features than rows and no intercept, a fit keeps too little for R2. "
    "The model's own r2 is the centred one.",
    "perfect": "The fit is perfect to within rounding, so a parameter that is 0 to within rounding "
    "has no t or p.",
    "cancelled": "Some statistics do not exist, since their scores are 0 by construction, as "
    "for a regressor that singles out one cluster or row. Use finer clusters, or cov='classical'.",
    "lone": "Some row has a leverage of 1, so its error cannot be estimated. Use HC0 or HC1.",
}


class Covariances(NamedTuple):
    """(1 or p, k, k) matrices, their factor for each target, and the test of all slopes."""

    matrices: Floats
    factors: Floats
    fvalues: Floats | None = None
    note: str | None = None


def _has_constant(fields: LinearFields) -> bool:
    """Return whether the model can fit a constant, as a full set of dummies can by itself."""
    gram, options = fields.solution.gram, fields.options
    if fields.n_absorbed:
        return True
    if options.fit_intercept or gram is None or not fields.is_ols.any():
        return options.fit_intercept
    centred = Cholesky(NormalEquations(gram.in_own_precision(), True), 0.0, options.rank_tolerance)
    return len(centred.basis) < fields.solution.rank


def _r_squared(
    fields: LinearFields, inverse: Inverse | None, has_constant: bool
) -> tuple[Floats, Floats]:
    """Return R² and 1 less R², which are not centred unless the model has a constant."""
    gram, table = fields.solution.gram, fields.solution.table
    rss, centred = table[RSS], table[R2].copy()
    if gram is None or fields.n_absorbed:
        r2 = centred if has_constant else np.where(centred == 1, 1.0, np.nan)
        return r2, 1 - r2
    if inverse and has_constant == fields.options.fit_intercept:
        norms = inverse.equations.norms
    else:
        norms = ColumnStats(ColumnSums.of(gram), has_constant).norms
    targets, (_, scale, weight_scale) = np.s_[gram.features + 1 :], gram.scaling
    unexplained = (np.sqrt(rss * weight_scale) * scale[targets] / norms[targets]) ** 2
    return centred if has_constant else 1 - unexplained, unexplained


def _wald(inverse: Inverse, covariance: Floats, target: int) -> float:
    """Return the F statistic of all slopes, for a covariance in scaled units of X."""
    equations, basis = inverse.equations, inverse.factor.basis
    slopes = inverse.slopes_on_basis(target) / equations.scaling.scale[equations.n + 1 + target]
    tested = basis + equations.fit_intercept
    return wald_f(slopes, covariance[tested[:, None], tested])


def _classical_f(inverse: Inverse, variances: Floats) -> Floats:
    """Return each target's F statistic of all slopes, from the squares that they explain."""
    equations, count = inverse.equations, len(inverse.factor.basis)
    explained = rounded(dot_rows(inverse.factor.solve(equations.xy), equations.xy))
    roots = np.sqrt(explained / variances) / equations.scaling.scale[equations.n + 1 :]
    fvalues: Floats = roots**2 / (count or np.nan)
    return fvalues


def _variances(inverse: Inverse, rss: Floats) -> Floats:
    """Return the most that residuals of some sums of squares can add to the (p, k) variances."""
    return (rss * inverse.scaling.weight_scale)[:, None] * inverse.bread.covariance.diagonal()


def _is_perfect(fields: LinearFields, terms: Terms) -> Array:
    """Return which targets' residuals are rounding, and not just small beside an offset."""
    table = fields.solution.table
    is_perfect: Array = table[R2] > 1 - LEAST_UNEXPLAINED
    if np.count_nonzero(is_perfect):
        is_perfect &= table[RSS] <= terms.rss_of_errors()
    return is_perfect


def _are_cancelled(
    fields: LinearFields, inverse: Inverse, terms: Terms, variances: Floats
) -> Array:
    """Return which of the (p, k) robust variances are 0 but for rounding."""
    rss, sizes = fields.solution.table[RSS], np.abs(variances)
    is_small: Array = sizes < _variances(inverse, _LEAST_SHARE_OF_CLASSICAL / fields.df_resid * rss)
    if np.count_nonzero(is_small):
        errors = terms.rss_of_errors(min(max(inverse.error, SUM_ERROR), COEFFICIENT_TOLERANCE))
        errors += max(inverse.error, COEFFICIENT_TOLERANCE * LEAST_COEFFICIENT_NORM) ** 2 * rss
        is_small &= (sizes < _variances(inverse, errors)) & ~_is_perfect(fields, terms)[:, None]
    return is_small


def _are_untestable(fields: LinearFields, inverse: Inverse, terms: Terms, params: Floats) -> Array:
    """Return which of the (k, p) parameters of perfect fits are 0 to within rounding."""
    if not np.count_nonzero(is_perfect := _is_perfect(fields, terms)):
        return np.zeros(params.shape, bool)
    reach = np.sqrt(_variances(inverse, terms.rss_of_errors())).T * inverse.bread.units[:, None]
    is_zero: Array = (np.abs(params) <= reach) & is_perfect & fields.is_ols
    return is_zero


def _for_slopes(fields: LinearFields, inverse: Inverse, has_constant: bool) -> Inverse:
    """Return the inverse for a test of all slopes: with an intercept, if the columns hold one."""
    if not has_constant or fields.options.fit_intercept or fields.n_absorbed:
        return inverse
    assert fields.solution.gram
    centred = fields.options._replace(fit_intercept=True)
    return Inverse(fields.solution.gram, 0.0, centred, fields.solution.rank - 1)


def _robust(
    fields: LinearFields,
    inverse: Inverse,
    terms: Terms,
    problem: Problem | FittedChunks,
    settings: CovarianceOptions,
    tested: Inverse,
    projection: Projection | None,
) -> Covariances:
    size, p = len(inverse.bread.units), len(fields.alphas)
    (targets,) = fields.is_ols.nonzero()
    check_work_matrix(p * size, size, "Summarise fewer targets at a time")
    needs_leverage = settings.kind in LEVERAGE_POWERS
    predictor = projection.widened(fields.predictor) if projection else fields.predictor
    inverses = [inverse] if tested is inverse else [inverse, tested]
    breads = [projection.applied(own.bread) if projection else own.bread for own in inverses]
    task = (
        Request(predictor, [inverse] * needs_leverage, targets, breads),
        fields.df_resid,
        settings,
    )
    if isinstance(problem, FittedChunks):
        n_rows, rss, by_bread = sandwiches_of_chunks(problem, *task)
    else:
        n_rows, rss, by_bread = sandwiches(problem, *task)
    per_row.check_row_count(fields, n_rows)
    per_row.check_residuals(fields, terms, rss)
    fvalues = np.full(p, np.nan)
    if by_bread is None:
        return Covariances(np.full((1, 1, 1), np.nan), fvalues, fvalues, _NOTES["lone"])

    def covariances(own: Inverse, of_targets: Floats) -> Floats:
        found = np.full((p, *own.bread.covariance.shape), np.nan)
        found[targets] = of_targets
        are_cancelled = _are_cancelled(fields, own, terms, found.diagonal(axis1=1, axis2=2))
        if np.count_nonzero(are_cancelled):
            found[are_cancelled[:, None] | are_cancelled[:, :, None]] = np.nan
        return found

    matrices = covariances(inverse, by_bread[0])
    of_tested = matrices if tested is inverse else covariances(tested, by_bread[1])
    for target in targets.tolist():
        fvalues[target] = _wald(tested, of_tested[target], target)
    note = None
    if np.isnan(matrices[targets]).any() or np.isnan(of_tested[targets]).any():
        note = _NOTES["cancelled"]
    elif len(tested.factor.basis) and np.isnan(fvalues[targets]).any():
        note = _NOTES["indefinite" if len(settings.clusters) > 1 else "singular"]
    return Covariances(matrices, np.ones(len(matrices)), fvalues, note)


def standard_errors(
    fields: LinearFields, inverse: Inverse, problem: Problem, settings: CovarianceOptions
) -> tuple[Floats, Array]:
    """Return the (k, p) standard errors of a summary alone, and which parameters have no test."""
    table, terms = fields.solution.table, Terms.of(fields)
    if settings.kind == "classical":
        roots = np.sqrt(inverse.bread.covariance.diagonal())[:, None]
        roots = (
            roots * np.sqrt(table[RSS] / fields.df_resid) * np.sqrt(inverse.scaling.weight_scale)
        )
    else:
        matrices = _robust(fields, inverse, terms, problem, settings, inverse, None).matrices
        roots = np.sqrt(matrices.diagonal(axis1=1, axis2=2)).T
    exists = inverse.is_identified(fields.solution.dependent)[:, None] & fields.is_ols
    params = np.vstack([table[INTERCEPT : INTERCEPT + fields.options.fit_intercept], table[:LEVEL]])
    errors = np.where(exists, roots * inverse.bread.units[:, None], np.nan)
    return errors, _are_untestable(fields, inverse, terms, params)


def _usable_inverse(fields: LinearFields) -> tuple[Inverse | None, str | None]:
    """Return the inverse for least squares, or else why there is none."""
    if not fields.is_ols.any():
        return None, None
    if fields.forgets:
        return None, _NOTES["forgets"]
    if fields.df_resid < 1:
        return None, _NOTES["saturated"]
    if fields.solution.gram is None:
        return None, _NOTES["free"]
    inverse = per_row.inverse_for(fields, 0.0)
    return (inverse, None) if inverse.error < np.inf else (None, _NOTES["unresolved"])


@np.errstate(all="ignore")
def summarise(
    fields: LinearFields,
    problem: Problem | FittedChunks | None,
    settings: CovarianceOptions,
    use_t: bool,
    projection: Projection | None = None,
) -> SummaryFields:
    """Return all statistics. What does not apply to a target or a parameter is NaN.

    With a `projection`, the fit is a second stage, and the problem has the instruments too.
    """
    # A small fit would unpack its Gram matrix at each use.
    fields = fields._replace(solution=fields.solution._replace(kept=fields.solution.gram))
    table, count, is_ols = fields.solution.table, fields.solution.n_rows, fields.is_ols
    fit_intercept, (inverse, obstacle) = fields.options.fit_intercept, _usable_inverse(fields)
    params = np.concatenate([table[INTERCEPT : INTERCEPT + fit_intercept], table[:LEVEL]])
    has_constant, parameters = _has_constant(fields), count - fields.df_resid
    r2, unexplained = _r_squared(fields, inverse, has_constant)
    df = np.where(is_ols & (fields.df_resid > 0 and not fields.forgets), fields.df_resid, np.nan)
    statistics = classical_statistics(
        table[RSS],
        unexplained,
        df,
        n_rows=count,
        n_parameters=parameters,
        has_constant=has_constant,
        log_weight=fields.log_weight,
    )
    sigma2, fvalues = statistics["sigma2"], statistics["fvalue"]

    if inverse:
        terms, (_, matrix, units, *_) = Terms.of(fields), inverse.bread
        is_identified = inverse.is_identified(fields.solution.dependent)
        is_untestable = _are_untestable(fields, inverse, terms, params) & is_identified[:, None]
        if problem:
            tested = _for_slopes(fields, inverse, has_constant)
            covariances = _robust(fields, inverse, terms, problem, settings, tested, projection)
        else:
            covariances = Covariances(matrix[None], sigma2 * inverse.scaling.weight_scale)
            if fields.n_absorbed or projection:  # Their F does not follow from R².
                fvalues = _classical_f(
                    _for_slopes(fields, inverse, has_constant), covariances.factors
                )
    else:
        is_identified = np.full(len(params), fields.solution.rank == len(params) - fit_intercept)
        if fields.forgets:
            is_identified = ~np.isin(
                np.arange(len(params)) - fit_intercept, fields.solution.dependent
            )
        covariances, units = Covariances(np.full((1, 1, 1), np.nan), sigma2), np.ones(len(params))
        is_untestable = np.zeros(params.shape, bool)
    if problem or (not inverse and (fields.n_absorbed or projection)):
        fvalues = np.nan * fvalues if covariances.fvalues is None else covariances.fvalues.copy()
    fvalues[is_untestable[int(fit_intercept) :].all(axis=0)] = np.nan

    notes = [
        _NOTES["ridge"] if fields.alphas.any() else None,
        _NOTES["bounded"] if fields.is_on_bound.any() else None,
        obstacle,
        _NOTES["explained" if fields.n_absorbed else "free"]
        if not is_identified.all() and is_ols.any()
        else None,
        _NOTES["constant"] if inverse and fit_intercept and not is_identified[0] else None,
        _NOTES["no slopes"]
        if inverse and parameters == (fields.n_absorbed or has_constant)
        else None,
        _NOTES["wide"] if fields.solution.gram is None and np.isnan(r2).any() else None,
        _NOTES["perfect"] if is_untestable.any() else None,
        _NOTES["weights"] if math.isnan(fields.log_weight) else None,
        covariances.note,
    ]
    return SummaryFields(
        names=("intercept",) * fit_intercept + fields.coefficient_names,
        targets=fields.metadata.names.targets
        or (("y",) if fields.metadata.is_vector else fields.metadata.names.of_targets(len(r2))),
        is_vector=fields.metadata.is_vector,
        params=params,
        is_free=~is_identified[:, None] & is_ols,
        is_untestable=is_untestable,
        units=np.where(is_identified, units, np.nan),
        matrices=covariances.matrices,
        factors=covariances.factors,
        statistics=statistics | {"fvalue": fvalues, "r2": r2},
        n_rows=count,
        df_resid=fields.df_resid,
        covariance=settings.describe(),
        is_classical=problem is None,
        notes=tuple(dict.fromkeys(filter(None, notes))),
        df_test=df_for_tests(settings, fields.df_resid, use_t),
    )
