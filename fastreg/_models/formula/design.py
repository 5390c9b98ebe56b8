"""From the values of factors to columns: full-rank coding, interactions and combined effects."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula, model_matrix
from formulaic.parser import types
from formulaic.transforms.contrasts import TreatmentContrasts

from fastreg._base.arrays import Array
from fastreg._base.limits import check_work_matrix
from fastreg._data.names import OF_FORMULA
from fastreg._models.formula.data import key_of
from fastreg._models.formula.expressions import compiled
from fastreg._models.formula.factors import Levels, Numbers
from fastreg._models.formula.syntax import Factor, Product, Terms

# Factors to multiply, and for each whether it leaves out a column that other terms span.
Coding = tuple[tuple[Factor, bool], ...]
Values = Mapping[Factor, Numbers | Levels]


@functools.lru_cache(maxsize=64)
def _codings(terms: Terms, spanning: frozenset[Factor]) -> list[list[Coding]]:
    """Return the codings of each term that together have full rank.

    They depend only on which factors span the intercept, so formulaic finds them on two rows.
    """
    if not spanning:
        return [[tuple((factor, False) for factor in term.factors)] for term in terms]
    factors = {factor.text: factor for term in terms for factor in term.factors}
    rows = {t: pd.Categorical([0, 1]) if f in spanning else [0, 1] for t, f in factors.items()}
    one = types.Factor("1", eval_method="literal")
    stand_ins = [
        types.Term([types.Factor(own.text, eval_method="lookup") for own in term.factors] or [one])
        for term in terms
    ]
    formula = SimpleFormula(stand_ins, _ordering="none")
    structure = model_matrix(formula, pd.DataFrame(rows), context={}).model_spec.structure
    return [
        [tuple((factors[own.factor.expr], own.reduced) for own in s.factors) for s in scoped]
        for _, scoped, _ in structure
    ]


def _fields(text: str, values: Levels, is_reduced: bool) -> list[Any]:
    try:
        return list(values.contrasts.get_coding_column_names(values.levels, is_reduced))
    except ValueError as error:
        raise ValueError(
            f"The reference level in {text} is in no fitted row. Choose one that is, such as "
            f"{values.levels[0]!r}."
        ) from error


def _as_category(text: str, values: Levels, is_reduced: bool) -> Any:
    """Return dummies as level codes, with levels that give them formulaic's names."""
    fields, codes = _fields(text, values, is_reduced), values.codes
    if not is_reduced:
        return pd.Categorical.from_codes(codes, list(map(str, fields)), validate=False)
    pairs = enumerate(itertools.zip_longest(values.levels, fields))
    reference = next(at for at, (level, field) in pairs if level is not field)
    if reference:
        moved = np.r_[1 : reference + 1, 0, reference + 1 : len(values.levels), -1]
        codes = moved.astype(codes.dtype)[codes]
    levels = [f"T.{level}" for level in (values.levels[reference], *fields)]
    return pd.Categorical.from_codes(codes, pd.Index(levels, name=OF_FORMULA), validate=False)


def _names(text: str, values: Numbers | Levels, is_reduced: bool) -> list[str]:
    if isinstance(values, Numbers):
        return [name for name in values.columns if not is_reduced or name != values.redundant]
    pattern = values.contrasts.get_factor_format(values.levels, is_reduced)
    return [pattern.format(name=text, field=field) for field in _fields(text, values, is_reduced)]


def _dense(text: str, values: Numbers | Levels, is_reduced: bool) -> dict[str, Array]:
    names = _names(text, values, is_reduced)
    if isinstance(values, Numbers):
        return {name: values.columns[name] for name in names}
    if not names:
        return {}
    matrix = np.asarray(values.contrasts.get_coding_matrix(values.levels, is_reduced), float)
    return {n: np.append(own, np.nan)[values.codes] for n, own in zip(names, matrix.T, strict=True)}


def _columns(coding: Coding, scale: float, values: Values, rows: int) -> Iterator[tuple[str, Any]]:
    factors = [(factor.text, values[factor], is_reduced) for factor, is_reduced in coding]
    if len(factors) == 1 and scale == 1:
        ((text, own, is_reduced),) = factors
        if isinstance(own, Numbers):
            yield from _dense(text, own, is_reduced).items()
            return
        if isinstance(own.contrasts, TreatmentContrasts) and own.spans_intercept:
            yield text, _as_category(text, own, is_reduced)
            return
    term = ":".join(text for text, _, _ in factors)
    width = math.prod(len(_names(*factor)) for factor in factors)
    check_work_matrix(rows, width, f"Give {term} fewer levels, or absorb it after a bar")
    # The first factor varies fastest, as in formulaic.
    for picks in itertools.product(*(_dense(*factor).items() for factor in reversed(factors))):
        product = np.full(rows, scale, np.float64)
        with np.errstate(all="ignore"):
            for _, column in picks:
                product *= column
        yield ":".join(name for name, _ in reversed(picks)), product


def _source_of(factor: Factor) -> str:
    """Return a factor's text, or the name of the column that it makes a category of."""
    if not factor.is_column and (code := compiled(factor.text)).category:
        return code.variables[code.category]
    return factor.text


def columns_of(
    terms: Terms, earlier: Terms, values: Values, rows: int, effects: Terms = ()
) -> list[tuple[str, Any]]:
    """Return the named columns of some terms, less what `earlier` terms span, and the `effects`."""
    absorbed = [{*map(_source_of, effect.factors)} for effect in effects]
    factors = (factor for term in earlier + terms for factor in term.factors)
    spanning = frozenset(factor for factor in factors if values[factor].spans_intercept)
    codings = _codings(earlier + terms, spanning)[len(earlier) :]
    return [
        column
        for term, own in zip(terms, codings, strict=True)
        if {*map(_source_of, term.factors)} not in absorbed
        for coding in filter(None, own)
        for column in _columns(coding, term.scale, values, rows)
    ]


def _numbered(labels: Any) -> tuple[Array, Array]:
    """Return a code for each row, or -1, and the distinct texts that the codes stand for."""
    codes, levels = pd.Series(labels, copy=False).factorize()
    # Escapes keep ("a^b", "c") apart from ("a", "b^c").
    keys = [key_of(level).replace("\\", "\\\\").replace("^", "\\^") for level in levels.tolist()]
    places, texts = pd.factorize(np.array(keys, object))
    return codes if len(texts) == len(keys) else np.append(places, -1)[codes], texts


def _combined(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    count, is_missing = max(len(second[1]), 1), (first[0] < 0) | (second[0] < 0)
    codes, pairs = pd.factorize(pd.arrays.IntegerArray(first[0] * count + second[0], is_missing))
    heads, tails = np.divmod(pairs.to_numpy(np.int64), count)
    return codes, first[1][heads] + "^" + second[1][tails]


def effect_of(term: Product, labels: Mapping[Factor, Any]) -> tuple[str, Any]:
    """Return an effect's name and labels. A combination's are text, so that new rows match."""
    name = "^".join(factor.text for factor in term.factors)
    if len(term.factors) == 1:
        return name, labels[term.factors[0]]
    codes, texts = functools.reduce(_combined, (_numbered(labels[own]) for own in term.factors))
    return name, pd.Categorical.from_codes(codes, pd.Index(texts, object), validate=False)
