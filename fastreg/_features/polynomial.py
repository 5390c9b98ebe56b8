"""`Polynomial`."""

import math
import numbers
from collections import Counter
from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fastreg._backends.recipes import Monomials
from fastreg._base.limits import max_bytes
from fastreg._data.legend import blame_for_width
from fastreg._data.options import read_size
from fastreg._data.rows import Rows
from fastreg._features.feature_map import FeatureMap, Features
from fastreg._saving.state import State, is_index, require

_COUNTABLE_DIGITS = 18

# While terms are listed, each has room for `degree` factors in two tuples and an array.
_WORDS_PER_FACTOR = 3

# Those objects, and the vectors of a fit, take about this many more for each term.
_WORDS_PER_TERM = 40


def _read_columns(columns: Any) -> list[int | str] | None:
    if columns is None:
        return None
    is_one = isinstance(columns, str) or not isinstance(columns, Iterable)
    listed = [columns] if is_one else list(columns)
    if not all(isinstance(c, str | numbers.Integral) and not isinstance(c, bool) for c in listed):
        raise TypeError(f"columns is {columns!r}. Pass positions or names, or None for all.")
    if not listed:
        raise ValueError("columns is empty. Pass at least one, or None for all.")
    return [str(column) if isinstance(column, str) else int(column) for column in listed]


def _position(column: int | str, n: int, names: tuple[str, ...] | None) -> int:
    if isinstance(column, str):
        if names is None or column not in names:
            raise ValueError(
                f"columns names {column!r}, but X has no column of that name. Pass the names of a "
                "data frame's numeric columns or dummies, such as 'town[Leeds]', or positions."
            )
        return names.index(column)
    if not -n <= column < n:
        raise ValueError(f"columns holds {column}, but X has {n} column(s). Count them from 0.")
    return column % n


def _check_terms(degree: int, expanded: int, rows: Rows) -> None:
    """Refuse terms whose list would be over the limit, before any is listed."""
    others = rows.x.shape[1] - expanded
    logs = (math.log10(degree + k) - math.log10(k) for k in range(1, expanded + 1))
    if (digits := sum(logs)) > _COUNTABLE_DIGITS:
        terms, count = math.inf, f"about 1e{digits:.0f}"
    else:
        terms = math.comb(expanded + degree, expanded) - 1 + others
        count = f"{terms:,}"
    if terms > (limit := max_bytes()) // (8 * (_WORDS_PER_TERM + _WORDS_PER_FACTOR * degree)):
        raise ValueError(
            f"Degree {degree} in {expanded:,} column(s) has {count} terms, which need more than "
            f"the limit of {limit:,} bytes. Lower the degree, expand fewer columns, call "
            "fit_kernel with kernel='polynomial', or raise the limit with FASTREG_MAX_BYTES."
            + blame_for_width(rows.x.legend)
        )


class Polynomial(FeatureMap):
    """All products of 1 to `degree` columns, in scikit-learn's order, with no constant.

    Parameters
    ----------
    degree : int
    columns : list of int or str, optional
        The positions or names of the columns to expand. The others follow, unchanged.

    Examples
    --------
    >>> import fastreg
    >>> model = fastreg.fit([0, 1, 2, 3], [1, 2, 5, 10], features=fastreg.Polynomial(2))
    >>> model.summary().names, model.predict([10]).round(9)
    (('intercept', 'x0', 'x0^2'), array([101.]))
    """

    __module__ = "fastreg"
    __slots__ = ()

    def __init__(self, degree: int, columns: Iterable[int | str] | None = None) -> None:
        self._set_arguments(degree=read_size("degree", degree), columns=_read_columns(columns))

    @property
    def degree(self) -> int:
        """The most factors in a term."""
        return int(self._fields.arguments["degree"])

    def _learn(self, rows: Rows, names: tuple[str, ...] | None) -> dict[str, Any]:
        n, columns = rows.x.shape[1], self._fields.arguments["columns"]
        expanded = [_position(column, n, names) for column in columns or range(n)]
        if len(set(expanded)) < len(expanded):
            raise ValueError(f"columns is {columns}, which repeats a column. Name each only once.")
        _check_terms(self.degree, len(expanded), rows)
        return {"expanded": expanded}

    def _check_learnt(self, learnt: State, n: int) -> dict[str, Any]:
        expanded, columns = learnt.of_type("expanded", list), self._fields.arguments["columns"]
        is_sound = all(is_index(column, n) for column in expanded)
        require(
            is_sound and len({*expanded}) == len(expanded) == len(columns or range(n)), "expanded"
        )
        return {"expanded": expanded}

    def _terms(self, learnt: dict[str, Any]) -> list[tuple[int, ...]]:
        expanded, degrees = learnt["expanded"], range(1, self.degree + 1)
        terms = [term for d in degrees for term in combinations_with_replacement(expanded, d)]
        return terms + [(column,) for column in sorted({*range(learnt["inputs"])} - {*expanded})]

    def _recipe(self, learnt: dict[str, Any]) -> Monomials:
        padded = [term + (-1,) * (self.degree - len(term)) for term in self._terms(learnt)]
        return Monomials(np.array(padded, np.int64))

    def _names(self, features: Features, inputs: tuple[str, ...]) -> tuple[str, ...]:
        def name(term: tuple[int, ...]) -> str:
            powers = Counter(term).items()
            return " ".join(inputs[at] + f"^{power}" * (power > 1) for at, power in powers)

        assert self._fields.learnt
        return tuple(map(name, self._terms(self._fields.learnt)))
