"""Which columns depend on which."""

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import FLOAT64_TOLERANCE
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.error_bounds import Iterate, first_iterate, relative, row_norms
from fastreg._linalg.gram import Problem, exponents_of
from fastreg._linalg.min_norm import Dependence
from fastreg._linalg.refinement import refine

# Null vectors are refined this far, so that their errors are far below any true entry.
NULL_TOLERANCE = 1e-24

# A candidate from plain sums that leaves more than this of a sample's terms is not worth a pass.
_PLAUSIBLE_REMAINDER = 1e-9

_JUNK_MARGIN = 16


def null_vectors(factor: Cholesky) -> Iterate:
    """Fit each dependent column on the basis."""
    nulls, is_exact = first_iterate(factor, factor.dependent), factor.tolerance == 0
    if (is_exact or factor.spans_the_rows) and factor.equations.unit < PLAIN_UNIT:
        nulls.rss[:] = nulls.rss_error[:] = 0.0  # Exact, so even the smallest terms are real.
    return nulls


def is_settled(factor: Cholesky, nulls: Iterate) -> Array:
    """Return whether each null vector needs no refinement."""
    return nulls.error <= NULL_TOLERANCE * nulls.size(factor.equations.norms)


def refine_nulls(problem: Problem, factor: Cholesky, nulls: Iterate) -> None:
    """Settle null vectors, which also measures their remainders."""
    refine(problem, factor, nulls, lambda: is_settled(factor, nulls))


def cell_noise(factor: Cholesky) -> Floats:
    """Return the norm of each column's rounding errors, or the least that can be resolved."""
    equations = factor.equations
    return np.maximum(
        factor.tolerance * equations.uncentred, FLOAT64_TOLERANCE * equations.error_norms
    )


def is_confirmed(factor: Cholesky, nulls: Iterate, margin: float = 1.0) -> bool:
    """Return whether every combination of the null vectors surely leaves no more than its noise.

    Each alone is not enough: one coarsely rounded column could excuse all that lean on it.
    """
    if len(nulls.columns) == 0:
        return True
    terms = margin * nulls.coefficients * cell_noise(factor)[: factor.equations.n]
    noise, remainders = row_norms(terms), np.sqrt(np.maximum(nulls.rss + nulls.rss_error, 0.0))
    if not (remainders <= noise).all():
        return False
    shares = relative(remainders, noise)
    if not shares.any():
        return True
    directions = terms[noise > 0] / noise[noise > 0, None]
    return bool(np.sqrt(shares @ shares) <= np.linalg.svd(directions, compute_uv=False)[-1])


def is_plausible(sample: Floats, factor: Cholesky, nulls: Iterate) -> bool:
    """Return whether unrefined null vectors come close to zero on a sample of X."""
    scaling, n = factor.equations.scaling, factor.equations.n
    cells = sample * scaling.scale[:n] - scaling.shift[:n]
    left = np.einsum("ij,kj->ki", cells, nulls.coefficients) + nulls.parameters.high[:, n:]
    allowed = np.maximum(
        _PLAUSIBLE_REMAINDER * nulls.size(factor.equations.error_norms),
        _JUNK_MARGIN * nulls.size(cell_noise(factor)),
    )
    return bool((row_norms(left) * np.sqrt(factor.equations.weight / len(sample)) <= allowed).all())


def slack_of(nulls: Iterate, noise: Floats, factor: Cholesky) -> Floats:
    """Return the norm below which a term of each combination is taken for noise.

    That is twice the rounding error of the combination, or less if it holds more exactly.
    """
    remainders = np.sqrt(np.maximum(nulls.rss, 0.0) + nulls.rss_error) * (not factor.spans_the_rows)
    measured = _JUNK_MARGIN * (np.sqrt(factor.inverse_norm) * remainders + nulls.error)
    slack: Floats = np.minimum(2 * noise, measured)
    return slack


def dependence_of(factor: Cholesky, nulls: Iterate) -> Dependence:
    """Return the dependence that null vectors describe."""
    equations, n = factor.equations, factor.equations.n
    noise = cell_noise(factor) if nulls.refined else factor.noise
    return Dependence(
        factor.basis.copy(),
        factor.dependent.copy(),
        nulls.parameters[:, factor.basis],
        slack_of(nulls, nulls.size(noise), factor),
        nulls.error.copy(),
        equations.norms[:n],
        exponents_of(equations.scaling.scale[:n]),
    )


def no_dependence(factor: Cholesky) -> Dependence:
    """Return a dependence in which all columns are in the basis."""
    equations, n = factor.equations, factor.equations.n
    exponents = exponents_of(equations.scaling.scale[:n])
    entries, none = DoubleDouble.zeros(0, n), np.zeros(0)
    return Dependence(
        np.arange(n), np.arange(0), entries, none, none, equations.norms[:n], exponents
    )
