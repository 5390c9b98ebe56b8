"""The values of a formula's factors, and what a fit learns of them: transforms and levels."""

import functools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.materializers import FactorValues
from formulaic.transforms.contrasts import TreatmentContrasts
from formulaic.utils.cast import as_columns

from fastreg._base.arrays import Array, Integers
from fastreg._models.formula.data import (
    NamedColumns,
    as_series,
    categorical_of,
    holds_levels,
    key_of,
    labels_of,
    numbers_of,
)
from fastreg._models.formula.expressions import compiled
from fastreg._models.formula.syntax import Factor


class Learnt(NamedTuple):
    """The names that are `columns`, and the caller's values for other names.

    By each factor's text, the `states` of its calls, and its `levels` if it is categorical.
    """

    columns: frozenset[str]
    context: dict[str, Any]
    states: dict[str, dict[int, dict[str, Any]]]
    levels: dict[str, list[Any]]


class Numbers(NamedTuple):
    """Named columns. If they add up to a constant, one is `redundant` beside an intercept."""

    columns: dict[str, Array]
    redundant: str | None = None

    @property
    def spans_intercept(self) -> bool:
        """Whether this has a full coding and a reduced one."""
        return self.redundant is not None


class Levels(NamedTuple):
    """Each row's place among the `levels`, or -1, and formulaic's contrasts for them."""

    codes: Integers
    levels: list[Any]
    contrasts: Any
    spans_intercept: bool


def _contrasts_of(text: str, metadata: Any) -> tuple[Any, list[Any]]:
    """Return the contrasts and any levels that were passed to C. Only its encoder knows them."""
    if metadata.encoder is None:
        return TreatmentContrasts(), []
    state: dict[str, Any] = {"categories": []}
    metadata.encoder(pd.Series([], dtype=object), False, [], state, ModelSpec([], output="pandas"))
    if "contrasts" not in state:
        raise ValueError(f"{text} has an encoder of its own, which fastreg cannot use. Call C().")
    return state["contrasts"].contrasts, state["categories"]


