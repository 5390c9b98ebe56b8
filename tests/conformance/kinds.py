"""The containers in which people hold X. To add one, list it in `KINDS`."""

import io
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import dask.array as da
import dask.dataframe as dd
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr
import zarr
from scipy import sparse

from tests.layouts import CONVERTED_DTYPES, LAYOUTS, NATIVE_DTYPES

_MIXED = "f8", "i8", "f4", "?", "f8", "i2"


class Kind(NamedTuple):
    """`hold` takes a pandas frame if the family is "frame", and otherwise an array.

    Its columns have the `dtypes` in turn. `hold_other` takes y or the weights, as an array.
    With `has_many_levels`, most columns are dummies, so that they are held as level codes.
    """

    family: str
    hold: Callable
    dtypes: tuple = ("f8",)
    hold_other: Callable | None = None
    has_levels: bool = False
    has_many_levels: bool = False

    @property
    def is_lazy(self):
        return self.hold in (_dask_array, _dask_frame, _dask_data_array)


def _in_any_layout(array, rng):
    return LAYOUTS[rng.choice(list(LAYOUTS))](array)


def _memory_map(array, rng):
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, array.dtype, "w+", shape=array.shape)
    mapped[:] = array
    return mapped


def _data_array(array, rng):
    columns = {"feature": [f"c{at}" for at in range(array.shape[1])]} if array.ndim == 2 else {}
    return xr.DataArray(_in_any_layout(array, rng), {"time": 3 * np.arange(len(array)), **columns})


def _with_duplicates(array):
    half = sparse.coo_array(array / 2)
    places = tuple(np.tile(own, 2) for own in half.coords)
    return sparse.coo_array((np.tile(half.data, 2), places), array.shape)


def _unsorted(array):
    mirrored = sparse.csr_array(array[:, ::-1])
    indices = (array.shape[1] - 1 - mirrored.indices).astype(np.int64)
    return sparse.csr_array((mirrored.data, indices, mirrored.indptr.astype(np.int64)), array.shape)


def _cuts(count, rng):
    return np.unique([0, *rng.integers(count, size=3), count])


