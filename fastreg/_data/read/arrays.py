"""Array-like arguments as `Rows`. Types and shapes are checked here, and values by the passes."""

import numbers
import reprlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.cuda.runtime import presence
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.dtypes import native_dtype
from fastreg._data.kinds.sparse import SparseMatrix
from fastreg._data.kinds.store import StoreMatrix, is_store
from fastreg._data.matrix import Cells, DesignMatrix, to_host
from fastreg._data.names import NO_NAMES, OF_FORMULA, Names
from fastreg._data.read.indexes import check_index
from fastreg._data.read.lazy import is_dask, refuse_dask
from fastreg._data.rounded_integers import warn_of_rounded_lists
from fastreg._data.rows import Rows, as_matrix

if TYPE_CHECKING:
    from fastreg._data.read.frames import FrameReader

_NEVER_TABLES = np.ndarray, list, tuple, range, numbers.Number, type(None), DesignMatrix

_TEXT_REMEDY = "Parse numbers first, and turn categories into dummy columns."
# Unlike a cast to integers, a division turns NaT into NaN. A fixed origin suits new rows too.
_DATE_REMEDY = "Pass ({name} - np.datetime64('1970-01-01')) / np.timedelta64(1, 'D') to count days."
_DURATION_REMEDY = (
    "Divide them by the unit that you want, as in {name} / np.timedelta64(1, '{unit}')."
)
_REFUSED_KINDS = {
    "c": ("complex numbers", "Pass the real and imaginary parts as separate columns."),
    "M": ("dates", _DATE_REMEDY),
    "m": ("durations", _DURATION_REMEDY),
    "V": ("records", "Convert them with numpy.lib.recfunctions.structured_to_unstructured."),
    **dict.fromkeys("SUT", ("text", _TEXT_REMEDY)),
}


def place_of(index: tuple[int, ...]) -> str:
    """Name a cell by its row and column."""
    axes = zip(("item", "row", "column")[len(index) < 3 :], index, strict=False)
    return ", ".join(f"{axis} {position}" for axis, position in axes) or "its only cell"


def _from_objects(name: str, array: Array) -> Floats:
    """Convert Python objects, such as decimals and integers past 64 bits. None becomes NaN."""
    if set(map(type, array.flat)) <= {float, bool, int}:
        with suppress(OverflowError):
            return array.astype(np.float64)
    converted = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        try:
            if isinstance(value, str | bytes | np.complexfloating | np.datetime64 | np.timedelta64):
                raise TypeError  # NumPy would parse the text, or drop a part or a unit.
            converted[index] = value
        except (TypeError, ValueError, OverflowError):
            remedy = _TEXT_REMEDY if isinstance(value, str | bytes) else "Replace it or drop it."
            raise TypeError(
                f"{name} holds {reprlib.repr(value)} at {place_of(index)}, which is not a real "
                f"number in the range of float64. {remedy}"
            ) from None
    return converted


def _refuse_other_kinds(name: str, array: Cells) -> None:
    if array.dtype.kind in _REFUSED_KINDS:
        what, remedy = _REFUSED_KINDS[array.dtype.kind]
        is_in_months = array.dtype.str.endswith(("[M]", "[Y]"))  # They have no length in days.
        remedy = remedy.format(name=name, unit="M" if is_in_months else "D")
        if array.dtype.kind == "U" and not array.ndim:
            remedy = "If that names a column, pass the column itself, or call fit_formula."
        raise TypeError(f"{name} holds {what} (dtype {array.dtype}), not real numbers. {remedy}")


def _from_gpu(name: str, values: Any) -> Cells:
    """View an array on its GPU. If CUDA cannot be used, its library may still hand it to NumPy."""
    if not (obstacle := presence.obstacle()):
        exchange = presence.exchange()
        try:
            array: Cells = exchange.view_of(name, values)
        except exchange.UnsupportedDevice as error:
            obstacle = str(error)
        else:
            _refuse_other_kinds(name, array)
            return array
    try:
        return _from_host(name, np.asarray(values))
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} is on a GPU, which fastreg cannot use. {obstacle}") from error


def table_of(name: str, values: Any) -> "FrameReader | None":
    """Return a data frame or a series as a table, and None for anything else."""
    if isinstance(values, _NEVER_TABLES) or presence.is_on_gpu(values):
        return None
    if is_sparse(values) or is_dask(values):
        return None
    from fastreg._data.read.frames import FrameReader

    return FrameReader.of(name, values)


def is_sparse(values: Any) -> bool:
    """Return whether something is a sparse matrix of SciPy."""
    return hasattr(values, "tocsr") and hasattr(values, "toarray")


