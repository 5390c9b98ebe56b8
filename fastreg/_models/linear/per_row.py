"""Leverage and residuals: what a linear fit says about each row."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from fastreg._base.arrays import Array, Floats
from fastreg._base.tolerances import PLAIN_UNIT, ROUNDINGS
from fastreg._base.warnings import AccuracyWarning, warn_caller
from fastreg._data.options import FLOAT64_TOLERANCE
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import Problem
from fastreg._linalg.inverse import Inverse
from fastreg._linalg.row_blocks import row_values
from fastreg._linalg.solution import RSS
from fastreg._linalg.underdetermined.svd_path import WideRows, leave_one_out, spectrum_of_all
from fastreg._models.linear.fields import LinearFields

# Other rows than the fitted ones show in an rss that is off by more than this share.
_RSS_AGREEMENT = 1e-5

# However good the coefficients are, residuals lose this share of the offsets that cancel in them.
_OFFSET_ERROR = 1e-14

_FITTED_ROWS = "Pass the X, y and sample_weight of the fit."


def require_options(fields: LinearFields) -> None:
    """Refuse a fit that lacks what inference needs."""
    if not fields.has_options:
        raise ValueError(
            "This fit was saved by a version of fastreg that kept nothing for inference. Fit again."
        )


def inverse_for(fields: LinearFields, alpha: float) -> Inverse:
    """Invert the normal equations of a fit that has kept its sums."""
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


class RowFacts(NamedTuple):
    """(m, p) arrays, but for the (m, 1) weights.

    `variances` are those of the fitted values, over that of an error of weight 1. They have one
    column if all targets share an alpha, and are NaN in a row that the fit does not determine.
    `values` are the residuals if the rows have a y, and otherwise the fitted values.
    """

    variances: Floats
    values: Floats
    weights: Floats
    least_slack: float

    @property
    def leverages(self) -> Floats:
        """The share of each row's y in its own fitted value."""
        return np.where(self.weights > 0, self.weights * self.variances, 0.0)


def _layout(inverses: list[Inverse]) -> tuple[Floats, Floats]:
    """Return combinations of the design, and mixes that sum their squares for each inverse."""
    groups = [part for inverse in inverses for part in (inverse.whitener, inverse.null_columns())]
    return np.hstack(groups), block_diag(*(np.ones((group.shape[1], 1)) for group in groups))


def row_facts(fields: LinearFields, problem: Problem, inverses: list[Inverse]) -> RowFacts:
    """Read the rows once, with an inverse for each distinct alpha, or none for residuals alone."""
    rows, (coef, origin, level, remainder) = problem.rows, fields.predictor
    n, has_y = len(coef), rows.y.shape[1] > 0
    scaling = (
        inverses[0].scaling if inverses else ShiftScale(np.append(origin, 0.0), np.ones(n + 1))
    )
    shift, scale = scaling.shift[: n + 1], scaling.scale[: n + 1]
    at_shift = (shift[:n] / scale[:n] - origin) @ coef + remainder
    parameters = np.vstack([coef / scale[:n, None], at_shift])
    combinations, mixes = (
        _layout(inverses) if inverses else (np.empty((n + 1, 0)), np.empty((0, 0)))
    )
    own_scaling = ShiftScale(np.append(shift, level), np.append(scale, np.ones_like(level)))

    variances, values = np.empty((len(rows.x), len(inverses))), np.empty((len(rows.x), len(level)))
    weights, total = np.empty((len(rows.x), 1)), inverses[0].equations.weight if inverses else 1.0
    for block in row_values(problem, own_scaling, np.hstack([combinations, parameters]), mixes):
        forms, strays = block.forms[:, ::2], block.forms[:, 1::2]
        is_determined = strays <= np.maximum(1.0, forms * total)
        variances[block.rows] = np.where(is_determined, forms * scaling.weight_scale, np.nan)
        values[block.rows] = block.y - block.fitted if has_y else block.fitted + level
        weights[block.rows, 0] = block.weights
    # A row of weight 0 may hold anything, such as a level that has no coefficient.
    values[np.isinf(values) & (weights == 0)] = np.nan
    if len(inverses) > 1:
        variances = variances[:, fields.distinct_alphas[1]]
    errors = [max(i.error, ROUNDINGS * PLAIN_UNIT * i.factor.condition) for i in inverses]
    return RowFacts(variances, values, weights, min(ROUNDINGS * max(errors, default=0.0), 1e-4))


def all_inverses(fields: LinearFields) -> list[Inverse]:
    """Return an inverse for each distinct alpha."""
    return [inverse_for(fields, alpha) for alpha in fields.distinct_alphas[0].tolist()]


def check_row_count(fields: LinearFields, rows: Rows) -> None:
    """Refuse rows that cannot be those of the fit."""
    if (count := rows.count_present()) != fields.solution.n_rows:
        raise ValueError(
            f"X has {count:,} row(s) of positive weight, but the fit had "
            f"{fields.solution.n_rows:,}. {_FITTED_ROWS}"
            + " Only influence, and not leverage, sees the gaps in y."
            * (fields.metadata.n_dropped > 0)
        )


