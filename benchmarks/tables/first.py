"""Time what a new process waits for, and calls so small that their overhead is all."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from suite.problems import gaussian
from suite.start_up import FIRST_ANSWERS, data
from timing import milliseconds, print_table, race, verdict

import fastreg

ROUNDS, MOST_OVER_NUMPY, MOST_OVER_PRODUCT = 7, 1.5, 4


def seconds_in_new_process(set_up, statement, **settings):
    """Time a statement with an empty cache of kernels, as on a new machine."""
    code = f"import time\n{set_up}\nstart = time.perf_counter()\n{statement}\n"
    command = [sys.executable, "-c", code + "print(time.perf_counter() - start)"]
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache, **settings}
        return float(subprocess.check_output(command, env=environment))


def first_answers(m):
    times = {name: [] for name in FIRST_ANSWERS}
    for _ in range(ROUNDS):
        for name, statement in FIRST_ANSWERS.items():
            times[name].append(seconds_in_new_process(data(m), statement))
    median = {name: statistics.median(own) for name, own in times.items()}
    ratio = median["fastreg"] / median["by hand"]
    target = f"{MOST_OVER_NUMPY}, {verdict(ratio <= MOST_OVER_NUMPY)}" if m >= 1_000_000 else ""
    return [f"{m:,} x 32", *map(milliseconds, median.values()), f"{ratio:.2f}", target]


def other_rows():
    imports = [seconds_in_new_process("import numpy", "import fastreg") for _ in range(ROUNDS)]
    yield "`import fastreg` after NumPy", f"{milliseconds(statistics.median(imports))} ms", "50 ms"

    compiling = seconds_in_new_process(
        data(200_000), FIRST_ANSWERS["fastreg"], FASTREG_KERNELS="jit"
    )
    yield "First fit of 200,000 x 32 with the JIT and no cache", f"{compiling:.1f} s", ""

    X, y = gaussian(1000, 10)
    model, row = fastreg.fit(X, y), X[:1]
    coef, intercept = model.coef, model.intercept
    times = race({"ours": lambda: model.predict(row), "plain": lambda: row @ coef + intercept})
    ratio = times["ours"] / times["plain"]
    yield (
        "`predict` of one row over `x @ coef + intercept`",
        f"{1e6 * times['ours']:.1f} µs, {ratio:.1f} times",
        f"{MOST_OVER_PRODUCT}, {verdict(ratio <= MOST_OVER_PRODUCT)}",
    )

    for m, n in [(10, 1), (100, 5)]:
        X, y = gaussian(m, n)
        with_ones = np.column_stack([X, np.ones(m)])
        times = race(
            {
                "ours": lambda X=X, y=y: fastreg.fit(X, y).coef,
                "lstsq": partial(np.linalg.lstsq, with_ones, y),
            }
        )
        ratio = times["ours"] / times["lstsq"]
        measured = f"{1e6 * times['ours']:.1f} µs, {ratio:.2f} times"
        yield f"`fit` of {m} x {n} over `lstsq`", measured, f"1, {verdict(ratio <= 1)}"


def main():
    header = ["Import and first fit", *FIRST_ANSWERS, "Over by hand", "Target"]
    print_table(header, map(first_answers, (1_000_000, 10_000)))
    print()
    print_table(["What", "Measured", "Target"], other_rows())
