"""`HeldOut`: the errors on held-out rows, summed a piece at a time since there may be too many."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers


class Piece(NamedTuple):
    """The (folds, alphas, targets) errors of some folds and targets, and their relative error."""

    folds: slice | Integers
    targets: slice
    errors: Floats
    error: float = 0.0


# Computes pieces that together hold each error once.
Pieces = Callable[[], Iterable[Piece]]


class HeldOut(NamedTuple):
    """The (alphas, p) mean errors, and those of each fold if they are kept.

    `weights` are the folds' shares of their total weight, and `error` is a relative error bound.
    """

    means: Floats
    errors: Floats | None
    weights: Floats
    error: float
    pieces: Pieces

    @classmethod
    def of(cls, errors: Floats, weights: Floats, error: float = 0.0) -> "HeldOut":
        """Wrap the (folds, alphas, p) errors of all folds."""
        shares = weights / weights.sum()
        means, whole = np.einsum("f,fap->ap", shares, errors), np.s_[:]
        return cls(means, errors, shares, error, lambda: [Piece(whole, whole, errors)])

    @classmethod
    def of_pieces(
        cls, pieces: Pieces, weights: Floats, shape: tuple[int, int], keeps_errors: bool
    ) -> "HeldOut":
        """Compute the errors for a `shape` of (alphas, p), and keep them or only their means."""
        shares, worst = weights / weights.sum(), 0.0
        means = np.zeros(shape)
        # With the folds last in memory, as the `cpu` backend gives them.
        errors = np.moveaxis(np.empty((*shape, len(weights) * keeps_errors)), -1, 0)
        for folds, targets, own, error in pieces():
            means[:, targets] += np.einsum("f,fap->ap", shares[folds], own)
            if keeps_errors:
                errors[folds, :, targets] = own
            worst = max(worst, error)
        if not keeps_errors:
            return cls(means, None, shares, worst, pieces)
        return cls(means, errors, shares, worst, lambda: [Piece(np.s_[:], np.s_[:], errors)])

    def standard_errors(self, places: Integers) -> tuple[float, Floats]:
        """Return that of the total, and those of the targets, at each target's place in the grid.

        Errors that were not kept are computed again.
        """
        count, targets = len(self.weights), np.arange(self.means.shape[1])
        places = np.broadcast_to(places, len(targets))
        means, totals, norms = self.means[places, targets], np.zeros(count), np.zeros(len(targets))
        for folds, part, errors, _ in self.pieces():
            deviations = errors[:, places[part], np.arange(errors.shape[2])] - means[part]
            deviations *= self.weights[folds, None]
            totals[folds] += deviations.sum(axis=1)
            norms[part] = np.hypot(norms[part], np.hypot.reduce(deviations, axis=0, initial=0.0))
        factor = math.sqrt(count / max(count - 1, 1))
        return factor * float(np.hypot.reduce(totals, initial=0.0)), factor * norms
