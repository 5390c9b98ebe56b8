"""The arithmetic of `DoubleDouble`, against fractions."""

import operator
from fractions import Fraction

import numpy as np
import pytest

from fastreg._base.double_double import DoubleDouble, dot_rows

SHAPES = [
    ((), ()),
    ((3,), ()),
    ((4, 1), (3,)),
    ((1, 3), (4, 3)),
    ((2, 1, 3), (4, 1)),
    ((0, 3), (3,)),
    ((3, 0), (1,)),
]


def exact(values):
    words = DoubleDouble.exactly(values).words
    return np.frompyfunc(Fraction, 1, 1)(words).sum(axis=0)


def operands(rng, shapes):
    """Yield pairs of which either or both are extended. They are not in C's order."""
    a, b = (DoubleDouble.of(*rng.normal(size=(*shape[::-1], 2)).T) / 3.0 for shape in shapes)
    a, b = (DoubleDouble(np.asfortranarray(own.words)) for own in (a, b))
    return [(a, b), (a, b.high), (a.high, b)]


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_operators_broadcast_and_keep_100_bits(rng, shapes, name):
    function = getattr(operator, name)
    for a, b in operands(rng, shapes)[: 2 if name == "truediv" else 3]:
        found, expected = function(a, b), function(exact(a), exact(b))
        assert found.shape == np.shape(expected)
        assert np.all(abs(exact(found) - expected) <= abs(expected) / 2**100)


@pytest.mark.parametrize("shapes", [*SHAPES[1:], ((2, 1000), (1000,))], ids=str)
def test_sums_along_the_last_axis(rng, shapes):
    for a, b in operands(rng, shapes):
        terms = exact(a) * exact(b)
        for found in (dot_rows(a, b), (a * b).sum()):
            assert found.shape == terms.shape[:-1]
            assert np.all(abs(exact(found) - terms.sum(-1)) <= abs(terms).sum(-1) / 2**100)
