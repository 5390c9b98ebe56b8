"""`show_config`."""

import platform

from fastreg._backends.choice import MAX_BLAS_CELLS
from fastreg._limits import max_bytes
from fastreg._threads import default_threads


def show_config() -> None:
    """Print the versions, backends, thread count and limits in use, as for a bug report."""
    from importlib.metadata import version

    import scipy

    import fastreg
    from fastreg._backends.blas.binding import host
    from fastreg._backends.cpu.target import UNIT

    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    integer_bits = 8 * host().integer_bytes
    threads, source = default_threads()
    lines = {
        "fastreg": fastreg.__version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "packages": ", ".join(f"{n} {version(n)}" for n in ("numpy", "scipy", "numba", "cffi")),
        "blas": f"{blas['name']} {blas.get('version', '')}, {integer_bits}-bit integers",
        "cpu": f"{UNIT.name}, {UNIT.lanes} float64 lanes",
        "auto": f"blas up to {MAX_BLAS_CELLS:,} cells, cpu above",
        "threads": f"{threads}, from {source}",
        "max bytes": f"{max_bytes():,} per work matrix",
    }
    print("\n".join(f"{name:<10} {value}" for name, value in lines.items()))
