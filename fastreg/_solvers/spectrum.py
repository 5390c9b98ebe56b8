"""Ridge fits for any number of alphas, from one decomposition.

With a Cholesky factor ``X'X = L L'`` and the penalty D, the SVD of ``L' D^-1/2`` gives orthonormal
directions in the space of the rows. A fit keeps the share ``s² / (s² + alpha)`` of y's *load* on a
direction of *size* s. Unlike the eigenvectors of X'X, this is accurate for columns of any scale.
"""

from dataclasses import dataclass

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.interface import Frame
from fastreg._double_double import rounded
from fastreg._solvers.factor import Factor
from fastreg._solvers.graded_svd import graded_svd
from fastreg._solvers.inverse import whitener_of
from fastreg._solvers.shortest import Dependence


@dataclass
class Spectrum:
    """Sizes in the units of alpha's root. (p, r) loads and the least rss in those of `frame`."""

    sizes: Floats
    loads: Floats
    least_rss: Floats
    frame: Frame

    @property
    def y_units(self) -> Floats:
        """What turns each target's loads into the user's units."""
        units: Floats = 1 / self.frame.scale[-len(self.loads) :] / np.sqrt(self.frame.weight_scale)
        return units

    def kept(self, alphas: Floats) -> Floats:
        """Return the (r, alphas) shares that are kept."""
        shares: Floats = 1 / (1 + (np.sqrt(alphas) / self.sizes[:, None]) ** 2)
        return shares

    def lost(self, alphas: Floats) -> Floats:
        """Return 1 less `kept`, without cancellation."""
        shares: Floats = 1 / (1 + (self.sizes[:, None] / np.sqrt(alphas)) ** 2)
        return shares

    def rss(self, alphas: Floats) -> Floats:
        """Return the (alphas, p) residual sums of squares."""
        return self.least_rss + self.lost(alphas).T ** 2 @ self.loads.T**2


@dataclass
class ColumnSpectrum(Spectrum):
    """A spectrum from the moments.

    The design times `directions` gives each row's place along them. `slopes` are the (n, r)
    coefficients per load. They differ from those only where columns are dependent.
    `axes` are the (n, r) right singular vectors.
    """

    directions: Floats
    slopes: Floats
    axes: Floats
    offsets: Floats

    def parameters(self, alphas: Floats) -> Floats:
        """Return (n + 1, alphas * p) parameters."""
        shares = self.kept(alphas)[:, :, None] * self.loads.T[:, None]
        return with_constants(np.tensordot(self.slopes, shares, 1), self.offsets)


def with_constants(coefficients: Floats, offsets: Floats) -> Floats:
    """Return (n + 1, alphas * p) parameters whose planes go through the offsets of the columns."""
    n = len(coefficients)
    constants = offsets[n + 1 :] - np.einsum("j,jap->ap", offsets[:n], coefficients)
    return np.concatenate([coefficients, constants[None]]).reshape(n + 1, -1)


def spectrum_of(
    factor: Factor, dependence: Dependence, standardize: bool, least_rss: Floats | None = None
) -> ColumnSpectrum:
    """Decompose an unpenalised factor. Without `least_rss` that comes from the sums."""
    equations, n, lower = factor.equations, factor.equations.n, factor.lower
    roots = equations.penalty_roots(standardize)
    root = np.zeros((len(lower), n))
    root[:, dependence.basis] = lower.T
    root[:, dependence.dependent] = lower.T @ dependence.entries.high.T
    root /= roots
    vectors, sizes, axes = graded_svd(root)

    # From the precise solution, since rounding X'y first would swamp the small directions.
    loads = rounded(factor.solve(equations.xy))[:, factor.basis] @ lower @ vectors
    if least_rss is None:
        least_rss = equations.norms[n + 1 :] ** 2 - np.square(loads).sum(axis=1)
    directions = whitener_of(factor) @ vectors
    slopes = directions[:n].copy()
    if len(dependence.dependent):
        slopes = _shortest(slopes, dependence, roots)
    offsets = rounded(equations.offsets)
    least_rss = np.maximum(least_rss, 0.0)
    parts = directions, slopes, axes, offsets
    return ColumnSpectrum(sizes, loads, least_rss, equations.frame, *parts)


def _shortest(slopes: Floats, dependence: Dependence, roots: Floats) -> Floats:
    """Move each column of slopes along the dependences to where the penalty is least."""
    nulls = dependence.combinations(len(slopes)).high.T
    weighted = nulls * roots[:, None]
    order, peaks = np.argsort(-roots), np.abs(weighted).max(axis=0)
    amounts = np.linalg.lstsq(
        (weighted / peaks)[order], (slopes * roots[:, None])[order], rcond=0.0
    )[0]
    shortest: Floats = slopes - nulls / peaks @ amounts
    return shortest
