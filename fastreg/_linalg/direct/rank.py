"""The rank decision: which columns depend on which.

A pivoted Cholesky factor proposes a basis. Each other column is regressed on it, which gives a null
vector, and is dependent if its residual is within the rounding error of the input.
csrc/many/many_dependence.h follows the same rules for small problems, so change them together.
"""

import numpy as np

from fastreg._base.arrays import Array, Floats, row_norms
from fastreg._base.double_double import DoubleDouble, dot_rows
from fastreg._base.tolerances import FLOAT64_TOLERANCE, NOISE_MARGIN, PLAIN_UNIT
from fastreg._data.options import PenaltyUnits
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.error_bounds import Iterate, first_iterate, relative
from fastreg._linalg.direct.min_norm import Dependence
from fastreg._linalg.direct.refinement import refine
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem

# Null vectors are refined this far, so that their errors are far below any true entry.
NULL_TOLERANCE = 1e-24

# A candidate from float64 that leaves more than this of a sample's terms is not worth a pass.
_PLAUSIBLE_RESIDUAL = 1e-9

# A false null vector passes `make_exact` at most once in this many times.
_MAX_RANDOM_FACTOR = 1 << 40


def null_vectors(factor: Cholesky) -> Iterate:
    """Fit each dependent column on the basis."""
    nulls, is_exact = first_iterate(factor, factor.dependent), factor.tolerance == 0
    if (is_exact or factor.spans_the_rows) and factor.equations.unit < PLAIN_UNIT:
        nulls.rss[:] = nulls.rss_error[:] = 0.0  # Exact, so even the smallest terms are real.
    return nulls


def is_accurate(nulls: Iterate) -> Array:
    """Return whether each null vector needs no refinement."""
    return nulls.error <= NULL_TOLERANCE * nulls.size(nulls.equations.norms)


def refine_nulls(problem: Problem, nulls: Iterate) -> None:
    """Refine null vectors, which also measures their residuals."""
    refine(problem, nulls, lambda: is_accurate(nulls))


def make_exact(problem: Problem, sample: Floats, nulls: Iterate) -> bool:
    """Settle the null vectors that have whole entries, and return whether all do.

    Those of dummies and copies have. One pass checks any number of them, as in Freivalds' test: a
    random combination is exactly zero in every row only if each of them is.
    """
    n, (shift, scale, _) = nulls.equations.n, nulls.equations.scaling
    entries = np.rint(nulls.coefficients)
    is_near = row_norms((entries - nulls.coefficients) * nulls.factor.scales) <= nulls.error
    which, entries = is_near.nonzero()[0], entries[is_near]
    if len(which) == 0:
        return False
    at_shift = dot_rows(DoubleDouble.exactly(entries), shift[:n])
    constants = np.rint(nulls.parameters.high[which, n] - at_shift.high)
    holds = (np.einsum("ij,kj->ik", sample * scale[:n], entries) == -constants).all(axis=0)
    if nulls.error[which[holds]].sum() == 0:
        return False
    exact = DoubleDouble.zeros(len(which), n + 1)
    exact[:, :n], exact[:, n] = entries, at_shift + constants
    factors = np.random.default_rng(0).integers(1, _MAX_RANDOM_FACTOR, len(which)) * holds
    combination = dot_rows(exact.T, factors)[:, None]
    products = problem.compensated_residual(nulls.equations.scaling, combination, np.array([-1]))
    if products.high.any():
        return False
    nulls.parameters[which := which[holds]] = exact[holds]
    nulls.error[which] = nulls.rss[which] = nulls.rss_error[which] = 0.0
    return len(which) == len(nulls.columns)


def cell_noise(factor: Cholesky) -> Floats:
    """Return the norm of each column's rounding errors, or the least that can be resolved."""
    equations = factor.equations
    return np.maximum(
        factor.tolerance * equations.uncentred, FLOAT64_TOLERANCE * equations.error_norms
    )


