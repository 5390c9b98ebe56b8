"""Wald's tests and contrasts, under the covariance of a `Summary`."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from fastreg._base.arrays import Array, Floats
from fastreg._base.tolerances import COEFFICIENT_TOLERANCE, LEAST_UNEXPLAINED
from fastreg._models.inference.records import ContrastFields, JointTestFields
from fastreg._models.inference.restrictions import Restrictions, independent
from fastreg._models.inference.statistics import LEAST_EIGENVALUE, wald_f

if TYPE_CHECKING:
    from fastreg._models.inference.summary import SummaryFields

_FREE = "This involves a parameter that is not identified, so it has no test."
_NO_ERROR = "This involves a parameter that has no standard error, so it has no test."
_ROUNDING = "The fit is perfect and this holds, both to within rounding, so it has no test."
_SINGULAR = (
    "The covariance of what is tested is singular or not positive, so it has no test. That comes "
    "of too few clusters, or of columns that are nearly dependent or have large offsets. Test "
    "fewer restrictions, use more clusters, or centre the columns."
)


class _Sums(NamedTuple):
    """The (q, p) weighted sums of parameters, and their `differences` from the tested values.

    `sizes` are the standard errors that they would have if nothing cancelled. `shares` are their
    (1 or p, q, q) covariances in units of those. The flags have an entry per target.
    """

    estimates: Floats
    differences: Floats
    sizes: Floats
    shares: Floats
    is_free: Array
    lacks_error: Array
    is_rounding: Array

    @classmethod
    def of(cls, fields: "SummaryFields", restrictions: Restrictions) -> "_Sums":
        places, weights, values = restrictions
        params, is_zero = fields.params[places], fields.is_untestable[places]
        exact = np.where(is_zero, 0.0, params)
        is_perfect = (fields.statistics["r2"] > 1 - LEAST_UNEXPLAINED) | is_zero.any(axis=0)
        rounding = COEFFICIENT_TOLERANCE * np.abs(weights) @ np.abs(exact)
        is_rounding = is_perfect & (np.abs(weights @ exact - values) <= rounding).all(axis=0)
        lacks_error: Array = np.any(np.isnan(fields.errors[places]), axis=0)
        sizes, shares = np.full(values.shape, np.nan), np.full((1, 1, 1), np.nan)
        if not lacks_error.all():
            # In the units of the matrices, no scale of a column can overflow a square.
            scaled = weights * fields.units[places]
            sizes = np.abs(scaled) @ np.sqrt(fields.variances[places])
            rows = scaled / sizes.T[:, :, None]
            shares = rows @ fields.matrices[:, places[:, None], places] @ rows.swapaxes(1, 2)
            sizes = sizes * np.sqrt(fields.factors)
        estimates, is_free = weights @ params, np.any(fields.is_free[places], axis=0)
        return cls(estimates, estimates - values, sizes, shares, is_free, lacks_error, is_rounding)

    def notes(self, fields: "SummaryFields", statistics: Floats) -> tuple[str, ...]:
        """Say why any of the targets' statistics are NaN."""
        notes = []
        for target in np.flatnonzero(np.isnan(statistics)):
            if self.is_free[target]:
                notes.append(_FREE)
            elif self.lacks_error[target]:
                notes += [_NO_ERROR, *fields.all_notes]
            else:
                notes.append(_ROUNDING if self.is_rounding[target] else _SINGULAR)
        return tuple(dict.fromkeys(notes))


@np.errstate(all="ignore")
def wald_test(fields: "SummaryFields", restrictions: Restrictions) -> JointTestFields:
    """Test all restrictions at once."""
    errors = np.nan_to_num(fields.errors[restrictions.places]).max(axis=1)
    restrictions = independent(restrictions, errors)
    sums, (q, p) = _Sums.of(fields, restrictions), restrictions.values.shape
    statistics, df = np.full(p, np.nan), fields.df_test
    for target in np.flatnonzero(~(sums.is_free | sums.lacks_error | sums.is_rounding)):
        if (sizes := sums.sizes[:, target]).any():
            shares = sums.shares[target % len(sums.shares)]
            statistics[target] = wald_f(sums.differences[:, target] / sizes, shares, np.ones(q))
        else:
            statistics[target] = np.inf  # A fit without any noise breaks the restrictions.
    return JointTestFields(
        title="Wald test, in the F form",
        statistic=statistics,
        pvalue=fdtrc(q, df, statistics) if df < np.inf else chdtrc(q, q * statistics),
        df_num=q,
        df_denom=df,
        targets=() if fields.is_vector else fields.targets,
        notes=sums.notes(fields, statistics),
    )


@np.errstate(all="ignore")
def contrast(fields: "SummaryFields", restriction: Restrictions) -> ContrastFields:
    """Estimate and test one weighted sum."""
    sums = _Sums.of(fields, restriction)
    (sizes,), shares = sums.sizes, sums.shares[:, 0, 0]
    errors = sizes * np.sqrt(np.where(shares > LEAST_EIGENVALUE, shares, np.nan))
    errors = np.where(sums.is_free, np.nan, np.where(sizes == 0, 0.0, errors))
    ratios = np.where(sums.is_rounding, np.nan, sums.differences[0] / errors)
    return ContrastFields(
        estimate=np.where(sums.is_free, np.nan, sums.estimates[0]),
        stderr=errors,
        tvalue=ratios,
        value=restriction.values[0],
        df=fields.df_test,
        targets=() if fields.is_vector else fields.targets,
        notes=sums.notes(fields, ratios),
    )
