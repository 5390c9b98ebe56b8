"""Filling the lower triangle of a kernel matrix, in blocks of rows. The rest is left at 0."""

import numpy as np

from fastreg._backends.choice import is_serial
from fastreg._backends.interface import Backend
from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.matrix import to_host
from fastreg._features.foreign import Foreign, expansion_of
from fastreg._features.kernels import MOST_ASYMMETRY, Kernel

_EVALUATED_CELLS = 1 << 18

# With fewer rows in a block, packing the rows before them would take longer than their values.
_MIN_BLOCK_ROWS = 96


def _check_symmetry(block: Floats, mirrored: Floats, rows: Integers, columns: Integers) -> None:
    differences = np.abs(block - mirrored.T)
    if differences.max() > MOST_ASYMMETRY * np.abs(block).max():
        row, column = np.unravel_index(differences.argmax(), differences.shape)
        raise ValueError(
            f"The kernel is not symmetric: rows {rows[row]} and {columns[column]} give "
            f"{block[row, column]:.6g} in one order and {mirrored[column, row]:.6g} in the other. "
            "Use a symmetric, positive definite kernel."
        )


def _blocks(count: int) -> list[slice]:
    """Return the longest first, so that threads end together."""
    return list(runs(count, max(_MIN_BLOCK_ROWS, _EVALUATED_CELLS // count)))[::-1]


def _place(block: Floats, part: slice, listed: Integers, out: Floats) -> None:
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise ValueError(
            f"The kernel is {block[row, column]} for rows {listed[part][row]} and "
            f"{listed[column]} of X. Rescale X, or use a kernel that is finite there."
        )
    out[part, : part.start], out[part, part] = block[:, : part.start], np.tril(block[:, part])


def fill_by_kernel(
    kernel: Kernel, x: Array, listed: Integers, backend: Backend, threads: int | None, out: Floats
) -> None:
    """Evaluate a kernel on some rows. `listed` has their numbers in X, for errors."""
    parts, recipe = _blocks(len(x)), kernel.against(x)
    is_foreign = isinstance(recipe, Foreign)

    def fill(index: int) -> None:
        part = parts[index]
        earlier = kernel.against(x[: part.stop]) if is_foreign else recipe.columns(slice(part.stop))
        block = to_host(expansion_of(earlier, backend).expand(x[part]))
        _place(block, part, listed, out)
        if is_foreign:
            _check_symmetry(block[:, part], block[:, part], listed[part], listed[part])

    threads = 1 if is_foreign or is_serial(backend.NAME) else threads or default_threads()[0]
    run_in_order(fill, lambda _: None, len(parts), threads, len(parts))


def fill_from_given(matrix: Array, listed: Integers, out: Floats) -> None:
    """Copy a precomputed matrix of the rows that have the numbers `listed` in X."""
    for part in _blocks(len(matrix)):
        earlier = np.s_[: part.stop]
        block, mirrored = (
            np.asarray(cells, np.float64)
            for cells in (matrix[part, earlier], matrix[earlier, part])
        )
        _place(block, part, listed, out)
        _check_symmetry(block, mirrored, listed[part], listed)