def _cells_of(name: str, values: Any) -> Cells:
    """Return an array of real numbers where it lies, without a copy if it already is one."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if presence.is_on_gpu(values):
        return _from_gpu(name, values)
    if table := table_of(name, values):
        cells = table.matrix(name).to_numpy()
        return cells[:, 0] if table.is_vector() else cells
    return _from_host(name, values.toarray() if is_sparse(values) else values)


def as_numbers(name: str, values: ArrayLike) -> Array:
    """Return a NumPy array of real numbers, without a copy if it already is one."""
    return to_host(_cells_of(name, values))


def _from_host(name: str, values: ArrayLike) -> Array:
    if hasattr(values, "mask") and np.ma.is_masked(values):
        first = tuple(np.argwhere(values.mask)[0])
        raise ValueError(
            f"{name} has a masked entry at {place_of(first)}. Drop such rows, or fill them in."
        )
    if str(getattr(values, "dtype", "")) == "torch.bfloat16":
        values = values.float()  # type: ignore[union-attr]
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged. Give all of its rows the same length.") from error
    if array.dtype.kind == "O":
        if array.ndim == 0 and not hasattr(values, "__float__"):
            raise TypeError(f"{name} is a {type(values).__name__}. Pass an array or a list.")
        array = _from_objects(name, array)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
        array = array.astype(np.float32)  # bfloat16 and its kin, which this widens exactly.
    _refuse_other_kinds(name, array)
    warn_of_rounded_lists(name, values, array)
    return array if array.dtype.kind in "fiub" else array.astype(np.float64)


def as_cells(name: str, values: ArrayLike) -> Cells:
    """Return data as an array of real numbers where it lies. A Dask collection is refused."""
    refuse_dask(name, values)
    return _cells_of(name, values)


def read_x(X: Any, names: Names = NO_NAMES) -> "Cells | DesignMatrix":
    """As `as_cells`, but a sparse or stored X stays so. A frame has the columns in `names`."""
    if table := table_of("X", X):
        return table.select("X", names.columns, names.column_labels).matrix("X", names.categories)
    if isinstance(X, DesignMatrix):
        return X
    if type(X) is not np.ndarray and is_store(X):
        return StoreMatrix.of(X)
    if not (is_sparse(X) and X.ndim <= 2):
        return as_cells("X", X)
    _refuse_other_kinds("X", X)
    return SparseMatrix.of(X, native_dtype(X.dtype))


def _read_y(y: Any, names: Names) -> "tuple[Cells | DesignMatrix, bool]":
    if not (table := table_of("y", y)):
        return (cells := as_cells("y", y)), cells.ndim == 1
    # As many targets as the model has are taken by position, unless they share some names.
    wanted, own = names.targets, table.names
    if not (wanted and own and len(own) == len(wanted) and {*own}.isdisjoint(wanted)):
        table = table.select("y", wanted, names.target_labels)
    return table.matrix("y").on_host(), table.is_vector()


def read_names(
    X: object,
    y: object,
    skips_first: bool = False,
    keeps_unseen: bool = False,
    present: Integers | None = None,
) -> Names:
    """Learn the names in data frames and series, and the levels in all or the present rows."""
    features, targets = table_of("X", X), table_of("y", y)
    if not (features or targets):
        return NO_NAMES
    categories = features.categories(skips_first, keeps_unseen, present) if features else ()
    columns, target_names = (table.names if table else None for table in (features, targets))
    labels = (table.optional_labels if table else None for table in (features, targets))
    return Names(columns, target_names, categories, *labels)


def _as_columns(
    name: str, cells: "Cells | DesignMatrix", may_be_empty: bool = False
) -> DesignMatrix:
    if len(cells.shape) not in (1, 2):
        raise ValueError(
            f"{name} has {len(cells.shape)} dimensions, with shape {cells.shape}. "
            "Reshape it to (rows,) or (rows, columns)."
        )
    if len(cells.shape) == 1 and not isinstance(cells, DesignMatrix):
        cells = cells[:, None] if isinstance(cells, np.ndarray) else cells.as_column()
    matrix = as_matrix(cells)
    if 0 in matrix.shape and (len(matrix) or not may_be_empty):
        lacking = "columns" if len(matrix) else "rows"
        raise ValueError(f"{name} has no {lacking}. Pass at least one.")
    return matrix


def _x_as_columns(X: Any, names: Names, may_be_empty: bool = False) -> DesignMatrix:
    cells = read_x(X, names)
    if cells.shape[1:] == (0,) and hasattr(X, "iloc") and X.columns.name == OF_FORMULA:
        return as_matrix(cells)  # The intercept is the only term.
    return _as_columns("X", cells, may_be_empty)


def _as_weights(sample_weight: ArrayLike | None, count: int) -> "Cells | None":
    if sample_weight is None:
        return None
    weights = as_cells("sample_weight", sample_weight)
    if weights.ndim == 0:
        return np.broadcast_to(to_host(weights), (count, 1))
    if weights.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {count:,} rows. "
            "Pass one weight per row."
        )
    return weights[:, None] if weights.ndim == 1 else weights


def read_features(
    X: ArrayLike,
    sample_weight: ArrayLike | None = None,
    names: Names = NO_NAMES,
    may_be_empty: bool = False,
) -> Rows:
    """Return rows without targets. `names` are those of `read_names`, or of a model."""
    x = _x_as_columns(X, names, may_be_empty)
    check_index(X, "sample_weight", sample_weight)
    return Rows.of(x, None, _as_weights(sample_weight, len(x)))


def read_rows(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, names: Names = NO_NAMES
) -> tuple[Rows, bool]:
    """As `read_features`, with targets. Also return whether y is a vector."""
    x, (given_y, is_vector) = _x_as_columns(X, names), _read_y(y, names)
    targets, count = _as_columns("y", given_y), len(x)
    if len(targets) != count:
        remedy = "Pass one row of y for each row of X."
        if len(targets) == x.shape[1]:
            remedy = "If X has a row per feature, pass X.T."
        elif targets.shape[1] == count:
            remedy = "If y has a row per target, pass y.T."
        raise ValueError(f"X has {count:,} rows, but y has {len(targets):,}. {remedy}")
    weights = _as_weights(sample_weight, count)
    check_index(X, "y", y)
    check_index(X, "sample_weight", sample_weight)
    return Rows.of(x, targets, weights), is_vector


def check_shapes(x: tuple[int, ...], y: tuple[int, ...], *weights: tuple[int, ...]) -> None:
    """Raise what `read_rows` would for arrays of some shapes."""
    hollow = [np.broadcast_to(0.0, shape) for shape in (x, y, *weights)]
    read_rows(hollow[0], hollow[1], hollow[2] if weights else None)
