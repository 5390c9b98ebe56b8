"""Many small fits in C. Each call releases the GIL, so `cpu` runs the same code on its pool."""

import itertools
from typing import Any

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._backends.items import FitTable, Groups, Items, Rules, Windows
from fastreg._base.arrays import Array, Integers
from fastreg._base.pool import run_in_order
from fastreg._native.binding import check, doubles, rows_struct

# A task takes about this many products, or a millisecond or two.
_PRODUCTS_PER_TASK = 1 << 22

# A task over windows first sums the rows of one. It takes so many windows that this costs little,
# unless that leaves too few tasks for the threads.
_ROWS_PER_WINDOW_IN_TASK, _LEAST_TASKS = 2, 8

_COVARIANCES = {"HC0": lib.FASTREG_HC0, "HC1": lib.FASTREG_HC1, "HAC": lib.FASTREG_HC0}

# An item with more products or columns than this is quicker by itself, on all threads.
_MOST_PRODUCTS, _MOST_COLUMNS = 1 << 25, 128


def _integers(array: Integers | None) -> Any:
    return ffi.NULL if array is None else ffi.from_buffer("int64_t[]", array)


def _tasks(items: Items, longest: int, products_per_row: int, solve_rows: int) -> list[int]:
    """Return where tasks start and end. A solve costs about as much as `solve_rows` rows."""
    rows = max(1, _PRODUCTS_PER_TASK // products_per_row)
    if isinstance(items, Groups):
        ends = np.cumsum(items.stops - items.starts + solve_rows)
        cuts = np.searchsorted(ends, np.arange(rows, ends[-1], rows)) + 1
        return [0, *np.unique([*cuts, items.size]).tolist()]
    if isinstance(items, Windows):
        step = min(longest // _ROWS_PER_WINDOW_IN_TASK, items.size // _LEAST_TASKS)
        step = max(step, rows // solve_rows)
    else:
        step = rows // (items.x.shape[1] + solve_rows)
    return [*range(0, items.size, max(step, 1)), items.size]


def _placement(items: Items) -> dict[str, Any]:
    if isinstance(items, Windows):
        return {
            "window": int((np.arange(items.size) - items.starts).max()) + 1,
            "starts": _integers(items.starts),
            "order": _integers(items.order),
            "clock": ffi.NULL if items.clock is None else doubles(items.clock),
        }
    if isinstance(items, Groups):
        return {name: _integers(getattr(items, name)) for name in ("starts", "stops", "order")}
    steps = (0 if array is None else array.strides[0] for array in items)
    return dict(zip(("x_step", "y_step", "weights_step"), steps, strict=True))


def fit_items(items: Items, rules: Rules, threads: int) -> FitTable:
    """Fit items of native dtypes on the host, and leave hard or large ones pending."""
    rows = items.rows
    n, options = rows.x.shape[1], rules.options
    table, products = FitTable.empty(items.size, n, rows.y.shape[1]), (n + 2) * rows.width
    pointers = {
        **{name: doubles(getattr(table, name)) for name in FitTable._fields[:4]},
        "counts": _integers(table.counts),
        "is_untestable": ffi.from_buffer("bool[]", table.untestable),
        **_placement(items),
    }
    alpha, described = doubles(options.alpha), rows_struct(rows.to_numpy())
    settings = alpha, len(options.alpha) > 1, options.fit_intercept, False, options.rank_tolerance
    job = ffi.new("fastreg_many *", pointers)
    job.rows, job.options, job.count = described[0], settings, items.size
    job.interrupted = lib.fastreg_check_signals
    job.drops_missing, job.least_rows = rules.drops_missing, rules.least_rows
    job.covariance = _COVARIANCES.get(rules.cov or "", lib.FASTREG_CLASSICAL)
    job.lags = 0 if rules.cov != "HAC" else -1 if rules.lags is None else rules.lags
    products += (n + 2) * rows.y.shape[1] * (n + max(job.lags, 0)) * rules.is_robust
    job.most_rows = _MOST_PRODUCTS // products if n <= _MOST_COLUMNS else 0
    tasks = list(itertools.pairwise(_tasks(items, job.window, products, n + 8)))

    # The default argument keeps the memory alive for a helper that outlasts a Ctrl-C.
    def run(index: int, _: object = (items, table, pointers, alpha)) -> int:
        return int(lib.fastreg_fit_many(job, *tasks[index]))

    try:
        run_in_order(run, check, len(tasks), threads, len(tasks))
    finally:
        job.is_over = True
    return table


def limit_windows(starts: Integers, times: Array, span: float) -> None:
    """Move each start past the int64 or float64 times that lie a span or more before its place."""
    if times.dtype.kind == "f":
        lib.fastreg_limit_to_span(doubles(times), len(times), span, _integers(starts))
    elif span < 2**64:
        lib.fastreg_limit_to_ticks(_integers(times), len(times), span, _integers(starts))


def list_rows(codes: Integers, starts: Integers) -> Integers:
    """Return the rows of each code in their order, from its place in `starts` on."""
    order = np.empty_like(codes)
    lib.fastreg_list_rows(_integers(codes), len(codes), _integers(starts.copy()), _integers(order))
    return order
