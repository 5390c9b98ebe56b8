"""`Metadata`: what a result knows of its data, apart from the numbers."""

from typing import TYPE_CHECKING, Any, NamedTuple

from fastreg._data.names import Names
from fastreg._features.binding import names_of, restore_features, state_of_features
from fastreg._features.feature_map import Features
from fastreg._saving.state import State, require

if TYPE_CHECKING:
    from fastreg._models.formula.formula import _Formula


class Metadata(NamedTuple):
    """The names, map, dropped rows and formula of a fit. `is_vector` says that y was one.

    `n_partly_missing` of the dropped rows had a gap only in some of the targets.
    """

    is_vector: bool
    names: Names
    features: Features | None = None
    drops_missing: bool = False
    n_dropped: int = 0
    formula: "_Formula | None" = None
    n_partly_missing: int = 0

    def coefficient_names(self, n: int) -> tuple[str, ...]:
        """Return those of X's n columns, or of their n features."""
        return names_of(self.features, self.names, n)

    def together_with(self, other: "Metadata") -> "Metadata":
        """Return that of two chunks of rows, or refuse names that differ."""
        return self._replace(
            names=self.names.shared_with(other.names),
            n_dropped=self.n_dropped + other.n_dropped,
            n_partly_missing=self.n_partly_missing + other.n_partly_missing,
        )

    def state(self) -> dict[str, Any]:
        """Return built-in types, and the map. The last two fields have entries only if set."""
        saved = {"names": self.names.state(), "features": state_of_features(self.features)}
        entries = self._asdict() | saved
        if self.formula is None:
            del entries["formula"]
        if not self.n_partly_missing:
            del entries["n_partly_missing"]
        return entries

    @classmethod
    def restore(cls, state: State, n: int, p: int) -> "Metadata":
        """Undo `state`, for n features and p targets. The first formats had only `is_vector`."""
        state.fill_in(names=(), features=None, drops_missing=False, n_dropped=0)
        names, features = Names.restore(state["names"]), restore_features(state, n)
        names.check(features.inputs if features else n, p)
        formula = None
        if "formula" in state:
            from fastreg._models.formula.formula import _Formula

            formula = state.of_type("formula", _Formula)
        require(
            (n > 0 or formula or "roles" in state)
            and p > 0
            and (p == 1 or not state.flag("is_vector")),
            "is_vector",
        )
        dropping = state.flag("drops_missing"), state.count("n_dropped")
        partly = state.count("n_partly_missing") if "n_partly_missing" in state else 0
        return cls(state.flag("is_vector"), names, features, *dropping, formula, partly)
