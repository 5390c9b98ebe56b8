"""What all results share: they are immutable, and they pickle as a versioned dictionary."""

from os import PathLike
from typing import Any, ClassVar, NoReturn, Self

from fastreg._base.arrays import Array
from fastreg._saving.state import State


def read_only(array: Array) -> Array:
    """Return a view that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view


class NewerFormat(ValueError):
    """A later version of fastreg has saved this."""


class Result:
    """A base for results, which fastreg makes and users only read.

    A pickle names only a class in `fastreg` itself, and holds only built-in types and arrays. So
    code can move, and `_restore` can migrate the state of an earlier `_FORMAT`.
    """

    __slots__ = ("_fields",)
    _FORMAT: ClassVar[int]

    @classmethod
    def _of(cls, fields: object) -> Self:
        result = object.__new__(cls)
        object.__setattr__(result, "_fields", fields)
        return result

    def __init__(self) -> None:
        raise TypeError(f"{type(self).__name__} is a result. Get one from a fastreg function.")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable, so {name} cannot be set.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable, so {name} cannot be deleted.")

    def _state(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def _restore(cls, state: State) -> object:
        """Return the fields that a saved state stands for, or raise an error if it is unsound."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {"format": self._FORMAT, **self._state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name = type(self).__name__
        try:
            version = State(state, is_old=False).count("format")
            if version <= self._FORMAT:
                fields = self._restore(State(state, is_old=version < self._FORMAT))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"This {name} is damaged: {error}. Save the result again.") from error
        if version > self._FORMAT:
            raise NewerFormat(
                f"This {name} was saved in format {version}, and this version of fastreg reads up "
                f"to {self._FORMAT}. Upgrade fastreg."
            )
        object.__setattr__(self, "_fields", fields)


class Savable(Result):
    """A base for the results that `load` reads."""

    __slots__ = ()

    def save(self, path: str | PathLike[str]) -> None:
        """Write an ``.npz`` file for `load`. A file that is there stays whole until this is done.

        Parameters
        ----------
        path : str or path-like
            It is taken as it is, with no suffix added.

        Raises
        ------
        TypeError
            If this holds a formula, or a kernel function or a feature map of your own.
        """
        from fastreg._saving.write import save

        save(self, path)
