"""What the plots share."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.optional import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: "Axes | None") -> "Axes":
    """Return the caller's axes, or those of a new figure."""
    if ax is None:
        ax = import_optional("matplotlib.pyplot", "plot()").subplots(layout="constrained")[1]
    return ax


def lay_out_alphas(ax: "Axes", alphas: Floats) -> None:
    """Make the horizontal axis logarithmic, as far as an alpha of 0 allows."""
    positive = alphas[alphas > 0]
    if len(positive) == len(alphas):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    ax.set_xlabel("alpha")
