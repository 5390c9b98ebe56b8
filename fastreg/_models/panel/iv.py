"""`fit_iv`."""

from typing import Any

from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._data.options import Missing, check_flag
from fastreg._data.read.lazy import computed, has_row_chunks, is_dask, refusal, without_rows
from fastreg._models.common.chunked import read_any_problem
from fastreg._models.panel.columns import Columns
from fastreg._models.panel.reading import Panel, read_panel
from fastreg._models.panel.result import IVFit
from fastreg._models.panel.solving import fitted_fields


def fit_iv(
    X: ArrayLike,
    y: ArrayLike,
    *,
    endogenous: Any,
    instruments: Any,
    absorb: Any = (),
    drop_singletons: bool = True,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> IVFit:
    """Fit two-stage least squares: least squares on the regressors' projection on the instruments.

    Both stages come from one Gram matrix. Columns that no argument names are controls, which are
    their own instruments.

    Parameters
    ----------
    X : array_like of shape (m, k)
        The regressors, the instruments, and any columns to absorb.
    y : array_like of shape (m,) or (m, p)
    endogenous, instruments : label, position or a list of them
        Columns of X. A data frame's go by label, and an array's by position.
    absorb, drop_singletons
        As in `fit_fixed_effects`. With absorbed effects there is no intercept.
    sample_weight, fit_intercept, missing, backend, threads
        As in `fit`.

    Returns
    -------
    IVFit

    Raises
    ------
    ValueError
        If the model is underidentified. The message names the columns.

    Examples
    --------
    >>> import fastreg, pandas as pd
    >>> data = pd.DataFrame({"x": [0, 2, 1, 3, 5, 4], "z": [0, 0, 1, 1, 2, 2]})
    >>> model = fastreg.fit_iv(data, [1, 3, 4, 5, 9, 9], endogenous="x", instruments="z")
    >>> model.coef, model.first_stage_f.round(4)
    (array([2.]), array([9.3333]))
    """
    drops, has_intercept = (
        check_flag("drop_singletons", drop_singletons),
        check_flag("fit_intercept", fit_intercept),
    )
    columns = Columns(without_rows(X) if has_row_chunks(X) else X)
    absorb = () if absorb is None else absorb
    roles = columns.roles(absorb=absorb, endogenous=endogenous, instruments=instruments)
    if not roles.endogenous:
        raise ValueError("endogenous names no column. Name at least one, or call fit.")
    common: dict[str, Any] = {"missing": missing, "backend": backend, "threads": threads}
    if is_dask(X):
        if roles.absorbed:
            raise refusal("X", "absorb", "Or make the effects categorical columns of X.")
        common |= {"sample_weight": sample_weight, "fit_intercept": has_intercept}
        problem, metadata = read_any_problem(X, y, **common)
        roles = roles._replace(names=metadata.names)
        metadata = metadata._replace(names=roles.names_of(roles.regressors))
        panel = Panel(problem, None, [], 0)
        return IVFit._of(fitted_fields(panel, roles, metadata, columns, has_intercept))
    y, sample_weight = computed(y), computed(sample_weight)
    read = read_panel((X, y, sample_weight), columns, roles, drops, has_intercept, **common)
    return IVFit._of(fitted_fields(*read, columns, has_intercept))
