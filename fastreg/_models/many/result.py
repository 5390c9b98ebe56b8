"""`ManyFits`, the result of `fit_batched`, `fit_grouped` and `fit_rolling`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends import items
from fastreg._backends.items import FitTable
from fastreg._base.arrays import Array
from fastreg._base.status import Status
from fastreg._base.tolerances import LEAST_UNEXPLAINED
from fastreg._data.names import Names
from fastreg._data.read.arrays import read_features
from fastreg._data.read.batches import read_stack
from fastreg._data.read.indexes import check_index
from fastreg._data.read.times import Keys
from fastreg._data.rows import Rows
from fastreg._data.to_frame import Library, as_frame, for_arrow
from fastreg._models.common.metadata import Metadata
from fastreg._models.many import predictions
from fastreg._models.many.inference import Inference
from fastreg._models.many.naming import Naming, key_column
from fastreg._saving.result import Savable, read_only
from fastreg._saving.state import ANY, State, require

_SCALARS = {
    "intercept": items.INTERCEPTS,
    "intercept_stderr": items.INTERCEPT_ERRORS,
    "rss": items.RSS_VALUES,
    "r2": items.R2_VALUES,
}
_COUNTS = {
    "rank": items.RANKS,
    "n_rows": items.USED_ROWS,
    "n_dropped": items.DROPPED_ROWS,
    "status": items.STATUSES,
}
_PVALUES = {"coef_pvalue": False, "intercept_pvalue": True}


class ManyFields(NamedTuple):
    """Only the fits of groups have `keys`.

    `cache` has the p-values once they are asked for, since they take longer than the fits. If X is
    on a GPU, it has copies there of all arrays.
    """

    table: FitTable
    is_batch: bool
    metadata: Metadata
    inference: Inference
    cache: dict[str, Array]
    keys: Array | None = None
    naming: Naming = Naming()

    @property
    def labels(self) -> Keys:
        """What names each fit."""
        count = len(self.table.coef)
        return self.naming.labels or Keys(np.arange(count) if self.keys is None else self.keys)

    def pvalues(self, of_intercept: bool) -> Array:
        """Return a public array of p-values, on the host."""
        pvalues = self.inference.pvalues(self.table, of_intercept)
        return pvalues[..., 0] if self.metadata.is_vector else pvalues

    def arrays(self) -> dict[str, Array]:
        """Return the public arrays, on the host."""
        table, targets = self.table, 0 if self.metadata.is_vector else np.s_[:]
        per_target = {"coef": table.coef, "coef_stderr": table.errors}
        per_target |= {name: table.scalars[layer] for name, layer in _SCALARS.items()}
        counts = {name: table.counts[layer] for name, layer in _COUNTS.items()}
        return {name: values[..., targets] for name, values in per_target.items()} | counts

    def placed_like(self, rows: Rows) -> "ManyFields":
        """Return the fields with their arrays where some rows lie."""
        if not rows.device:
            return self
        arrays = self.arrays() | {name: self.pvalues(own) for name, own in _PVALUES.items()}
        return self._replace(cache={name: rows.deliver(own) for name, own in arrays.items()})


class ManyFits(Savable):
    """B linear fits, with an entry for each along the first axis of every array.

    The arrays lose their last axis if y had a single target per row. They lie where X does. A fit
    with no result has NaN in them, and a `rank` of 0. Standard errors and p-values are
    NaN wherever those of `LinearFit.summary` are.

    Attributes
    ----------
    coef, coef_stderr, coef_pvalue : array of shape (B, n, p)
    intercept, intercept_stderr, intercept_pvalue, rss, r2 : array of shape (B, p)
    rank, n_rows, n_dropped, status : array of shape (B,)
    keys : ndarray of shape (B,)
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 3
    _fields: ManyFields

    def _array(self, name: str) -> Array:
        fields = self._fields
        if name in _PVALUES and name not in fields.cache:
            fields.cache[name] = read_only(fields.pvalues(_PVALUES[name]))
        return fields.cache[name] if name in fields.cache else read_only(fields.arrays()[name])

    @property
    def coef(self) -> Array:
        """The coefficients."""
        return self._array("coef")

    @property
    def coef_stderr(self) -> Array:
        """Their standard errors."""
        return self._array("coef_stderr")

    @property
    def coef_pvalue(self) -> Array:
        """Their two-sided p-values: by Student's t for classical errors, and else by the normal."""
        return self._array("coef_pvalue")

    @property
    def intercept(self) -> Array:
        """The constant terms."""
        return self._array("intercept")

    @property
    def intercept_stderr(self) -> Array:
        """Their standard errors, or NaN if none was fitted."""
        return self._array("intercept_stderr")

    @property
    def intercept_pvalue(self) -> Array:
        """Their two-sided p-values, or NaN if none was fitted."""
        return self._array("intercept_pvalue")

    @property
    def rss(self) -> Array:
        """The weighted sums of squared residuals."""
        return self._array("rss")

    @property
    def r2(self) -> Array:
        """The centred R² of each fit on its own rows."""
        return self._array("r2")

    @property
    def rank(self) -> Array:
        """The number of independent columns, centred if there is an intercept."""
        return self._array("rank")

    @property
    def n_rows(self) -> Array:
        """The number of usable rows: finite, and of positive weight."""
        return self._array("n_rows")

    @property
    def n_dropped(self) -> Array:
        """The number of rows that ``missing="drop"`` left out."""
        return self._array("n_dropped")

    @property
    def status(self) -> Array:
        """How each fit ended, as the integer of a `Status`."""
        return self._array("status")

    @property
    def keys(self) -> Array:
        """The sorted keys of `fit_grouped`, a batch's `keys`, or `on`. Otherwise 0, 1 and so on."""
        if "keys" not in self._fields.cache:
            self._fields.cache["keys"] = read_only(self._fields.labels.as_given())
        return self._fields.cache["keys"]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of X's columns and dummies, or None if it had none."""
        return self._fields.metadata.names.features

    @property
    def target_names(self) -> tuple[str, ...] | None:
        """The names of y's columns, or None if it had none."""
        return self._fields.metadata.names.targets

    def predict(self, X: ArrayLike, groups: Any = None) -> Array:
        """Predict each row by the fit of its item, of its group, or of the window that it ends.

        A row that holds NaN or infinity, or whose fit has no result, gets NaN.

        Parameters
        ----------
        X : array_like
            Shaped as in the fit. Batches and groups may have any number of rows.
        groups : array_like of shape (m,), optional
            For a result of `fit_grouped`, the key of each row.

        Returns
        -------
        array
            Shaped like y. It is float32 if X is, and lies where X does.
        """
        table, keys, metadata = self._fields.table, self._fields.keys, self._fields.metadata
        if (groups is None) != (keys is None):
            raise TypeError(
                "These fits are of groups. Pass the key of each row: predict(X, groups)."
                if groups is None
                else "groups is given, but only a result of fit_grouped has any. Leave it out."
            )
        if self._fields.is_batch:
            return predictions.of_batch(
                table, *read_stack(X, len(table.coef), metadata.names, may_be_empty=True), metadata
            )
        check_index(X, "groups", groups)
        rows = read_features(X, None, metadata.names, may_be_empty=True)
        return predictions.of_rows(table, rows, metadata, keys, groups)

    def to_frame(self, library: Library = "pandas") -> Any:
        """Return a table with a row for each fit, or if y had several targets for each of those.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, default "pandas"

        Returns
        -------
        DataFrame or Table
            With the columns key, target (unless y had one per row), intercept, ``coef_<name>`` for
            each feature, their errors ``intercept_stderr`` and ``stderr_<name>``, rss, r2, rank,
            n_rows, n_dropped and status. Then come ``intercept_pvalue``, ``pvalue_<name>``, and for
            windows within groups, group. In pandas the first two are the index.
        """
        fields = self._fields
        count, n, p = fields.table.coef.shape
        arrays = fields._replace(metadata=fields.metadata._replace(is_vector=False)).arrays()
        names = fields.metadata.names.of_features(n)
        if len(set(names)) < n:
            names = Names().of_features(n)
        labels = fields.labels
        if fields.keys is not None and library != "pandas":
            labels = Keys(for_arrow(fields.keys))  # Programs rely on text for all objects here.
        index = {"key": key_column(labels, np.repeat(np.arange(count), p), library)}
        if not fields.metadata.is_vector:
            index["target"] = np.tile(fields.metadata.names.of_targets(p), count)
        columns = {"intercept": arrays["intercept"]}
        columns |= {f"coef_{name}": arrays["coef"][:, at] for at, name in enumerate(names)}
        columns["intercept_stderr"] = arrays["intercept_stderr"]
        columns |= {f"stderr_{name}": arrays["coef_stderr"][:, at] for at, name in enumerate(names)}
        columns |= {name: arrays[name] for name in ("rss", "r2")}
        columns |= {name: np.repeat(arrays[name], p) for name in _COUNTS}
        columns["intercept_pvalue"] = fields.pvalues(of_intercept=True)
        pvalues = fields.pvalues(of_intercept=False)
        columns |= {f"pvalue_{name}": pvalues[:, at] for at, name in enumerate(names)}
        columns = {name: cells.flatten() for name, cells in columns.items()}
        if (groups := fields.naming.group_column(p, library)) is not None:
            columns["group"] = groups
        return as_frame(library, index, columns)

    def __repr__(self) -> str:
        table = self._fields.table
        (count, n, p), tally = table.coef.shape, np.bincount(table.counts[items.STATUSES])
        ends = ", ".join(
            f"{tally[at]:,} {Status(at).name}" for at in np.flatnonzero(tally).tolist()
        )
        lines = {"status": ends} | self._fields.inference.describe(table)
        title = f"ManyFits: {count:,} fit(s), {n:,} feature(s), {p:,} target(s)"
        return "\n".join([title, *(f"  {name:<10} {text}" for name, text in lines.items())])

    def _state(self) -> dict[str, Any]:
        fields = self._fields
        own = {"is_batch": fields.is_batch, "keys": fields.keys}
        own |= fields.inference.state() | fields.naming.state()
        return fields.table._asdict() | fields.metadata.state() | own

    @classmethod
    def _restore(cls, state: State) -> object:
        count, n, p = (coef := state.array("coef", ANY, ANY, ANY)).shape
        scalars = state.array("scalars", items.SCALARS, count, p)
        # Earlier formats do not tell which parameters of a perfect fit are only rounding.
        may_be_perfect = scalars[items.R2_VALUES, :, None] > 1 - LEAST_UNEXPLAINED
        state.fill_in(untestable=np.broadcast_to(may_be_perfect, (count, 1 + n, p)))
        table = FitTable(
            coef,
            state.array("errors", count, n, p),
            state.array("origins", count, n),
            scalars,
            state.array("counts", items.COUNTS, count, dtype=np.int64),
            state.array("untestable", count, 1 + n, p, dtype=bool),
        )
        require(np.isin(table.counts[items.STATUSES], list(Status)).all(), "counts")
        keys = state.array("keys", count, dtype=None) if state.has("keys") else None
        about = Metadata.restore(state, n, p), Inference.restore(state, scalars)
        naming = Naming.restore(state, count)
        return ManyFields(table, state.flag("is_batch"), *about, {}, keys, naming)
