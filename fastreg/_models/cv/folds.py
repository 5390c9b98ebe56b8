"""The `cv` argument as `Folds`."""

import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.bad_cells import check_cells
from fastreg._data.kinds.store import is_store
from fastreg._data.read.groups import read_labels
from fastreg._data.read.labels import number_groups
from fastreg._data.rows import Rows

_CHOICES = "Pass a number of folds, 'loo', a label per row, a splitter, or (train, test) pairs."

# Splits that cut the rows into more parts than this, for each of them, are read one by one.
_PARTS_PER_SPLIT = 4

# So few groups are quicker to find one by one than by a sort.
_FEW_GROUPS = 10


class Folds(NamedTuple):
    """Parts of the present rows, and for each split, a list of the parts that it tests on.

    `trains_on` marks the parts that each split trains on. If it is None, split k tests on part k
    and trains on all others. `is_partition` says that each present row is in exactly one part.
    For Dask's chunks the parts are left empty, and `groups` has the part of each present row, which
    takes far less room.
    """

    parts: list[Integers]
    tests_on: Sequence[Integers] | Integers
    trains_on: Array | None = None
    is_partition: bool = True
    groups: Array | None = None

    @classmethod
    def of_rows(cls, rows: Rows, groups: Integers) -> "Folds":
        """As `of_groups`, wherever the rows lie."""
        if not rows.x.chunks:
            return cls.of_groups(rows.present(), groups)
        count = int(groups.max()) + 1
        short = groups.astype(np.min_scalar_type(count), copy=False)
        return cls([np.arange(0)] * count, np.arange(count)[:, None], groups=short)

    @classmethod
    def of_groups(cls, present: Integers, groups: Integers) -> "Folds":
        """Test on each group in turn, and train on the others."""
        parts = _parts_of(present, groups)
        return cls(parts, np.arange(len(parts))[:, None])

    @classmethod
    def of_single_rows(cls, present: Integers, places: Integers) -> "Folds":
        """Test in turn on the rows at some places among the present ones."""
        groups = np.full(len(present), len(places))
        groups[places] = np.arange(len(places))
        return cls(_parts_of(present, groups), np.arange(len(places))[:, None])

    @classmethod
    def of_one_split(cls, present: Integers, train: Integers, test: Integers) -> "Folds":
        """Train on some rows, and test on some."""
        is_partition = np.array_equal(np.sort(np.concatenate([train, test])), present)
        return cls([np.sort(test), np.sort(train)], [np.arange(1)], None, is_partition)

    @classmethod
    def of_uses(cls, parts: list[Integers], uses: Array, is_partition: bool) -> "Folds":
        """Train and test on the parts that alternate rows of `uses` mark."""
        return cls(parts, [np.flatnonzero(row) for row in uses[1::2]], uses[::2], is_partition)

    @property
    def leaves_each_row_out(self) -> bool:
        """Whether this is leave-one-out, in some order of the rows."""
        is_plain = self.trains_on is None and len(self.tests_on) == len(self.parts)
        return is_plain and all(len(part) == 1 for part in self.parts)

    def rows_in(self, parts: Integers) -> Integers:
        """Return the rows of some parts."""
        return np.concatenate([self.parts[at] for at in parts])

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        """Yield the training rows and the test rows of each split."""
        for split, tested in enumerate(self.tests_on):
            is_other = np.arange(len(self.parts)) != split
            is_trained = is_other if self.trains_on is None else self.trains_on[split]
            yield self.rows_in(np.flatnonzero(is_trained)), self.rows_in(tested)


def _parts_of(present: Integers, groups: Integers) -> list[Integers]:
    count = int(groups.max()) + 1
    short = groups.astype(np.min_scalar_type(count))  # NumPy compares and sorts these much quicker.
    if count <= _FEW_GROUPS:
        places = [np.flatnonzero(short == group) for group in range(count)]
    else:
        places = np.split(np.argsort(short, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    return places if present[-1] == len(present) - 1 else [present[part] for part in places]


def _runs_of(sizes: Integers) -> Array:
    return np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))), sizes)


def _even_groups(count: int, n_rows: int, seed: int | None) -> Integers:
    if not 2 <= count <= n_rows:
        raise ValueError(
            f"cv is {count}, but there are {n_rows:,} row(s) of positive weight. "
            "Pass a number of folds from 2 up to the number of rows."
        )
    sizes = n_rows // count + (np.arange(count) < n_rows % count)
    return _runs_of(sizes) if seed is None else _shuffled_groups(sizes, np.random.default_rng(seed))


