"""Array-like arguments as `Rows`. Types and shapes are checked here, and values by the passes."""

import reprlib
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Array, Floats
from fastreg._gpu import presence
from fastreg._inputs.lazy import refuse_dask
from fastreg._inputs.rows import Rows
from fastreg._inputs.tables import frame_to_array, is_frame, warn_of_rounded_integers

_TEXT_REMEDY = "Parse numbers first, and turn categories into dummy columns."
_DATE_REMEDY = "Convert them to numbers in the unit you want, for example with .astype('int64')."
_REFUSED_KINDS = {
    "c": ("complex numbers", "Pass the real and imaginary parts as separate columns."),
    "M": ("dates", _DATE_REMEDY),
    "m": ("durations", _DATE_REMEDY),
    "V": ("records", "Convert them with numpy.lib.recfunctions.structured_to_unstructured."),
    **dict.fromkeys("SUT", ("text", _TEXT_REMEDY)),
}


def place_of(index: tuple[int, ...]) -> str:
    """Name a cell by its row and column."""
    axes = zip(("row", "column"), index, strict=False)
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


def _refuse_other_kinds(name: str, array: Array) -> None:
    if array.dtype.kind in _REFUSED_KINDS:
        what, remedy = _REFUSED_KINDS[array.dtype.kind]
        raise TypeError(f"{name} holds {what} (dtype {array.dtype}), not real numbers. {remedy}")


def _from_gpu(name: str, values: Any) -> Array:
    """View an array on its GPU. If CUDA cannot be used, its library may still hand it to NumPy."""
    if not (obstacle := presence.obstacle()):
        from fastreg._gpu.driver import UnsupportedDevice
        from fastreg._gpu.exchange import view_of

        try:
            array = cast(Array, view_of(name, values))
        except UnsupportedDevice as error:
            obstacle = str(error)
        else:
            _refuse_other_kinds(name, array)
            return array
    try:
        return _from_host(name, np.asarray(values))
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} is on a GPU, which fastreg cannot use. {obstacle}") from error


def _cells_of(name: str, values: ArrayLike) -> Array:
    """Return an array of real numbers where it lies, without a copy if it already is one."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    return _from_gpu(name, values) if presence.is_on_gpu(values) else _from_host(name, values)


def as_numbers(name: str, values: ArrayLike) -> Array:
    """Return a NumPy array of real numbers, without a copy if it already is one."""
    return np.asarray(_cells_of(name, values))


def _from_host(name: str, values: ArrayLike) -> Array:
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
    if hasattr(values, "mask") and np.ma.is_masked(values):
        first = tuple(np.argwhere(values.mask)[0])
        raise ValueError(
            f"{name} has a masked entry at {place_of(first)}. Drop such rows, or fill them in."
        )
    try:
        array = frame_to_array(name, values) if is_frame(values) else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged. Give all of its rows the same length.") from error
    if array.dtype.kind == "O":
        if array.ndim == 0 and not hasattr(values, "__float__"):
            raise TypeError(f"{name} is a {type(values).__name__}. Pass an array or a list.")
        array = _from_objects(name, array)
    _refuse_other_kinds(name, array)
    warn_of_rounded_integers(name, values, array)
    return array if array.dtype.kind in "fiub" else array.astype(np.float64)


def as_cells(name: str, values: ArrayLike) -> Array:
    """Return data as an array of real numbers where it lies. A Dask collection is refused."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    refuse_dask(name, values)
    return _cells_of(name, values)


def _as_columns(name: str, array: Array) -> Array:
    if array.ndim == 1:
        array = array[:, None]
    elif array.ndim != 2:
        raise ValueError(
            f"{name} has {array.ndim} dimensions, with shape {array.shape}. "
            "Reshape it to (rows,) or (rows, columns)."
        )
    if array.size == 0:
        lacking = "columns" if len(array) else "rows"
        raise ValueError(f"{name} has no {lacking}. Pass at least one.")
    return array


def _as_weights(sample_weight: ArrayLike, count: int) -> Array:
    weights = as_cells("sample_weight", sample_weight)
    if weights.ndim == 0:
        return np.broadcast_to(weights, (count, 1))
    if weights.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {count:,} rows. "
            "Pass one weight per row."
        )
    return weights[:, None] if weights.ndim == 1 else weights


def read_features(X: ArrayLike, sample_weight: ArrayLike | None = None) -> Rows:
    """Return rows without targets."""
    x = _as_columns("X", as_cells("X", X))
    weights = None if sample_weight is None else _as_weights(sample_weight, len(x))
    return Rows(x, x[:, :0], weights).beside_x()


def read_rows(X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> tuple[Rows, bool]:
    """Return the rows, and whether y is a vector."""
    x, given_y = _as_columns("X", as_cells("X", X)), as_cells("y", y)
    targets, count = _as_columns("y", given_y), len(x)
    if len(targets) != count:
        remedy = "Pass one row of y for each row of X."
        if len(targets) == x.shape[1]:
            remedy = "If X has a row per feature, pass X.T."
        elif targets.shape[1] == count:
            remedy = "If y has a row per target, pass y.T."
        raise ValueError(f"X has {count:,} rows, but y has {len(targets):,}. {remedy}")
    weights = None if sample_weight is None else _as_weights(sample_weight, count)
    rows = Rows(x, targets, weights)
    # The test is several times quicker than the call, which shows in a small fit.
    is_plain = type(x) is type(targets) is np.ndarray and weights is None
    return rows if is_plain else rows.beside_x(), given_y.ndim == 1


def check_shapes(x: tuple[int, ...], y: tuple[int, ...], *weights: tuple[int, ...]) -> None:
    """Raise what `read_rows` would for arrays of some shapes."""
    hollow = [np.broadcast_to(0.0, shape) for shape in (x, y, *weights)]
    read_rows(hollow[0], hollow[1], hollow[2] if weights else None)
