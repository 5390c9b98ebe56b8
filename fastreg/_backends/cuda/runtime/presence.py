"""Whether a GPU can be used, and whether an array lies on one. This module imports no CUDA."""

import functools
import importlib
from typing import Any

# Device memory and managed memory, in DLPack's numbering.
_DLPACK_GPU_TYPES = (2, 13)

_INSTALL = (
    "In fastreg's folder, run: pip install '.[cu13]', or '.[cu12]' if nvidia-smi shows CUDA 12."
)


def _import_remedy(error: Exception) -> str:
    from importlib.metadata import version

    if "cuda-bindings" not in str(error):
        return _INSTALL
    return (
        f"cuda-core {version('cuda-core')} clashes with cuda-bindings {version('cuda-bindings')}, "
        "which PyTorch may have pinned. Run: pip install 'cuda-core<1.3'"
    )


def is_on_gpu(values: Any) -> bool:
    """Return whether an array of any library lies in the memory of a CUDA device."""
    if isinstance(values, type):
        return False
    if hasattr(values, "__dlpack_device__"):
        try:
            return values.__dlpack_device__()[0] in _DLPACK_GPU_TYPES
        except (BufferError, RuntimeError, TypeError, ValueError):
            return False  # It has no one device, as a sharded JAX array has not.
    return hasattr(values, "__cuda_array_interface__")


@functools.cache
def exchange() -> Any:
    """Import the module that views arrays, which an import statement would look up at each call."""
    return importlib.import_module("fastreg._backends.cuda.runtime.exchange")


@functools.cache
def obstacle() -> str | None:
    """Return why no GPU can be used, with the remedy, or None if one can."""
    try:
        # Numba has a `cuda` package of its own, which this one replaces.
        importlib.import_module("numba_cuda")
        driver = importlib.import_module("fastreg._backends.cuda.runtime.driver")
    except ImportError as error:
        return f"NVIDIA's Python packages are missing ({error}). {_INSTALL}"
    if reason := driver.obstacle():
        return str(reason)
    try:
        importlib.import_module("fastreg._backends.cuda.runtime.compiling").check_compiler()
    except (ImportError, OSError, RuntimeError) as error:
        return f"The CUDA compiler is missing or unusable ({error}). {_import_remedy(error)}"
    return None
