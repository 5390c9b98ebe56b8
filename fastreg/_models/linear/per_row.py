"""What a linear fit says about each row: leverage, influence and intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fastreg._base.arrays import Array, Floats
from fastreg._base.tolerances import FLOAT64_TOLERANCE, PLAIN_UNIT, ROUNDINGS
from fastreg._base.warnings import AccuracyWarning, warn_caller
from fastreg._data.options import AS_GIVEN
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import RSS
from fastreg._linalg.underdetermined.svd_path import WideRows, leave_one_out, spectrum_of_all
from fastreg._models.inference.influence import outlier_measures
from fastreg._models.inference.intervals import bounds
from fastreg._models.inference.inverse import Inverse
from fastreg._models.inference.leverage import RowStatistics, row_statistics, warn_of_undetermined
from fastreg._models.linear.fields import LinearFields

# Other rows than the fitted ones show in an rss that is off by more than this share.
_RSS_AGREEMENT = 1e-5

# However good the coefficients are, residuals lose this share of the offsets that cancel in them.
_OFFSET_ERROR = 1e-14

_FITTED_ROWS = "Pass the X, y and sample_weight of the fit."

FORGETTING = "These moments were multiplied by a factor, and forgetting is no precision weighting"


def require_moments(fields: LinearFields) -> None:
    """Refuse a fit that lacks what inference needs."""
    if fields.rank is None and fields.options.bounds is not None:
        raise ValueError(
            "This fit with bounds was too large to keep its moments, which inference needs. Use "
            "fewer columns."
        )
    if fields.rank is None:
        raise ValueError(
            "This fit was solved iteratively, so it has no moments, which inference needs. Fit "
            "again with solver='direct'."
        )
    if fields.is_lean:
        raise ValueError(
            "This fit has no moments, which inference needs. It comes from lean(), or was saved by "
            "a version of fastreg that kept nothing for inference. Fit again."
        )


def inverse_for(fields: LinearFields, alpha: float) -> Inverse:
    """Invert the normal equations of a fit that has kept its Gram matrix."""
    assert fields.solution.gram
    inverse = Inverse(fields.solution.gram, alpha, fields.options, fields.solution.rank)
    if not inverse.is_accurate:
        digits = int(max(0, -np.log10(inverse.error / ROUNDINGS)))
        is_plain = fields.solution.gram.unit == PLAIN_UNIT
        remedy = "Fit with precision='extended'." if is_plain else "Drop nearly dependent columns."
        warn_caller(
            f"Standard errors, leverage and intervals may have only {digits} correct digits, since "
            f"the scaled condition number is about {inverse.factor.condition:.0e}. {remedy}",
            AccuracyWarning,
        )
    return inverse


def statistics_of(fields: LinearFields, problem: Problem) -> RowStatistics:
    """Read the rows. Variances have one column if all targets share an alpha, and else one each."""
    alphas, which = fields.distinct_alphas
    inverses = [inverse_for(fields, alpha) for alpha in alphas.tolist()]
    statistics = row_statistics(problem, fields.predictor, inverses)
    return (
        statistics._replace(variances=statistics.variances[:, which])
        if len(alphas) > 1
        else statistics
    )


def check_row_count(fields: LinearFields, count: int) -> None:
    """Refuse present rows that cannot be those of the fit, unless it forgets."""
    if not fields.forgets and count != fields.solution.n_rows:
        raise ValueError(
            f"X has {count:,} row(s) of positive weight, but the fit had "
            f"{fields.solution.n_rows:,}. {_FITTED_ROWS}"
            + " Only influence, and not leverage, sees the gaps in y."
            * (fields.metadata.n_dropped > 0)
        )


class Terms(NamedTuple):
    """The typical sizes of what adds up to each target's fitted values, and the total weight."""

    spreads: Floats
    offsets: Floats
    levels: Floats
    weight: float

    @classmethod
    def of(cls, fields: LinearFields, rows: Rows | None = None) -> "Terms":
        """Measure those of a fit. One that has kept no Gram matrix needs its rows for this."""
        coef, origin, level, _ = fields.predictor
        n, sizes = len(coef), np.abs(coef)
        if gram := fields.solution.gram:
            squares, (shift, scale, _) = gram.error_squares(), gram.scaling
            spreads, weight = np.sqrt(squares[:n] / squares[n]) / scale[:n], gram.given_weight
            # Products are about a shift, and terms about the origin, which may be 0.
            offsets = np.abs(shift[:n] / scale[:n] - origin) @ sizes
            if gram.subtracted is not None:
                offsets += gram.subtracted[:n] @ sizes + gram.subtracted[n + 1 :]
        else:
            assert rows
            wide, offsets = WideRows.of(rows), np.zeros_like(level)
            blocks, weight = wide.blocks(fields.options.fit_intercept), wide.weights.sum()
            spreads = np.concatenate([np.abs(block.cells).max(axis=0) for block in blocks])
        return cls(spreads @ sizes, offsets, np.abs(level), weight)

    def rss_of_errors(self, share: float = FLOAT64_TOLERANCE, y_is_exact: bool = False) -> Floats:
        """Return the rss that comes of y's rounding, and of an error of `share` in each term."""
        offsets = self.offsets if y_is_exact else self.offsets + self.levels
        return self.weight * (share * self.spreads + min(share, _OFFSET_ERROR) * offsets) ** 2


