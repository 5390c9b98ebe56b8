"""The ways in which the same numbers can lie in memory."""

import numpy as np


def _strided(array):
    room = np.zeros([3 * side for side in array.shape], array.dtype)
    view = room[(slice(1, None, 3),) * array.ndim]
    view[...] = array
    return view


def _part_of_wider(array):
    return np.concatenate([array, array], axis=-1)[..., array.shape[-1] :]


def _unaligned(array):
    room = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": _strided,
    "part of wider": _part_of_wider,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "reversed rows": lambda array: array[::-1].copy()[::-1],
    "unaligned": _unaligned,
    "read-only": _read_only,
}

NATIVE_DTYPES = ["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
CONVERTED_DTYPES = ["f2", ">f8", ">i8", "longdouble"]


def random_cells(rng, shape, dtype):
    """Return cells that use the whole width of an integer dtype, or Gaussian ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(1.0, 2.0, shape).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    limits, native = np.iinfo(dtype), dtype.newbyteorder("=")
    return rng.integers(limits.min, limits.max, shape, native, endpoint=True).astype(dtype)