def is_confirmed(nulls: Iterate, margin: float = 1.0) -> bool:
    """Return whether every combination of the null vectors surely leaves no more than its noise.

    Each alone is not enough: one coarsely rounded column could excuse all that use it.
    """
    if len(nulls.columns) == 0:
        return True
    terms = margin * nulls.coefficients * cell_noise(nulls.factor)[: nulls.equations.n]
    noise, residuals = row_norms(terms), np.sqrt(np.maximum(nulls.rss + nulls.rss_error, 0.0))
    if not (residuals <= noise).all():
        return False
    ratios = relative(residuals, noise)
    if len(ratios) == 1 or not ratios.any():
        return True
    directions = terms[noise > 0] / noise[noise > 0, None]
    return bool(np.sqrt(ratios @ ratios) <= np.linalg.svd(directions, compute_uv=False)[-1])


def is_plausible(sample: Floats, nulls: Iterate) -> bool:
    """Return whether unrefined null vectors come close to zero on a sample of X."""
    factor, scaling, n = nulls.factor, nulls.equations.scaling, nulls.equations.n
    cells = sample * scaling.scale[:n] - scaling.shift[:n]
    left = np.einsum("ij,kj->ki", cells, nulls.coefficients) + nulls.parameters.high[:, n:]
    allowed = np.maximum(
        _PLAUSIBLE_RESIDUAL * nulls.size(factor.equations.error_norms),
        NOISE_MARGIN * nulls.size(cell_noise(factor)),
    )
    return bool((row_norms(left) * np.sqrt(factor.equations.weight / len(sample)) <= allowed).all())


def zero_thresholds(nulls: Iterate, noise: Floats) -> Floats:
    """Return the norm below which a term of each combination is taken for noise.

    That is twice the rounding error of the combination, or less if it holds more exactly.
    """
    factor = nulls.factor
    residuals = np.sqrt(np.maximum(nulls.rss, 0.0) + nulls.rss_error) * (not factor.spans_the_rows)
    measured = NOISE_MARGIN * (np.sqrt(factor.inverse_norm) * residuals + nulls.error)
    zero_threshold: Floats = np.minimum(2 * noise, measured)
    return zero_threshold


def dependence_of(nulls: Iterate) -> Dependence:
    """Return the dependence that null vectors describe."""
    factor, equations, n = nulls.factor, nulls.equations, nulls.equations.n
    noise = cell_noise(factor) if nulls.refined else factor.noise
    return Dependence(
        factor.basis.copy(),
        factor.dependent.copy(),
        nulls.parameters[:, factor.basis],
        zero_thresholds(nulls, nulls.size(noise)),
        nulls.error.copy(),
        equations.norms[:n],
        exponents_of(equations.scaling.scale[:n]),
    )


def ignores_a_penalty(factor: Cholesky, dependence: Dependence) -> bool:
    """Return whether a penalised column takes part in a dependence, which it truly cannot."""
    return bool(factor.alpha and factor.is_penalised[list(dependence.involved())].any())


def dependence_in(factor: Cholesky) -> Dependence:
    """Return the dependence as far as a factor shows it, with no pass over the rows."""
    return dependence_of(null_vectors(factor))


def factor_of_controls(factor: Cholesky, units: PenaltyUnits) -> Cholesky:
    """Factor the unpenalised columns alone, which can be far worse conditioned than a basis."""
    equations = factor.equations
    gram = equations.gram.of_features(units.controls.tolist())
    return Cholesky(NormalEquations(gram, equations.fit_intercept), 0.0, factor.tolerance)


def dependence_of_controls(factor: Cholesky, units: PenaltyUnits) -> Dependence:
    """Return the dependence among the unpenalised columns alone. All others are in its basis.

    Penalised columns can make up some of their rounding errors, which would then seem to be real.
    """
    equations, n, controls = factor.equations, factor.equations.n, units.controls
    scales = equations.norms[:n], exponents_of(equations.scaling.scale[:n])
    if len(controls) == 0:
        none = np.zeros(0)
        return Dependence(np.arange(n), controls, DoubleDouble.zeros(0, n), none, none, *scales)
    own = dependence_in(factor_of_controls(factor, units))
    basis = np.setdiff1d(np.arange(n), dependent := controls[own.dependent])
    entries = DoubleDouble.zeros(len(dependent), n)
    entries[:, controls[own.basis]] = own.entries
    return Dependence(basis, dependent, entries[:, basis], own.zero_threshold, own.error, *scales)
