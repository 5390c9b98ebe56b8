"""`Selection`, the result of `fit_cv`."""

import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._arrays import Floats
from fastreg._models.linear import LinearFit
from fastreg._models.result import Result, read_only
from fastreg._optional import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_LINES = 10


class SelectionFields(NamedTuple):
    """The errors all end with an axis of targets."""

    model: LinearFit
    alphas: Floats
    train_error: Floats
    validation_error: Floats
    fold_errors: Floats
    diagnosis: str


class Selection(Result):
    """The errors of a cross-validation, and the model that it chose.

    Errors are weighted means of squares over rows. If y was a vector they lose their last axis.

    Attributes
    ----------
    model : LinearFit
    alphas : ndarray of shape (a,)
    train_error, validation_error : ndarray of shape (a, p)
    fold_errors : ndarray of shape (folds, a, p)
    diagnosis : str
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1
    _fields: SelectionFields

    def _per_target(self, errors: Floats) -> Floats:
        return read_only(errors[..., 0] if self.model.coef.ndim == 1 else errors)

    @property
    def model(self) -> LinearFit:
        """The fit of all rows at the chosen alpha."""
        return self._fields.model

    @property
    def alphas(self) -> Floats:
        """The penalties that were tried, in the order given."""
        return read_only(self._fields.alphas)

    @property
    def train_error(self) -> Floats:
        """The error of the fit of all rows at each alpha, on those rows."""
        return self._per_target(self._fields.train_error)

    @property
    def validation_error(self) -> Floats:
        """The error over all held-out rows."""
        return self._per_target(self._fields.validation_error)

    @property
    def fold_errors(self) -> Floats:
        """The error in each fold. With ``cv="loo"`` each row of positive weight is one."""
        return self._per_target(self._fields.fold_errors)

    @property
    def diagnosis(self) -> str:
        """Whether the model looks under- or overfitted, and whether the grid was too narrow."""
        return self._fields.diagnosis

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the training and validation errors, summed over targets, and mark the chosen alpha.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None:
            ax = import_optional("matplotlib.pyplot", "plot()").subplots(layout="constrained")[1]
        fields, order = self._fields, np.argsort(self.alphas)
        alphas, positive = fields.alphas[order], fields.alphas[fields.alphas > 0]
        if len(positive) == len(alphas):
            ax.set_xscale("log")
        elif len(positive):
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
        curves = {"training": fields.train_error, "validation": fields.validation_error}
        for label, errors in curves.items():
            ax.plot(alphas, errors[order].sum(axis=1), marker=".", label=label)
        for index, alpha in enumerate(np.unique(self.model.alpha)):
            ax.axvline(alpha, color="grey", linestyle=":", label="_" * bool(index) + "chosen")
        validation = fields.validation_error.sum(axis=1)
        if validation.max() > 10 * validation.min() > 0:
            ax.set_yscale("log")
            # A training error near 0 must not flatten the curve that matters.
            ax.set_ylim(bottom=max(ax.get_ylim()[0], validation.min() / 100))
        ax.set(xlabel="alpha", ylabel="mean squared error")
        ax.legend()
        return ax

    def __repr__(self) -> str:
        fields = self._fields
        alphas = np.broadcast_to(self.model.alpha, self._fields.train_error.shape[1])
        chosen = (fields.alphas[:, None] == alphas).argmax(axis=0), np.arange(len(alphas))
        lines = {
            "alpha": np.array2string(
                np.asarray(self.model.alpha), formatter={"float_kind": "{:.6g}".format}, threshold=8
            ),
            "training": f"{fields.train_error[chosen].sum():.6g}",
            "validation": f"{fields.validation_error[chosen].sum():.6g}",
        }
        title = f"Selection: {len(fields.alphas):,} alpha(s), {len(fields.fold_errors):,} fold(s)"
        words = (textwrap.fill(line, 100) for line in fields.diagnosis.splitlines()[:_SHOWN_LINES])
        return "\n".join([title, *(f"  {name:<10} {text}" for name, text in lines.items()), *words])

    def _state(self) -> dict[str, Any]:
        return self._fields._asdict()

    @staticmethod
    def _restore(state: dict[str, Any]) -> object:
        return SelectionFields(*(state[name] for name in SelectionFields._fields))
