"""Run the cases of the asv suite in this process, on whichever fastreg it imports.

As a script it serves `regressions.py`: it reads the name of a case per line, and answers in JSON.
Its arguments are public names that this fastreg may lack, and with any, a failing case is skipped.
"""

import importlib
import json
import pkgutil
import subprocess
import sys

import suite
from suite.base import Calls, Cases
from timing import extra_megabytes, median_seconds

import fastreg

_TIMED = "import time\n{1}\nstart = time.perf_counter()\n{0}\nprint(time.perf_counter() - start)"


def all_cases():
    """Return the class and the key of each case, by its full name."""
    for module in pkgutil.iter_modules(suite.__path__):
        importlib.import_module(f"suite.{module.name}")
    classes = (own for own in Cases.__subclasses__() + Calls.__subclasses__() if own is not Calls)
    return {f"{own.__name__}: {key}": (own, key) for own in classes for key in own.cases}


def seconds_in_new_process(code, set_up):
    printed = subprocess.check_output([sys.executable, "-c", _TIMED.format(code, set_up)])
    return float(printed)  # As in asv, a case that prints anything fails.


def prepare(kind, key, seconds=0.15):
    """Set a case up, and return a function that measures it by unit. That of a skip is empty."""
    benchmark = kind()
    if hasattr(kind, "timeraw_first_call"):
        return lambda: {"s": seconds_in_new_process(*benchmark.timeraw_first_call(key))}
    if hasattr(kind, "track_correct_digits"):
        return lambda: {"digits": benchmark.track_correct_digits(key)}
    if hasattr(kind, "track_count"):
        return dict  # `gpu_counts.py --against` compares those.
    try:
        benchmark.setup(key)
    except NotImplementedError:
        return dict
    call = benchmark.call
    return lambda: {"s": median_seconds(call, seconds), "MB": extra_megabytes(call)}


def serve(later_names):
    for name in later_names:  # The suite refers to them as it is imported.
        setattr(fastreg, name, getattr(fastreg, name, None))
    cases, prepared = all_cases(), {}
    for name in map(str.strip, sys.stdin):
        try:
            if name not in prepared:
                prepared.clear()
                prepared[name] = prepare(*cases[name])
            figures = prepared[name]()
        except Exception as error:
            if not later_names:
                raise
            print(f"{name} fails in the base: {error!r}", file=sys.stderr)
            figures = {}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1:])
