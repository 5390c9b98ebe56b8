"""From a `features` argument, which may be a user's own map, to the `Features` of a model."""

import copy
from typing import Any, Protocol

import numpy as np

from fastreg._arrays import Array, Floats
from fastreg._features.feature_map import FeatureMap, Features
from fastreg._features.foreign import Foreign, checked_result
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.labels import Names
from fastreg._inputs.rows import Rows
from fastreg._result import read_only

_PROBED_ROWS = 2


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
    check_cells(rows)
    present, bound = rows.present(), given
    if hasattr(given, "bind"):
        cells = np.asarray(rows.x if len(present) == len(rows.x) else rows.x[present], np.float64)
        bound = given if (result := given.bind(read_only(cells))) is None else result
    if not hasattr(bound, "transform"):
        raise TypeError(f"features.bind returned {bound!r}. Return a map with a transform method.")
    probe = rows.x[present[:_PROBED_ROWS]].astype(np.float64)
    made = checked_result("features.transform", bound.transform(probe), len(probe), None)
    return _of_own_map(bound, rows.x.shape[1], made.shape[1])


def bind(given: object, rows: Rows, names: Names) -> Features | None:
    """Bind a map to the rows of positive weight."""
    if given is None:
        return None
    check_map(given)
    if isinstance(given, FeatureMap):
        return given._bound(rows, names.features)._features()
    return _bind_own_map(given, rows)


def to_keep(features: Features | None) -> Features | None:
    """Return features that stay as they are, even if a user's map later binds itself again."""
    if features is None or isinstance(features.map, FeatureMap):
        return features
    return _of_own_map(copy.copy(features.map), features.inputs, features.width)


def are_same(one: Features | None, other: Features | None) -> bool:
    """Return whether two bound maps have the same class and contents."""
    if one is None or other is None:
        return one is other
    if type(one.map) is not type(other.map):
        return False
    try:
        np.testing.assert_equal(one.map.__getstate__(), other.map.__getstate__())
    except (AssertionError, ValueError):
        return (one.map == other.map) is True
    return True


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


def restore_features(state: tuple[Any, int, int] | None) -> Features | None:
    """Undo `state_of_features`."""
    if state is None:
        return None
    return state[0]._features() if isinstance(state[0], FeatureMap) else _of_own_map(*state)