def _shuffled_groups(sizes: Integers, rng: "np.random.Generator") -> Integers:
    """Deal rows to groups of given sizes at random.

    Independent draws and a small correction take a fraction of the time of a whole shuffle.
    """
    count = len(sizes)
    if count > _FEW_GROUPS:
        return rng.permutation(_runs_of(sizes))
    groups: Array = rng.integers(count, size=sizes.sum(), dtype=np.uint8)
    excess = np.array([np.count_nonzero(groups == group) for group in range(count)]) - sizes
    moved = [
        rng.choice(np.flatnonzero(groups == g), excess[g], replace=False)
        for g in np.flatnonzero(excess > 0).tolist()
    ]
    if moved:
        groups[np.concatenate(moved)] = rng.permutation(
            np.repeat(np.arange(count), np.maximum(-excess, 0))
        )
    return groups


def _splits_of(splitter: Any, rows: Rows) -> list[Any]:
    y = rows.y.to_numpy()
    try:
        return list(splitter.split(np.empty((len(y), 0)), y[:, 0] if y.shape[1] == 1 else y))
    except ValueError as error:
        remedy = " To split by groups, pass their labels as cv." * ("groups" in str(error))
        raise ValueError(f"cv cannot split the rows: {error}{remedy}") from error


def _is_split(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and all(map(np.ndim, entry))


def _present_splits(given: list[Any], is_present: Array) -> list[list[Integers]]:
    numbered = np.arange(len(is_present))
    splits = []
    for index, split in enumerate(given):
        try:
            train, test = (
                np.sort(numbered[np.asarray(side) if len(side) else []]) for side in split
            )
        except IndexError as error:
            raise ValueError(
                f"Split {index} of cv does not list rows of X: {error}. Pass row numbers."
            ) from None
        train, test = train[is_present[train]], test[is_present[test]]
        if len(test) and not len(train):
            raise ValueError(
                f"Split {index} of cv has no training row of positive weight. Use other splits."
            )
        splits += [[train, test]] * (len(test) > 0)
    if not splits:
        raise ValueError(f"cv gives no split with a test row of positive weight. {_CHOICES}")
    return splits


def _split_by(given: list[Any], rows: Rows, present: Integers) -> Folds:
    """Put rows that all splits treat alike into one part, so that each is read once."""
    is_present = np.zeros(len(rows.x), bool)
    is_present[present] = True
    splits, groups = _present_splits(given, is_present), np.zeros(len(rows.x), np.int64)
    sides = [side for split in splits for side in split]
    for side in sides:
        groups *= 2
        groups[side] += 1
        groups[present] = (np.cumsum(np.bincount(groups[present]) > 0) - 1)[groups[present]]
        groups[~is_present] = 0
        if groups.max() >= _PARTS_PER_SPLIT * len(splits) or (np.diff(side) == 0).any():
            return Folds.of_uses(sides, np.eye(len(sides), dtype=bool), is_partition=False)
    parts = _parts_of(present, groups[present])
    uses = np.array([np.bincount(groups[side], minlength=len(parts)) > 0 for side in sides])
    return Folds.of_uses(parts, uses, is_partition=True)


def _is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and not isinstance(cv, type | str) and not hasattr(cv, "shape")


def _lists_splits(cv: Any) -> bool:
    return isinstance(cv, list | tuple) and len(cv) > 0 and _is_split(cv[0])


def needs_rows(cv: Any) -> bool:
    """Return whether `cv` asks for more than a sum over each of some groups."""
    is_loo = isinstance(cv, str) and cv == "loo"
    return is_loo or isinstance(cv, Iterator) or _is_splitter(cv) or _lists_splits(cv)


def read_folds(cv: Any, rows: Rows, seed: int | None) -> Folds | None:
    """Return the folds, or None for leaving one row out. Without a seed, rows stay in order."""
    if (count := rows.count_present()) == 0:
        check_cells(rows)
    if isinstance(cv, str):
        if cv != "loo":
            raise ValueError(f"cv is {cv!r}. {_CHOICES}")
        if count < 2:
            raise ValueError("Leaving one row out takes 2 rows of positive weight. Pass more rows.")
        return None
    if isinstance(cv, numbers.Integral) and not isinstance(cv, bool):
        return Folds.of_rows(rows, _even_groups(int(cv), count, seed))
    present = rows.present()
    if _is_splitter(cv):
        return _split_by(_splits_of(cv, rows), rows, present)
    cv = list(cv) if isinstance(cv, Iterator) else cv
    if _lists_splits(cv):
        return _split_by(list(cv), rows, present)
    if not (hasattr(cv, "__len__") or is_store(cv)):
        raise TypeError(f"cv is {cv!r}. {_CHOICES}")
    groups = number_groups("cv", read_labels("cv", cv, len(rows.x)), present)
    if groups.max() == 0:
        raise ValueError("cv has the same label in every row. Pass at least 2 different ones.")
    return Folds.of_rows(rows, groups)
