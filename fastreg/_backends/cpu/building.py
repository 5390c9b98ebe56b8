"""Building the kernels into libraries. setup.py runs this as ``python -m ... folder host|all``."""

import multiprocessing
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .signatures import ENTRY_POINTS
from .target import X86_BUILDS, Build, compile_for, runnable_builds

_MOST_WORKERS = 4  # Each takes about 300 MB.


def _object_code(name: str) -> bytes:
    from .kernels.machine_code import object_code

    return object_code(name, for_library=True)


def build_library(build: Build, folder: Path) -> None:
    """Compile all entry points, and link them."""
    # Numba compiles for one CPU per process.
    workers, context = min(os.cpu_count() or 1, _MOST_WORKERS), multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(workers, context, compile_for, (build,)) as pool,
        tempfile.TemporaryDirectory() as scratch,
    ):
        objects = [Path(scratch, f"{name}.o") for name in ENTRY_POINTS]
        for path, code in zip(objects, pool.map(_object_code, ENTRY_POINTS), strict=True):
            path.write_bytes(code)
        compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
        # A reference to Numba's or Python's runtime has to fail here, and not in a user's call.
        strict = ["-Wl,-z,defs"] if sys.platform == "linux" else []
        command = [*compiler, "-shared", *strict, *map(str, objects), "-lm", "-o"]
        subprocess.run([*command, folder / build.file_name], check=True)


def builds_for(choice: str) -> list[Build]:
    """Return the best build for this machine, or all for its architecture."""
    runnable = runnable_builds()
    if choice == "all" and sysconfig.get_platform().endswith("x86_64"):
        return X86_BUILDS
    return runnable[:1]


if __name__ == "__main__":
    for chosen in builds_for(sys.argv[2]):
        build_library(chosen, Path(sys.argv[1]))
