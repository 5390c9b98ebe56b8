"""The plot of a `Summary`."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._models.inference.tables import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The axis has up to so many names. They lie level if they have so few letters in all.
_MOST_NAMES, _MOST_LEVEL_LETTERS = 30, 60

# The targets of one parameter share this much of the distance to the next.
_SPREAD = 0.5


def draw_intervals(
    ax: "Axes", names: list[str], targets: tuple[str, ...], values: Floats, reach: Floats
) -> None:
    """Draw (k, p) values, with bars that reach so far up and down."""
    places, p = np.arange(len(names)), len(targets)
    ax.axhline(0.0, color="grey", linewidth=0.7, zorder=1)
    bars = [
        ax.errorbar(places + _SPREAD * (at - (p - 1) / 2) / p, values[:, at], reach[:, at], fmt="o")
        for at in range(p)
    ]
    if p > 1:
        # Set afterwards, since a legend hides a label that starts with an underscore.
        for text, name in zip(ax.legend(bars, ["?"] * p).get_texts(), targets, strict=True):
            text.set(text=printable(name), parse_math=False)
    step = -(-len(names) // _MOST_NAMES)
    labels = list(map(printable, names[::step]))
    is_level = len(labels) * max(map(len, labels)) <= _MOST_LEVEL_LETTERS
    ax.set_xticks(places[::step], labels, rotation=0 if is_level else 90, parse_math=False)
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.set_ylabel("coefficient, with its 95% interval")
