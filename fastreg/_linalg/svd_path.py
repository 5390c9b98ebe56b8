"""Ridge fits for any number of alphas, from one decomposition.

With a Cholesky factor ``X'X = L L'`` and the penalty D, the SVD of ``L' D^-1/2`` gives orthonormal
directions in the space of the rows. A fit keeps the share ``s² / (s² + alpha)`` of y's *load* on a
direction of *size* s. Unlike the eigenvectors of X'X, this is accurate for columns of any scale.
"""

from dataclasses import dataclass

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.double_double import rounded
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.inverse import whitener_of
from fastreg._linalg.min_norm import Dependence
from fastreg._linalg.svd import graded_svd


@dataclass
class Spectrum:
    """Sizes in the units of alpha's root. (p, r) loads and the least rss in those of `scaling`."""

    singular_values: Floats
    uty: Floats
    least_rss: Floats
    scaling: ShiftScale

    @property
    def y_units(self) -> Floats:
        """What turns each target's loads into the user's units."""
        units: Floats = (
            1 / self.scaling.scale[-len(self.uty) :] / np.sqrt(self.scaling.weight_scale)
        )
        return units

    def kept(self, alphas: Floats) -> Floats:
        """Return the (r, alphas) shares that are kept."""
        shares: Floats = 1 / (1 + (np.sqrt(alphas) / self.singular_values[:, None]) ** 2)
        return shares

    def lost(self, alphas: Floats) -> Floats:
        """Return 1 less `kept`, without cancellation."""
        shares: Floats = 1 / (1 + (self.singular_values[:, None] / np.sqrt(alphas)) ** 2)
        return shares

    def rss(self, alphas: Floats) -> Floats:
        """Return the (alphas, p) residual sums of squares."""
        return self.least_rss + self.lost(alphas).T ** 2 @ self.uty.T**2


@dataclass
class ColumnSpectrum(Spectrum):
    """A spectrum from the moments.

    The design times `directions` gives each row's place along them. `slopes` are the (n, r)
    coefficients per load. They differ from those only where columns are dependent.
    `v` are the (n, r) right singular vectors.
    """

    directions: Floats
    slopes: Floats
    v: Floats
    offsets: Floats

    def parameters(self, alphas: Floats) -> Floats:
        """Return (n + 1, alphas * p) parameters."""
        shares = self.kept(alphas)[:, :, None] * self.uty.T[:, None]
        return with_constants(np.tensordot(self.slopes, shares, 1), self.offsets)


def with_constants(coefficients: Floats, offsets: Floats) -> Floats:
    """Return (n + 1, alphas * p) parameters whose planes go through the offsets of the columns."""
    n = len(coefficients)
    constants = offsets[n + 1 :] - np.einsum("j,jap->ap", offsets[:n], coefficients)
    return np.concatenate([coefficients, constants[None]]).reshape(n + 1, -1)


def spectrum_of(
    factor: Cholesky, dependence: Dependence, standardize: bool, least_rss: Floats | None = None
) -> ColumnSpectrum:
    """Decompose an unpenalised factor. Without `least_rss` that comes from the sums."""
    equations, n, lower = factor.equations, factor.equations.n, factor.lower
    roots = equations.penalty_roots(standardize)
    root = np.zeros((len(lower), n))
    root[:, dependence.basis] = lower.T
    root[:, dependence.dependent] = lower.T @ dependence.entries.high.T
    root /= roots
    vectors, singular_values, v = graded_svd(root)

    # From the precise solution, since rounding X'y first would swamp the small directions.
    uty = rounded(factor.solve(equations.xy))[:, factor.basis] @ lower @ vectors
    if least_rss is None:
        least_rss = equations.norms[n + 1 :] ** 2 - np.square(uty).sum(axis=1)
    directions = whitener_of(factor) @ vectors
    slopes = directions[:n].copy()
    if len(dependence.dependent):
        slopes = _shortest(slopes, dependence, roots)
    offsets = rounded(equations.offsets)
    least_rss = np.maximum(least_rss, 0.0)
    parts = directions, slopes, v, offsets
    return ColumnSpectrum(singular_values, uty, least_rss, equations.scaling, *parts)


def _shortest(slopes: Floats, dependence: Dependence, roots: Floats) -> Floats:
    """Move each column of slopes along the dependences to where the penalty is least."""
    nulls = dependence.combinations(len(slopes)).high.T
    weighted = nulls * roots[:, None]
    order, peaks = np.argsort(-roots), np.abs(weighted).max(axis=0)
    amounts = np.linalg.lstsq(
        (weighted / peaks)[order], (slopes * roots[:, None])[order], rcond=0.0
    )[0]
    min_norm: Floats = slopes - nulls / peaks @ amounts
    return min_norm
