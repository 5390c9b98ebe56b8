"""`Naming`: the labels that a caller gave to many fits, in tables and in saved states."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.read.keys import are_missing, plain_keys
from fastreg._data.read.times import Keys, is_zone, keys_of_times
from fastreg._data.to_frame import Library, as_frame, for_arrow
from fastreg._saving.state import ANY, State, require


class Naming(NamedTuple):
    """`labels` are a batch's keys or the times of windows. Those may have `groups` and `codes`.

    A row's code is the place of its group, or the number of groups if it has none.
    """

    labels: Keys | None = None
    groups: Array | None = None
    codes: Integers | None = None

    def group_column(self, repeats: int, library: Library) -> Any:
        """Return the group of each window so many times, or None if there are no groups."""
        if self.groups is None or self.codes is None:
            return None
        groups = self.groups
        if self.codes.max() == len(groups):
            is_time = groups.dtype.kind in "Mm"
            groups = np.append(groups, np.array("NaT", groups.dtype) if is_time else np.array(None))
        return key_column(Keys(groups), np.repeat(self.codes, repeats), library)

    def state(self) -> dict[str, Any]:
        """Return built-in types and arrays."""
        labels, zone = self.labels or (None, None)
        return {"labels": labels, "zone": zone, "groups": self.groups, "group_codes": self.codes}

    @classmethod
    def restore(cls, state: State, count: int) -> "Naming":
        """Undo `state`, for so many fits."""
        state.fill_in(labels=None, zone=None, groups=None, group_codes=None)
        labels, zone = None, state["zone"]
        if state.has("labels"):
            labels = Keys(state.array("labels", count, dtype=None), zone)
        are_times = labels and labels.values.dtype.kind == "M"
        require(zone is None or (are_times and is_zone(zone)), "zone")
        if not (state.has("groups") | state.has("group_codes")):
            return cls(labels)
        groups = state.array("groups", ANY, dtype=None)
        codes = state.array("group_codes", count, dtype=np.int64)
        require(((codes >= 0) & (codes <= len(groups))).all(), "group_codes")
        return cls(labels, groups, codes)


def key_column(keys: Keys, places: Integers, library: Library) -> Any:
    """Return the keys at some places, in a type that a library takes. Times keep a named zone."""
    import narwhals.stable.v2 as nw

    if library != "pandas":
        keys = keys_of_times(keys.values, other_zone="UTC") or keys
    values, zone = keys
    if library != "pandas" and values.dtype.kind == "O" and (gaps := are_missing(values)).any():
        values = for_arrow(plain_keys(values[~gaps])) if not gaps.all() else np.array([""])
        columns = {"key": values[np.cumsum(~gaps)[places] - 1], "is_known": ~gaps[places]}
        frame = nw.from_native(as_frame(library, {}, columns), eager_only=True)
        return frame.select(key=nw.when("is_known").then("key"))["key"].to_native()
    values = (values if library == "pandas" else for_arrow(values))[places]
    if zone is None:
        return values.astype(np.float32) if values.dtype == np.float16 else values  # For pandas.
    series = nw.from_native(as_frame(library, {}, {"key": values}), eager_only=True)["key"]
    return series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).to_native()
