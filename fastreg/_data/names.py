"""`Names`: what a result keeps of the columns of data frames."""

import reprlib
from typing import Any, NamedTuple

from fastreg._base.warnings import warn_caller
from fastreg._saving.state import are_texts, is_index, require

Texts = tuple[str, ...]

# A formula gives this name to an index of pandas. A frame with such columns may have none, and the
# first of such levels has no dummy even without an intercept.
OF_FORMULA = "made by a formula"


def text_of(label: Any) -> str:
    """Name a level or a column. Whole numbers must still match once they are floats."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def are_positions(labels: Texts) -> bool:
    """Return whether labels are those that a frame gets from an array: 0 to n - 1, in order."""
    return labels == tuple(map(str, range(len(labels))))


def is_reordered(labels: Texts | None, others: Texts | None) -> bool:
    """Return whether two sides have the same labels in another order, other than positions."""
    if not labels or not others or labels == others or sorted(labels) != sorted(others):
        return False
    return not (are_positions(labels) or are_positions(others))


def warn_of_renaming(name: str, earlier: Texts, later: Texts) -> None:
    """Warn that columns go by position, as those of a ``DataArray`` do if they have other names."""
    warn_caller(
        f"{name} has the columns {reprlib.repr(later)}, where earlier data had "
        f"{reprlib.repr(earlier)}. They are matched by position. If that is right, pass "
        f"{name}.to_numpy(), and otherwise rename them.",
        UserWarning,
    )


def _check_same_order(name: str, labels: Texts | None, others: Texts | None) -> None:
    for place, pair in enumerate(zip(labels or (), others or (), strict=False)):
        if pair[0] != pair[1]:
            raise ValueError(
                f"Column {place} of {name} is {pair[0]!r} in one chunk, and {pair[1]!r} in "
                "another. Select the same columns, in the same order."
            )


def _shared(name: str, own: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
    """Return the names and the labels of X or y in two chunks, from those of each."""
    (names, labels), (other_names, other_labels) = own, other
    texts, other_texts = names or labels, other_names or other_labels
    are_required = names and other_names and not (labels or other_labels)
    if are_required or is_reordered(texts, other_texts):
        _check_same_order(name, texts, other_texts)
    elif names and other_names and names != other_names:
        warn_of_renaming(name, names, other_names)
    return own if names or (labels and not other_names) else other


class Category(NamedTuple):
    """A column that becomes dummies: one for each of its levels but the `skipped` first.

    Levels are text, so that they match across libraries. The `unseen` ones were in no fitted row.
    """

    position: int
    levels: tuple[str, ...]
    skipped: int
    unseen: tuple[str, ...] = ()

    @property
    def added_columns(self) -> int:
        """How many more columns its dummies are than itself."""
        return len(self.levels) - self.skipped - 1


class Names(NamedTuple):
    """The names of the columns of X and of y, where they had any, and X's categorical columns.

    The `labels` are those that new data need not have, such as years. They only set its order.
    """

    columns: Texts | None = None
    targets: Texts | None = None
    categories: tuple[Category, ...] = ()
    column_labels: Texts | None = None
    target_labels: Texts | None = None

    def goes_with(self, other: "Names") -> bool:
        """Return whether the features of two calls may be paired by position."""
        if self.columns and other.columns and not (self.column_labels or other.column_labels):
            return self.features == other.features
        if is_reordered(*(names.columns or names.column_labels for names in (self, other))):
            return False
        if self.columns and other.columns and self.columns != other.columns:
            warn_of_renaming("X", self.columns, other.columns)
        return True

    def _with_dummies(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        dummies = {
            at: [f"{columns[at]}[{level}]" for level in levels[skipped:]]
            for at, levels, skipped, _ in self.categories
        }
        return tuple(name for at, own in enumerate(columns) for name in dummies.get(at, [own]))

    @property
    def features(self) -> tuple[str, ...] | None:
        """The names of the columns, with those of their dummies for categorical ones."""
        return self.columns and self._with_dummies(self.columns)

    def of_features(self, count: int) -> tuple[str, ...]:
        """Return the given names, or else numbered ones."""
        added = sum(category.added_columns for category in self.categories)
        return self.features or self._with_dummies(tuple(f"x{at}" for at in range(count - added)))

    def of_targets(self, count: int) -> tuple[str, ...]:
        """Return the given names, or else numbered ones."""
        return self.targets or tuple(f"y{index}" for index in range(count))

    def without_unseen(self, count: int) -> tuple["Names", list[int]]:
        """Return the names that a fit on all rows has, and which of `count` features it keeps."""
        categories, dropped, added = [], set(), 0
        for own in self.categories:
            dummies = own.levels[own.skipped :]
            seen = tuple(level for level in own.levels if level not in own.unseen)
            if kept := seen[own.skipped :]:  # A column keeps at least one dummy.
                places = enumerate(dummies, own.position + added)
                dropped |= {at for at, level in places if level not in kept}
            categories.append(own._replace(levels=seen, unseen=()) if kept else own)
            added += len(dummies) - 1
        return self._replace(categories=tuple(categories)), sorted({*range(count)} - dropped)

    def of_no_rows(self) -> "Names":
        """Return the names with every level unseen."""
        unseen = (own._replace(unseen=tuple(sorted(own.levels))) for own in self.categories)
        return self._replace(categories=tuple(unseen))

    def shared_with(self, other: "Names") -> "Names":
        """Return the names of two chunks together, or refuse columns that differ."""
        if [own[:3] for own in self.categories] != [own[:3] for own in other.categories]:
            raise ValueError(
                "The categorical columns have other levels in one chunk than in another. Give each "
                "the same levels everywhere: pandas' CategoricalDtype, Polars' Enum, or Dask's "
                "categorize() do that."
            )
        of_x = ((names.columns, names.column_labels) for names in (self, other))
        of_y = ((names.targets, names.target_labels) for names in (self, other))
        columns, column_labels = _shared("X", *of_x)
        targets, target_labels = _shared("y", *of_y)
        categories = tuple(
            own._replace(unseen=tuple(sorted({*own.unseen} & {*others.unseen})))
            for own, others in zip(self.categories, other.categories, strict=True)
        )
        return Names(columns, targets, categories, column_labels, target_labels)

    def state(self) -> tuple[Any, ...]:
        """Return built-in types."""
        return self.columns, self.targets, tuple(map(tuple, self.categories)), *self[3:]

    @classmethod
    def restore(cls, state: tuple[Any, ...]) -> "Names":
        """Undo `state`."""
        require(isinstance(state, tuple), "names")
        names = cls(*state)
        return names._replace(categories=tuple(Category(*own) for own in names.categories))

    def check(self, n: int, p: int) -> None:
        """Refuse restored names that are not of n columns, dummies included, and p targets."""
        earlier = -1
        for position, levels, skipped, unseen in self.categories:
            require(are_texts(levels) and are_texts(unseen) and {*unseen} <= {*levels}, "names")
            require(is_index(skipped, min(len(levels), 2)) and is_index(position, n), "names")
            require(position > earlier, "names")
            earlier, n = position, n - (len(levels) - skipped - 1)
        of_x, of_y = (self.columns, self.column_labels), (self.targets, self.target_labels)
        for both, count in ((of_x, n), (of_y, p)):
            require(all(own is None or are_texts(own, count) for own in both), "names")
        require(earlier < n, "names")


NO_NAMES = Names()
