"""Results as data frames."""

from typing import Any, Literal, get_args

import numpy as np

from fastreg._base.arrays import Array
from fastreg._base.optional import import_optional

Library = Literal["pandas", "polars", "pyarrow"]


def as_frame(
    library: Library, index: dict[str, Any], columns: dict[str, Any], caller: str = "to_frame()"
) -> Any:
    """Return some columns after those that name the rows, which in pandas become the index."""
    if library not in get_args(Library):
        raise ValueError(f"library is {library!r}. Pass 'pandas', 'polars' or 'pyarrow'.")
    module = import_optional(library, caller)
    if library == "pyarrow":
        return module.table(index | columns)
    frame = module.DataFrame(index | columns)
    return frame.set_index(list(index)) if library == "pandas" and index else frame


def for_arrow(keys: Array) -> Array:
    """Return keys in a type that Arrow and Polars have: days for months, and text for objects."""
    if keys.dtype.kind == "M" and (unit := np.datetime_data(keys.dtype)[0]) in [*"YMWhms"]:
        return keys.astype("M8[D]" if unit.isupper() else "M8[ms]")
    if keys.dtype.kind == "m" and np.datetime_data(keys.dtype)[0] in [*"WDhms"]:
        return keys.astype("m8[ms]")
    return np.array(list(map(str, keys))) if keys.dtype.kind == "O" else keys
