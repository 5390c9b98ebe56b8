"""What fastreg's own feature maps share."""

import reprlib
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.interface import Backend
from fastreg._backends.recipes import Recipe
from fastreg._base.arrays import Array, runs
from fastreg._base.limits import check_work_matrix
from fastreg._data.bad_cells import check_cells
from fastreg._data.kinds.mapped import MappedMatrix
from fastreg._data.matrix import Cells
from fastreg._data.names import Names
from fastreg._data.read.arrays import read_features, read_names
from fastreg._data.rows import Rows
from fastreg._features.foreign import Foreign, expansion_of
from fastreg._linalg.problem import Problem
from fastreg._saving.result import Result
from fastreg._saving.state import State, require

_TRANSFORMED_CELLS = 1 << 21

_FIT_INSTEAD = "Pass the map to a fit, as features="


class Features(NamedTuple):
    """A bound map, the number of columns that it takes, and its recipe."""

    map: Any
    inputs: int
    recipe: Recipe | Foreign

    @property
    def width(self) -> int:
        """The number of features."""
        return self.recipe.width

    def applied(self, rows: Rows, backend: Backend) -> Rows:
        """Return rows whose features a backend makes when they are read."""
        rows.check_width(self.inputs)
        return rows._replace(x=MappedMatrix(rows.x, expansion_of(self.recipe, backend)))


class MapFields(NamedTuple):
    """The arguments of a map, and what it has drawn or learnt. That is None until it is bound."""

    arguments: dict[str, Any]
    learnt: dict[str, Any] | None = None


class FeatureMap(Result):
    """A base for immutable maps. All that they learn is saved, so no random stream need last."""

    __slots__ = ()
    _FORMAT = 2
    _fields: MapFields

    # Whether binding looks at the cells of X, and not only at its columns.
    _READS_CELLS: ClassVar[bool] = False
    # The stem of the features' names.
    _STEM: ClassVar[str]

    def _set_arguments(self, **arguments: Any) -> None:
        object.__setattr__(self, "_fields", MapFields(arguments))

    def _learn(self, rows: Rows, names: tuple[str, ...] | None) -> dict[str, Any]:
        """Return built-in types and arrays, from the rows of positive weight."""
        raise NotImplementedError

    def _check_learnt(self, learnt: State, n: int) -> dict[str, Any]:
        """Return what `_learn` gave for n columns, from a saved state."""
        raise NotImplementedError

    def _least_width(self) -> int:
        """Return a number of features that is sure before binding, which may take long."""
        return 1

    def _recipe(self, learnt: dict[str, Any]) -> Recipe | Foreign:
        raise NotImplementedError

    def _names(self, features: Features, inputs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{self._STEM}{index}" for index in range(features.width))

    def _known_names(self) -> Names | None:
        learnt = self._fields.learnt
        return Names.restore(learnt["names"]) if learnt else None

    def _bound(self, rows: Rows, names: Names) -> Self:
        if self._fields.learnt:
            rows.check_width(self._fields.learnt["inputs"])
            if not (known := self._known_names() or names).goes_with(names):
                bound, given = (reprlib.repr(n.features or n.column_labels) for n in (known, names))
                raise ValueError(
                    f"{self!r} is bound to the columns {bound}, but X has {given}. Pass the same "
                    "ones, in the same order."
                )
            return self
        categories = tuple(category._replace(unseen=()) for category in names.categories)
        kept = names._replace(targets=None, target_labels=None, categories=categories)
        learnt = {
            "inputs": rows.x.shape[1],
            "names": kept.state(),
            **self._learn(rows, names.features),
        }
        return self._of(self._fields._replace(learnt=learnt))

    def _features(self) -> Features:
        learnt = self._fields.learnt
        assert learnt
        return Features(self, learnt["inputs"], self._recipe(learnt))

    def _read(self, X: ArrayLike, may_be_empty: bool = False) -> tuple[Rows, Names]:
        """Read a frame as a fit with an intercept does, or as it was read for binding."""
        names = self._known_names() or read_names(X, None, skips_first=True)
        return read_features(X, None, names, may_be_empty), names

    def bind(self, X: ArrayLike) -> Self:
        """Return a copy that has fixed all that depends on data. A bound map returns itself.

        Parameters
        ----------
        X : array_like of shape (m, n) or (m,)

        Returns
        -------
        A map of the same class
        """
        return self._bound(*self._read(X))

    def transform(self, X: ArrayLike) -> Array:
        """Return all features as one matrix. A fit needs no such matrix: pass it ``features=``.

        Parameters
        ----------
        X : array_like of shape (m, n) or (m,)

        Returns
        -------
        array of shape (m, k)
            In float64. If X is on a GPU, so is this, in X's array type.
        """
        if self._READS_CELLS and not self._fields.learnt:
            raise ValueError(f"{self!r} is not bound to any rows. Call .bind(X).transform(X).")
        raw, names = self._read(X, may_be_empty=True)
        check_work_matrix(len(raw.x), self._least_width(), _FIT_INSTEAD)
        features = self._bound(raw, names)._features()
        rows = Problem.of(raw, "auto", None, features).rows
        check_work_matrix(len(rows.x), features.width, _FIT_INSTEAD)

        def fill(out: Cells) -> None:
            for part in runs(len(out), _TRANSFORMED_CELLS // features.recipe.room):
                out[part] = block = rows.x.slice_rows(part).to_numpy()
                if not np.isfinite(block).all():
                    check_cells(rows)

        return raw.x.new_output(rows.x.shape, np.dtype(np.float64), fill)

    def __repr__(self) -> str:
        (_, size), *options = self._fields.arguments.items()
        defaults = type(self).__init__.__defaults__ or ()
        shown = [
            f"{name}={value!r}"
            for (name, value), default in zip(options, defaults, strict=True)
            if value != default
        ]
        return f"{type(self).__name__}({', '.join([str(size), *shown])})"

    def _state(self) -> dict[str, Any]:
        return self._fields._asdict()

    @classmethod
    def _restore(cls, state: State) -> object:
        unbound = cls(**state.of_type("arguments", dict))
        require(unbound._fields.arguments == state["arguments"], "arguments")
        if not state.has("learnt"):
            return unbound._fields
        learnt = state.part("learnt")
        learnt.fill_in(names=())
        n, names = learnt.count("inputs"), Names.restore(learnt["names"])
        names.check(n, 0)
        own = unbound._check_learnt(learnt, n)
        return unbound._fields._replace(learnt={"inputs": n, "names": names.state(), **own})
