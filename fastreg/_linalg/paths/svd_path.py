"""Ridge fits for any number of alphas, from one singular value decomposition.

With ``X'X = L L'`` and the penalty D, the SVD of ``L' D^-1/2`` gives that of X, ``U S V'``. A fit
multiplies each entry of U'y by the filter factor ``s² / (s² + alpha)``. Unlike the eigenvectors of
X'X, this is accurate for columns of any scale.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, rounded
from fastreg._base.tolerances import SUM_ERROR
from fastreg._data.options import PenaltyUnits
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.direct import rank
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.min_norm import Dependence
from fastreg._linalg.gram import lines_of_targets
from fastreg._linalg.paths.svd import cleared, graded_svd

# Searches for an alpha keep its logarithm within this of 0.
LOG_ALPHA_RANGE = np.log(1e300)

# Down to this ratio of singular values, the coefficients of the largest ones keep 11 digits.
_HARMLESS_RATIO = 1e-5

# A weight in the minimum norm that is this share of all others leaves its column as good as free.
_NEGLIGIBLE_WEIGHT = 1e-30

_FLOAT_RANGE = np.finfo(np.float64).tiny, np.finfo(np.float64).max


@dataclass
class Spectrum:
    """Singular values in the units of alpha's root. (p, r) U'y and the least rss are scaled."""

    singular_values: Floats
    uty: Floats
    least_rss: Floats
    scaling: ShiftScale

    @property
    def y_units(self) -> Floats:
        """What turns each target's U'y into the user's units."""
        units: Floats = (
            1 / self.scaling.scale[-len(self.uty) :] / np.sqrt(self.scaling.weight_scale)
        )
        return units

    def filter_factors(self, alphas: Floats) -> Floats:
        """Return the (r, alphas) shares of U'y that are fitted."""
        factors: Floats = 1 / (1 + (np.sqrt(alphas) / self.singular_values[:, None]) ** 2)
        return factors

    def residual_factors(self, alphas: Floats) -> Floats:
        """Return 1 less the filter factors, without cancellation."""
        factors: Floats = 1 / (1 + (self.singular_values[:, None] / np.sqrt(alphas)) ** 2)
        return factors

    def rss(self, alphas: Floats) -> Floats:
        """Return the (alphas, p) residual sums of squares."""
        return self.least_rss + self.residual_factors(alphas).T ** 2 @ self.uty.T**2


@dataclass
class ColumnSpectrum(Spectrum):
    """A spectrum from the Gram matrix. The design times `to_u` gives U, and `v` is (n, r)."""

    to_u: Floats
    v: Floats
    offsets: Floats

    def of_targets(self, part: slice) -> "ColumnSpectrum":
        """Return the spectrum of some targets."""
        lines = lines_of_targets(len(self.v), len(self.uty), part)
        shift, scale, weight_scale = self.scaling
        return replace(
            self,
            uty=self.uty[part],
            least_rss=self.least_rss[part],
            scaling=ShiftScale(shift[lines], scale[lines], weight_scale),
            offsets=self.offsets[lines],
        )

    def parameters(self, alphas: Floats) -> Floats:
        """Return (n + 1, alphas * p) parameters that give the fitted values."""
        factors = self.filter_factors(alphas)[:, :, None] * self.uty.T[:, None]
        return with_constants(np.tensordot(self.to_u[:-1], factors, 1), self.offsets)


def with_constants(coefficients: Floats, offsets: Floats) -> Floats:
    """Return (n + 1, alphas * p) parameters that fit the means of the columns."""
    n = len(coefficients)
    constants = offsets[n + 1 :] - np.einsum("j,jap->ap", offsets[:n], coefficients)
    return np.concatenate([coefficients, constants[None]]).reshape(n + 1, -1)


def _svd_on_basis(matrix: Floats, dependence: Dependence) -> tuple[Floats, Floats, Floats]:
    """As `graded_svd`, for columns that are in the user's units of their dependence.

    The dependent ones are merged into a basis, where a column takes terms only from smaller ones.
    """
    count = len(dependence.basis)
    dependence.prefer_large_columns(DoubleDouble.zeros(0, count))
    basis, terms = matrix[:, dependence.basis], np.zeros((matrix.shape[1], count))
    terms[dependence.basis] = np.eye(count)
    terms[dependence.dependent] = dependence.user_entries().high
    order = np.argsort(-np.abs(basis).max(axis=0))
    orthonormal, upper = np.linalg.qr(terms[:, order])
    vectors, values, v = graded_svd(basis[:, order] @ upper.T)
    return vectors, values, cleared(orthonormal @ v)


