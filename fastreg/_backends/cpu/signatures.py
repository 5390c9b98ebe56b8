"""The entry points of the compiled code, and the types of their arguments.

Each is a C function ``int (const void *arguments, void *result)``, which returns 0 unless a check
in it fails. A kernel's arguments are 8-byte words: one for a number, the words of each field for a
tuple, and the address, shape and strides for an array. Packers are called by kernels alone.
"""

from typing import Any, NamedTuple

import numpy as np

from .active_set_layout import SharedGram, UpdatedFactor
from .layout import CentrePanels, CrossTable, Task


class ArrayOf(NamedTuple):
    """The type of a C-contiguous array."""

    dtype: np.dtype[Any]
    ndim: int


class Signature(NamedTuple):
    """A kernel's module and name there, the types that it takes and gives, and its folder.

    A type is `int`, `float`, `bool`, an `ArrayOf`, or a tuple of types.
    """

    module: str
    function: str
    parameters: tuple[Any, ...]
    result: type = int
    folder: str = "passes"


_FLOATS, _FLOATS_2D, _FLOATS_3D = (ArrayOf(np.dtype("f8"), ndim) for ndim in (1, 2, 3))
_INTEGERS, _INTEGERS_2D = (ArrayOf(np.dtype("i8"), ndim) for ndim in (1, 2))
_SINGLES_2D, _FLAGS = ArrayOf(np.dtype("f4"), 2), ArrayOf(np.dtype("?"), 1)
_TASK = Task._make([int, int, int, int, bool, bool])
_PANELS = CentrePanels._make([_FLOATS_2D, _INTEGERS, _FLOATS, int, int, float, int])
_PAIRS = _FLOATS, int, int, _PANELS, _FLOATS, _FLOATS
_CODES = ArrayOf(np.dtype("i4"), 2)
_TABLE = CrossTable._make([_INTEGERS, ArrayOf(np.dtype("i4"), 1), _FLOATS])
_SHUFFLED_BLOCK = (_FLOATS,) * 4


def _pass(buffers: int, *own: Any) -> tuple[Any, ...]:
    """Return the parameters of a kernel for `launching.run`, with `layout`'s count of buffers."""
    return _INTEGERS_2D, _FLOATS_2D, _TASK, (_FLOATS,) * buffers, _FLOATS_2D, *own


_MERGE = _FLOATS_2D, _FLOATS_2D, int, int
_SHARED_GRAM = SharedGram._make([_FLOATS_2D, _FLOATS, float, float])
_FACTOR = UpdatedFactor._make([_FLOATS_2D, _INTEGERS, _FLOATS, _INTEGERS])
_PROGRAMS = _SHARED_GRAM, _FLOATS_3D, _FLAGS, *[_FLOATS_2D] * 3, _FACTOR, (_FLOATS,) * 3

KERNELS = {
    "wide_gram": Signature("wide_gram", "wide_gram", _pass(7, _INTEGERS_2D, int, int, int)),
    "narrow_gram": Signature("narrow_gram", "narrow_gram", _pass(4, int)),
    "extended_gram": Signature("extended", "extended_gram", _pass(6)),
    "compensated_residual": Signature(
        "extended", "compensated_residual", _pass(6, _FLOATS_3D, _INTEGERS)
    ),
    "residual": Signature("residuals", "residual", _pass(4, _FLOATS, bool, int), float),
    "predict_f8": Signature("residuals", "predict", _pass(4, _FLOATS, _FLOATS_2D)),
    "predict_f4": Signature("residuals", "predict", _pass(4, _FLOATS, _SINGLES_2D)),
    "forms": Signature("forms", "forms", _pass(3, _FLOATS, _FLOATS_2D, _FLOATS_2D)),
    "merge_two_words": Signature("compensated", "merge_two_words", _MERGE),
    "merge_three_words": Signature("compensated", "merge_three_words", _MERGE),
    "monomials": Signature("features", "monomials", (_FLOATS_2D, _INTEGERS_2D, _FLOATS_2D)),
    "pairwise": Signature("features", "pairwise", _PAIRS),
    "projected_pairwise": Signature("features", "projected_pairwise", (*_PAIRS, _PANELS, _FLOATS)),
    "pack_shuffled_block": Signature(
        "minibatches", "pack_shuffled_block", (_INTEGERS_2D, _FLOATS_2D, _INTEGERS, _SHUFFLED_BLOCK)
    ),
    "take_steps": Signature(
        "minibatches", "take_steps", (_SHUFFLED_BLOCK, _FLAGS, _FLOATS_2D, _FLOATS_2D)
    ),
    "solve_programs": Signature("solve", "solve_programs", _PROGRAMS, folder="active_set"),
    "level_sums": Signature("level_sums", "level_sums", _pass(1, _CODES, _FLOATS, _FLOATS_2D)),
    **{
        name: Signature(module, name, parameters, folder="levels")
        for module, name, parameters in [
            ("singletons", "count_levels", (_CODES, _INTEGERS)),
            ("singletons", "drop_singletons", (_CODES, *[_INTEGERS] * 3)),
            ("tables", "cross_tabulate", (_CODES, _FLOATS, int, _TABLE, _INTEGERS)),
            ("tables", "connect", (_TABLE, int, _INTEGERS, _INTEGERS)),
            ("tables", "eliminate", (_TABLE, _FLOATS, *[_FLOATS_2D] * 3, int, int)),
        ]
    },
}

# Those of `NATIVE_DTYPES`, repeated so that the digest of a build covers them.
_DTYPES = ["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]

# Each kind of packer, and what it comes in: mostly the dtypes that it reads.
PACKERS = {
    "row_panels": _DTYPES,
    "column_panels": _DTYPES,
    "shuffled": _DTYPES,
    "remainders": ["i8", "u8"],
    "columns": ["row_panels", "column_panels"],
    "subset": ["any"],
    "demeaned": ["any"],
}

ENTRY_POINTS = [*KERNELS, *(f"{kind}__{own}" for kind, each in PACKERS.items() for own in each)]