def rss_of_errors(
    fields: LinearFields, rows: Rows | None, share: float, y_is_exact: bool = False
) -> Floats:
    """Return the rss that comes of y's rounding, and of an error of `share` in each term.

    A fit that has kept no sums needs its rows for this.
    """
    (coef, origin, level, _), n = fields.predictor, len(fields.predictor.coef)
    offsets = np.abs(level) * (not y_is_exact)
    if gram := fields.solution.gram:
        squares, (shift, scale, _) = gram.error_squares(), gram.scaling
        spreads, weight = np.sqrt(squares[:n] / squares[n]) / scale[:n], gram.given_weight
        # The sums are about a shift. The terms are about the origin, which is 0 with no intercept.
        offsets += np.abs(shift[:n] / scale[:n] - origin) @ np.abs(coef)
    else:
        assert rows
        wide = WideRows.of(rows)
        blocks, weight = wide.blocks(fields.options.fit_intercept), wide.weights.sum()
        spreads = np.concatenate([np.abs(block.cells).max(axis=0) for block in blocks])
    errors: Floats = share * (spreads @ np.abs(coef)) + min(share, _OFFSET_ERROR) * offsets
    return weight * errors**2


def is_perfect(fields: LinearFields, rows: Rows | None = None) -> Array:
    """Return for each target whether its residuals are only rounding."""
    y_is_exact = rows is not None and rows.y.dtype.kind in "iu"
    rounding = rss_of_errors(fields, rows, FLOAT64_TOLERANCE, y_is_exact)
    perfect: Array = fields.solution.table[RSS] <= rounding
    return perfect


def check_residuals(fields: LinearFields, rows: Rows, facts: RowFacts) -> None:
    """Refuse rows whose residuals show that they are not those of the fit."""
    present = facts.weights[:, 0] > 0
    weights, expected = facts.weights[present, 0], fields.solution.table[RSS]
    found = np.einsum("i,ij->j", weights, np.square(facts.values[present]))
    # The coefficients are good to 10 digits, and the residuals to as many of their terms.
    rounding = rss_of_errors(fields, rows, 1e-9)
    allowed = _RSS_AGREEMENT * expected + rounding + 2 * np.sqrt(rounding * expected)
    for target in np.flatnonzero(np.abs(found - expected) > allowed)[:1]:
        raise ValueError(
            f"These rows have an rss of {found[target]:.6g}, but the fit had "
            f"{expected[target]:.6g}. {_FITTED_ROWS}"
        )


def _of_wide_rows(fields: LinearFields, rows: Rows) -> tuple[Floats, Floats]:
    """Return leverages and leave-one-out residuals. Such a fit has kept nothing to find them by."""
    check_row_count(fields, rows)
    wide, (alphas, which) = WideRows.of(rows, fields.options.fit_intercept), fields.distinct_alphas
    options, standardize = fields.options, fields.options.standardize and bool(alphas.any())
    if alphas.all() or fields.df_resid == 0:  # The fit has used even what rounding put into X.
        options = options._replace(rank_tolerance=min(options.rank_tolerance, FLOAT64_TOLERANCE))
    own_leverages, own_residuals = leave_one_out(
        spectrum_of_all(wide, options, standardize), wide, alphas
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


def _shaped_leverages(leverages: Floats) -> Floats:
    return leverages[:, 0] if leverages.shape[1] == 1 else leverages


@np.errstate(all="ignore")
def leverage(fields: LinearFields, problem: Problem) -> Floats:
    """Return (m,) leverages, or (m, p) if the targets differ in alpha."""
    require_options(fields)
    fields.predictor.check_features(problem.rows)
    if len(problem.rows.x) == 0:
        return _shaped_leverages(np.empty((0, len(fields.alphas) if np.ptp(fields.alphas) else 1)))
    if fields.solution.gram is None:
        return _shaped_leverages(_of_wide_rows(fields, problem.rows)[0])
    leverages = row_facts(fields, problem, all_inverses(fields)).leverages
    warn_of_undetermined(leverages)
    return _shaped_leverages(leverages)


@np.errstate(all="ignore")
def influence(fields: LinearFields, problem: Problem) -> dict[str, Floats]:
    """Return the attributes of an influence record."""
    require_options(fields)
    fields.predictor.check_targets(problem.rows)
    check_row_count(fields, problem.rows)
    if fields.solution.gram is None:
        facts = row_facts(fields, problem, [])
        leverages, left_out = _of_wide_rows(fields, problem.rows)
        left_out = np.where(facts.weights > 0, left_out, facts.values)
        slack = np.where(leverages < 1, 1 - leverages, np.nan)
    else:
        facts = row_facts(fields, problem, all_inverses(fields))
        leverages = facts.leverages
        slack = np.where(1 - leverages > facts.least_slack, 1 - leverages, np.nan)
        left_out = facts.values / slack
    check_residuals(fields, problem.rows, facts)

    # Residuals that are only rounding show no outliers.
    rss, df = fields.solution.table[RSS], fields.df_resid
    rss = np.where((fields.alphas == 0) & ~is_perfect(fields, problem.rows), rss, np.nan)
    standardised = np.where(facts.weights > 0, np.sqrt(facts.weights / slack) * facts.values, 0.0)
    variance_without = np.maximum(rss - standardised**2, 0.0) / (df - 1 if df > 1 else np.nan)
    parameters = fields.solution.n_rows - df
    per_target = {
        "residuals": facts.values,
        "loo_residuals": left_out,
        "studentized": standardised / np.sqrt(variance_without),
        "cooks_distance": standardised**2 * leverages / slack * df / (parameters * rss),
    }
    which = np.s_[:, 0] if fields.metadata.is_vector else np.s_[:]
    return {
        "leverage": _shaped_leverages(leverages),
        **{name: values[which] for name, values in per_target.items()},
    }


def warn_of_undetermined(values: Floats) -> None:
    """Warn of the rows in which a value is NaN."""
    if len(rows := np.flatnonzero(np.isnan(values).any(axis=1))):
        warn_caller(
            f"The result is NaN in {len(rows):,} row(s), from row {rows[0]} on. They break a "
            "dependence among the fitted columns, so the fit does not determine their value.",
            RuntimeWarning,
        )
