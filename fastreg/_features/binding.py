"""From a `features` argument, which may be a user's own map, to the `Features` of a model."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.limits import check_work_matrix
from fastreg._data.bad_cells import check_cells
from fastreg._data.names import Names
from fastreg._data.rows import Rows
from fastreg._features.feature_map import FeatureMap, Features
from fastreg._features.foreign import Foreign, checked_result
from fastreg._saving.result import read_only
from fastreg._saving.state import State, is_index, require

_PROBED_ROWS = 2

# However few the rows are, a fit holds about this many numbers for each feature.
_VECTORS_OF_A_FIT = 24


class Map(Protocol):
    """What ``features=`` takes. If it has no ``transform``, what it binds to must."""

    def bind(self, X: Any, /) -> Any:
        """Return the map with all that it learns from X fixed."""


def check_map(given: object) -> None:
    """Refuse what is neither a map nor None."""
    if isinstance(given, type):
        raise TypeError(f"features is the class {given.__name__}. Pass an instance of it.")
    if isinstance(given, list | tuple):
        raise TypeError("features holds a list. Pass one map; only fit_cv compares a list of them.")
    if not (given is None or hasattr(given, "bind") or hasattr(given, "transform")):
        raise TypeError(
            f"features is {given!r}. Pass a Polynomial, a RandomFourier, a Nystroem, or an object "
            "with the methods bind(X) and transform(X)."
        )


def learns_from_rows(given: object) -> bool:
    """Return whether binding to other rows could give another map."""
    if isinstance(given, FeatureMap):
        return given._READS_CELLS and not given._fields.learnt
    return hasattr(given, "bind")


def _of_own_map(bound: Any, inputs: int, width: int) -> Features:
    def transform(cells: Floats) -> Array:
        return checked_result("features.transform", bound.transform(cells), len(cells), width)

    return Features(bound, inputs, Foreign(transform, width, max(width, inputs)))


def _bind_own_map(given: Any, rows: Rows) -> Features:
    """Bind a copy, so that neither the user's object nor an earlier result changes."""
    present, bound = rows.present(), copy.deepcopy(given)
    if hasattr(bound, "bind"):
        check_cells(rows)
        cells = np.asarray(rows.x.to_numpy(None if len(present) == len(rows.x) else present), float)
        bound = bound if (result := bound.bind(read_only(cells))) is None else result
    if not hasattr(bound, "transform"):
        raise TypeError(f"features.bind returned {bound!r}. Return a map with a transform method.")
    n = rows.x.shape[1]
    probe = np.ones((1, n))
    if len(present):
        probe = rows.x.to_numpy(present[:_PROBED_ROWS]).astype(np.float64)
    if not np.isfinite(probe).all():
        check_cells(rows)
    made = checked_result("features.transform", bound.transform(probe), len(probe), None)
    return _of_own_map(bound, n, made.shape[1])


def bind(given: object, rows: Rows, names: Names) -> Features | None:
    """Bind a map to the rows of positive weight."""
    if given is None:
        return None
    check_map(given)
    if isinstance(given, FeatureMap):
        check_work_matrix(given._least_width(), _VECTORS_OF_A_FIT, "Use fewer components")
        return given._bound(rows, names)._features()
    return _bind_own_map(given, rows)


def _have_same_contents(one: Any, other: Any) -> bool:
    """Compare the parts that `copy` and `pickle` take objects apart into."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, np.ndarray) and not one.dtype.hasobject:
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(
            _have_same_contents(one[k], other[k]) for k in one
        )
    if isinstance(one, list | tuple | Iterator):
        ones, others = list(one), list(other)
        return len(ones) == len(others) and all(map(_have_same_contents, ones, others))
    if isinstance(one, float):
        return bool(np.array_equal(one, other, equal_nan=True))
    if isinstance(one, int | str | bytes | set | type):
        return bool(one == other)
    if inspect.isfunction(one):  # One that has been to another process is a new object.
        captured = ((f.__defaults__, inspect.getclosurevars(f).nonlocals) for f in (one, other))
        return one.__code__ == other.__code__ and _have_same_contents(*captured)
    return _have_same_contents(one.__reduce_ex__(4), other.__reduce_ex__(4))


def are_same(one: Features | None, other: Features | None) -> bool:
    """Return whether two bound maps have the same class and contents."""
    if one is None or other is None:
        return one is other
    return _have_same_contents(one.map, other.map)


def names_of(features: Features | None, names: Names, width: int) -> tuple[str, ...]:
    """Return a name for each of a model's `width` coefficients."""
    count = features.inputs if features else width
    inputs = names.of_features(count)
    if features is None:
        return inputs
    if isinstance(features.map, FeatureMap):
        return features.map._names(features, inputs)
    return tuple(f"feature{index}" for index in range(width))


def state_of_features(features: Features | None) -> tuple[Any, int, int] | None:
    """Return what a result pickles of its map."""
    return features and (features.map, features.inputs, features.width)


def restore_features(state: State, n: int) -> Features | None:
    """Undo `state_of_features`, for a model of n features."""
    if not state.has("features"):
        return None
    bound, inputs, width = state.of_type("features", tuple)
    require(is_index(inputs, np.inf) and is_index(width, np.inf), "features")
    if isinstance(bound, FeatureMap):
        require(bound._fields.learnt, "features")
        features = bound._features()
    else:
        require(hasattr(bound, "transform"), "features")
        features = _of_own_map(bound, inputs, width)
    require(features.inputs == inputs and features.width == width == n, "features")
    return features
