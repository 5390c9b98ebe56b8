"""Intervals for the predictions of a linear fit."""

import numpy as np
from scipy.special import stdtrit

from fastreg._base.arrays import Array, Floats
from fastreg._data.rows import Rows
from fastreg._linalg.gram import Problem
from fastreg._linalg.solution import RSS
from fastreg._models.linear.fields import LinearFields
from fastreg._models.linear.per_row import (
    RowFacts,
    all_inverses,
    require_options,
    row_facts,
    warn_of_undetermined,
)


def bounds(
    facts: RowFacts, spread: Floats, is_observation: bool, rows: Rows, is_vector: bool
) -> tuple[Array, Array]:
    """Return intervals that reach `spread` far from the fitted value, for a variance of 1."""
    warn_of_undetermined(np.where(facts.weights > 0, facts.variances, 0.0))
    reach = spread * np.sqrt(facts.variances + (1 / facts.weights if is_observation else 0.0))
    which, dtype = np.s_[:, 0] if is_vector else np.s_[:], rows.prediction_dtype
    lower, upper = (
        (facts.values + sign * reach)[which].astype(dtype, copy=False) for sign in (-1, 1)
    )
    return lower, upper


@np.errstate(all="ignore")
def intervals(
    fields: LinearFields, problem: Problem, level: float, is_observation: bool
) -> tuple[Array, Array]:
    """Return the lower and upper ends of classical intervals."""
    require_options(fields)
    fields.predictor.check_features(problem.rows)
    if fields.alphas.any():
        raise ValueError(
            "A ridge fit is biased, so it has no classical intervals. Call fit_bayes, whose "
            "intervals allow for the penalty"
            + (", on columns that you have standardised." if fields.options.standardize else ".")
        )
    if fields.df_resid < 1 or fields.solution.gram is None:
        raise ValueError(
            "This fit has too few rows for its features to estimate the noise. Fit more rows or "
            "fewer columns, or call fit_bayes."
        )
    spread = -stdtrit(fields.df_resid, (1 - level) / 2) * np.sqrt(
        fields.solution.table[RSS] / fields.df_resid
    )
    return bounds(
        row_facts(fields, problem, all_inverses(fields)),
        spread,
        is_observation,
        problem.rows,
        fields.metadata.is_vector,
    )
