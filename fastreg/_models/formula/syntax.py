"""Splitting a formula at its bars and tildes. formulaic parses the terms in between."""

import functools
import keyword
import math
import re
from typing import NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError

QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""

_FORM = "Write 'y ~ terms | effects | endogenous ~ instruments'. The last two parts are optional."
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Factor(NamedTuple):
    """The name of a column, or else Python code."""

    text: str
    is_column: bool


class Product(NamedTuple):
    """A term. The intercept has no factors."""

    factors: tuple[Factor, ...]
    scale: float = 1.0

    def is_among(self, others: "Terms") -> bool:
        """Return whether another term has the same factors."""
        return any({*self.factors} == {*other.factors} for other in others)


Terms = tuple[Product, ...]

INTERCEPT = Product(())


class Parts(NamedTuple):
    """The terms in each part of a formula."""

    targets: Terms
    exogenous: Terms
    effects: Terms
    endogenous: Terms
    instruments: Terms


def _outline(text: str) -> str:
    """Blank out what is inside quotes and brackets, and keep all positions."""
    closers, kept = list[str](), []
    for char in re.sub(QUOTED, lambda found: "_" * len(found[0]), text):
        if char in "`'\"" or (char in ")]}" and (not closers or closers.pop() != char)):
            raise ValueError(f"The formula has a {char} without its partner. Add that.")
        kept.append(" " if closers else char)
        if char in _CLOSING:
            closers.append(_CLOSING[char])
    if closers:
        raise ValueError(f"The formula lacks a closing {closers[-1]}. Add it.")
    return "".join(kept)


def _split(text: str, separators: str) -> list[str]:
    cuts = [at for at, char in enumerate(_outline(text)) if char in separators]
    ends = zip([-1, *cuts], [*cuts, len(text)], strict=True)
    return [text[start + 1 : stop].strip() for start, stop in ends]


def _alias(name: str) -> str:
    """Spell any name as an identifier. In code, formulaic fails on some, such as `return`."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else f"_hex_{name.encode().hex()}_"


def _restored(text: str, quote: str) -> str:
    """Undo `_alias` for all names in a text."""
    return re.sub(
        r"\b_hex_((?:[0-9a-f]{2})*)_\b",
        lambda own: quote + bytes.fromhex(own[1]).decode() + quote,
        text,
    )


def _terms(text: str, others: tuple[str, ...] = ()) -> Terms:
    """Parse a sum. It starts with the intercept, unless it removes that."""
    if not text:
        raise ValueError(f"The formula has an empty part. {_FORM}")
    if re.search(r"(\w|\w\( *\))\s*(\^|\*\*)", _outline(text)):
        raise ValueError(
            f"{text!r} has a power of one term, which a formula takes as that term itself. Write "
            "I(x**2) for a square, and a:b for an interaction."
        )
    plain = re.sub(QUOTED, lambda own: _alias(own[0][1:-1]) if own[0][0] == "`" else own[0], text)
    available = list(map(_alias, others))
    try:
        terms = Formula(plain, _context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError, ValueError, TypeError) as error:
        reason = _FORM if re.search("[~|]", plain) else _restored(str(error).splitlines()[0], "`")
        raise ValueError(f"Cannot parse {text!r} in the formula. {reason}") from None
    products = []
    for term in terms:
        ways = [(factor.expr, factor.eval_method.value) for factor in term.factors]
        factors = (
            Factor(_restored(expr, "`" * (way == "python")), way == "lookup")
            for expr, way in ways
            if way != "literal"
        )
        scale = math.prod(float(expr) for expr, way in ways if way == "literal")
        products.append(Product(tuple(factors), scale))
    return tuple(products)


def _without_intercept(text: str) -> Terms:
    return tuple(term for term in _terms(text) if term.factors)


def _effect(text: str) -> Product:
    if re.search(r"\w\s*\[", _outline(text)):
        raise ValueError(
            f"The effect {text!r} has varying slopes, which fastreg does not absorb. For g[x], put "
            "C(g):x among the terms, and g among the effects."
        )
    pieces = _split(text, "^:")
    sums = [_without_intercept(piece) for piece in pieces]
    if re.search(r"[-*/]", _outline(text)) or any(len(terms) != 1 for terms in sums):
        raise ValueError(
            f"Cannot read {text!r} as an effect. Join effects with +, and write a^b for the "
            "combinations of a and b."
        )
    return Product(tuple(dict.fromkeys(own for (term,) in sums for own in term.factors)))


def has_dot(formula: str) -> bool:
    """Return whether a formula has a dot, which stands for all other columns."""
    return bool(re.search(r"(?<![\w.)\]])\.(?![\w.])", re.sub(QUOTED, "_", formula)))


@functools.lru_cache(maxsize=64)
def parse(formula: str, others: tuple[str, ...] = ()) -> Parts:
    """Read a formula, in which a dot stands for the `others`."""
    main, *rest = (_split(part, "~") for part in _split(formula, "|"))
    first_stage = rest.pop() if rest and len(rest[-1]) == 2 else None
    if len(main) != 2 or len(rest) > 1 or any(len(part) != 1 for part in rest):
        raise ValueError(f"The formula {formula!r} has its ~ or | in the wrong places. {_FORM}")
    if re.search(r"[-*/]", _outline(main[0])) or not (targets := _without_intercept(main[0])):
        raise ValueError(
            f"Cannot read {main[0]!r} as targets. Join several with +, and put arithmetic in I(), "
            "as in I(a - b)."
        )
    exogenous, effects = _terms(main[1], others), list[Product]()
    for text in _split(rest[0][0], "+") if rest and rest[0] != ["0"] else ():
        if not (effect := _effect(text)).is_among(tuple(effects)):
            effects.append(effect)
    if effects:  # They hold a constant, so categories need their reference levels.
        exogenous = (INTERCEPT, *(term for term in exogenous if term.factors))
    if not first_stage:
        return Parts(targets, exogenous, tuple(effects), (), ())

    endogenous, instruments = map(_without_intercept, first_stage)
    for term in endogenous:
        if term.is_among((*exogenous, *instruments, *effects)):
            name = ":".join(factor.text for factor in term.factors)
            raise ValueError(f"{name} is endogenous, and in another part too. Keep it in one.")
    instruments = tuple(t for t in instruments if not t.is_among((*exogenous, *effects)))
    if not (endogenous and instruments):
        raise ValueError(
            f"{' ~ '.join(first_stage)!r} needs an endogenous term on the left, and on the right "
            "an instrument that is in no other part of the formula."
        )
    return Parts(targets, exogenous, tuple(effects), endogenous, instruments)
