"""Compare two commits on the asv suite, and fail if the second is worse.

Usage: python benchmarks/regressions.py BASE [NEW] [--only TEXT ...]

`asv continuous` interleaves whole runs of the suite, minutes apart. Here both commits stay loaded,
and take turns at each case.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measuring import all_cases
from timing import PAUSE_SECONDS

import fastreg

HERE = Path(__file__).resolve().parent
MOST_RATIO = 1.5

# A case goes on until it is clearly no worse, or has had the most rounds.
LEAST_ROUNDS, MOST_ROUNDS = 2, 15

# What must not grow, for each unit. Less than a megabyte is no matter.
COSTS = {"s": float, "MB": lambda size: max(size, 1.0), "digits": lambda digits: 10**-digits}

# The last digit is rounding luck, which any new order of summing changes.
MOST_RATIOS = {"s": MOST_RATIO, "MB": MOST_RATIO, "digits": 10}


def install(commit, folder):
    revision = subprocess.check_output(["git", "rev-parse", commit], cwd=HERE, text=True).strip()
    url = f"git+{HERE.parent.as_uri()}@{revision}"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, url]
    subprocess.run(pip, check=True)


def start_worker(folder, later_names):
    return subprocess.Popen(
        [sys.executable, HERE / "measuring.py", *later_names],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": folder},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(worker, name):
    time.sleep(PAUSE_SECONDS / 2)
    print(name, file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        sys.exit(f"{name} raised the error above.")
    return json.loads(answer)


def growth(unit, figures):
    before, after = map(COSTS[unit], figures)
    return after / before


def compare(measure_base, measure_new):
    """Return the figures of the median round by unit, and the units in which the second is worse.

    Each side's best would not do: on a shared machine, one lucky round may never come again.
    """
    rounds = []
    for done in range(1, MOST_ROUNDS + 1):
        order = (-1) ** done
        base, new = [measure() for measure in (measure_base, measure_new)[::order]][::order]
        rounds.append({unit: (base[unit], new[unit]) for unit in base})
        median = {
            unit: sorted((own[unit] for own in rounds), key=partial(growth, unit))[done // 2]
            for unit in base
        }
        is_clear = all(growth(unit, median[unit]) < MOST_RATIOS[unit] ** 0.5 for unit in median)
        if not median or (done >= LEAST_ROUNDS and is_clear):
            break
    return median, [unit for unit in median if growth(unit, median[unit]) >= MOST_RATIOS[unit]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("base")
    parser.add_argument("new", nargs="?", default="HEAD")
    parser.add_argument("--only", nargs="+", default=[""], help="text in the names of cases")
    arguments = parser.parse_args()
    names = [name for name in all_cases() if any(text in name for text in arguments.only)]
    if not names:
        parser.error(f"No case has such a name. There are: {', '.join(all_cases())}.")
    failures = []
    with ExitStack() as stack:
        workers = []
        for commit, later_names in ((arguments.base, fastreg.__all__), (arguments.new, [])):
            install(commit, folder := stack.enter_context(tempfile.TemporaryDirectory()))
            workers.append(stack.enter_context(start_worker(folder, later_names)))
        for name in names:
            median, worse = compare(*(partial(ask, worker, name) for worker in workers))
            shown = ", ".join(f"{a:.3g} -> {b:.3g} {unit}" for unit, (a, b) in median.items())
            print(f"{'WORSE' if worse else '':6}{name:50}{shown or 'skipped'}", flush=True)
            failures += [name] * bool(worse)
    if failures:
        sys.exit(f"{arguments.new} is worse than {arguments.base} in: {'; '.join(failures)}")
    print("Nothing is worse.")


if __name__ == "__main__":
    main()
