"""`fit` and `moments` of Dask collections: the moments of each chunk, added in a fixed tree."""

import re
from contextlib import suppress
from functools import partial
from typing import Any

import dask
import numpy as np

from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import Precision
from fastreg._data.read.chunks import Chunked
from fastreg._features.binding import check_map, learns_from_rows
from fastreg._linalg.precision import escalate
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields
from fastreg._models.linear.result import LinearFit
from fastreg._models.moments.in_memory import moments_in_memory
from fastreg._models.moments.result import Moments

_MERGED_AT_ONCE = 8


def _of_chunk(first: int, x: Any, y: Any, weights: Any, **options: Any) -> Moments | None:
    """Return the moments of the rows from `first` on, if there are any."""
    try:
        has_rows = len(x) or len(y)
        return moments_in_memory(x, y, sample_weight=weights, **options) if has_rows else None
    except (TypeError, ValueError) as error:
        words = re.sub(r"(?<=[Rr]ow )\d+", lambda row: str(first + int(row[0])), str(error))
        error.args = (words,)
        raise


def _added(*parts: Moments | None) -> Any:
    return sum(filter(None, parts)) or None


def _reduce(chunks: list[tuple[Any, ...]], firsts: list[int], options: dict[str, Any]) -> Any:
    leaf = dask.delayed(partial(_of_chunk, **options), name="fastreg-moments", pure=False)
    level = [leaf(first, *chunk) for first, chunk in zip(firsts, chunks, strict=True)]
    while len(level) > 1:
        starts = range(0, len(level), _MERGED_AT_ONCE)
        level = [dask.delayed(_added)(*level[at : at + _MERGED_AT_ONCE]) for at in starts]
    return level[0].compute()


class Reduction:
    """A call on Dask collections. `options` are those of `moments`, but for the precision."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> None:
        check_map(options["features"])
        if learns_from_rows(options["features"]):
            raise ValueError(
                "features has to learn from rows, which are spread over Dask's chunks. Bind it "
                "first, as in features.bind(X[:10_000].compute()) for a Dask array, or "
                "features.bind(X.partitions[0].compute()) for a frame. A bound map of your own "
                "must have no bind method."
            )
        self._chunked = Chunked(X, y, sample_weight)
        self._options = options | ({"threads": 1} if options["threads"] is None else {})

    def _check(self, precision: Precision, settings: dict[str, Any]) -> None:
        """Let a made-up row show a wrong option, before any chunk is read."""
        y = np.ones((1, *self._chunked.trailing[1]))
        options: dict[str, Any] = self._options | {"features": None}
        moments_in_memory([1], y, sample_weight=0, precision=precision, **options)._request(
            **settings
        )

    def _total(self, precision: Precision) -> Moments:
        options = self._options | {"precision": precision}
        total: Moments | None = None
        if chunks := self._chunked.as_they_lie():
            # If they do not match, or hold a bad cell, the second try knows where their rows are.
            with suppress(TypeError, ValueError):
                total = _reduce(chunks, [0] * len(chunks), options)
        return total or _reduce(*self._chunked.aligned(), options)

    def _solved(
        self, precision: Precision, settings: dict[str, Any], penalties: tuple[Any, ...] = ()
    ) -> tuple[Moments, LinearFields]:
        """Pass again in double-double if chunks that are easy by themselves make a hard fit."""

        def solved(of_chunks: Precision) -> tuple[Moments, LinearFields]:
            total = self._total(of_chunks)
            return total, total._solved(*total._request(**settings), *penalties)

        def is_final(trial: tuple[Moments, LinearFields]) -> bool:
            total, fields = trial
            return not fields.solution.error_estimate or total._fields.gram.unit < PLAIN_UNIT

        return escalate(
            precision, partial(solved, precision), partial(solved, "extended"), is_final
        )

    def moments(self, precision: Precision) -> Moments:
        """Return the moments of all rows, as precise as their own fit needs them."""
        self._check(precision, {})
        return self._solved(precision, {})[0] if precision == "auto" else self._total(precision)

    def fit(self, precision: Precision, penalties: tuple[Any, Any], **settings: Any) -> LinearFit:
        """Return the fit of all rows, for the factors, bounds and other arguments of `solve`."""
        self._check(precision, settings)
        _, fields = self._solved(precision, settings, penalties)
        if fields.solution.error_estimate:
            remedy = accuracy.PINNED_REMEDY if precision == "double" else accuracy.LAST_STEP_REMEDY
            accuracy.warn_of_inaccuracy(fields.solution, remedy)
        return LinearFit._of(fields)
