"""`fit_batched`, `fit_grouped` and `fit_rolling`."""

from typing import Any, Literal, get_args

from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName, is_pinned_to_host
from fastreg._backends.items import Batch, FitTable, Items, Rules
from fastreg._data.bad_cells import check_empty_columns, warn_of_rounded_columns
from fastreg._data.names import Names
from fastreg._data.options import (
    Missing,
    check_count,
    check_flag,
    is_dropping,
    options_for,
)
from fastreg._data.read.arrays import read_names, read_rows
from fastreg._data.read.batches import read_batch
from fastreg._data.read.groups import read_labels
from fastreg._data.read.indexes import check_index
from fastreg._data.read.times import read_keys
from fastreg._data.rows import Rows
from fastreg._models.common.metadata import Metadata
from fastreg._models.inference.options import check_kind, read_lags
from fastreg._models.many.grouping import group
from fastreg._models.many.inference import Inference
from fastreg._models.many.naming import Naming
from fastreg._models.many.result import ManyFields, ManyFits
from fastreg._models.many.run import fit_all
from fastreg._models.many.windows import plan_windows, read_length

ManyCovariance = Literal["classical", "HC0", "HC1", "HAC"]

# A task over windows keeps about this many sets of moments at once.
_KEPT_MOMENTS = 100


def _rules(rows: Rows, alpha: ArrayLike, fit_intercept: bool, missing: Missing) -> Rules:
    options, n = options_for(rows, alpha, fit_intercept), rows.x.shape[1]
    least_rows = 1 if options.alpha.all() else n + options.fit_intercept
    return Rules(options, is_dropping(missing), least_rows)


def _with_covariance(rules: Rules, cov: object, lags: object, rows: Rows) -> Rules:
    if not isinstance(cov, str) or cov not in get_args(ManyCovariance):
        raise ValueError(
            f"cov is {cov!r}. Pass 'classical', 'HC0', 'HC1' or 'HAC', or for other kinds call fit "
            "and its summary on each item."
        )
    check_kind(cov, lags, None, has_data=True)
    return rules._replace(cov=cov, lags=None if lags is None else read_lags(lags, len(rows.x)))


def _read(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, fit_intercept: bool
) -> tuple[Rows, bool, Names]:
    names = read_names(X, y, check_flag("fit_intercept", fit_intercept))
    rows, is_vector = read_rows(X, y, sample_weight, names)
    check_empty_columns(rows)
    warn_of_rounded_columns(rows, is_split=True)
    return rows, is_vector, names


def _result(
    table: FitTable,
    items: Items,
    rules: Rules,
    backend: BackendName,
    metadata: Metadata,
    **more: Any,
) -> ManyFits:
    metadata = metadata._replace(drops_missing=rules.drops_missing)
    inference = Inference(rules.options.fit_intercept, rules.cov, rules.lags)
    fields = ManyFields(table, isinstance(items, Batch), metadata, inference, {}, **more)
    return ManyFits._of(fields if is_pinned_to_host(backend) else fields.placed_like(items.rows))


def fit_batched(
    X: ArrayLike,
    y: ArrayLike,
    *,
    keys: Any = None,
    cov: ManyCovariance = "classical",
    lags: int | None = None,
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
    keys : array_like of shape (B,), optional
        A name for each item, for the result's `keys` and the index of its table.
    cov : {"classical", "HC0", "HC1", "HAC"}, default "classical"
        The kind of standard errors, as in `LinearFit.summary`. ``"HAC"`` is Newey and West's.
    lags : int, optional
        For ``"HAC"``. By default it follows from each item's number of usable rows.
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
    rules = _with_covariance(rules, cov, lags, batch.rows)
    naming = Naming(None if keys is None else read_keys("keys", keys, batch.size, "fit"))
    table = fit_all(batch, rules, backend, threads)
    return _result(table, batch, rules, backend, Metadata(is_vector, names), naming=naming)


def fit_grouped(
    X: ArrayLike,
    y: ArrayLike,
    groups: Any,
    *,
    cov: ManyCovariance = "classical",
    lags: int | None = None,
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
    cov, lags
        As in `fit_batched`. Lags count a group's own rows, in the order in which they are given.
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
    rules = _with_covariance(_rules(rows, alpha, fit_intercept, missing), cov, lags, rows)
    check_index(X, "groups", groups)
    items, keys, _ = group(rows, read_labels("groups", groups, len(rows.x)), rules.drops_missing)
    table = fit_all(items, rules, backend, threads)
    return _result(table, items, rules, backend, Metadata(is_vector, names), keys=keys)


def fit_rolling(
    X: ArrayLike,
    y: ArrayLike,
    window: Any,
    *,
    on: Any = None,
    groups: Any = None,
    halflife: Any = None,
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
    window : int, span or None
        Fit i has this many rows, up to and including row i. With None it has all up to row i. With
        `on` it has those up to row i that lie less than this span before it.
    on : array_like of shape (m,), optional
        The time or number of each row, ascending within each group. For times, a span is a
        timedelta of NumPy, pandas or `datetime`.
    groups : array_like of shape (m,), optional
        The key of each row. A window holds only rows of its own group, which may be interleaved.
    halflife : float or span, optional
        The age at which a row's weight has halved: in rows of its group, or with `on` as a span.
        Standard errors and p-values are then NaN.
    min_rows : int, optional
        The fewest usable rows that give a fit. By default `window` if that counts rows, and else
        the number of parameters. Lower it for windows with dropped rows or weights of 0 to have
        fits.
    missing, backend, threads
        As in `fit_batched`. With ``"drop"``, a row without a time or a key has no fit.

    Returns
    -------
    ManyFits
        With a fit for each row, in their order. Its `keys` are `on`, if that is given.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).coef[:, 0]
    array([nan,  1.,  3.,  5.])
    >>> fastreg.fit_rolling([0, 1, 2, 3], [0, 1, 4, 9], 7, on=[1, 2, 9, 10]).coef[:, 0]
    array([nan,  1., nan,  5.])
    """
    rows, is_vector, names = _read(X, y, sample_weight, fit_intercept)
    rules, n = _rules(rows, alpha, fit_intercept, missing), rows.x.shape[1]
    length = read_length(window) if on is None else None
    least_rows = check_count("min_rows", min_rows)
    if length and least_rows and least_rows > length:
        raise ValueError(
            f"min_rows is {least_rows}, but a window has only {length} rows. Lower it."
        )
    rows.check_work_matrix(_KEPT_MOMENTS * rows.width, n + 2, "Use fewer columns", words=2)
    least_rows = least_rows or max(length or n + rules.options.fit_intercept, rules.least_rows)
    rules = rules._replace(least_rows=min(least_rows, len(rows.x) + 1))
    rules = rules if halflife is None else rules._replace(cov=None)
    check_index(X, "on", on)
    check_index(X, "groups", groups)
    naming, grouped = Naming(None if on is None else read_keys("on", on, len(rows.x), "row")), None
    if groups is not None:
        labels = read_labels("groups", groups, len(rows.x))
        grouped, keys, places = group(rows, labels, rules.drops_missing)
        naming = naming._replace(groups=keys, codes=places[labels.codes])
    rolling = plan_windows(rows, window, naming.labels, grouped, halflife, rules.drops_missing)
    rolling.complete(table := fit_all(rolling.windows, rules, backend, threads))
    metadata = Metadata(is_vector, names)
    return _result(table, rolling.windows, rules, backend, metadata, naming=naming)
