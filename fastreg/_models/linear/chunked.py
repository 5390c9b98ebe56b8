"""Reading the rows of a fit again from Dask's chunks, for a robust covariance."""

from typing import Any

import numpy as np

from fastreg._backends.choice import BackendName
from fastreg._data.kinds.chunked import RowChunks
from fastreg._data.options import Missing, is_dropping
from fastreg._data.read.indexes import check_index
from fastreg._data.read.lazy import computed, is_dask_frame, refusal, without_rows
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._models.common.chunked import chunks_of, task_threads
from fastreg._models.common.missing_rows import refuse_no_rows
from fastreg._models.common.model import Model
from fastreg._models.inference.chunked import FittedChunks
from fastreg._models.inference.options import CovarianceOptions, check_kind, read_robust_options


def _named_columns(X: Any, clusters: Any) -> Any:
    """Return in memory those columns of X that `clusters` may name."""
    is_listed = isinstance(clusters, list | tuple) or getattr(clusters, "ndim", None) == 1
    names = [clusters] if isinstance(clusters, str) else clusters if is_listed else []
    if X.ndim == 2 and (is_dask_frame(X) or hasattr(X, "dims")):
        labels = X.columns if is_dask_frame(X) else X.get_index(X.dims[1])
        if 0 < len(names) <= len(labels) and all(
            isinstance(own, str) and own in labels for own in names
        ):
            wanted = list(dict.fromkeys(names))
            return (X[wanted] if is_dask_frame(X) else X.loc[:, wanted]).compute()
    return without_rows(X)


def read_fitted_chunks(
    model: Model,
    data: tuple[Any, Any, Any],
    covariance: tuple[str, Any, Any],
    missing: Missing | None,
    backend: BackendName,
    threads: int | None,
) -> tuple[FittedChunks | None, CovarianceOptions]:
    """Check the arguments of `summary`. The labels of clusters are brought into memory."""
    (X, y, weights), (cov, lags, clusters), metadata = data, covariance, model._metadata()
    check_kind(cov, lags, clusters, has_data=y is not None or metadata.formula is not None)
    if cov == "classical":
        return None, CovarianceOptions(cov)
    if cov == "HAC":
        raise refusal("X", "cov='HAC'", "Or pass cov='cluster', with a label for each period.")
    each = task_threads(backend, threads)

    def read(*chunk: Any) -> Rows:
        return model._read_chunk(missing, backend, each, *chunk, are_fitted=True)[0]

    def problem_of(rows: Rows) -> Problem:
        problem = Problem.of(rows, backend, each, metadata.features)
        model._fitted_predictor().check_targets(problem.rows)
        return problem

    fitted = FittedChunks(chunks := RowChunks(chunks_of(*data), read), problem_of)
    if cov != "cluster":
        return fitted, CovarianceOptions(cov)
    may_be_absent = is_dropping(model._missing(missing)) or metadata.formula or weights is not None
    chunks.find_presence(are_all_present=not may_be_absent)
    if not (is_present := chunks.mask()).any():
        refuse_no_rows(has_dropped=weights is None)
    check_index(X, "clusters", clusters := computed(clusters))
    rows = Rows.of(np.empty((len(is_present), 0)), None, is_present[:, None])
    return fitted, read_robust_options(cov, lags, clusters, rows, _named_columns(X, clusters))