def _dask_array(array, rng):
    columns = [-(-array.shape[1] // rng.integers(1, 3))] if array.ndim == 2 else []
    return da.from_array(array, (tuple(np.diff(_cuts(len(array), rng))), *columns))


def _dask_data_array(array, rng):
    return _data_array(array, rng).copy(data=_dask_array(array, rng))


def _store_chunks(array, rng):
    return tuple(-(-size // int(rng.integers(1, 4))) for size in array.shape)


def _h5py(array, rng):
    chunks = _store_chunks(array, rng) if rng.random() < 0.7 else None
    return h5py.File(io.BytesIO(), "w").create_dataset("X", data=array, chunks=chunks)


def _zarr(array, rng):
    return zarr.create_array({}, data=array, chunks=_store_chunks(array, rng), compressors=None)


def _dask_frame(frame, rng):
    return dd.from_pandas(frame, npartitions=int(rng.integers(1, 4)))


def _in_chunks(convert, join):
    def hold(frame, rng):
        cuts = _cuts(len(frame), rng)
        return join([convert(frame[a:b]) for a, b in pairwise(cuts)])

    return hold


def _arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def _whole(convert):
    return lambda values, rng: convert(values)


_arrow_in_chunks = _in_chunks(_arrow, pa.concat_tables)


def _on_arrow(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


_FRAMES = {
    "pandas": _whole(pd.DataFrame.copy),
    "nullable pandas": _whole(pd.DataFrame.convert_dtypes),
    "pandas on Arrow": lambda frame, rng: _on_arrow(_arrow(frame)),
    "pandas on Arrow in chunks": lambda frame, rng: _on_arrow(_arrow_in_chunks(frame, rng)),
    "Polars": _whole(pl.from_pandas),
    "Polars in chunks": _in_chunks(pl.from_pandas, partial(pl.concat, rechunk=False)),
    "Arrow": _whole(_arrow),
    "Arrow in chunks": _arrow_in_chunks,
    "Arrow from Polars": _whole(lambda frame: pa.table(pl.from_pandas(frame))),
}

_SPARSE = {
    "CSR": sparse.csr_array,
    "CSR matrix": sparse.csr_matrix,
    "unsorted CSR": _unsorted,
    "CSC": sparse.csc_array,
    "COO with duplicates": _with_duplicates,
    "BSR": sparse.bsr_array,
    "LIL": sparse.lil_array,
    "DOK": lambda array: sparse.csr_array(array).todok(),
}


def _in_library(hold):
    """Hold a vector as a series of some library, and a matrix as one of its frames."""

    def hold_other(array, rng):
        frame = hold(pd.DataFrame(array).add_prefix("y"), rng)
        return frame["y0"] if array.ndim == 1 else frame

    return hold_other


def _frame_kinds():
    for name, hold in _FRAMES.items():
        kind = Kind("frame", hold, hold_other=_in_library(hold))
        yield name, kind
        yield f"{name}, mixed", kind._replace(dtypes=_MIXED)
        yield f"{name}, with levels", kind._replace(dtypes=_MIXED, has_levels=True)
        if name in ("pandas", "nullable pandas", "Polars in chunks", "Arrow"):
            many = kind._replace(dtypes=_MIXED, has_levels=True, has_many_levels=True)
            yield f"{name}, with many levels", many
        if name in ("pandas", "Polars"):
            yield f"{name}, f4", kind._replace(dtypes=("f4",))


def _on_gpu(array, rng):
    from tests.backends.cuda.placing import to_gpu

    return to_gpu(np.asarray(array, order=rng.choice(["C", "F"])))


KINDS = {
    **{
        name: Kind("array", _whole(hold), hold_other=_in_any_layout)
        for name, hold in LAYOUTS.items()
    },
    **{
        np.dtype(dtype).name + " swapped" * (not np.dtype(dtype).isnative): Kind(
            "array", _in_any_layout, (dtype,), _in_any_layout
        )
        for dtype in (*NATIVE_DTYPES, *CONVERTED_DTYPES, ml_dtypes.bfloat16)
    },
    "lists": Kind("other", _whole(np.ndarray.tolist), hold_other=_whole(np.ndarray.tolist)),
    "objects": Kind("other", _whole(lambda array: array.astype(object))),
    "masked": Kind("other", _whole(np.ma.array)),
    "memory map": Kind("other", _memory_map, hold_other=_memory_map),
    "h5py": Kind("other", _h5py, hold_other=_h5py),
    "h5py of i2": Kind("other", _h5py, (">i2",)),
    "zarr": Kind("other", _zarr, hold_other=_zarr),
    "xarray": Kind("other", _data_array, hold_other=_data_array),
    **dict(_frame_kinds()),
    **{name: Kind("sparse", _whole(hold)) for name, hold in _SPARSE.items()},
    **{
        f"CSR of {own}": Kind("sparse", _whole(sparse.csr_array), (own,))
        for own in ("f4", "i4", "?")
    },
    "Dask array": Kind("other", _dask_array, hold_other=_dask_array),
    "Dask array of f4": Kind("other", _dask_array, ("f4",)),
    "Dask DataArray": Kind("other", _dask_data_array, hold_other=_dask_data_array),
    "Dask frame": Kind("frame", _dask_frame, _MIXED),
    "Dask frame, with levels": Kind("frame", _dask_frame, _MIXED, has_levels=True),
}

GPU_KINDS = {
    f"GPU, {own}": Kind("gpu", _on_gpu, (own,), _on_gpu) for own in ("f8", "f4", "f2", "i4")
}


def draw_columns(kind, rng, m, n):
    """Return well-conditioned columns, each in its dtype. They differ in mean and in scale."""
    cells = (rng.normal(size=(m, n)) + rng.normal(size=n)) * rng.uniform(0.5, 2, n)
    if kind.family == "sparse":
        cells *= rng.random((m, n)) < np.where(np.arange(n) % 7 == 3, 1, 0.35)
    columns = []
    for at, column in enumerate(cells.T):
        dtype = np.dtype(kind.dtypes[at % len(kind.dtypes)])
        if dtype.kind == "b":
            column = column > np.median(column)
        elif dtype.kind in "iu":
            column = np.clip(2 * column, -12, 12).round() + 12 * (dtype.kind == "u")
        columns.append(column.astype(dtype))
    return columns
