"""Holding one of our estimators to its namesake."""

import numpy as np
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))


def attributes(estimator):
    return {name for name in vars(estimator) if name.endswith("_") and not name.startswith("_")}


def assert_same_attributes(found, expected, rtol, atol, but=()):
    assert attributes(found) <= attributes(expected)
    for name in attributes(expected) - set(but):
        values, wanted = np.asarray(getattr(found, name)), np.asarray(getattr(expected, name))
        assert values.shape == wanted.shape, name
        if wanted.dtype.kind == "f":
            assert_allclose(values, wanted, rtol, atol, err_msg=name)
        else:
            assert_array_equal(values, wanted, err_msg=name)
