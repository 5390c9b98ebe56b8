"""Shapes on both sides of every block size and crossover, as the source has them today."""

import ast
import contextlib
import importlib.util
import pkgutil
import re
from pathlib import Path
from typing import NamedTuple

import pytest

import fastreg
from tests.processes import ROOT

_TUNING_TABLES = "fastreg._backends.cpu.tuning", "fastreg._backends.cuda.tuning"

# Outside those tables, a size is a constant with one of these words in its name.
_SIZE = re.compile("ROWS|COLUMNS|ORDER|WIDTH|FEATURES|TARGETS|MOMENTS|CELLS|PRODUCTS|WORK|BYTES")

# No case reaches larger sizes than these. Larger budgets are crossed by capping them.
MOST_TARGETS, MOST_COLUMNS, MOST_ROWS, MOST_CELLS = 64, 1300, 1 << 13, 1 << 20


def _host_modules():
    """Yield all but the kernels for a GPU, and whatever else needs a package that is absent."""
    has_cuda = importlib.util.find_spec("numba_cuda")
    for module in pkgutil.walk_packages(fastreg.__path__, "fastreg."):
        if module.name == "fastreg._data.kinds.device" and not has_cuda:
            continue
        if module.name in _TUNING_TABLES or ".cuda." not in module.name:
            yield importlib.import_module(module.name)


def _integers_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, tuple | list):
        return [number for part in value for number in _integers_in(part)]
    return [value] if type(value) is int else []


def _constants():
    """Yield the module, the name and the value of each."""
    for module in _host_modules():
        for name, value in vars(module).items():
            if name.isupper() and (module.__name__ in _TUNING_TABLES or _SIZE.search(name)):
                yield module, name, value


def thresholds():
    """Return every whole number of the tuning tables, and the sizes of other Python and C files."""
    found = {number for _, _, value in _constants() for number in _integers_in(value)}
    for name in _TUNING_TABLES:  # The steps of their functions.
        tree = ast.parse(Path(importlib.import_module(name).__file__).read_bytes())
        nodes = (n for own in tree.body if isinstance(own, ast.FunctionDef) for n in ast.walk(own))
        found.update(_integers_in([node.value for node in nodes if isinstance(node, ast.Constant)]))
    for path in (ROOT / "csrc").rglob("*.[ch]"):
        if path.parent.name == "tests":
            continue
        for name, number, bits in re.findall(
            r"([A-Z_]+) =? ?(\d+)(?: << (\d+))?", path.read_text()
        ):
            if path.name == "tuning.h" or _SIZE.search(name):
                found.add(int(number) << int(bits or 0))
    return sorted(number for number in found if number > 1)


@contextlib.contextmanager
def budgets_of(most):
    """Cap the budgets of rows, cells and the like, so that small data takes several blocks."""
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in _BUDGETS if most else ():
            patch.setattr(module, name, min(value, most))
        yield


# Kernels freeze the public names of the tuning tables, and the limits on memory refuse work.
_BUDGETS = [
    (module, name, value)
    for module, name, value in _constants()
    if type(value) is int and value > MOST_ROWS
    if name in ("STREAMED_BYTES", "PICKED_BYTES") or (name[0] == "_" and "BYTES" not in name)
]


class Size(NamedTuple):
    """A case whose `measure` is `value`."""

    measure: str
    value: int

    def shape(self, rng):
        """Return the rows, the features and the targets, with a choice of what is left open."""
        p = self.value if self.measure == "targets" else int(rng.choice([1, 1, 2, 3, 5]))
        n = int(rng.integers(1, 30))
        if self.measure in ("features", "design", "width"):
            p = min(p, max(1, self.value - 2)) if self.measure == "width" else p
            n = max(1, self.value - {"features": 0, "design": 1, "width": 1 + p}[self.measure])
        is_wide = n > 24 and rng.random() < (0.25 if n < 700 else 0.6)
        spare = min(n, 100) + rng.integers(24, 200)
        m = rng.integers(8, min(n // 2, 60)) if is_wide else n + spare
        if self.measure == "rows":
            m, n = self.value, n if rng.random() < 0.8 or self.value > 300 else 2 * self.value + n
        elif self.measure == "rows over features":
            m, n = n + 15 + self.value, n + 15
        elif self.measure == "cells":
            n = int(rng.choice([2, 7, 15, 31, 63]))
            m = self.value // (n + rng.choice([0, 1, p, 1 + p])) + rng.integers(2)
        return int(m), n, p


def all_sizes():
    """Return a round of sizes. Those that are quick to run come up several times."""
    sizes = [Size("rows over features", more) for more in (-1, 0, 1, 2)]
    for threshold in thresholds():
        around = threshold - 1, threshold, threshold + 1
        if threshold <= MOST_TARGETS:
            sizes += [Size("targets", value) for value in around]
        if threshold <= MOST_COLUMNS:
            sizes += [Size("features", value) for value in around]
            sizes += [Size(measure, v) for measure in ("design", "width") for v in around[1:]]
        if threshold <= MOST_ROWS:
            sizes += [Size("rows", value) for value in around]
        if MOST_COLUMNS < threshold <= MOST_CELLS:
            sizes += [Size("cells", threshold), Size("cells", threshold + 64)]
    most = {"rows": 2100, "cells": 1 << 16}
    return [
        size
        for size in sorted(set(sizes))
        for _ in range(3 if size.value <= most.get(size.measure, 100) else 1)
    ]
