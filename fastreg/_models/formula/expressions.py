"""The Python code in a formula: which names it uses, and running it."""

import ast
import functools
import re
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import TRANSFORMS

from fastreg._models.formula.data import NamedColumns, categorical_of
from fastreg._models.formula.syntax import QUOTED

_STEPWISE = "Fit each formula in a loop. Several targets can be joined with +."
SHIFT = (
    "Sort the rows by time, and write I(x.groupby(unit).shift(1)) for each unit's row before. Add "
    "rows of NaN for absent periods, and pass missing='drop'."
)
_OF_FIXEST = {
    "i": "Write C(g, contr.treatment(ref)) for i(g, ref), C(g):x for i(g, x), and "
    "x * C(g, contr.treatment(ref)) for i(g, x, ref).",
    "l": SHIFT,
    "factor": "Write C(g).",
    **dict.fromkeys(("sw", "sw0", "csw", "csw0", "mvsw", "c"), _STEPWISE),
}


class Expression(NamedTuple):
    """Compiled code, in which each call goes through ``_callee(function, number of the call)``.

    `variables` and `functions` map the names in `code` to those that the user wrote. If this is a
    call of C, `category` is its first argument's name. Code that `multiplies` needs floats.
    """

    text: str
    code: CodeType
    variables: dict[str, str]
    functions: dict[str, str]
    category: str | None
    multiplies: bool

    def run(
        self,
        data: NamedColumns,
        columns: frozenset[str],
        context: Mapping[str, Any],
        callee: Callable[[Any, int], Any],
    ) -> Any:
        """Evaluate this. The names in `columns` are those of the data."""
        known, namespace = {**TRANSFORMS, **context}, {"_callee": callee}
        for alias, name in (self.functions | self.variables).items():
            if alias not in self.variables or name not in columns:
                namespace |= {alias: known[name]} if name in known else {}
            elif alias == self.category:
                namespace[alias] = categorical_of(name, data[name])
            else:
                namespace[alias] = data.operand(name, np.float64 if self.multiplies else np.int64)
        try:
            with np.errstate(all="ignore"):  # The fit reports NaN and infinity, with their rows.
                return eval(self.code, namespace)
        except Exception as error:
            unknown = (error.name or "") if isinstance(error, NameError) else ""
            if unknown in self.variables:
                data.refuse(self.variables[unknown])
            if unknown in self.functions:
                name = self.functions[unknown]
                remedy = _OF_FIXEST.get(name, "Define or import it where you call fit_formula.")
                raise ValueError(f"Formulas have no function {name}(). {remedy}") from None
            raise ValueError(
                f"Cannot evaluate {self.text} in the formula. {type(error).__name__}: {error}"
            ) from error


@functools.lru_cache(maxsize=256)
def compiled(text: str) -> Expression:
    """Compile a factor.

    formulaic's own evaluation would learn a transform's state from rows that are dropped, and
    would keep none for a transform that occurs twice in one factor.
    """
    quoted: dict[str, str] = {}

    def unquote(found: re.Match[str]) -> str:
        if not (found[1] or found[0].startswith("`")):
            return found[0]
        name = ast.literal_eval(found[1]) if found[1] else found[0][1:-1]
        return quoted.setdefault(name, f"_quoted_{len(quoted)}")

    tree = ast.parse(re.sub(rf"\bQ\(((?!`)(?:{QUOTED}))\)|{QUOTED}", unquote, text), mode="eval")
    nodes, category = list(ast.walk(tree)), None
    match tree.body:
        case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=name), *_]):
            is_alone = sum(getattr(node, "id", None) == name for node in nodes) == 1
            category = name if is_alone else None
    for node in nodes:
        match node:
            case ast.BinOp(op=ast.BitXor(), right=ast.Constant()):
                raise ValueError(f"In {text}, ^ is Python's exclusive or. Write ** for a power.")
    multiplies = any(isinstance(node, ast.Mult | ast.Pow) for node in nodes)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls if isinstance(call.func, ast.Name)]
    aliases = {alias: name for name, alias in quoted.items()}
    names = (node.id for node in nodes if isinstance(node, ast.Name) and node not in called)
    variables, functions = {name: aliases.get(name, name) for name in names}, {}
    for node in called:  # A column may share a function's name, as in exp(exp).
        alias = f"_function_{node.id}" if node.id in variables else node.id
        functions[alias], node.id = node.id, alias
    for number, call in enumerate(calls):
        call.func = ast.Call(ast.Name("_callee", ast.Load()), [call.func, ast.Constant(number)], [])
    code = compile(ast.fix_missing_locations(tree), "<formula>", "eval")
    is_numeric = not text.startswith("C(")
    return Expression(text, code, variables, functions, category, multiplies and is_numeric)
