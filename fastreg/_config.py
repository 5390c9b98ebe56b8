"""`show_config` and `get_include`."""

import os
import platform

from fastreg._backends.cuda.runtime import presence
from fastreg._base.limits import max_bytes
from fastreg._base.threads import default_threads


def _describe_cuda() -> str:
    from importlib.metadata import version

    if obstacle := presence.obstacle():
        return f"not available. {obstacle}"
    from fastreg._backends.cuda.runtime.array_kernels import square
    from fastreg._backends.cuda.runtime.driver import current_device

    try:
        gpu = current_device()
        square.capacity(gpu)  # Packages that clash show only once a kernel is compiled and loaded.
    except Exception as error:  # NVVM's and Numba's errors have no narrower base.
        return f"not available. {error}"
    units = "FP64 tensor cores" if gpu.has_fp64_tensor_cores else "slow float64"
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba-cuda", "cuda-bindings"))
    return "{}, sm_{}{}, {}, {}".format(gpu, *gpu.capability, units, packages)


def show_config() -> None:
    """Print the versions, backends, thread count and limits in use, as for a bug report."""
    from importlib.metadata import version

    import scipy

    import fastreg
    from fastreg._backends.cpu.target import built_library, vector_unit
    from fastreg._native.binding import blas_host

    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    integer_bits = 8 * blas_host().integer_bytes
    threads, source = default_threads()
    library = built_library()
    kernels = f"built with the package ({library.build.name})" if library else "compiled by the JIT"
    lines = {
        "fastreg": fastreg.__version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "packages": ", ".join(f"{n} {version(n)}" for n in ("numpy", "scipy", "numba", "cffi")),
        "blas": f"{blas['name']} {blas.get('version', '')}, {integer_bits}-bit integers",
        "cpu": f"{vector_unit().name}, {vector_unit().lanes} float64 lanes, kernels {kernels}",
        "cuda": _describe_cuda(),
        "auto": "cuda for X on a GPU, else blas for small inputs and cpu for large ones",
        "threads": f"{threads}, from {source}",
        "max bytes": f"{max_bytes():,} per work matrix",
    }
    print("\n".join(f"{name:<10} {value}" for name, value in lines.items()))


def get_include() -> str:
    """Return the folder of ``fastreg.h`` and the C sources, for programs that fit without Python.

    Returns
    -------
    str
    """
    import _fastreg_c

    # setup.py writes it beside the extension. This file may be in a clone that hides the install.
    root = os.path.dirname(os.path.realpath(_fastreg_c.__file__))
    return os.path.join(root, "fastreg", "include")
