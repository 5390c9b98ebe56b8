"""`Selection`, the result of `fit_cv` and `fit_lasso_cv`."""

import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.plotting import axes_or_new, lay_out_alphas
from fastreg._features.binding import check_map
from fastreg._models.lasso.result import LassoFit
from fastreg._models.linear.result import LinearFit
from fastreg._saving.result import Savable, read_only
from fastreg._saving.state import ANY, State

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_LINES = 10


class SelectionFields(NamedTuple):
    """Errors end with axes of maps, alphas and targets. `place` is that of the model's map."""

    model: LinearFit | LassoFit
    alphas: Floats
    features: Any
    place: int
    train_error: Floats
    validation_error: Floats
    fold_errors: Floats | None
    diagnosis: str


def _label(features: object) -> str:
    if features is None:
        return "linear"
    has_own_repr = type(features).__repr__ is not object.__repr__
    return repr(features) if has_own_repr else type(features).__name__


def _lay_out_maps(ax: "Axes", maps: list[object]) -> None:
    style = {"rotation": 30, "ha": "right", "rotation_mode": "anchor", "parse_math": False}
    ax.set_xticks(range(len(maps)), list(map(_label, maps)), minor=False, **style)
    ax.set_xlabel("complexity, each at its best alpha")


class Selection(Savable):
    """The errors of a cross-validation, and the model that it chose.

    Errors are weighted means of squares over rows. If y was a vector they lose their last axis.
    If `features` is a list, they have an axis of maps before that of the alphas.

    Attributes
    ----------
    model : LinearFit or LassoFit
    alphas : ndarray of shape (a,)
    features : map, list of maps, or None
    train_error, validation_error : ndarray of shape (a, p)
    fold_errors : ndarray of shape (folds, a, p), or None
    diagnosis : str
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 2
    _fields: SelectionFields

    def _per_target(self, errors: Floats) -> Floats:
        errors = errors if isinstance(self._fields.features, list) else errors[..., 0, :, :]
        return read_only(errors[..., 0] if self.model.coef.ndim == 1 else errors)

    @property
    def model(self) -> Any:
        """The fit of all rows at the chosen alpha. Its `features` are the chosen map, bound."""
        return self._fields.model

    @property
    def alphas(self) -> Floats:
        """The penalties that were tried, in the order given."""
        return read_only(self._fields.alphas)

    @property
    def features(self) -> Any:
        """The map or the list of maps that were tried, as they were given."""
        features = self._fields.features
        return features.copy() if isinstance(features, list) else features

    @property
    def train_error(self) -> Floats:
        """The error of the fit of all rows at each alpha, on those rows."""
        return self._per_target(self._fields.train_error)

    @property
    def validation_error(self) -> Floats:
        """The error over all held-out rows."""
        return self._per_target(self._fields.validation_error)

    @property
    def fold_errors(self) -> Any:
        """The error in each fold.

        With ``cv="loo"`` each row of positive weight is one, and this is None if they would be over
        the memory limit.
        """
        errors = self._fields.fold_errors
        return None if errors is None else self._per_target(errors)

    @property
    def diagnosis(self) -> str:
        """Whether the model looks under- or overfitted, and whether the grid was too narrow."""
        return self._fields.diagnosis

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the training and validation errors, summed over targets, and mark the choice.

        They are drawn against alpha. With several maps they are drawn against those, each at its
        best alpha.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax, fields = axes_or_new(ax), self._fields
        errors = np.array([fields.train_error.sum(axis=2), fields.validation_error.sum(axis=2)])
        if errors.shape[1] > 1:
            places = np.arange(errors.shape[1])
            train, validation = errors[
                :, places, np.nan_to_num(errors[1], nan=np.inf).argmin(axis=1)
            ]
            _lay_out_maps(ax, fields.features)
            chosen = [fields.place]
        else:
            places, (train, validation) = np.sort(self.alphas), errors[:, 0, self.alphas.argsort()]
            lay_out_alphas(ax, self.alphas)
            chosen = np.unique(self.model.alpha).tolist()
        for label, curve in {"training": train, "validation": validation}.items():
            ax.plot(places, curve, marker=".", label=label)
        for index, place in enumerate(chosen):
            ax.axvline(place, color="grey", linestyle=":", label="_" * bool(index) + "chosen")
        if validation.max() > 10 * validation.min() > 0:
            ax.set_yscale("log")
            # A training error near 0 must not flatten the curve that matters.
            ax.set_ylim(bottom=max(ax.get_ylim()[0], validation.min() / 100))
        ax.set_ylabel("mean squared error")
        ax.legend()
        return ax

    def __repr__(self) -> str:
        fields = self._fields
        alphas = np.broadcast_to(self.model.alpha, self._fields.train_error.shape[2])
        chosen = (
            fields.place,
            (fields.alphas[:, None] == alphas).argmax(axis=0),
            np.arange(len(alphas)),
        )
        lines = {
            "alpha": np.array2string(
                np.asarray(self.model.alpha), formatter={"float_kind": "{:.6g}".format}, threshold=8
            ),
            "training": f"{fields.train_error[chosen].sum():.6g}",
            "validation": f"{fields.validation_error[chosen].sum():.6g}",
        }
        folds = self.model.n_rows if fields.fold_errors is None else len(fields.fold_errors)
        title = f"{len(fields.alphas):,} alpha(s), {folds:,} fold(s)"
        if fields.features is not None:
            title = f"{len(fields.train_error):,} map(s), {title}"
            lines = {"features": _label(self.model.features), **lines}
        words = [textwrap.fill(line, 100) for line in fields.diagnosis.splitlines()]
        if (more := len(words) - _SHOWN_LINES) > 0:
            words[_SHOWN_LINES:] = [f"The diagnosis has {more:,} more line(s)."]
        return "\n".join(
            [
                f"Selection: {title}",
                *(f"  {name:<10} {text}" for name, text in lines.items()),
                *words,
            ]
        )

    def _state(self) -> dict[str, Any]:
        return self._fields._asdict()

    @classmethod
    def _restore(cls, state: State) -> object:
        model, features = state.of_type("model", LinearFit | LassoFit), state["features"]
        maps = features if isinstance(features, list) else [features]
        for given in maps:
            check_map(given)
        alphas = state.array("alphas", ANY)
        shape = len(maps), len(alphas), len(model._predictor().level)
        return SelectionFields(
            model,
            alphas,
            features,
            state.count("place", len(maps) - 1),
            state.array("train_error", *shape),
            state.array("validation_error", *shape),
            state.array("fold_errors", ANY, *shape) if state.has("fold_errors") else None,
            state.of_type("diagnosis", str),
        )