def check_residuals(fields: LinearFields, terms: Terms, found: Floats) -> None:
    """Refuse rows whose rss shows that they are not those of the fit."""
    expected = fields.solution.table[RSS]
    # The coefficients are good to 10 digits, and the residuals to as many of their terms.
    rounding = terms.rss_of_errors(1e-9)
    allowed = _RSS_AGREEMENT * expected + rounding + 2 * np.sqrt(rounding * expected)
    for target in (np.abs(found - expected) > allowed).nonzero()[0]:
        raise ValueError(
            f"These rows have an rss of {found[target]:.6g}, but the fit had "
            f"{expected[target]:.6g}. {_FITTED_ROWS}"
        )


def _of_wide_rows(fields: LinearFields, rows: Rows) -> tuple[Floats, Floats]:
    """Return leverages and leave-one-out residuals. Such a fit has kept nothing to find them by."""
    check_row_count(fields, rows.count_present())
    wide, (alphas, which) = WideRows.of(rows, fields.options.fit_intercept), fields.distinct_alphas
    options, units = fields.options, fields.options.units if alphas.any() else AS_GIVEN
    # Then the fit has used even what rounding put into X.
    if (alphas.all() or fields.df_resid == 0) and not len(units.controls):
        options = options._replace(rank_tolerance=min(options.rank_tolerance, FLOAT64_TOLERANCE))
    own_leverages, own_residuals = leave_one_out(
        spectrum_of_all(wide, options, units), wide, alphas
    )
    leverages = np.zeros((len(rows.x), len(which) if len(alphas) > 1 else 1))
    residuals, targets = np.full(rows.y.shape, np.nan), np.arange(rows.y.shape[1])
    leverages[wide.listed] = own_leverages[:, which[: leverages.shape[1]]]
    residuals[wide.listed] = own_residuals[:, which[targets], targets]
    return leverages, residuals


def warn_of_forgotten_weights(fields: LinearFields) -> None:
    """Warn if a fit had weights other than 0 and 1, for a call that was given none."""
    # Only weights of 1 have both a product of 1 and a mean of 1.
    gram, count = fields.solution.gram, fields.solution.n_rows
    total = gram.given_weight if gram else count
    if abs(fields.log_weight) > 0 or total != count:
        warn_caller(
            "The fit had weights, but these rows have none, so each is taken at a weight of 1. "
            "Pass the sample_weight of the fit, or sample_weight=1 for new rows of that weight.",
            UserWarning,
        )


def _shaped_leverages(fields: LinearFields, leverages: Floats) -> Floats:
    """Give a target on its bounds NaN, since its fitted values are not linear in y."""
    if (is_on_bound := fields.is_on_bound).any():
        is_shared = is_on_bound.all() and leverages.shape[1] == 1
        leverages = np.where(is_shared or is_on_bound, np.nan, leverages)
    return leverages[:, 0] if leverages.shape[1] == 1 else leverages