class Evaluator:
    """Evaluates factors on some data. If it `is_learning`, it fills in `learnt`.

    A row is `present` while its weight is positive and none of its values is missing. Only those
    rows are learnt from, so that dropping a row is the same as deleting it.
    """

    def __init__(self, data: NamedColumns, learnt: Learnt, present: Array, is_learning: bool):
        self.data, self.learnt, self.is_learning = data, learnt, is_learning
        self.has_weight, self.present = present, present.copy()

    def evaluate(
        self, terms: Iterable[Factor], effects: Iterable[Factor]
    ) -> tuple[dict[Factor, Numbers | Levels], dict[Factor, Any]]:
        """Return the values of the terms' factors, and the labels of the effects'."""
        labels = {factor: self._labels(factor) for factor in effects}
        values: dict[Factor, Numbers | Levels] = {}
        for factor in (terms := list(terms)):
            with suppress(ValueError):  # It is tried again, since an absent row may be to blame.
                values[factor] = self._values(factor)
        failed = [factor for factor in terms if factor not in values]
        stateful = [factor for factor in values if self.learnt.states.get(factor.text)]
        if not (failed or stateful or any(isinstance(own, Levels) for own in values.values())):
            return values, labels

        for own in values.values():
            self._note_gaps(own)
        for own in labels.values():
            self.present &= ~pd.isna(own)
        for factor in failed + ([] if self.present.all() else stateful):
            values[factor] = self._values(factor)
            self._note_gaps(values[factor])
        for factor, own in values.items():
            if isinstance(own, Levels):
                values[factor] = self._as_fitted(factor.text, own)
        return values, labels

    def _note_gaps(self, values: Numbers | Levels) -> None:
        if isinstance(values, Levels):
            self.present &= values.codes >= 0
        else:
            for column in values.columns.values():
                self.present &= column == column

    def _run(self, text: str) -> tuple[Any, Array]:
        """Return what some code gives, and the rows in which a transform had no value to take."""
        gaps = np.zeros(len(self.data), bool)
        if self.is_learning:
            self.learnt.states[text] = {}

        def callee(function: Any, number: int) -> Any:
            if not getattr(function, "__is_stateful_transform__", False):
                return function
            state = self.learnt.states[text].setdefault(number, {})
            return functools.partial(self._transform, function, state, gaps)

        return compiled(text).run(self.data, *self.learnt[:2], callee), gaps

    def _transform(
        self, function: Any, state: dict[str, Any], gaps: Array, x: Any, /, *args: Any, **kw: Any
    ) -> Any:
        """Call a stateful transform. It sees no NaN, which would spoil a mean."""

        def apply(values: Any) -> Any:
            return function(values, *args, _state=state, **kw)

        if np.ndim(x) == 0 or np.asarray(x).dtype.kind not in "fiub":
            return apply(x)
        x = np.asarray(x, np.float64)
        cells = tuple(range(1, x.ndim))
        gaps |= np.isnan(x).any(axis=cells)
        self.present &= ~gaps
        for row in np.flatnonzero(np.isinf(x).any(axis=cells) & self.present)[:1]:
            raise ValueError(f"A transform gets an infinite value at row {row}. Drop that row.")
        usable = x[self.present if self.present.any() else ~gaps]
        if self.is_learning and len(usable):
            apply(usable)

        def filled() -> Array:
            return np.where(np.expand_dims(gaps, cells), usable[0] if len(usable) else np.nan, x)

        with suppress(ValueError):
            return apply(filled())
        gaps |= ~self.present  # A spline refuses values beyond those that it has learnt from.
        return apply(filled())

    def _vector(self, text: str, values: Any) -> Any:
        """Return what some code gave as a series."""
        values = getattr(values, "__wrapped__", values)
        if np.shape(values) != (len(self.data),):
            raise ValueError(
                f"{text} has shape {np.shape(values)}, but there are {len(self.data):,} rows. "
                "Make it give a value for each row."
            )
        if isinstance(values, pd.Series) and not values.index.equals(self.data.index):
            raise ValueError(
                f"{text} gives a series with another index than the data's. Return the rows in "
                "their order, or end with .to_numpy() to match them by position."
            )
        return as_series(values)

    def _labels(self, factor: Factor) -> Any:
        text = factor.text
        series = self.data[text] if factor.is_column else self._vector(text, self._run(text)[0])
        return labels_of(series)

    def _holds_levels(self, text: str, series: Any) -> bool:
        return holds_levels(series) if self.is_learning else text in self.learnt.levels

    def _values(self, factor: Factor) -> Numbers | Levels:
        if factor.is_column:
            if not self._holds_levels(text := factor.text, series := self.data[factor.text]):
                return Numbers({text: numbers_of(text, series)})
            own = categorical_of(text, series)
            return Levels(own.codes, own.categories.tolist(), TreatmentContrasts(), True)

        result, gaps = self._run(text := factor.text)
        metadata = FactorValues(result).__formulaic_metadata__
        if isinstance(columns := as_columns(result), dict):
            name_of = functools.partial(metadata.format.format, name=text)
            series = {name_of(field=key): self._vector(text, own) for key, own in columns.items()}
            redundant = name_of(field=metadata.drop_field) if metadata.spans_intercept else None
        else:
            series, redundant = {text: self._vector(text, result)}, None
            is_marked = metadata.kind.value == "categorical"
            if is_marked or self._holds_levels(text, series[text]):
                own = categorical_of(text, series[text])
                contrasts, order = _contrasts_of(text, metadata)
                own = self._reordered(text, own, order) if order else own
                codes, spans = np.where(gaps, -1, own.codes), metadata.spans_intercept
                return Levels(codes, own.categories.tolist(), contrasts, spans or not is_marked)
        numbers = {name: numbers_of(name, own) for name, own in series.items()}
        if gaps.any():
            numbers = {name: np.where(gaps, np.nan, own) for name, own in numbers.items()}
        return Numbers(numbers, redundant)

    def _reordered(self, text: str, values: Any, order: list[Any]) -> Any:
        listed = values.set_categories(order)
        for row in np.flatnonzero((listed.codes < 0) & (values.codes >= 0) & self.present)[:1]:
            raise ValueError(
                f"{text} does not list the level {values[row]!r} of row {row}. Add it to the "
                "levels, or drop that row."
            )
        return listed

    def _as_fitted(self, text: str, values: Levels) -> Levels:
        """Renumber a factor by the levels of the fitted rows, which match by their text."""
        if self.is_learning:
            codes = values.codes[self.present if self.present.any() else values.codes >= 0]
            seen = np.flatnonzero(np.bincount(codes)).tolist()
            if not seen:
                raise ValueError(f"{text} has no value in any row. Drop it, or fill it in.")
            self.learnt.levels[text] = [values.levels[at] for at in seen]
        levels = self.learnt.levels[text]
        places = {key_of(level): at for at, level in enumerate(levels)}
        renumbered = [*(places.get(key_of(level), -2) for level in values.levels), -1]
        codes = np.array(renumbered, np.min_scalar_type(-len(levels) - 2))[values.codes]
        for row in np.flatnonzero((is_new := codes == -2) & self.present)[:1]:
            raise ValueError(
                f"{text} has the level {values.levels[values.codes[row]]!r} at row {row}, which "
                "was in no fitted row. Drop that row, or fit on rows with that level too."
            )
        # A row with a gap elsewhere gets any level, so that an error names the true gap.
        codes[is_new] = np.where(self.has_weight[is_new], 0, -1)
        return values._replace(codes=codes, levels=levels)
