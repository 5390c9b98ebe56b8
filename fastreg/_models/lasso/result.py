"""`LassoFit`, the result of `fit_lasso`."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.model import LinearModel
from fastreg._models.linear.fields import restore_predictor
from fastreg._saving.result import read_only
from fastreg._saving.state import ANY, State, require


class LassoFields(NamedTuple):
    """`alpha` has one entry or one per target, and the other arrays one per target."""

    predictor: LinearPredictor
    intercept: Floats
    rss: Floats
    r2: Floats
    dual_gap: Floats
    alpha: Floats
    l1_ratio: float
    n_rows: int
    metadata: Metadata


class LassoFit(LinearModel):
    """A fitted lasso or elastic net, ``X @ coef + intercept``. It is immutable, and keeps no rows.

    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    coef : ndarray of shape (n,) or (n, p)
    features : map or None
    intercept, rss, r2, dual_gap : float or ndarray
    alpha : float or ndarray
    l1_ratio : float
    n_nonzero : int or ndarray
    feature_names, target_names : tuple of str, or None
    n_rows, n_dropped : int
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1
    _fields: LassoFields

    @property
    def intercept(self) -> Any:
        """The constant term of each target."""
        return self._per_target(self._fields.intercept)

    @property
    def alpha(self) -> Any:
        """The penalty: a number, or an array if there was one per target."""
        alpha = self._fields.alpha
        return float(alpha[0]) if len(alpha) == 1 else read_only(alpha)

    @property
    def l1_ratio(self) -> float:
        """The share of the L1 penalty."""
        return self._fields.l1_ratio

    @property
    def n_nonzero(self) -> Any:
        """The number of coefficients of each target that are not 0."""
        counts = np.count_nonzero(self._fields.predictor.coef, axis=0)
        return int(counts[0]) if self._fields.metadata.is_vector else read_only(counts)

    @property
    def dual_gap(self) -> Any:
        """The duality gap of each target: a bound on how far the objective is above its minimum."""
        return self._per_target(self._fields.dual_gap)

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals of each target, without the penalty."""
        return self._per_target(self._fields.rss)

    @property
    def r2(self) -> Any:
        """The R² of each target on the fitted rows. It is centred, also without an intercept."""
        return self._per_target(self._fields.r2)

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._fields.n_rows

    def _predictor(self) -> LinearPredictor:
        return self._fields.predictor

    def _metadata(self) -> Metadata:
        return self._fields.metadata

    def __repr__(self) -> str:
        shown = ["coef", "intercept", "n_nonzero", "r2", "rss", "alpha", "l1_ratio"]
        return self._describe({"row": self.n_rows}, shown, {})

    def _state(self) -> dict[str, Any]:
        state = self._fields._asdict()
        return {**state.pop("predictor")._asdict(), **state.pop("metadata").state(), **state}

    @classmethod
    def _restore(cls, state: State) -> object:
        predictor = restore_predictor(state)
        n, p = predictor.coef.shape
        require(len(alpha := state.array("alpha", ANY)) in (1, p), "alpha")
        intercept, rss, r2, gap = (
            state.array(key, p) for key in ("intercept", "rss", "r2", "dual_gap")
        )
        facts = state.number("l1_ratio"), state.count("n_rows"), Metadata.restore(state, n, p)
        return LassoFields(predictor, intercept, rss, r2, gap, alpha, *facts)
