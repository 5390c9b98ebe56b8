"""`State`: what a result has saved, checked as it is read.

Compiled code trusts the shapes and dtypes that it is given, so no array leaves here unchecked.
"""

import numbers
from typing import Any

import numpy as np

from fastreg._base.arrays import Array

# In a shape, this stands for any length.
ANY = -1


def require(is_sound: object, what: str) -> None:
    """Refuse a state whose entries do not agree."""
    if not is_sound:
        raise ValueError(f"{what} does not fit the rest")


def are_texts(values: object, count: int = ANY) -> bool:
    """Return whether something is a tuple of so many strings."""
    is_tuple = isinstance(values, tuple) and all(isinstance(value, str) for value in values)
    return is_tuple and count in (ANY, len(values))  # type: ignore[arg-type]


def is_index(value: object, stop: float) -> bool:
    """Return whether something is a whole number from 0 to before `stop`."""
    return isinstance(value, int | np.integer) and bool(0 <= value < stop)


class State:
    """A saved dictionary. It `is_old` if it has an earlier format, which may lack some entries."""

    def __init__(self, entries: dict[str, Any], is_old: bool) -> None:
        self._entries, self._is_old = dict(entries.items()), is_old

    def fill_in(self, **defaults: Any) -> None:
        """Supply entries that earlier formats lacked."""
        if self._is_old:
            self._entries = defaults | self._entries

    def __getitem__(self, name: str) -> Any:
        """Return an entry that the caller checks."""
        if name not in self._entries:
            raise ValueError(f"{name} is missing")
        return self._entries[name]

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def of_type(self, name: str, kind: Any) -> Any:
        """Return an entry that is an instance of some types."""
        if not isinstance(value := self[name], kind):
            raise ValueError(f"{name} is of type {type(value).__name__}")
        return value

    def flag(self, name: str) -> bool:
        """Return a boolean."""
        return bool(self.of_type(name, bool | np.bool_))

    def number(self, name: str) -> float:
        """Return a float."""
        return float(self.of_type(name, numbers.Real))

    def count(self, name: str, most: float = np.inf) -> int:
        """Return a whole number from 0 to `most`."""
        require(is_index(self[name], most + 1), name)
        return int(self[name])

    def texts(self, name: str, count: int = ANY) -> tuple[str, ...]:
        """Return a tuple of so many strings."""
        require(are_texts(self[name], count), name)
        return tuple(self[name])

    def array(self, name: str, *shape: int, dtype: Any = np.float64) -> Array:
        """Return a C-ordered array in this machine's byte order. A `dtype` of None allows all."""
        array: Array = self.of_type(name, np.ndarray)
        sides = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(side not in (ANY, own) for side, own in sides):
            expected = str(shape).replace(str(ANY), "any")
            raise ValueError(f"{name} has shape {array.shape}, where the rest calls for {expected}")
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        if self._is_old and dtype is np.float64 and native == np.longdouble:
            native = np.dtype(dtype)  # The mean of an X of long doubles was saved as such.
        if dtype is not None and native != dtype:
            raise ValueError(f"{name} has dtype {array.dtype}, and not {np.dtype(dtype)}")
        return np.ascontiguousarray(array, native)

    def cells(self, name: str, *shape: int) -> Array:
        """Return rows of X, which keep any real dtype."""
        require((array := self.array(name, *shape, dtype=None)).dtype.kind in "fiub", name)
        return array

    def part(self, name: str) -> "State":
        """Return a dictionary within this one."""
        return State(self.of_type(name, dict), self._is_old)

    def parts(self, name: str) -> list["State"]:
        """Return a list of dictionaries within this one."""
        return [State(own, self._is_old) for own in self.of_type(name, list)]

    def has(self, name: str) -> bool:
        """Return whether an entry is other than None."""
        return self[name] is not None
