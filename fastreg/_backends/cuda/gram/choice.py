"""Which variant of the moments kernel runs. One on tensor cores has to prove itself first."""

import functools
import warnings
from typing import Any

import numpy as np

from fastreg._backends.cuda import tuning
from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.driver import Device
from fastreg._backends.cuda.sources import row_alignment
from fastreg._backends.cuda.tuning import DirectShape, GramShape
from fastreg._data.dtypes import native_dtype
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from .kernel import sum_moments
from .tiles import TENSOR_SPACING

# These end in the middle of a step, and fill more than a panel.
_TRIAL_ROWS = 301


def _sums(rows: Rows, shape: GramShape | DirectShape) -> bytes:
    return sum_moments(rows, ShiftScale.identity(rows), shape)[0].rounded().tobytes()


@functools.cache
def _agrees_with_plain_kernel(gpu: Device, shape: GramShape | DirectShape) -> bool:
    """Compare on whole numbers, which make both exact, and whose products fill float64."""
    is_direct = isinstance(shape, DirectShape)
    n = shape.side + 2
    if isinstance(shape, DirectShape):
        n = shape.most_features - 3 * (shape.vector == 1)
    cells = np.random.default_rng(0).integers(1, 1 << 14, (_TRIAL_ROWS, n + 4))
    x = DeviceArray.copy_of(gpu, cells.astype(f"f{shape.cell_size or 8}"))
    rows = Rows.of(x[:, :n], x[:, -1:]) if is_direct else Rows.of(x[:, :n], x[:, -3:-1], x[:, -1:])
    if _sums(rows, shape) == _sums(rows, tuning.shape_for(1, tuning.PLAIN_SHAPES)):
        return True
    warnings.warn(
        f"On {gpu}, fastreg's tensor-core kernel disagrees with its plain kernel, so the slower "
        "plain one is used. Results are not affected. Please report this, with show_config().",
        RuntimeWarning,
        stacklevel=2,
    )
    return False


def _cell_size(rows: Rows) -> int:
    """Return the size that all cells have in the kernel, if it has a variant for that."""
    dtypes = [array.dtype for array in rows if array is not None]
    sizes = {(dtype if rows.device else native_dtype(dtype)).itemsize for dtype in dtypes}
    return sizes.pop() if len(sizes) == 1 and sizes <= set(tuning.KNOWN_SIZES) else tuning.ANY_SIZE


def tensor_method(capability: tuple[int, int]) -> int:
    """Return the largest tensor-core instruction that a device has."""
    return tuning.TENSOR if capability >= (9, 0) else tuning.TENSOR_IN_HALVES


def staged_shape(gpu: Device, rows: Rows) -> GramShape:
    """Return the shape for plain moments of the kernel that takes any rows."""
    plain = tuning.shape_for(rows.width, tuning.PLAIN_SHAPES)
    if not gpu.has_fp64_tensor_cores:
        return plain  # Its arithmetic is so slow that it never waits for loads.
    if rows.width < tuning.MIN_TENSOR_WIDTH:
        return plain._replace(cell_size=_cell_size(rows))
    shape = tuning.shape_for(rows.width, tuning.TENSOR_SHAPES)
    shape = shape._replace(method=tensor_method(gpu.capability), cell_size=_cell_size(rows))
    return shape if _agrees_with_plain_kernel(gpu, shape) else plain


@functools.lru_cache(maxsize=256)
def _direct_shape(gpu: Device, n: int, dtype: np.dtype[Any], alignment: int) -> DirectShape | None:
    if gpu.has_fp64_tensor_cores and dtype in ("f4", "f8") and n + 2 >= tuning.MIN_TENSOR_WIDTH:
        for side, groups in tuning.DIRECT_SIDES:
            shape = DirectShape(tensor_method(gpu.capability), dtype.itemsize, side, groups)
            if n <= shape.most_features:
                vector = shape.widened.vector
                is_aligned = alignment % (vector * dtype.itemsize) == 0
                return shape.widened if is_aligned and n >= TENSOR_SPACING * vector else shape
    return None


def fastest_shape(gpu: Device, rows: Rows, is_unscaled: bool = True) -> GramShape | DirectShape:
    """Return the shape for plain moments."""
    x, y, weights = rows
    is_simple = is_unscaled and weights is None and y.shape[1] == 1 and x.dtype == y.dtype
    shape = _direct_shape(gpu, x.shape[1], x.dtype, row_alignment(x)) if is_simple else None
    return shape if shape and _agrees_with_plain_kernel(gpu, shape) else staged_shape(gpu, rows)
