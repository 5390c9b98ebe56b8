"""Which backend runs a call. It depends on shape and place alone, so a call has one path."""

import functools
import importlib
from typing import Literal, cast

from fastreg._backends.cuda.runtime import presence
from fastreg._backends.interface import Backend
from fastreg._data.kinds.categorical import CategoricalMatrix
from fastreg._data.kinds.sparse import SparseRowMatrix
from fastreg._data.rows import Rows

BackendName = Literal["auto", "blas", "cpu", "cuda"]

# One thread of `blas` is done with this much work, which is cells * (features + _CELL_WORK), before
# the threads of `cpu` have made up for their start. It is also done sooner with `FEW_CELLS`.
# One limit serves all calls: `fit` alone would cross at twice this, and `loss` at half of it.
_MAX_BLAS_WORK, _CELL_WORK, FEW_CELLS = 8_000_000, 16, 1 << 16

# The dense passes take many targets at once, which pays for some more dummies in each category.
_DUMMIES_PER_TARGET, _MAX_DENSE_DUMMIES = 3, 128


@functools.cache
def load_backend(name: str) -> Backend:
    """Import a backend."""
    if name == "cuda" and (obstacle := presence.obstacle()):
        raise RuntimeError(f"backend='cuda' cannot be used. {obstacle}")
    return cast(Backend, importlib.import_module(f"fastreg._backends.{name}.passes"))


@functools.cache
def _sparse_backend(name: str) -> Backend:
    from fastreg._backends.sparse.passes import SparseBackend

    return SparseBackend(name, functools.partial(load_backend, name), is_serial(name))


def _is_for_sparse_passes(rows: Rows) -> bool:
    if not isinstance(x := rows.x, CategoricalMatrix):
        return isinstance(x, SparseRowMatrix)
    per_category = min(_DUMMIES_PER_TARGET * rows.y.shape[1], _MAX_DENSE_DUMMIES)
    return x.shape[1] - len(x.numeric_columns) > per_category * len(x.categories())


def choose_backend(name: BackendName, rows: Rows, width: int = 0) -> Backend:
    """Return who passes over some rows, or over their `width` features."""
    chosen = choose_backend_name(name, rows, width)
    if not width and _is_for_sparse_passes(rows):
        return _sparse_backend("cpu" if is_gpu(chosen) else chosen)
    return load_backend(chosen)


def is_small(cells: int, n: int) -> bool:
    """Return whether the caller's thread is the quickest for so many cells of n features."""
    return cells <= FEW_CELLS or cells * (n + _CELL_WORK) <= _MAX_BLAS_WORK


def choose_backend_name(name: BackendName, rows: Rows, width: int = 0) -> str:
    """Check a name, or for ``"auto"`` pick what suits the rows and their `width` features."""
    if name != "auto":
        return _checked(name)
    if rows.device:
        return "cuda"
    count, n = len(rows.x), width or rows.x.shape[1]
    return "blas" if is_small(count * (n + rows.y.shape[1]), n) else "cpu"


def _checked(name: str) -> str:
    if name not in ("blas", "cpu", "cuda"):
        raise ValueError(f"backend is {name!r}. Pass 'auto', 'blas', 'cpu' or 'cuda'.")
    return name


def is_pinned_to_host(name: BackendName) -> bool:
    """Return whether a name asks for the host, even for arrays on a GPU."""
    return name in ("blas", "cpu")


def is_serial(name: str) -> bool:
    """Return whether a backend is the C library, which runs on the caller's thread alone."""
    return name == "blas"


def is_threaded(name: str) -> bool:
    """Return whether a backend is the kernels of the host."""
    return name == "cpu"


def is_gpu(name: str) -> bool:
    """Return whether a backend runs on a GPU."""
    return name == "cuda"


def name_for_host_work(name: BackendName) -> BackendName:
    """Check that a backend can run, and return the name for work that only the host does."""
    if name != "auto":
        load_backend(_checked(name))
    return name if is_pinned_to_host(name) else "auto"
