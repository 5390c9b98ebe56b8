"""`Inference`: what kind of standard errors many fits have, and their p-values."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends import items
from fastreg._backends.items import FitTable
from fastreg._base.arrays import Floats
from fastreg._base.status import Status
from fastreg._models.inference.options import CovarianceOptions
from fastreg._models.inference.statistics import two_sided_p
from fastreg._saving.state import State, require

_FORGETTING = (
    "Weights that decay are no precision weights, so standard errors and p-values are NaN."
)


class Inference(NamedTuple):
    """`cov` and `lags` are those of `Rules`."""

    fit_intercept: bool
    cov: str | None
    lags: int | None

    @np.errstate(all="ignore")
    def pvalues(self, table: FitTable, of_intercept: bool) -> Floats:
        """Return them as `summary` does: by t for classical errors, and else by the normal."""
        if of_intercept:
            ratios = (table.scalars[items.INTERCEPTS] / table.scalars[items.INTERCEPT_ERRORS])[
                :, None
            ]
        else:
            ratios = table.coef / table.errors
        ratios[table.untestable[:, :1] if of_intercept else table.untestable[:, 1:]] = np.nan
        df = table.counts[items.USED_ROWS] - table.counts[items.RANKS] - float(self.fit_intercept)
        pvalues = two_sided_p(df[:, None, None] if self.cov == "classical" else np.inf, ratios)
        return pvalues[:, 0] if of_intercept else pvalues

    def describe(self, table: FitTable) -> dict[str, str]:
        """Return the lines of a result's repr."""
        if self.cov is None:
            return {"note": _FORGETTING}
        if self.cov == "classical":
            return {}
        if self.lags is None:
            return {"errors": f"{self.cov} standard errors"}
        lines = {"errors": CovarianceOptions(self.cov, self.lags).describe()}
        has_fit = table.counts[items.STATUSES] < Status.TOO_FEW_ROWS
        if short := np.count_nonzero(has_fit & (table.counts[items.USED_ROWS] <= self.lags)):
            lines["note"] = f"{short:,} fit(s) have too few rows for the lags, and so NaN errors."
        return lines

    def state(self) -> dict[str, Any]:
        """Return built-in types."""
        return self._asdict()

    @classmethod
    def restore(cls, state: State, scalars: Floats) -> "Inference":
        """Undo `state`. Earlier formats show an intercept only by its value or its error."""
        values, errors = scalars[[items.INTERCEPTS, items.INTERCEPT_ERRORS]]
        has_intercept = bool((np.abs(values) > 0).any() or np.isfinite(errors).any())
        state.fill_in(fit_intercept=has_intercept, cov="classical", lags=None)
        cov = state.of_type("cov", str | None)
        require(cov in (None, "classical", "HC0", "HC1", "HAC"), "cov")
        lags = state.count("lags") if state.has("lags") else None
        return cls(state.flag("fit_intercept"), cov, lags)
