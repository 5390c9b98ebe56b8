"""`fit_formula`."""

import sys
from collections import ChainMap
from typing import Any

from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.optional import import_optional
from fastreg._data.names import Names
from fastreg._data.options import Missing, check_flag
from fastreg._models.linear.fit import fit
from fastreg._models.panel.fit import fit_fixed_effects
from fastreg._models.panel.iv import fit_iv


def _check_references(X: Any, fitted: Names) -> None:
    """Refuse a reference level that went with the singletons.

    The next level takes its place, which is right unless it was chosen, or an interaction has it.
    """
    for category in fitted.categories:
        name = (fitted.columns or ())[category.position]
        reference = X[name].cat.categories[0]
        if category.levels[0] != reference and ("," in name or any(f"{name}[" in c for c in X)):
            raise ValueError(
                f"The reference level {reference.removeprefix('T.')} of {name} is only in "
                "singletons, which are dropped. Choose another with contr.treatment, or pass "
                "drop_singletons=False."
            )


def fit_formula(
    formula: str,
    data: Any,
    *,
    drop_singletons: bool = True,
    sample_weight: ArrayLike | str | None = None,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Any:
    """Fit ``y ~ terms | effects | endogenous ~ instruments`` to the columns of a data frame.

    A formula is Python code, so never take one from an untrusted source. This needs formulaic.

    Parameters
    ----------
    formula : str
        The last two parts are optional. Terms have formulaic's syntax, and may call functions that
        the caller can. Several targets or effects are joined with ``+``, and ``a^b`` is an effect
        for each combination of a and b.
    data : data frame
        Of pandas, Polars or Arrow. Columns of text are categorical.
    drop_singletons : bool, default True
        As in `fit_fixed_effects`. It does nothing without effects.
    sample_weight : str or array_like of shape (m,), optional
        Precision weights, or the name of their column, which `summary` then finds by itself.
    missing : {"raise", "drop"}, default "raise"
        As in `fit`. NaN that a transform makes counts too.
    backend, threads
        As in `fit`.

    Returns
    -------
    LinearFit, FixedEffectsFit or IVFit
        Its methods take a data frame as X, and y may be left out. It pickles, but does not `save`.

    Examples
    --------
    >>> import fastreg, pandas as pd
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3], "y": [0, 1, 1, 3]})
    >>> model = fastreg.fit_formula("y ~ center(x)", data)
    >>> model.feature_names, model.predict(pd.DataFrame({"x": [10]}))
    (('center(x)',), array([8.9]))
    """
    import_optional("formulaic", "fit_formula")
    from fastreg._models.formula.formula import _Formula

    if not isinstance(formula, str):
        raise TypeError(f"formula is a {type(formula).__name__}. Pass text, such as 'y ~ x'.")
    check_flag("drop_singletons", drop_singletons)
    caller = ChainMap(dict(sys._getframe(1).f_locals), sys._getframe(1).f_globals)
    learnt, given = _Formula.learn(formula, data, sample_weight, caller)
    if not (given.fit_intercept or given.X.shape[1]):
        raise ValueError(f"The formula {formula!r} has nothing to fit. Add a term.")

    common: dict[str, Any] = {"sample_weight": given.sample_weight, "missing": missing}
    common |= {"backend": backend, "threads": threads}
    of_panel = {"absorb": given.absorb, "drop_singletons": drop_singletons, **common}
    has_intercept = given.fit_intercept
    model: Any
    if given.endogenous:
        of_panel |= {"endogenous": given.endogenous, "instruments": given.instruments}
        model = fit_iv(given.X, given.y, fit_intercept=has_intercept, **of_panel)
    elif given.absorb:
        model = fit_fixed_effects(given.X, given.y, **of_panel)
    else:
        model = fit(given.X, given.y, fit_intercept=has_intercept, **common)
    if given.absorb and model.n_singletons:
        _check_references(given.X, model._fields.roles.names)
    metadata = model._fields.metadata._replace(formula=learnt)
    return model._of(model._fields._replace(metadata=metadata))
