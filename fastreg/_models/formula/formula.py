"""`_Formula`: what a model keeps of its formula, to make the same columns of new rows."""

import copy
import importlib
from collections import Counter
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastreg._base.arrays import Array
from fastreg._data.names import OF_FORMULA
from fastreg._data.read.arrays import as_numbers
from fastreg._models.formula.data import NamedColumns, numbers_of
from fastreg._models.formula.design import columns_of, effect_of
from fastreg._models.formula.expressions import SHIFT, compiled
from fastreg._models.formula.factors import Evaluator, Learnt, Levels
from fastreg._models.formula.syntax import Factor, Terms, has_dot, parse
from fastreg._saving.result import Result
from fastreg._saving.state import State


class FormulaFields(NamedTuple):
    """A dot in the `text` stands for the `others`. `weights` names the fit's column of those."""

    text: str
    others: tuple[str, ...]
    weights: str | None
    learnt: Learnt


class Arguments(NamedTuple):
    """The data for a fitting function or a method, and the columns of X that have a role."""

    X: Any
    y: Any
    sample_weight: Any
    fit_intercept: bool
    absorb: list[str]
    endogenous: list[str]
    instruments: list[str]


def _factors(*parts: Terms) -> list[Factor]:
    return list(dict.fromkeys(own for part in parts for term in part for own in term.factors))


def _names(factors: list[Factor], columns: list[str]) -> tuple[set[str], set[str], set[str]]:
    """Return the columns that some factors use, their other variables, and their functions."""
    code = [compiled(factor.text) for factor in factors if not factor.is_column]
    variables = {name for own in code for name in own.variables.values()}
    used = {factor.text for factor in factors if factor.is_column} | variables.intersection(columns)
    return used, variables - used, {name for own in code for name in own.functions.values()}


def _captured(name: str, value: Any, rows: int) -> Any:
    """Return a value of the caller's, safe from later changes."""
    if callable(value) or isinstance(value, ModuleType):
        return value
    if getattr(value, "shape", ())[:1] == (rows,):
        raise ValueError(
            f"{name} has a value for each row, but is no column of data, so new rows would lack "
            "it. Add it to data as a column, and use that column's name."
        )
    return copy.deepcopy(value)


def _by_row(name: str, values: Any, rows: int) -> Array:
    """Return an argument as a matrix. The fit refuses one of the wrong shape."""
    cells = np.ones(()) if values is None else as_numbers(name, values)
    if cells.shape[:1] != (rows,) or not cells.size:
        return np.broadcast_to(1.0, (rows, 1))
    return cells.reshape(rows, -1)


def _frame(columns: list[tuple[str, Any]], index: Any) -> Any:
    for name, count in Counter(name for name, _ in columns).most_common(1):
        if count > 1:
            raise ValueError(f"The formula makes several columns named {name!r}. Rename one.")
    return pd.DataFrame(dict(columns), index, copy=False).rename_axis(columns=OF_FORMULA)


class _Formula(Result):
    """It pickles as text, arrays and the caller's functions. `load` cannot make one."""

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1
    _fields: FormulaFields

    @classmethod
    def learn(
        cls, text: str, data: Any, sample_weight: Any, caller: Mapping[str, Any]
    ) -> "tuple[_Formula, Arguments]":
        """Read a formula on the data of a fit. `caller` has the names that its code may use."""
        table, others = NamedColumns("data", data), tuple[str, ...]()
        if not len(table):
            raise ValueError("data has no rows. Pass at least one.")
        weights = sample_weight if isinstance(sample_weight, str) else None
        if has_dot(text):
            taken, _, _ = _names(_factors(*parse(text)._replace(exogenous=())), table.names)
            others = tuple(name for name in table.names if name not in {*taken, weights})
        columns, variables, functions = _names(_factors(*parse(text, others)), table.variables)
        wanted = variables | {name for name in functions if callable(caller.get(name))}
        if "lag" in functions - wanted and parse(text, others).effects:
            raise ValueError(f"lag() takes the row before, even if that is another unit's. {SHIFT}")
        context = {n: _captured(n, caller[n], len(table)) for n in sorted(wanted) if n in caller}
        learnt = Learnt(frozenset(columns), context, {}, {})
        formula = cls._of(FormulaFields(text, others, weights, learnt))
        return formula, formula._arguments(table, None, sample_weight, True, True, is_learning=True)

    @property
    def text(self) -> str:
        """The formula as it was given."""
        return self._fields.text

    def given(
        self, X: Any, y: Any, sample_weight: Any, needs_y: bool, are_fitted: bool
    ) -> tuple[Any, Any, Any]:
        """Do the work of `Model._given`."""
        if are_fitted and sample_weight is None:
            sample_weight = self._fields.weights
        table = NamedColumns("X", X)
        return self._arguments(table, y, sample_weight, needs_y or are_fitted, are_fitted)[:3]

    def _arguments(
        self,
        table: NamedColumns,
        y: Any,
        weights: Any,
        needs_y: bool,
        needs_instruments: bool,
        is_learning: bool = False,
    ) -> Arguments:
        text, others, _, learnt = self._fields
        targets, exogenous, effects, endogenous, instruments = parse(text, others)
        targets, instruments = targets * (needs_y and y is None), instruments * needs_instruments
        if isinstance(weights, str):
            weights = numbers_of(weights, table[weights])

        rows = len(table)
        evaluator = Evaluator(
            table, learnt, _by_row("sample_weight", weights, rows)[:, 0] > 0, is_learning
        )
        if y is not None:
            evaluator.present &= ~np.isnan(_by_row("y", y, rows)).any(axis=1)
        factors = _factors(targets, exogenous, endogenous, instruments)
        values, labels = evaluator.evaluate(factors, _factors(effects))

        for factor in _factors(targets):
            if isinstance(values[factor], Levels):
                raise TypeError(
                    f"The target {factor.text} holds text or categories. Parse it as numbers, or "
                    "compare it with a level, as in I(y == 'yes')."
                )
        if targets:
            y = _frame(columns_of(targets, (), values, rows), table.index)
            y = y.iloc[:, 0] if y.shape[1] == 1 else y
        absorbed = [effect_of(term, labels) for term in effects]
        own = columns_of(exogenous, (), values, rows, effects)
        first_stage = [columns_of(p, exogenous, values, rows) for p in (endogenous, instruments)]
        X = _frame([*own, *first_stage[0], *first_stage[1], *absorbed], table.index)
        roles = ([name for name, _ in part] for part in (absorbed, *first_stage))
        return Arguments(X, y, weights, any(not term.factors for term in exogenous), *roles)

    def _state(self) -> dict[str, Any]:
        text, others, weights, (columns, context, states, levels) = self._fields
        modules = {n: own.__name__ for n, own in context.items() if isinstance(own, ModuleType)}
        return {
            "text": text,
            "others": others,
            "weights": weights,
            "columns": tuple(sorted(columns)),
            "modules": modules,
            "context": {name: own for name, own in context.items() if name not in modules},
            "states": states,
            "levels": levels,
        }

    @classmethod
    def _restore(cls, state: State) -> object:
        modules, context, *learnt = (
            state.of_type(name, dict) for name in ("modules", "context", "states", "levels")
        )
        context = context | {name: importlib.import_module(own) for name, own in modules.items()}
        return FormulaFields(
            state.of_type("text", str),
            state.texts("others"),
            state.of_type("weights", str | None),
            Learnt(frozenset(state.texts("columns")), context, *learnt),
        )
