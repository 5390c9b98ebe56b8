"""Preconditioned conjugate gradients, for many right-hand sides at once.

It solves ``A x = b`` for each row of x, where A is positive semidefinite and known only by its
products. The gradient is ``A x - b``. Each direction is made conjugate to many earlier ones, which
repairs rounding errors and lets the preconditioner change from step to step.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from fastreg._base.arrays import Floats, row_norms
from fastreg._base.double_double import dot_rows
from fastreg._base.tolerances import PLAIN_UNIT

# A gradient or a curvature below this, relative to the terms that make it up, is rounding.
ROUNDING = 32 * PLAIN_UNIT

# Exact steps would need only the last direction. Rounding and noise need more.
_MAX_DEPTH, _MAX_DIRECTION_CELLS = 256, 1 << 19


def depth_for(n: int, cells: int) -> int:
    """Return how many directions to keep, for n unknowns and so many cells in a direction."""
    return max(1, min(n - 1, _MAX_DEPTH, _MAX_DIRECTION_CELLS // cells))


class Directions(Protocol):
    """The source of the search directions."""

    def conjugate(self, proposal: Floats, grad: Floats) -> tuple[Floats, Floats]:
        """Return the next direction p, which starts from a proposal, and ``A p``."""

    def remember(self, p: Floats, Ap: Floats) -> None:
        """Note the direction that was taken, scaled to a curvature of 1."""


class LastDirections:
    """Makes each direction conjugate to the last `depth`. `matvec` multiplies each row by A."""

    def __init__(
        self, matvec: Callable[[Floats], Floats], shape: tuple[int, ...], depth: int
    ) -> None:
        self._p, self._Ap = np.zeros((2, shape[0], depth, shape[1]))
        self._matvec, self._count = matvec, 0

    def conjugate(self, proposal: Floats, grad: Floats) -> tuple[Floats, Floats]:
        """Return the proposal less its part along each earlier direction, and its product."""
        known = np.s_[:, : self._count]
        overlaps = np.einsum("pkn,pn->pk", self._Ap[known], proposal)
        p = proposal - np.einsum("pkn,pk->pn", self._p[known], overlaps)
        return p, self._matvec(p)

    def remember(self, p: Floats, Ap: Floats) -> None:
        """Replace the oldest direction."""
        slot = self._count % self._p.shape[1]
        self._p[:, slot], self._Ap[:, slot] = p, Ap
        self._count += 1


class Step(NamedTuple):
    """For each row: the step length, or NaN if it is done, and the fall of ``x'Ax - 2 b'x``."""

    lengths: Floats
    decrease: Floats
    grad: Floats


def conjugate_gradients(
    x: Floats,
    grad: Floats,
    directions: Directions,
    precondition: Callable[[Floats], Floats],
    scales: Floats,
    rhs_norms: Floats,
    tolerance: float,
    project: Callable[[Floats], Floats] = lambda grad: grad,
    product_error: float = 0.0,
) -> Iterator[Step]:
    """Move x in place, and yield each step, until the gradients are within a tolerance.

    `precondition` turns gradients into proposed steps. Norms are taken as if A had a unit diagonal:
    `scales` are the roots of its diagonal. The tolerance is relative to that of x plus `rhs_norms`.
    To keep x in a subspace, pass a gradient in it, and a function that can `project` onto it.
    A row also stops at `product_error` times the norms of x and of A, as far as the steps show it.
    """
    inverse_scales = np.divide(1, scales, out=np.zeros(scales.shape), where=scales > 0)
    (x_norms, noise), is_moving = np.zeros((2, len(x))), np.ones(len(x), bool)
    while True:
        x_norms = np.maximum(x_norms, row_norms(x * scales))
        least = np.maximum(tolerance * (x_norms + rhs_norms), noise * x_norms)
        is_moving &= row_norms(grad * inverse_scales) > least
        if not is_moving.any():
            return
        proposal = precondition(grad * is_moving[:, None])
        p, Ap = directions.conjugate(proposal, grad)
        curvature, descent = dot_rows(p, Ap), -dot_rows(p, grad)
        is_curved = curvature > ROUNDING * (squares := row_norms(p * scales) ** 2)
        if product_error:
            noise = np.fmax(noise, product_error * curvature / squares)
        curvature[~is_curved] = np.inf
        step = np.where(is_curved, descent / curvature, 0.0)  # Exact line search.
        to_unit = curvature[:, None] ** -0.5
        directions.remember(p * to_unit, Ap * to_unit)

        x += step[:, None] * p
        grad = project(grad + step[:, None] * Ap)
        yield Step(np.where(is_moving, step, np.nan), step * descent, grad)
        # A preconditioner that has proposed nothing gets another try.
        is_moving &= is_curved | ~proposal.any(axis=1)