@np.errstate(all="ignore")
def leverage(fields: LinearFields, problem: Problem) -> Floats:
    """Return (m,) leverages, or (m, p) if the targets differ in alpha or in lying on a bound."""
    require_moments(fields)
    fields.predictor.check_features(problem.rows)
    if fields.is_on_bound.any():
        warn_caller(
            "The leverage is NaN for a target with a coefficient on its bound, since that fit has "
            "no hat matrix. Fit without bounds, or only the columns that are not on one.",
            RuntimeWarning,
        )
    if len(problem.rows.x) == 0:
        return _shaped_leverages(
            fields, np.empty((0, len(fields.alphas) if np.ptp(fields.alphas) else 1))
        )
    if fields.solution.gram is None:
        return _shaped_leverages(fields, _of_wide_rows(fields, problem.rows)[0])
    leverages = statistics_of(fields, problem).leverages
    warn_of_undetermined(leverages)
    return _shaped_leverages(fields, leverages)


@np.errstate(all="ignore")
def influence(fields: LinearFields, problem: Problem) -> dict[str, Floats]:
    """Return the attributes of an influence record."""
    require_moments(fields)
    fields.predictor.check_targets(problem.rows)
    check_row_count(fields, problem.rows.count_present())
    if fields.solution.gram is None:
        statistics = row_statistics(problem, fields.predictor, [])
        leverages, left_out = _of_wide_rows(fields, problem.rows)
        left_out = np.where(statistics.weights > 0, left_out, statistics.values)
        complements = np.where(leverages < 1, 1 - leverages, np.nan)
    else:
        statistics = statistics_of(fields, problem)
        leverages = statistics.leverages
        complements = np.where(1 - leverages > statistics.leverage_error, 1 - leverages, np.nan)
        left_out = statistics.values / complements
    terms = Terms.of(fields, problem.rows)
    if fields.forgets:
        warn_caller(
            f"{FORGETTING}, so studentized and cooks_distance are NaN. The rest holds for fitted "
            "rows whose sample_weight includes the factors.",
            RuntimeWarning,
        )
    else:
        check_residuals(fields, terms, statistics.rss)

    # Residuals that are only rounding show no outliers.
    rss, df = fields.solution.table[RSS], fields.df_resid
    rounding = terms.rss_of_errors(y_is_exact=problem.rows.y.dtype.kind in "iu")
    rss = np.where(fields.is_ols & (rss > rounding) & (not fields.forgets), rss, np.nan)
    n_parameters = fields.solution.n_rows - df
    left_out = np.where(fields.is_on_bound, np.nan, left_out)
    per_target = {"residuals": statistics.values, "loo_residuals": left_out}
    per_target |= outlier_measures(
        statistics.values, statistics.weights, leverages, complements, rss, df, n_parameters
    )
    which = np.s_[:, 0] if fields.metadata.is_vector else np.s_[:]
    return {
        "leverage": _shaped_leverages(fields, leverages),
        **{name: values[which] for name, values in per_target.items()},
    }


@np.errstate(all="ignore")
def intervals(
    fields: LinearFields, problem: Problem, level: float, is_observation: bool
) -> tuple[Array, Array]:
    """Return the lower and upper ends of classical intervals."""
    require_moments(fields)
    fields.predictor.check_features(problem.rows)
    if fields.alphas.any():
        raise ValueError(
            "A ridge fit is biased, so it has no classical intervals. Call fit_bayes, whose "
            "intervals allow for the penalty"
            + (", on columns that you have standardised." if fields.options.standardize else ".")
        )
    if fields.is_on_bound.any():
        raise ValueError(
            "This fit lies on its bounds, so it has no classical intervals. Fit without bounds."
        )
    if fields.forgets:
        warn_caller(
            f"{FORGETTING}, so the intervals are NaN. Fit a window of recent rows for those.",
            RuntimeWarning,
        )
        targets = () if fields.metadata.is_vector else fields.alphas.shape
        ends = np.full((len(problem.rows.x), *targets), np.nan, problem.rows.prediction_dtype)
        return ends, ends.copy()
    if fields.df_resid < 1 or fields.solution.gram is None:
        raise ValueError(
            "This fit has too few rows for its features to estimate the noise. Fit more rows or "
            "fewer columns, or call fit_bayes."
        )
    spread = -stdtrit(fields.df_resid, (1 - level) / 2) * np.sqrt(
        fields.solution.table[RSS] / fields.df_resid
    )
    return bounds(
        statistics_of(fields, problem),
        spread,
        is_observation,
        problem.rows,
        fields.metadata.is_vector,
    )