def _penalised_svd(
    root: Floats, factor: Cholesky, dependence: Dependence, units: PenaltyUnits
) -> tuple[Floats, Floats, Floats]:
    """Decompose columns over their penalties' roots. Independent controls get infinite values."""
    roots = factor.equations.penalty_roots(units)
    controls = np.setdiff1d(units.controls, rank.dependence_of_controls(factor, units).dependent)
    columns = np.where(roots > 0, root / roots, 0.0)
    involved = list(dependence.involved())
    # Dependent columns cancel only up to their rounding, which would swamp far smaller columns.
    least_safe = _HARMLESS_RATIO * np.abs(columns[:, involved]).max(initial=0.0)

    def decomposed(matrix: Floats) -> tuple[Floats, Floats, Floats]:
        vectors, values, v = graded_svd(matrix)
        if (values < least_safe).any():
            return _svd_on_basis(matrix, dependence.over(_norm_weights(factor, roots, controls)))
        return vectors, values, v

    if not len(controls):
        return decomposed(columns)
    spanned, rest = np.hsplit(np.linalg.qr(root[:, controls], "complete")[0], [len(controls)])
    vectors, values, v = decomposed(rest.T @ columns)
    values = np.append(np.full(spanned.shape[1], np.inf), values)
    return np.hstack([spanned, rest @ vectors]), values, np.pad(v, ((0, 0), (spanned.shape[1], 0)))


def _norm_weights(factor: Cholesky, roots: Floats, controls: Integers) -> Floats:
    """Return weights for the minimum norm that favour independent `controls`, and shun others."""
    if roots.all():
        return roots
    norms = factor.equations.norms[: len(roots)]
    sizes = (norms / roots)[(roots > 0) & (norms > 0)]
    least, largest = (sizes.min(), sizes.max()) if len(sizes) else (1.0, 1.0)
    weights = np.where(roots > 0, roots, norms / least / _NEGLIGIBLE_WEIGHT)
    weights[controls] = norms[controls] / largest * _NEGLIGIBLE_WEIGHT
    return np.where(norms > 0, weights.clip(*_FLOAT_RANGE), 1.0)


def spectrum_of(
    factor: Cholesky, dependence: Dependence, units: PenaltyUnits, least_rss: Floats | None = None
) -> ColumnSpectrum:
    """Decompose an unpenalised factor. Without `least_rss` that comes from the Gram matrix."""
    equations, n, lower = factor.equations, factor.equations.n, factor.lower
    root = np.zeros((len(lower), n))
    root[:, dependence.basis] = lower.T
    root[:, dependence.dependent] = lower.T @ dependence.entries.high.T
    vectors, singular_values, v = _penalised_svd(root, factor, dependence, units)

    uty = factor.forward_solve(equations.xy) @ vectors
    if least_rss is None:
        least_rss = equations.norms[n + 1 :] ** 2 - np.square(uty).sum(axis=1)
    to_u, offsets = np.zeros((n + 1, len(lower))), rounded(equations.offsets)
    to_u[factor.basis] = np.linalg.solve(lower.T, vectors)  # NumPy's, as in `graded_svd`.
    to_u[n] = -offsets[:n] @ to_u[:n]
    least_rss = np.maximum(least_rss, 0.0)
    return ColumnSpectrum(singular_values, uty, least_rss, equations.scaling, to_u, v, offsets)


def predicting_spectrum_of(
    factor: Cholesky, dependence: Dependence, units: PenaltyUnits
) -> ColumnSpectrum:
    """As `spectrum_of`, with the minimum-norm `parameters` that other rows need."""
    spectrum, n = spectrum_of(factor, dependence, units), factor.equations.n
    to_u, values = spectrum.to_u, spectrum.singular_values
    roots = factor.equations.penalty_roots(units)
    of_controls = rank.dependence_of_controls(factor, units)
    if len(dependence.dependent):
        controls = np.setdiff1d(units.controls, of_controls.dependent)
        weights = _norm_weights(factor, roots, controls)
        to_u[:n] = dependence.min_weighted_norm(to_u[dependence.basis].T, weights).T
    if len(of_controls.dependent):
        on_basis = DoubleDouble.exactly(of_controls.on_basis(to_u[:n].T))
        to_u[:n] = of_controls.min_norm(on_basis).high.T
    if len(values) and values[-1] < _HARMLESS_RATIO * values[0]:
        # Each column has a trace of the later ones, which is mere rounding in the rows at hand.
        # But it is a large coefficient in a direction that the penalty should remove.
        traces = np.tril(
            (np.nan_to_num(values, posinf=0)[:, None] * spectrum.v.T * roots) @ to_u[:n], -1
        )
        traces[~(np.abs(traces) <= SUM_ERROR * factor.condition)] = 0.0  # Those are errors of V.
        to_u[:n] = np.linalg.solve(traces.T + np.eye(len(values)), to_u[:n].T).T
    to_u[n] = -spectrum.offsets[:n] @ to_u[:n]
    return spectrum
