"""From X's columns to the rows and factors of a panel."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.choice import BackendName, is_serial, name_for_host_work
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.limits import check_work_matrix
from fastreg._data.bad_cells import check_cells
from fastreg._data.options import Missing, check_count, is_dropping
from fastreg._data.read.arrays import read_features, read_names
from fastreg._data.read.indexes import check_index
from fastreg._data.read.lazy import refuse_dask
from fastreg._data.rounded_integers import warn_of_rounding
from fastreg._data.rows import Rows
from fastreg._linalg.absorb.factors import Factors
from fastreg._linalg.problem import Problem
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.missing_rows import leaving_out, refuse_all_missing
from fastreg._models.common.reading import read_complete
from fastreg._models.panel.columns import Columns, Roles


class Panel(NamedTuple):
    """The complete rows without singletons. `levels` has those of each absorbed column."""

    problem: Problem
    factors: Factors | None
    levels: list[Array]
    n_unlabelled: int


def check_alignment(X: Any, y: Any, sample_weight: Any) -> None:
    """Refuse arguments that are lazy, or whose rows are labelled otherwise than those of X."""
    for name, other in (("y", y), ("sample_weight", sample_weight)):
        refuse_dask(name, other)
        check_index(X, name, other)


def host_threads(backend: BackendName, threads: int | None) -> int | None:
    """Return the threads for the `cpu` backend, which alone demeans, when another may be named."""
    threads = check_count("threads", threads)
    return 1 if is_serial(name_for_host_work(backend)) else threads


def without_unlabelled(
    columns: Columns, at: int, has_none: Array, rows: Rows, missing: Missing
) -> tuple[Rows, int]:
    """Refuse or leave out the present rows that lack a label in a column, and count them."""
    if not has_none.any():
        return rows, 0
    rows, left_out = leaving_out(rows, has_none)
    if len(left_out) and not is_dropping(missing):
        raise ValueError(
            f"X has no label at row {left_out[0]}, column {columns.label(at)!r}. Drop that row, "
            "fill the label in, or pass missing='drop'."
        )
    return rows, len(left_out)


def _unit_weights(rows: Rows) -> Floats | None:
    """Return weights other than 0 and 1, scaled by a power of two to at most 1."""
    if rows.weights is None or rows.weights.dtype == bool:
        return None
    weights = rows.weight_vector()
    if not (weights.min() >= 0 and 0 < (peak := weights.max()) < np.inf):
        check_cells(rows)
    np.ldexp(weights, -np.frexp(peak)[1], out=weights)
    return weights


def _coded(
    columns: Columns, roles: Roles, rows: Rows, missing: Missing
) -> tuple[Rows, Array, list[Array], int]:
    """Return the labelled rows, their codes among all levels, the levels, and how many had none."""
    codes, levels, unlabelled = (
        np.empty((len(roles.absorbed), columns.count), np.int32),
        list[Array](),
        0,
    )
    for out, at in zip(codes, roles.absorbed, strict=True):
        keys, own, first = columns.levels(at)
        rows, count = without_unlabelled(columns, at, own < first, rows, missing)
        start, unlabelled = sum(map(len, levels)), unlabelled + count
        if start + len(keys) >= 2**31:
            raise ValueError("The absorbed columns have over 2**31 levels. Absorb fewer.")
        np.add(own, start - first, out=out, dtype=np.int64, casting="unsafe")
        levels.append(keys)
    if rows.weights is not None:
        codes[:, rows.weights.to_numpy()[:, 0] == 0] = -1
    return rows, codes, levels, unlabelled


def _panel_of(
    columns: Columns,
    roles: Roles,
    rows: Rows,
    drops_singletons: bool,
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> Panel:
    """Add the absorbed columns to the complete rows of the others."""
    if not roles.numeric:
        rows = rows.without_x()
    if not roles.absorbed:
        return Panel(Problem.of(rows, backend, threads), None, [], 0)
    threads = host_threads(backend, threads)
    rows, codes, levels, unlabelled = _coded(columns, roles, rows, missing)
    refuse_all_missing(rows, np.arange(min(unlabelled, 1)))
    factors = Factors(codes, list(map(len, levels)), _unit_weights(rows), drops_singletons)
    if factors.n_rows == 0:
        check_cells(rows)
        raise ValueError(
            "Every row is a singleton: it is alone in some level, or is once others are dropped. "
            "Absorb columns with fewer levels."
        )
    if factors.n_singletons:
        rows = leaving_out(rows, factors.codes[0] < 0)[0]
    remedy = "Absorb any category of many levels, use fewer columns or levels"
    check_work_matrix(max(factors.starts[-1], rows.width), rows.width, remedy)
    return Panel(Problem.of(rows, "cpu", threads), factors, levels, unlabelled)


def _check_singletons(rows: Rows, singletons: Integers) -> None:
    """Refuse bad cells in rows that no pass will see."""
    pieces = rows._replace(x=rows.x.compacted()).take_rows(singletons).pieces()
    if not all(np.isfinite(own.x).all() and np.isfinite(own.y).all() for _, own in pieces):
        check_cells(rows)


def _warn_of_large_integers(rows: Rows) -> None:
    """Demeaning reads them as float64."""
    for name, cells in (("X", rows.x), ("y", rows.y)):
        for at in range(cells.shape[1] * (cells.dtype.kind in "iu" and cells.dtype.itemsize == 8)):
            place = f"column {cells.legend.labels[at] if cells.legend else at} of {name}"
            warn_of_rounding(place, cells.slice_columns(slice(at, at + 1)).to_numpy()[:, 0])


def read_panel(
    data: tuple[Any, Any, Any],
    columns: Columns,
    roles: Roles,
    drops_singletons: bool,
    fit_intercept: bool,
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> tuple[Panel, Roles, Metadata]:
    """Read the X, y and weights of a fit, and learn their names."""
    check_alignment(*data)
    X, y, sample_weight = data
    x = columns.take(roles.numeric) if roles.absorbed else X
    skips_first = bool(roles.absorbed) or fit_intercept
    rows, metadata = read_complete(
        x,
        y,
        sample_weight=sample_weight,
        fit_intercept=skips_first,
        missing=missing,
        backend=name_for_host_work(backend) if roles.absorbed else backend,
        threads=threads,
    )
    panel = _panel_of(columns, roles, rows, drops_singletons, missing, backend, threads)
    kept, names = panel.problem.rows, metadata.names
    if panel.factors:
        _warn_of_large_integers(rows)
    if panel.factors and kept.weights is not rows.weights:
        singletons = np.flatnonzero((panel.factors.codes[0] < 0) & (rows.weight_vector() > 0))
        _check_singletons(rows, singletons)
        if names.categories:  # Some level may be in the rows that are now absent alone.
            names = read_names(x, y, skips_first, False, kept.present())
            kept = kept._replace(x=read_features(x, None, names).x)
            panel = panel._replace(problem=panel.problem.with_rows(kept))
    roles = roles._replace(names=names)
    dropped = metadata.n_dropped + panel.n_unlabelled
    metadata = metadata._replace(names=roles.names_of(roles.regressors), n_dropped=dropped)
    return panel, roles, metadata
