"""Count what the `cuda` backend costs, on a machine with no GPU. These are counts, and not speed.

Usage: python benchmarks/gpu_counts.py [--against FOLDER]

FOLDER holds another version of fastreg, as from ``pip install --no-deps --target FOLDER``.
A process can load only one driver, so each count is taken in a process of its own.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import timeit
from importlib.metadata import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np

ROWS, FEATURES, ROUNDS = 15_000_000, 32, 7
CAPABILITY = 9, 0


def load_idle_driver():
    with tempfile.TemporaryDirectory() as folder:
        path, source = Path(folder, "libcuda.so.1"), Path(__file__).with_name("idle_driver.c")
        options = "-O2", "-shared", "-fPIC", f"-Wl,-soname,{path.name}"
        subprocess.run(["cc", *options, source, "-o", path], check=True)
        return ctypes.CDLL(str(path))


def host_costs(driver):
    """Return the microseconds, downloads and launches of a warm fit and a warm loss."""
    import fastreg

    def as_if_on_gpu(*shape):
        interface = {"shape": shape, "typestr": "<f8", "data": (1 << 30, True), "version": 3}
        return SimpleNamespace(__cuda_array_interface__=interface)

    # The driver answers with the Gram matrix of an easy problem, so that the solve runs as usual.
    columns = np.random.default_rng(0).normal(size=(1000, FEATURES + 2))
    columns[:, FEATURES] = 1
    gram = (columns.T @ columns * (ROWS / 1000)).ravel()
    reply = np.ctypeslib.as_array((ctypes.c_double * (1 << 16)).in_dll(driver, "reply"))
    reply[-gram.size :] = gram

    X, y, coef = as_if_on_gpu(ROWS, FEATURES), as_if_on_gpu(ROWS), np.ones(FEATURES)
    assert fastreg.fit(X, y).solver == "cholesky"
    calls, costs = {"fit": lambda: fastreg.fit(X, y), "loss": lambda: fastreg.loss(X, y, coef)}, {}
    for name, call in calls.items():
        costs[f"{name}, host µs"] = 1e4 * min(timeit.repeat(call, number=100, repeat=30))
        for what in ("downloads", "launches"):
            count = ctypes.c_int64.in_dll(driver, what)
            count.value = 0
            call()
            costs[f"{name}, {what}"] = count.value
    return costs


def loops_of(program):
    """Return the opcodes and labels in each loop of a kernel's SASS. A branch names its target."""
    from fastreg._backends.cuda.runtime import compiling, driver

    cubin = driver.current_device().while_current(lambda: compiling.cubin_of(program, CAPABILITY))
    (tool,) = (path for path in files("nvidia-cuda-nvdisasm") if path.name == "nvdisasm")
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        sass = subprocess.check_output([tool.locate(), "-c", file.name], text=True)
    opcodes, loops = [], []
    for line in sass.splitlines():
        if label := re.fullmatch(r"(\.L_\w+):", line.strip()):
            opcodes.append(label[1])
        elif instruction := re.match(r"\s*/\*\w{4}\*/\s+(?:@\S+ )?(\w+)", line):
            target = re.search(r"BRA.*\((\.L_\w+)\)", line)
            opcodes.append(f"BRA {target[1]}" if target else instruction[1])
            if target and target[1] in opcodes:
                loops.append(opcodes[opcodes.index(target[1]) :])
    return [loop for loop in loops if "DMMA" in loop]


def _length(code):
    return sum(not opcode.startswith(".L_") for opcode in code)


def instruction_counts():
    """Return the warp instructions per 1,000 bytes of X in the direct Gram kernel's main loop."""
    from fastreg._backends.cuda import tuning
    from fastreg._backends.cuda.gram import direct

    counts = {}
    for n, size in [(32, 8), (64, 8), (32, 4), (64, 4)]:
        shape = tuning.DirectShape(tuning.TENSOR, size, side=4, groups=n // 32)
        loops = loops_of(direct.direct_kernel(shape).program)
        loops = [loop for loop in loops if loop.count("LDG") >= 5 * shape.depth]
        assert len(loops) == shape.groups
        rows, total = 4 * shape.depth, 0
        for loop in loops:
            # A branch skips the fold, except once in `PLAIN_CHAIN` rows.
            branch = next(opcode for opcode in loop if opcode.startswith("BRA "))
            fold = loop[loop.index(branch) + 1 : loop.index(branch.removeprefix("BRA "))]
            assert "STS" in fold
            assert not {"DMMA", "LDG"} & set(fold)
            batch = _length(loop) - _length(fold) * (1 - rows / tuning.PLAIN_CHAIN)
            total += batch * (shape.groups if "DFMA" in loop else 1)  # Each group meets y.
        counts[f"{n} x float{8 * size}, instructions"] = 1000 * total / (rows * n * size)
    return counts


def measure(part, folder=None):
    """Take one part of the counts in a new process."""
    environment = os.environ | ({"PYTHONPATH": str(folder)} if folder else {})
    return json.loads(subprocess.check_output([sys.executable, __file__, part], env=environment))


def main(against):
    from timing import print_table

    folders = [None, *([against] if against else [])]
    rounds = [[measure("host", folder) for folder in folders] for _ in range(ROUNDS)]
    rows = (
        [name, *(f"{min(own[name] for own in side):.0f}" for side in zip(*rounds, strict=True))]
        for name in rounds[0][0]
    )
    print_table(["Warm call", "This version", *map(str, folders[1:])], rows)
    print()
    rows = ([name, f"{count:.0f}"] for name, count in measure("sass").items())
    print_table(["Gram kernel", "Per 1,000 bytes"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["host", "sass"], help="print just this as JSON")
    parser.add_argument("--against", type=Path, help="the folder of another version")
    arguments = parser.parse_args()
    if arguments.part:
        idle = load_idle_driver()
        print(json.dumps(host_costs(idle) if arguments.part == "host" else instruction_counts()))
    else:
        main(arguments.against)
