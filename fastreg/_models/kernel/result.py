"""`KernelFit`, the result of `fit_kernel`."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.rows import Rows
from fastreg._features.feature_map import Features
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.model import Model
from fastreg._models.cv.fit import select
from fastreg._models.kernel.training import Training, without_absent_columns
from fastreg._models.linear.fields import restore_predictor
from fastreg._saving.result import read_only
from fastreg._saving.state import ANY, State, require


class KernelFields(NamedTuple):
    """The linear kernel has a `predictor` over X itself. `later` holds what was computed on demand.

    `remainders` are what rounding took from the intercepts.
    """

    training: Training
    dual: Floats
    intercepts: Floats
    remainders: Floats
    predictor: LinearPredictor | None
    metadata: Metadata
    later: dict[str, Any]


def _leave_one_out(training: Training, dual: Floats) -> Floats:
    from fastreg._models.kernel.solve import leave_one_out

    if training.kernel.function != "linear" or len(training.y) == 1:
        with np.errstate(all="ignore"):
            return leave_one_out(training, dual)
    alphas, which = np.unique(training.alphas, return_inverse=True)
    options = training.linear_options()
    selection = select(
        training.x, training.y, alphas=alphas, cv="loo", wants_row_errors=False, **options
    )
    return selection.validation_error[which, np.arange(len(which))]


class KernelFit(Model):
    """A fitted kernel model, ``kernel(X, training rows) @ dual_coef + intercept``.

    It is immutable, and keeps a copy of its training rows. If the kernel was precomputed, the X of
    its methods is the kernel between new rows and all m training rows.

    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    dual_coef : ndarray of shape (m,) or (m, p)
    intercept, alpha, loo_error : float or ndarray
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 2
    _fields: KernelFields

    def _predictor(self) -> LinearPredictor:
        training, dual, intercepts, remainders, predictor, _, _ = self._fields
        coef = dual if training.kernel.function == "precomputed" else dual[training.present]
        return predictor or LinearPredictor(coef, np.zeros(len(coef)), intercepts, remainders)

    def _metadata(self) -> Metadata:
        training, metadata, later = self._fields.training, self._fields.metadata, self._fields.later
        if training.kernel.function in ("linear", "precomputed"):
            return metadata
        if "features" not in later:
            recipe = training.kernel.against(training.x)
            later["features"] = Features(None, training.x.shape[1], recipe)
        return metadata._replace(features=later["features"])

    def _checked(self, rows: Rows) -> Rows:
        training, count = self._fields.training, len(self._fields.dual)
        if training.kernel.function != "precomputed" or len(rows.x) == 0:
            return rows
        if rows.x.shape[1] != count:
            raise ValueError(
                f"X has {rows.x.shape[1]:,} column(s), but the kernel was precomputed. Pass its "
                f"values between the new rows and the {count:,} training rows."
            )
        return without_absent_columns(rows, training.present)

    @property
    def dual_coef(self) -> Floats:
        """The factor of each training row's kernel. It is 0 for a row of weight 0."""
        dual = self._fields.dual
        return read_only(dual[:, 0] if self._fields.metadata.is_vector else dual)

    @property
    def intercept(self) -> Any:
        """The constant term of each target, which predictions approach where the kernel fades."""
        return self._per_target(self._fields.intercepts)

    @property
    def alpha(self) -> Any:
        """The penalty: a number, or an array if the targets differ in it."""
        alphas = self._fields.training.alphas
        return float(alphas[0]) if (alphas == alphas[0]).all() else read_only(alphas)

    @property
    def loo_error(self) -> Any:
        """The weighted mean squared error of predicting each training row from all others.

        It is in closed form. The first access costs about two fits, and the memory of one.
        """
        if "loo" not in (later := self._fields.later):
            later["loo"] = _leave_one_out(self._fields.training, self._fields.dual)
        return self._per_target(later["loo"])

    def __repr__(self) -> str:
        training = self._fields.training
        words = {"kernel": training.kernel.describe(training.x.shape[1])}
        return self._describe({"row": len(training.y)}, ["intercept", "alpha"], words)

    def _state(self) -> dict[str, Any]:
        training, dual, intercepts, remainders, predictor, metadata, _ = self._fields
        own = {"dual": dual, "intercepts": intercepts, "remainders": remainders, **metadata.state()}
        parts = {"kernel": training.kernel._asdict(), "plane": predictor and predictor._asdict()}
        return training._asdict() | own | parts

    @classmethod
    def _restore(cls, state: State) -> object:
        training = Training.restore(state)
        (_, n), (_, p) = training.x.shape, training.y.shape
        require(len(dual := state.array("dual", ANY, p)) > training.present[-1], "dual")
        state.fill_in(remainders=np.zeros(p))
        intercepts = state.array("intercepts", p), state.array("remainders", p)
        require(state.has("plane") == (training.kernel.function == "linear"), "plane")
        predictor = restore_predictor(state.part("plane"), n, p) if state.has("plane") else None
        return KernelFields(
            training, dual, *intercepts, predictor, Metadata.restore(state, n, p), {}
        )
