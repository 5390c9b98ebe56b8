"""`fit_fixed_effects`."""

from typing import Any

from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._data.options import Missing, check_flag
from fastreg._models.panel.columns import Columns
from fastreg._models.panel.reading import read_panel
from fastreg._models.panel.result import FixedEffectsFit
from fastreg._models.panel.solving import fitted_fields


def fit_fixed_effects(
    X: ArrayLike,
    y: ArrayLike,
    absorb: Any,
    *,
    drop_singletons: bool = True,
    sample_weight: ArrayLike | None = None,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> FixedEffectsFit:
    """Fit least squares with an effect for each level of some columns, without their dummies.

    The slopes are those of the regression on all dummies. X is not copied.

    Parameters
    ----------
    X : array_like of shape (m, k)
        The regressors, and the columns to absorb.
    y : array_like of shape (m,) or (m, p)
    absorb : label, position or a list of them
        The columns of X that hold levels, of any type. A data frame's go by label, and an array's
        by position.
    drop_singletons : bool, default True
        Whether to drop the rows that are alone in a level, until none is left. They say nothing
        about the slopes, and make clustered errors too small.
    sample_weight, missing, threads
        As in `fit`. An absent label is a missing value.
    backend : {"auto", "blas", "cpu", "cuda"}, default "auto"
        The work is done on the host whichever it is. ``"blas"`` keeps it on the caller's thread.

    Returns
    -------
    FixedEffectsFit
        A regressor that the effects explain has a coefficient of 0, and is not identified.

    Warns
    -----
    AccuracyWarning
        If the slopes may have fewer correct digits than promised.

    Examples
    --------
    >>> import fastreg, pandas as pd
    >>> data = pd.DataFrame({"x": [0, 1, 2, 4], "firm": ["a", "a", "b", "b"]})
    >>> model = fastreg.fit_fixed_effects(data, [1, 3, 9, 13], absorb="firm")
    >>> model.coef, model.effects["firm"][1]
    (array([2.]), array([1., 5.]))
    """
    check_flag("drop_singletons", drop_singletons)
    roles = (columns := Columns(X)).roles(absorb=absorb)
    if not roles.absorbed:
        raise ValueError("absorb names no column. Name at least one, or call fit.")
    common: dict[str, Any] = {"missing": missing, "backend": backend, "threads": threads}
    read = read_panel((X, y, sample_weight), columns, roles, drop_singletons, False, **common)
    return FixedEffectsFit._of(fitted_fields(*read, columns, False))
