"""`DescentFit`, the result of `fit_gd`."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.optional import import_optional
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.model import LinearModel
from fastreg._models.linear.fields import restore_predictor
from fastreg._saving.result import read_only
from fastreg._saving.state import ANY, State, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKED_STEPS = 50


class DescentFields(NamedTuple):
    """All that a `DescentFit` holds. `step_name` is ``"step"`` or ``"epoch"``."""

    predictor: LinearPredictor
    intercept: Floats
    losses: Floats
    converged: bool
    learning_rate: float
    is_automatic: bool
    step_name: str
    metadata: Metadata


class DescentFit(LinearModel):
    """A linear model found by descent, and its loss curve. It is immutable and keeps no data.

    Attributes
    ----------
    coef : ndarray of shape (n,) or (n, p)
    features : map or None
    intercept : float or ndarray of shape (p,)
    losses : ndarray of shape (n_iter,)
    n_iter : int
    converged : bool
    learning_rate : float
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 3
    _fields: DescentFields

    def _predictor(self) -> LinearPredictor:
        return self._fields.predictor

    def _metadata(self) -> Metadata:
        return self._fields.metadata

    @property
    def intercept(self) -> Any:
        """The constant term of each target."""
        return self._per_target(self._fields.intercept)

    @property
    def losses(self) -> Floats:
        """The loss plus ``alpha / sum(w) * |coef|^2`` on all rows, after each step or epoch."""
        return read_only(self._fields.losses)

    @property
    def n_iter(self) -> int:
        """The number of steps, or with minibatches of epochs."""
        return len(self._fields.losses)

    @property
    def converged(self) -> bool:
        """Whether the result is within the tolerance of a minimiser."""
        return self._fields.converged

    @property
    def learning_rate(self) -> float:
        """The rate that was given.

        With ``"auto"`` it refers to standardised columns: the rate of the first full-batch step,
        or the last rate of the minibatches.
        """
        return self._fields.learning_rate

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw the loss curve, on a logarithmic axis if it spans more than a factor of 10.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        **style
            Passed to `matplotlib.axes.Axes.plot`, such as ``label``.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None:
            pyplot = import_optional("matplotlib.pyplot", "plot()")
            ax = pyplot.subplots(layout="constrained")[1]
        losses, marker = self.losses, "." if self.n_iter <= _MARKED_STEPS else ""
        ax.plot(np.arange(1, self.n_iter + 1), losses, **{"marker": marker, **style})
        if losses.max() > 10 * losses[losses > 0].min(initial=np.inf):
            ax.set_yscale("log")
        if ax.get_xscale() == "linear":
            ax.locator_params("x", integer=True, min_n_ticks=1)
        ax.set(xlabel=self._fields.step_name, ylabel="loss")
        return ax

    def __repr__(self) -> str:
        fields = self._fields
        ending = "converged" if self.converged else "not converged"
        rate = f"auto ({self.learning_rate:.3g})" if fields.is_automatic else self.learning_rate
        steps = f"{self.n_iter:,} {fields.step_name}{'s' * (self.n_iter != 1)}"
        words = {
            "loss": f"{self.losses[-1]:.6g}",
            "descent": f"{ending} after {steps}",
            "rate": rate,
        }
        return self._describe({}, ["coef", "intercept"], words)

    def _state(self) -> dict[str, Any]:
        fields = self._fields._asdict()
        predictor, metadata = fields.pop("predictor"), fields.pop("metadata")
        return {**predictor._asdict(), **fields, **metadata.state()}

    @classmethod
    def _restore(cls, state: State) -> object:
        predictor = restore_predictor(state)
        n, p = predictor.coef.shape
        require(len(losses := state.array("losses", ANY)), "losses")
        return DescentFields(
            predictor,
            intercept=state.array("intercept", p),
            losses=losses,
            converged=state.flag("converged"),
            learning_rate=state.number("learning_rate"),
            is_automatic=state.flag("is_automatic"),
            step_name=state.of_type("step_name", str),
            metadata=Metadata.restore(state, n, p),
        )
