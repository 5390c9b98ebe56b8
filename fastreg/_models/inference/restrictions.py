"""Reading the parameters and the linear restrictions that a user asks about."""

import difflib
import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.limits import check_work_matrix
from fastreg._data.read.arrays import as_numbers, table_of

# An entry that elimination leaves below this share of its terms is 0. Values get more room, since
# they may come of sums that cancelled.
_LEAST_SHARE_OF_WEIGHT, _LEAST_SHARE_OF_VALUE = 1e-12, 1e-9


class Restrictions(NamedTuple):
    """(q, u) `weights` times the u parameters at `places` are to equal the (q, p) `values`."""

    places: Integers
    weights: Floats
    values: Floats


def places_of(argument: str, wanted: Iterable[Any], names: tuple[str, ...]) -> Integers:
    """Return where some names, or a single one, are among those of the parameters."""
    listed = [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else list(wanted)
    places, counts = {name: at for at, name in enumerate(names)}, Counter(names)
    for name in map(str, listed):
        if counts[name] == 0:
            nearest = difflib.get_close_matches(name, names, 5, 0.0)
            raise ValueError(
                f"{argument} names {name!r}, which is not a parameter. Pass names among the "
                f"summary's names, of which the nearest are {nearest}."
            )
        if counts[name] > 1:
            raise ValueError(
                f"{argument} names {name!r}, but {counts[name]} parameters have that name. Give "
                "the columns of X distinct names other than 'intercept', and fit again."
            )
    return np.array([places[str(name)] for name in listed], np.int64)


def _finite(argument: str, given: Any) -> Floats:
    if not np.isfinite(numbers := as_numbers(argument, given).astype(np.float64)).all():
        raise ValueError(f"{argument} has NaN or infinity. Pass finite numbers.")
    return numbers


def _are_names(given: Any) -> bool:
    is_flat = isinstance(given, Collection) and getattr(given, "ndim", 1) == 1
    return is_flat and all(isinstance(own, str) for own in given)


def _read_values(value: Any, shapes: list[tuple[int, ...]]) -> Floats:
    if (values := _finite("value", value)).shape not in ((), *shapes):
        others = "".join(f", or an array of shape {shape}" for shape in shapes)
        raise ValueError(f"value has shape {values.shape}. Pass a number{others}.")
    return values


def _values_by_name(value: Any, wanted: list[str]) -> Any:
    """Return the rows of a pandas series or frame for some parameters."""
    for name in wanted:
        if name not in value.index:
            raise ValueError(
                f"value has no entry for {name!r}. Add one, or pass value.to_numpy() to go by "
                "position."
            )
    return value.loc[wanted]


def _read_weights(argument: str, given: Any, names: tuple[str, ...]) -> tuple[Integers, Floats]:
    """Return the places of the parameters that have weights, and a row of those for each sum."""
    keys: Iterable[Any] | None = None
    if isinstance(given, Mapping):
        keys, given = given.keys(), list(given.values())
    elif (table := table_of(argument, given)) and not table.is_series:
        keys = table.names
    elif hasattr(given, "iloc") and _are_names(given.index):
        keys = given.index
    places = np.arange(len(names)) if keys is None else places_of(argument, keys, names)
    weights = _finite(argument, given)
    if weights.ndim not in (1, 2) or weights.shape[-1] != len(places):
        raise ValueError(
            f"{argument} has shape {weights.shape}, for {len(places):,} parameter(s). Pass a "
            f"weight for each of {reprlib.repr([names[at] for at in places])}, or go by name."
        )
    if not (is_used := (weights := np.atleast_2d(weights)).any(axis=0)).any():
        raise ValueError(f"{argument} involves no parameter. Pass a weight other than 0.")
    return places[is_used], weights[:, is_used]


def read_contrast(given: Any, value: Any, names: tuple[str, ...], p: int) -> Restrictions:
    """Read a dict or a vector."""
    if _are_names(given) and not isinstance(given, Mapping):
        raise TypeError(
            f"weights is {reprlib.repr(given)}. Pass a dict from names to numbers, such as "
            f"{{{names[-1]!r}: 1}}."
        )
    places, weights = _read_weights("weights", given, names)
    if len(weights) > 1:
        raise ValueError(
            f"weights has {len(weights):,} rows. Pass one at a time, or all to wald_test."
        )
    return Restrictions(places, weights, np.full((1, p), _read_values(value, [(p,)])))


def read_restrictions(given: Any, value: Any, names: tuple[str, ...], p: int) -> Restrictions:
    """Read the names of parameters, or a matrix."""
    if isinstance(given, Mapping):
        raise TypeError(
            "restrictions is a dict. Pass it to contrast to test a weighted sum, or pass its keys "
            "here, and its numbers as value."
        )
    if isinstance(given, set | frozenset) and np.ndim(value):
        raise TypeError("restrictions is a set, which has no order to match value's. Pass a list.")
    given = list(given) if isinstance(given, Iterator) else given
    if _are_names(given):
        if len(places := places_of("restrictions", given, names)) == 0:
            raise ValueError("restrictions is empty. Pass the name of at least one parameter.")
        if hasattr(value, "iloc") and _are_names(value.index):
            value = _values_by_name(value, [names[at] for at in places])
        check_work_matrix(len(places), len(places), "Test fewer parameters")
        places, columns = np.unique(places, return_inverse=True)
        weights = np.eye(len(places))[columns]
    else:
        places, weights = _read_weights("restrictions", given, names)
        if np.ndim(given) == 1 and np.asarray(given).dtype == bool:
            raise TypeError(
                "restrictions is a mask, which would test one sum of parameters. Pass their names, "
                "as np.array(summary.names)[mask] gives them."
            )
    q = len(weights)
    values = _read_values(value, [(q,), (q, p)])
    return Restrictions(places, weights, np.full((p, q), values.T).T)


def independent(restrictions: Restrictions, errors: Floats) -> Restrictions:
    """Return equivalent restrictions without the redundant ones, by Gaussian elimination.

    An entry counts as 0 beside its own terms only, so no scale of a row or a column sways the rank.
    Pivots are the largest times their parameters' `errors`, which keeps the rest well conditioned.
    """
    places, weights, values = restrictions
    cells, u = np.hstack([weights, values]), len(places)
    terms, kept = np.abs(cells), []
    for at, row in enumerate(cells):
        sizes = np.abs(row)
        is_left = sizes[:u] > _LEAST_SHARE_OF_WEIGHT * terms[at, :u]
        if is_left.any():
            row[:u] *= is_left
            pivot = np.where(is_left, sizes[:u] * errors, -1.0).argmax()
            later = at + 1 + np.flatnonzero(cells[at + 1 :, pivot])
            steps = np.outer(cells[later, pivot] / row[pivot], row)
            cells[later] -= steps
            terms[later] += np.abs(steps)
            kept.append(at)
        elif (sizes[u:] > _LEAST_SHARE_OF_VALUE * terms[at, u:]).any():
            raise ValueError(
                f"Restriction {at} contradicts the earlier ones. Drop it, or change its value."
            )
    return Restrictions(places, cells[kept, :u], cells[kept, u:])
