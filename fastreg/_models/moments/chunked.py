"""`fit` and `moments` of Dask collections: the moments of each chunk, added in a fixed tree."""

import operator
from functools import partial
from typing import Any

import numpy as np

from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import Precision
from fastreg._data.read.chunks import Chunked
from fastreg._linalg.precision import escalate
from fastreg._models.common.chunked import check_is_bound
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields
from fastreg._models.linear.result import LinearFit
from fastreg._models.moments.in_memory import moments_in_memory
from fastreg._models.moments.result import Moments


def _of_chunk(x: Any, y: Any, weights: Any, **options: Any) -> Moments:
    return moments_in_memory(x, y, sample_weight=weights, **options)


class Reduction:
    """A call on Dask collections. `options` are those of `moments`, but for the precision."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> None:
        check_is_bound(options["features"])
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
        of_chunk = partial(_of_chunk, **self._options, precision=precision)
        total: Moments = self._chunked.reduce(of_chunk, operator.add)
        return total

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
