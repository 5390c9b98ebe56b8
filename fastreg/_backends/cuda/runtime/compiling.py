"""From a Python function to machine code for a GPU, kept on disk between processes."""

import functools
import hashlib
import inspect
import re
import typing
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

from cuda.bindings import nvjitlink, nvrtc, nvvm

from fastreg._backends.disk_cache import cached_code
from fastreg._backends.fingerprint import source_digest
from fastreg._base import tolerances

from .language import cuda

Capability = tuple[int, int]

_VERSION = re.compile(r"^\.version [\d.]+", re.MULTILINE)

# The settings of Numba, from ``NUMBA_OPT`` and the like, that change the code of a kernel.
_SETTINGS = "OPT", "BOUNDSCHECK", "CUDA_DEBUGINFO_DEFAULT", "DEBUGINFO_DEFAULT"


class Program(NamedTuple):
    """A function, how it is launched, and a name for the constants that it closes over.

    The compiler keeps to so few registers that a processor can run `blocks` blocks at once.
    """

    function: Callable[..., None]
    threads: int
    blocks: int
    variant: object

    @property
    def name(self) -> str:
        """What a profiler shows."""
        return f"fastreg_{self.function.__name__}"


def check_compiler() -> None:
    """Load the three libraries that compilation needs, or raise their error."""
    if cuda.config.ENABLE_CUDASIM or cuda.config.DISABLE_CUDA:
        raise RuntimeError("NUMBA_ENABLE_CUDASIM or NUMBA_DISABLE_CUDA is set")
    nvvm.version()
    nvrtc.nvrtcVersion()
    nvjitlink.version()


def _type_of(annotation: Any) -> Any:
    if annotation in (int, float):
        return cuda.types.int64 if annotation is int else cuda.types.float64
    if typing.get_origin(annotation) is typing.Annotated:
        return cuda.types.CPointer(getattr(cuda.types, annotation.__metadata__[0]))
    fields = [_type_of(field) for field in annotation.__annotations__.values()]
    return cuda.types.BaseTuple.from_types(fields, annotation)


def signature_of(program: Program) -> tuple[Any, ...]:
    """Return the types of the arguments: numbers, pointers, and named tuples of those."""
    parameters = inspect.signature(program.function).parameters.values()
    return tuple(_type_of(parameter.annotation) for parameter in parameters)


def ptx_of(program: Program, capability: Capability) -> str:
    """Compile to PTX."""
    bounds = program.threads, program.blocks
    signature = signature_of(program)
    ptx: str = cuda.compile_ptx(program.function, signature, cc=capability, launch_bounds=bounds)[0]
    (mangled_name,) = re.findall(r"\.entry (\w+)", ptx)
    return ptx.replace(mangled_name, program.name)


def _log(linker: int, kind: str) -> str:
    text = bytearray(getattr(nvjitlink, f"get_{kind}_log_size")(linker))
    getattr(nvjitlink, f"get_{kind}_log")(linker, text)
    return text.decode(errors="replace").rstrip("\0")


def _link(ptx: str, capability: Capability) -> tuple[bytes, str]:
    options = ["-arch=sm_{}{}".format(*capability), "-Xptxas=-v"]
    try:
        linker = nvjitlink.create(len(options), options)
    except nvjitlink.nvJitLinkError as error:
        major, minor = nvjitlink.version()
        package = "nvidia-nvjitlink-cu12" if major == 12 else "nvidia-nvjitlink"
        raise RuntimeError(
            f"nvJitLink of CUDA {major}.{minor} refuses {options[0]} ({error}). If the GPU is "
            f"newer than that, run: pip install --upgrade {package}"
        ) from error
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "fastreg")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        return bytes(cubin), _log(linker, "info")
    except nvjitlink.nvJitLinkError as error:
        raise RuntimeError(_log(linker, "error")) from error
    finally:
        nvjitlink.destroy(linker)


def _remedy() -> str:
    major, minor = nvjitlink.version()
    compiler = "nvidia-cuda-nvcc-cu12" if major == 12 else "nvidia-nvvm"
    return (
        f"nvJitLink is from CUDA {major}.{minor}, as PyTorch may have pinned it, and NVVM must be "
        f"no newer. Run: pip install '{compiler}=={major}.{minor}.*'"
    )


def assemble(ptx: str, capability: Capability) -> tuple[bytes, str]:
    """Return machine code and ptxas' report. A driver would refuse PTX newer than itself."""
    try:
        return _link(ptx, capability)
    except RuntimeError as error:
        # NVVM labels all PTX with its own version. ptxas refuses any instruction that it lacks.
        known = re.search(r"Unsupported \.version .*current version is '([\d.]+)'", str(error))
        if not known:
            raise RuntimeError(f"A kernel did not assemble: {error}") from error
    try:
        return _link(_VERSION.sub(f".version {known[1]}", ptx), capability)
    except RuntimeError as error:
        raise RuntimeError(f"A kernel did not assemble: {error} {_remedy()}") from error


@functools.cache
def _fingerprint() -> bytes:
    """Digest what all kernels depend on: the source, tolerances, tools and their settings."""
    versions = version("numba"), version("numba-cuda"), nvvm.ir_version(), nvrtc.nvrtcVersion()[1:]
    constants = {name: value for name, value in vars(tolerances).items() if name.isupper()}
    settings = [getattr(cuda.config, name, None) for name in _SETTINGS]
    return repr((versions, nvjitlink.version(), constants, settings)).encode() + source_digest(
        "cuda"
    )


def cache_key(program: Program) -> str:
    """Return a file name that changes with the program's code."""
    digest = hashlib.sha256(_fingerprint() + repr(program[1:]).encode())
    return f"{program.name}-{digest.hexdigest()[:20]}"


def cubin_of(program: Program, capability: Capability) -> bytes:
    """Return machine code, from the cache if it is there."""
    name = "{}.sm_{}{}.cubin".format(cache_key(program), *capability)
    return cached_code(
        cuda.config.CACHE_DIR, name, lambda: assemble(ptx_of(program, capability), capability)[0]
    )
