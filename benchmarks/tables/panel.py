"""Time whole calls of fixed effects beside pyfixest, with whichever of its solvers is faster.

pyfixest runs lean, with no copy of the data, at its own tolerances.
"""

import os
import signal
import threading
import time
import warnings
from functools import partial

import numpy as np
from suite.problems import worker_panel
from timing import extra_megabytes, milliseconds, print_table, race, verdict

import fastreg

ROWS, CLUSTERED_TARGET = 1_000_000, 3
PANELS = [
    ("worker and year", None, 8),
    ("and random firms", "random", 3),
    ("and firms in a chain", "chain", 8),
    ("and firms with few movers", "few movers", 8),
]


def absorbed(X):
    return [name for name in X if not name.startswith("x")]


def by_fastreg(X, y, is_clustered):
    model = fastreg.fit_fixed_effects(X, y, absorbed(X))
    options = {"cov": "cluster", "clusters": "worker"} if is_clustered else {}
    summary = model.summary(X, y, **options)
    return summary.params, summary.stderr


def pyfixest_calls(X, y, is_clustered):
    """Return a call for each solver that converges."""
    import pyfixest

    data, effects = X.assign(y=y), sorted(absorbed(X))
    formula = f"y ~ {' + '.join(X.columns.drop(effects))} | {' + '.join(effects)}"
    options = {"lean": True, "copy_data": False, "store_data": False}
    options["vcov"] = {"CRV1": "worker"} if is_clustered else "iid"

    def call(demeaner):
        model = pyfixest.feols(formula, data, demeaner=demeaner, **options)
        return model.coef().to_numpy(), model.se().to_numpy()

    solvers = {"MAP": pyfixest.MapDemeaner(fixef_maxiter=300), "LSMR": pyfixest.LsmrDemeaner()}
    for name, solver in solvers.items():
        try:
            found = call(solver)
        except ValueError:
            continue
        np.testing.assert_allclose(found, by_fastreg(X, y, is_clustered), rtol=1e-3)
        yield name, partial(call, solver)


def beside_pyfixest():
    for name, firms, target in PANELS:
        X, y = worker_panel(ROWS, firms)
        for is_clustered, least in ((False, target), (True, CLUSTERED_TARGET)):
            peers, ours = (
                dict(pyfixest_calls(X, y, is_clustered)),
                partial(by_fastreg, X, y, is_clustered),
            )
            times = race({"ours": ours, **peers}, rounds=3)
            fastest = min(peers, key=times.get)
            ratio = times[fastest] / times["ours"]
            yield [
                name + ", clustered" * is_clustered,
                fastest,
                *map(milliseconds, (times[fastest], times["ours"])),
                f"{ratio:.1f}",
                f"{least}, {verdict(ratio >= least)}",
                f"{1e6 * extra_megabytes(ours) / ROWS:.0f}",
            ]


def seconds_to_stop(call, delay):
    """Return how long a call goes on after Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    timer, start = (
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)),
        time.perf_counter(),
    )
    timer.start()
    try:
        while True:
            call()
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay


def ten_times_the_rows():
    for name, firms, _ in PANELS:
        calls = {
            rows: partial(by_fastreg, *worker_panel(rows, firms), False)
            for rows in (ROWS, 10 * ROWS)
        }
        small, large = race(calls, rounds=3).values()
        delays = np.linspace(0.05, 0.95, 10) * large
        slowest = max(seconds_to_stop(calls[10 * ROWS], delay) for delay in delays)
        yield [
            name,
            *map(milliseconds, (small, large)),
            f"{large / small:.1f}",
            milliseconds(slowest),
        ]


def main():
    header = [
        "Effects",
        "Its solver",
        "pyfixest, ms",
        "fastreg, ms",
        "Ratio",
        "Target",
        "Bytes a row",
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyfixest")  # It counts its singletons.
        print_table(header, beside_pyfixest())
    print()
    header = [
        "Effects",
        "1,000,000 rows, ms",
        "10,000,000, ms",
        "Ratio",
        "Longest wait after Ctrl-C, ms",
    ]
    print_table(header, ten_times_the_rows())
