"""`LassoPath`, the result of `lasso_path`."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.plotting import axes_or_new, lay_out_alphas
from fastreg._models.common.metadata import Metadata
from fastreg._models.inference.tables import printable
from fastreg._saving.result import Savable, read_only
from fastreg._saving.state import ANY, State, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Matplotlib has this many default colours.
_NAMED_LINES = 10


class PathFields(NamedTuple):
    """`coef` is (alphas, n, p), and `intercept` is (alphas, p)."""

    alphas: Floats
    coef: Floats
    intercept: Floats
    metadata: Metadata


class LassoPath(Savable):
    """The fits of a lasso or elastic net along some alphas. If y was a vector, they lose axis p.

    Attributes
    ----------
    alphas : ndarray of shape (a,)
    coef : ndarray of shape (a, n, p)
    intercept : ndarray of shape (a, p)
    feature_names : tuple of str, or None
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1
    _fields: PathFields

    def _per_target(self, values: Floats) -> Floats:
        return read_only(values[..., 0] if self._fields.metadata.is_vector else values)

    @property
    def alphas(self) -> Floats:
        """The penalties, in the order given. The default ones descend."""
        return read_only(self._fields.alphas)

    @property
    def coef(self) -> Floats:
        """The coefficients at each alpha."""
        return self._per_target(self._fields.coef)

    @property
    def intercept(self) -> Floats:
        """The constant term at each alpha."""
        return self._per_target(self._fields.intercept)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of X's columns and dummies, or None if it had none."""
        return self._fields.metadata.names.features

    def _label(self, names: tuple[str, ...], line: int) -> str:
        _, coef, _, metadata = self._fields
        feature, target = divmod(line, coef.shape[2])
        targets = metadata.names.targets or range(coef.shape[2])
        return printable(names[feature] + f" ({targets[target]})" * (coef.shape[2] > 1))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each coefficient that leaves 0 against alpha.

        The ten that leave it first are coloured and named, and any others are grey.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax, (alphas, coef, _, metadata) = axes_or_new(ax), self._fields
        order = np.argsort(-alphas, kind="stable")
        alphas, curves = alphas[order], coef[order].reshape(len(alphas), -1)
        used = np.flatnonzero(curves.any(axis=0))
        entries = (curves[:, used] != 0).argmax(axis=0)
        used = used[np.lexsort([-np.abs(curves[entries, used]), entries])]
        named, others = used[:_NAMED_LINES], used[_NAMED_LINES:]
        marker = "." if len(alphas) == 1 else ""
        if len(others):
            ax.plot(alphas, curves[:, others], color="lightgrey", linewidth=0.7, marker=marker)
        if len(named):
            names = metadata.coefficient_names(coef.shape[1])
            lines = ax.plot(alphas, curves[:, named], marker=marker)
            # Set afterwards, since a legend hides a label that starts with an underscore.
            legend = ax.legend(lines, ["?"] * len(lines), loc="lower right", ncols=2)
            for line, text, at in zip(lines, legend.get_texts(), named.tolist(), strict=True):
                line.set_label(label := self._label(names, at))
                text.set(text=label, parse_math=False)
        lay_out_alphas(ax, alphas)
        if not len(used):  # There is no line to set the limits.
            ax.update_datalim(np.column_stack([alphas, 0 * alphas]))
            ax.autoscale_view()
        ax.set_ylabel("coefficient")
        return ax

    def __repr__(self) -> str:
        alphas, coef, _, _ = self._fields
        (count, n, p), ends = coef.shape, [alphas.argmax(), alphas.argmin()]
        fewest, most = np.count_nonzero(coef[ends], axis=(1, 2))
        return (
            f"LassoPath: {count:,} alpha(s), {n:,} feature(s), {p:,} target(s)\n"
            f"  alphas     {alphas.max():.6g} to {alphas.min():.6g}\n"
            f"  n_nonzero  {fewest:,} to {most:,}"
        )

    def _state(self) -> dict[str, Any]:
        alphas, coef, intercept, metadata = self._fields
        return {"alphas": alphas, "coef": coef, "intercept": intercept, **metadata.state()}

    @classmethod
    def _restore(cls, state: State) -> object:
        count, n, p = (coef := state.array("coef", ANY, ANY, ANY)).shape
        require(count, "coef")
        alphas, intercept = state.array("alphas", count), state.array("intercept", count, p)
        return PathFields(alphas, coef, intercept, Metadata.restore(state, n, p))
