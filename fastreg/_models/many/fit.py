"""`fit_batched`, `fit_grouped` and `fit_rolling`."""

from typing import Any

from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName, is_pinned_to_host
from fastreg._backends.items import Batch, Items, Rules, Windows
from fastreg._base.arrays import Array
from fastreg._data.bad_cells import check_empty_columns, warn_of_rounded_columns
from fastreg._data.names import Names
from fastreg._data.options import (
    Missing,
    check_count,
    check_flag,
    is_dropping,
    options_for,
    read_size,
)
from fastreg._data.read.arrays import read_names, read_rows
from fastreg._data.read.batches import read_batch
from fastreg._data.read.groups import read_labels
from fastreg._data.read.indexes import check_index
from fastreg._data.rows import Rows
from fastreg._models.common.metadata import Metadata
from fastreg._models.many.grouping import group
from fastreg._models.many.result import ManyFields, ManyFits
from fastreg._models.many.run import fit_all

# A task over windows keeps about this many sets of moments at once.
_KEPT_MOMENTS = 100


def _rules(rows: Rows, alpha: ArrayLike, fit_intercept: bool, missing: Missing) -> Rules:
    options, n = options_for(rows, alpha, fit_intercept), rows.x.shape[1]
    least_rows = 1 if options.alpha.all() else n + options.fit_intercept
    return Rules(options, is_dropping(missing), least_rows)


def _read(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, fit_intercept: bool
) -> tuple[Rows, bool, Names]:
    names = read_names(X, y, check_flag("fit_intercept", fit_intercept))
    rows, is_vector = read_rows(X, y, sample_weight, names)
    check_empty_columns(rows)
    warn_of_rounded_columns(rows, is_split=True)
    return rows, is_vector, names


def _fitted(
    items: Items,
    rules: Rules,
    backend: BackendName,
    threads: int | None,
    metadata: Metadata,
    keys: Array | None = None,
) -> ManyFits:
    table = fit_all(items, rules, backend, check_count("threads", threads))
    metadata = metadata._replace(drops_missing=rules.drops_missing)
    fields = ManyFields(table, isinstance(items, Batch), metadata, keys)
    return ManyFits._of(fields if is_pinned_to_host(backend) else fields.placed_like(items.rows))


def fit_batched(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: ArrayLike = 0.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> ManyFits:
    """Do what `fit` does for each of B sets of rows of one shape, with standard errors.

    A bad item raises nothing. It gets NaN, and a `status` that says why.

    Parameters
    ----------
    X : array_like of shape (B, m, n), or (m, n) or (m,) if all fits share it
    y : array_like of shape (B, m) or (B, m, p)
    alpha : float or array_like of shape (p,), default 0
        As in `fit`, and the same for all items.
    sample_weight : array_like of shape (B, m) or (m,), optional
    fit_intercept : bool, default True
    missing : {"raise", "drop"}, default "raise"
        Whether NaN gives its item the status ``NOT_FINITE``, or only leaves out its row there.
    backend, threads
        As in `fit`. ``"blas"`` and ``"cpu"`` run the same C code, the first on one thread.

    Returns
    -------
    ManyFits

    Examples
    --------
    >>> import numpy as np, fastreg
    >>> fits = fastreg.fit_batched([0, 1, 2], [[1, 3, 5], [0, np.nan, 6]], missing="drop")
    >>> fits.coef.round(9), fits.n_rows
    (array([[2.],
           [3.]]), array([3, 2]))
    """
    names = read_names(X, None, check_flag("fit_intercept", fit_intercept))
    arrays, is_vector = read_batch(X, y, sample_weight, names)
    batch = Batch(*arrays)
    rules = _rules(batch.rows, alpha, fit_intercept, missing)
    return _fitted(batch, rules, backend, threads, Metadata(is_vector, names))


def fit_grouped(
    X: ArrayLike,
    y: ArrayLike,
    groups: Any,
    *,
    alpha: ArrayLike = 0.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> ManyFits:
    """Do what `fit` does for the rows of each key, with standard errors.

    Parameters
    ----------
    X, y, alpha, sample_weight, fit_intercept
        As in `fit`.
    groups : array_like of shape (m,)
        The key of each row: numbers, strings or dates, in any order.
    missing, backend, threads
        As in `fit_batched`. ``"drop"`` also leaves out rows without a key.

    Returns
    -------
    ManyFits
        In the order of its sorted `keys`.

    Examples
    --------
    >>> import fastreg
    >>> fits = fastreg.fit_grouped([1, 2, 3, 5], [2, 4, 7, 1], ["oak", "oak", "oak", "elm"])
    >>> fits.keys.tolist(), fits.coef[:, 0], fastreg.Status(fits.status[0]).name
    (['elm', 'oak'], array([nan, 2.5]), 'TOO_FEW_ROWS')
    """
    rows, is_vector, names = _read(X, y, sample_weight, fit_intercept)
    rules = _rules(rows, alpha, fit_intercept, missing)
    check_index(X, "groups", groups)
    items, keys = group(rows, read_labels("groups", groups, len(rows.x)), rules.drops_missing)
    return _fitted(items, rules, backend, threads, Metadata(is_vector, names), keys)


def fit_rolling(
    X: ArrayLike,
    y: ArrayLike,
    window: int | None,
    *,
    min_rows: int | None = None,
    alpha: ArrayLike = 0.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> ManyFits:
    """Do what `fit` does for the window that ends at each row, with standard errors.

    The cost does not grow with the window, and a row that has left it leaves no trace.

    Parameters
    ----------
    X, y, alpha, sample_weight, fit_intercept
        As in `fit`.
    window : int or None
        Fit i has this many rows, up to and including row i. With None it has all up to row i.
    min_rows : int, optional
        The fewest usable rows that give a fit. By default `window`, or without one the number of
        parameters. Lower it for windows with dropped rows or weights of 0 to have fits.
    missing, backend, threads
        As in `fit_batched`.

    Returns
    -------
    ManyFits
        With a fit for each row.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).coef[:, 0]
    array([nan,  1.,  3.,  5.])
    """
    rows, is_vector, names = _read(X, y, sample_weight, fit_intercept)
    rules, n = _rules(rows, alpha, fit_intercept, missing), rows.x.shape[1]
    length = None if window is None else read_size("window", window)
    least_rows = check_count("min_rows", min_rows)
    if length and least_rows and least_rows > length:
        raise ValueError(
            f"min_rows is {least_rows}, but a window has only {length} rows. Lower it."
        )
    rows.check_work_matrix(_KEPT_MOMENTS * rows.width, n + 2, "Use fewer columns", words=2)
    least_rows = least_rows or max(length or n + rules.options.fit_intercept, rules.least_rows)
    rules = rules._replace(least_rows=min(least_rows, len(rows.x) + 1))
    items = Windows(rows, min(length or len(rows.x), len(rows.x)))
    return _fitted(items, rules, backend, threads, Metadata(is_vector, names))
