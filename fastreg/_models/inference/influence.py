"""The result of `LinearFit.influence`."""

from typing import Any

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._saving.result import Result, read_only
from fastreg._saving.state import State, require

_ARRAYS = "leverage", "residuals", "loo_residuals", "studentized", "cooks_distance"


def outlier_measures(
    residuals: Floats,
    weights: Floats,
    leverages: Floats,
    complements: Floats,
    rss: Floats,
    df_resid: int,
    n_parameters: int,
) -> dict[str, Floats]:
    """Return studentised residuals and Cook's distances. `complements` are 1 less the leverages."""
    standardised = np.where(weights > 0, np.sqrt(weights / complements) * residuals, 0.0)
    squares, df_without = standardised**2, df_resid - 1 if df_resid > 1 else np.nan
    return {
        "studentized": standardised / np.sqrt(np.maximum(rss - squares, 0.0) / df_without),
        "cooks_distance": squares * leverages / complements * df_resid / (n_parameters * rss),
    }


class _Influence(Result):
    """How much each row sways a fit. `LinearFit.influence` describes the arrays."""

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1
    _fields: dict[str, Array]

    def _get(self, name: str) -> Array:
        values = self._fields[name]
        return read_only(values) if isinstance(values, np.ndarray) else values

    @property
    def leverage(self) -> Array:
        """The share of each row's y in its own fitted value."""
        return self._get("leverage")

    @property
    def residuals(self) -> Array:
        """The values of y less the fitted ones."""
        return self._get("residuals")

    @property
    def loo_residuals(self) -> Array:
        """The residual that each row has in a fit without it."""
        return self._get("loo_residuals")

    @property
    def studentized(self) -> Array:
        """The externally studentised residuals, as R's ``rstudent`` gives them."""
        return self._get("studentized")

    @property
    def cooks_distance(self) -> Array:
        """How far leaving each row out moves the fitted values, in units of their error."""
        return self._get("cooks_distance")

    def __repr__(self) -> str:
        return f"Influence: {len(self.leverage):,} row(s) of {', '.join(self._fields)}"

    def _state(self) -> dict[str, Any]:
        return dict(self._fields)

    @classmethod
    def _restore(cls, state: State) -> object:
        count, *targets = shape = state["residuals"].shape
        require(len(targets) < 2 and state["leverage"].shape in ((count,), shape), "leverage")
        for name in _ARRAYS:
            require(name == "leverage" or state[name].shape == shape, name)
        # Those that lie on a GPU are of its library, and no code of fastreg reads them.
        return {
            name: state.array(name, *own.shape)
            if isinstance(own := state[name], np.ndarray)
            else own
            for name in _ARRAYS
        }
