"""`Names`: what a result keeps of the columns of data frames."""

from typing import Any, NamedTuple


class Category(NamedTuple):
    """A column that becomes dummies: one for each of its levels but the `skipped` first.

    Levels are text, so that they match across libraries. The `unseen` ones were in no fitted row.
    """

    position: int
    levels: tuple[str, ...]
    skipped: int
    unseen: tuple[str, ...] = ()


class Names(NamedTuple):
    """The names of the columns of X and of y, where they had any, and X's categorical columns."""

    columns: tuple[str, ...] | None = None
    targets: tuple[str, ...] | None = None
    categories: tuple[Category, ...] = ()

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
        added = sum(len(levels) - skipped - 1 for _, levels, skipped, _ in self.categories)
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

    def shared_with(self, other: "Names") -> "Names":
        """Return the names of two chunks together, or refuse columns that differ."""
        if [own[:3] for own in self.categories] != [own[:3] for own in other.categories]:
            raise ValueError(
                "The categorical columns have other levels in one chunk than in another. Give each "
                "the same levels everywhere: pandas' CategoricalDtype, Polars' Enum, or Dask's "
                "categorize() do that."
            )
        for name, own, others in zip(("X", "y"), self[:2], other[:2], strict=True):
            for place, pair in enumerate(zip(own or (), others or (), strict=False)):
                if pair[0] != pair[1]:
                    raise ValueError(
                        f"Column {place} of {name} is {pair[0]!r} in one chunk, and {pair[1]!r} in "
                        "another. Select the same columns, in the same order."
                    )
        categories = tuple(
            own._replace(unseen=tuple(sorted({*own.unseen} & {*others.unseen})))
            for own, others in zip(self.categories, other.categories, strict=True)
        )
        return Names(self.columns or other.columns, self.targets or other.targets, categories)

    def state(self) -> tuple[Any, ...]:
        """Return built-in types."""
        return self.columns, self.targets, tuple(map(tuple, self.categories))

    @classmethod
    def restore(cls, state: tuple[Any, ...]) -> "Names":
        """Undo `state`."""
        names = cls(*state)
        return names._replace(categories=tuple(Category(*own) for own in names.categories))


NO_NAMES = Names()
