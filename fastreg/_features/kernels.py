"""Kernel functions, with the parameters that scikit-learn gives them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.recipes import LAPLACIAN, POWER, RBF, Pairs
from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import shifted
from fastreg._data.options import read_number, read_size
from fastreg._features.foreign import Foreign, checked_result

KernelFunction = Callable[[Any, Any], Any]

_KINDS = {"rbf": RBF, "laplacian": LAPLACIAN, "polynomial": POWER, "linear": POWER}
NAMES = tuple(_KINDS)

# Relative to a kernel's largest value. Rounding to float32 stays below this.
MOST_ASYMMETRY = 1e-4


def read_gamma(gamma: object) -> float | None:
    """Check the `gamma` of a kernel."""
    if gamma is None:
        return None
    remedy = "Pass a number above 0, or None for 1 over the number of columns."
    return read_number("gamma", gamma, lambda own: 0 < own < math.inf, remedy)


def check_kernel(kernel: object, names: tuple[str, ...]) -> None:
    """Refuse all but a function and some names."""
    if not (callable(kernel) or (isinstance(kernel, str) and kernel in names)):
        error = ValueError if isinstance(kernel, str) else TypeError
        raise error(f"kernel is {kernel!r}. Pass {', '.join(map(repr, names))} or a function.")


def _takes_blocks(function: KernelFunction, row: Floats) -> bool:
    """Tell a function of two matrices from one of two rows. scikit-learn has both kinds."""
    shape = 2, 3 + (len(row) == 3)  # With these sides, a @ b cannot be formed by accident.
    try:
        return np.shape(function(*(np.tile(row, (count, 1)) for count in shape))) == shape
    except Exception:  # If it fails on two rows as well, the user sees that error.
        return False


def _by_function(function: KernelFunction, centres: Floats) -> Foreign:
    takes_blocks = _takes_blocks(function, centres[0])

    def values(cells: Floats) -> Array:
        if takes_blocks:
            result = function(cells, centres.copy())
        else:
            others = centres.copy()
            result = [[function(row, other) for other in others] for row in cells]
        return checked_result("kernel", result, len(cells), len(centres))

    return Foreign(values, len(centres), max(centres.shape))


class Kernel(NamedTuple):
    """A checked kernel: one of `NAMES`, ``"precomputed"``, or a function."""

    function: str | KernelFunction
    gamma: float | None
    degree: int = 3
    coef0: float = 1.0

    @property
    def is_surely_definite(self) -> bool:
        """Whether only rounding can give its matrices a negative eigenvalue."""
        return self.function in NAMES and (self.function != "polynomial" or self.coef0 >= 0)

    def describe(self, columns: int) -> str:
        """Return the name, and the parameters that apply."""
        if callable(self.function):
            return str(getattr(self.function, "__name__", self.function))
        if self.function in ("linear", "precomputed"):
            return self.function
        power = f", degree {self.degree}, coef0 {self.coef0:.6g}" * (self.function == "polynomial")
        return f"{self.function}, gamma {self.gamma or 1 / columns:.6g}{power}"

    def against(self, centres: Array) -> Pairs | Foreign:
        """Return the recipe of a row's values with each of some rows on the host."""
        if callable(self.function):
            return _by_function(self.function, centres.astype(np.float64))
        kind, (count, n) = _KINDS[self.function], centres.shape
        origin = np.zeros(n)
        if kind != POWER and centres.dtype.kind in "iu":
            origin = np.median(centres, axis=0)  # Nanoseconds are moved before they are rounded.
        cells = shifted(centres, np.ones(1), origin)
        if self.function == "linear":
            return Pairs(kind, cells, origin, 1.0, np.zeros(count))
        offsets = np.full(count, self.coef0)
        return Pairs(kind, cells, origin, self.gamma or 1 / n, offsets, self.degree)


def read_kernel(
    kernel: str | KernelFunction, gamma: object, degree: object, coef0: object
) -> Kernel:
    """Check the arguments of `fit_kernel`."""
    check_kernel(kernel, (*NAMES, "precomputed"))
    constant = read_number("coef0", coef0, math.isfinite, "Pass a finite number.", takes_bool=True)
    whole = int(degree) if isinstance(degree, float) and degree.is_integer() else degree
    return Kernel(kernel, read_gamma(gamma), read_size("degree", whole), constant)
