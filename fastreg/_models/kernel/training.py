"""`Training`: what a kernel fit keeps, so that it can predict and can solve again."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.choice import is_pinned_to_host
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.options import check_count
from fastreg._data.rows import Rows
from fastreg._features.kernels import Kernel, read_kernel
from fastreg._saving.state import ANY, State, require


class Training(NamedTuple):
    """Copies of the rows of positive weight, their numbers in X, and the options of the fit.

    Where there is an intercept, `y` may be less a constant.
    """

    kernel: Kernel
    x: Array
    y: Floats
    weights: Floats
    present: Integers
    alphas: Floats
    fit_intercept: bool
    backend: Any
    threads: int | None

    @classmethod
    def restore(cls, state: State) -> "Training":
        """Return the one whose fields are entries of a state."""
        kernel = read_kernel(*(state.part("kernel")[name] for name in Kernel._fields))
        count, p = (y := state.array("y", ANY, ANY)).shape
        x = state.cells("x", count, count if kernel.function == "precomputed" else ANY)
        present = state.array("present", count, dtype=np.int64)
        require(count and (np.diff(present, prepend=-1) > 0).all(), "present")
        backend = state.of_type("backend", str)
        require(backend == "auto" or is_pinned_to_host(backend), "backend")
        return cls(
            kernel,
            x,
            y,
            state.array("weights", count),
            present,
            state.array("alphas", p),
            state.flag("fit_intercept"),
            backend,
            check_count("threads", state["threads"]),
        )

    def linear_options(self) -> dict[str, Any]:
        """Return the options for `fit` and `fit_cv`, which serve the linear kernel."""
        shared = {name: getattr(self, name) for name in ("fit_intercept", "backend", "threads")}
        return {"sample_weight": self.weights, **shared}


def without_absent_columns(rows: Rows, present: Integers) -> Rows:
    """Zero any bad cells that a precomputed kernel has for rows that were not fitted."""
    absent = np.setdiff1d(np.arange(rows.x.shape[1]), present, assume_unique=True)
    if not any(rows.x.pieces_with("not_finite", rows.piece_rows, absent)):
        return rows
    x = rows.x.to_numpy().copy()
    x[:, absent] = 0
    return Rows.of(x, rows.y, rows.weights)
