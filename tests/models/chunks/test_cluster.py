"""Calls on a local cluster of processes, where the client is small and workers may die."""

import os
import signal
import tracemalloc

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

import fastreg

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def results_of(X, y, clusters):
    selection = fastreg.fit_cv(X, y, alphas=[0, 1])
    model = selection.model
    return [
        fastreg.fit(X, y).coef,
        selection.fold_errors,
        model.score(X, y),
        model.predict(X),
        model.summary(X, y, cov="cluster", clusters=clusters).stderr,
    ]


def test_a_small_client_and_a_killed_worker_change_no_bit(tmp_path):
    """One test, since a cluster takes seconds to start."""
    armed, client_pid = tmp_path / "armed", os.getpid()

    def dying(block, block_id=None):
        """End the worker that is first to make a late chunk, while it holds results of others."""
        if block_id[0] == 7 and os.getpid() != client_pid and armed.exists():
            armed.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    X = da.random.default_rng(0).random((100_000, 200), "f4", chunks=(10_000, 200))
    X = X.map_blocks(dying, meta=np.empty((0, 0)))
    y, clusters = X[:, 0] + da.sin(9 * X[:, 1]), np.arange(len(X)) % 500
    with dask.config.set(scheduler="synchronous"):
        expected = results_of(X, y, clusters)

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster),
    ):
        armed.touch()
        tracemalloc.start()
        try:
            found = results_of(X, y, clusters)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert not armed.exists()
    assert peak < X.nbytes / 8
    np.testing.assert_equal(found, expected)
