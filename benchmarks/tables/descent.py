"""Time `fit_gd` beside `fit` and scikit-learn's SGDRegressor, and measure its memory when wide."""

import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import SGDRegressor
from suite.problems import gaussian
from timing import milliseconds, print_table, race

import fastreg

NEAR = 1.01
MAX_EPOCHS = 30


def full_batch_rows(X, y):
    rates = {"auto": "auto", "0.1": 0.1}
    calls = {
        name: partial(fastreg.fit_gd, X, y, learning_rate=rate, max_iter=1000, tol=0)
        for name, rate in rates.items()
    }
    assert all(call().converged for call in calls.values())
    times = race({**calls, "fit": partial(fastreg.fit, X, y)})
    for name in rates:
        measured = (
            f"{milliseconds(times[name])} ms, {times[name] / times['fit']:.1f} calls of `fit`"
        )
        yield f"1,000 full-batch steps, rate {name}", measured, "under 3"


def minibatch_rows(X, y, order):
    least = fastreg.fit(X, y).loss(X, y)

    def ours(epochs):
        model = fastreg.fit_gd(X, y, batch_size=64, max_iter=epochs, tol=0)
        return model.coef, model.intercept

    def theirs(epochs):
        model = SGDRegressor(penalty=None, max_iter=epochs, tol=None, random_state=0).fit(X, y)
        return model.coef_, model.intercept_

    def excess(run, epochs):
        return fastreg.loss(X, y, *run(epochs)) / least

    times = race({run: partial(run, 5) for run in (ours, theirs)}, rounds=3)
    both = f"{milliseconds(times[ours])} ms against {milliseconds(times[theirs])} ms"
    yield f"5 epochs, {order}", f"{both}: {times[theirs] / times[ours]:.1f} times as fast", "4"
    for name, run in (("fastreg", ours), ("SGDRegressor", theirs)):
        yield f"Excess loss after them, {name}", f"{excess(run, 5) - 1:.1e}", "0.01" * (run is ours)
        epochs = next(count for count in range(1, MAX_EPOCHS) if excess(run, count) <= NEAR)
        seconds = race({run: partial(run, epochs)}, rounds=3)[run]
        yield f"Time to within 1%, {name}", f"{milliseconds(seconds)} ms, {epochs} epoch(s)", ""


def wide_rows():
    X, y = gaussian(20_000, 50_000, dtype=np.float32)
    for name, batch_size in (("full batch", None), ("batches of 64", 64)):
        fastreg.fit_gd(X[:99], y[:99], batch_size=batch_size, max_iter=1, tol=0)  # Loads kernels.
        tracemalloc.start()
        start = time.perf_counter()
        model = fastreg.fit_gd(X, y, batch_size=batch_size)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        measured = f"{peak / 1e6:.0f} MB extra; converged at {model.n_iter} in {seconds:.0f} s"
        yield f"20,000 x 50,000 float32, {name}", measured, "64 MB"


def rows():
    X, y = gaussian(1_000_000, 32)
    yield from full_batch_rows(X, y)
    yield from minibatch_rows(X, y, "C order")
    yield next(minibatch_rows(np.asfortranarray(X), y, "Fortran order"))
    yield from wide_rows()


def main():
    warnings.simplefilter("error", fastreg.ConvergenceWarning)
    print_table(["Work", "Measured", "Target"], rows())
