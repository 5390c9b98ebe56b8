"""`fit` and `moments` of Dask collections: the moments of each chunk, added in a fixed tree."""

import re
import uuid
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from fastreg._arrays import Array
from fastreg._backends.choice import BackendName
from fastreg._features.binding import bind, check_map, learns_from_rows
from fastreg._inputs.arrays import as_cells, check_shapes
from fastreg._inputs.labels import read_names
from fastreg._inputs.lazy import is_dask
from fastreg._inputs.options import Missing, Precision
from fastreg._inputs.rows import Rows
from fastreg._models import doubt
from fastreg._models.linear import LinearFit
from fastreg._models.moments import Moments
from fastreg._models.summing import moments
from fastreg._solvers.sums import PLAIN_UNIT

_MERGED_AT_ONCE = 8


def _sized(name: str, values: Any) -> Any:
    """Return a Dask array whose chunks have known sizes, or else a NumPy array."""
    if not is_dask(values):
        return np.asarray(as_cells(name, values))
    array = values.to_dask_array() if hasattr(values, "to_dask_array") else da.asarray(values)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _in_chunks(array: Any, lengths: tuple[int, ...]) -> Any:
    chunks = (lengths, *[-1] * (array.ndim - 1))
    # Without a name, Dask does not read all of a NumPy array to make one up.
    return array.rechunk(chunks) if is_dask(array) else da.from_array(array, chunks, name=False)


def _chunk_moments(first: Array, x: Any, y: Any, weights: Any = None, **options: Any) -> Array:
    """Return an array that holds the `Moments` of the rows from `first` on."""
    try:
        return np.array([moments(x, y, sample_weight=weights, **options)], object)
    except (TypeError, ValueError) as error:
        words = re.sub(r"(?<=[Rr]ow )\d+", lambda row: str(first[0] + int(row[0])), str(error))
        error.args = (words,)
        raise


def _is_plain(total: Moments) -> bool:
    return total._fields.sums.unit == PLAIN_UNIT


class Chunks:
    """The arguments of a call, with X, y and the weights cut at the same rows."""

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        features: object,
        fit_intercept: bool,
        missing: Missing,
        backend: BackendName,
        threads: int | None,
    ) -> None:
        check_map(features)
        if learns_from_rows(features):
            raise ValueError(
                "features has to learn from rows, which are spread over Dask's chunks. Bind it "
                "first, as in features.bind(X[:10_000].compute()). A bound map of your own must "
                "have no bind method."
            )
        given = {"X": X, "y": y} | (
            {} if sample_weight is None else {"sample_weight": sample_weight}
        )
        arrays = [_sized(name, values) for name, values in given.items()]
        check_shapes(*(array.shape for array in arrays))
        lengths = tuple(filter(None, next(a for a in arrays if is_dask(a) and a.ndim).chunks[0]))
        arrays[2:] = [a if a.ndim else da.broadcast_to(a, arrays[0].shape[:1]) for a in arrays[2:]]
        self._arrays = [_in_chunks(array, lengths) for array in arrays]
        self._firsts = da.from_array(np.cumsum([0, *lengths[:-1]]), 1)
        self._names = read_names(X, y)

        # One made-up row shows a wrong option before any chunk is read.
        x, targets = (np.ones((1, *array.shape[1:])) for array in arrays[:2])
        columns = x.reshape(1, -1)
        bound = bind(features, Rows(columns, columns[:, :0], None), self._names)
        self._options: dict[str, Any] = {"fit_intercept": fit_intercept, "missing": missing}
        self._options |= {"features": bound and bound.map, "backend": backend}
        self._options["threads"] = 1 if threads is None else threads
        self._trial = partial(moments, x, targets, sample_weight=0, **self._options)

    def _total(self, precision: Precision) -> Moments:
        indices = [
            part
            for a, axes in zip(self._arrays, ("in", "ip", "iw"), strict=False)
            for part in (a, axes[: a.ndim])
        ]
        each = da.blockwise(
            partial(_chunk_moments, precision=precision, **self._options),
            "i",
            self._firsts,
            "i",
            *indices,
            name=f"fastreg-moments-{uuid.uuid4().hex}",
            adjust_chunks={"i": 1},
            align_arrays=False,
            concatenate=True,
            meta=np.empty(0, object),
        )
        fields = np.asarray(each.sum(split_every=_MERGED_AT_ONCE).compute()).item()._fields
        return Moments._of(fields._replace(about=fields.about._replace(names=self._names)))

    def moments(self, precision: Precision) -> Moments:
        """Return the moments of all rows, as precise as their own fit needs them."""
        self._trial(precision=precision)
        total = self._total(precision)
        if (
            precision == "auto"
            and _is_plain(total)
            and total._solved(*total._request()).solution.doubt
        ):
            return self._total("extended")
        return total

    def fit(self, precision: Precision, **settings: Any) -> LinearFit:
        """Return the fit of all rows, for some arguments of `Moments.solve`."""
        self._trial(precision=precision)._request(**settings)
        total = self._total(precision)
        fields = total._solved(*total._request(**settings))
        # Chunks that are easy by themselves may add up to a hard fit.
        if fields.solution.doubt and precision == "auto" and _is_plain(total):
            fields = self._total("extended")._solved(*total._request(**settings))
        if fields.solution.doubt:
            remedy = doubt.PINNED_REMEDY if precision == "double" else doubt.LAST_STEP_REMEDY
            doubt.warn_of_doubt(fields.solution, remedy)
        return LinearFit._of(fields)
