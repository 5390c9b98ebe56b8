"""Which kernels run on this CPU: a build that came with the package, or those of the JIT."""

import ctypes
import functools
import os
import platform
from typing import NamedTuple

from _fastreg_c import __file__ as _extension_path
from _fastreg_c import lib

from fastreg._backends.fingerprint import source_digest

LINE_BYTES = 64

_LANES_AND_REGISTERS = {
    "AVX-512": (8, 32),
    "AVX2": (4, 16),
    "AVX": (4, 16),
    "NEON": (2, 32),
    "generic": (2, 16),
}


class VectorUnit(NamedTuple):
    """An instruction set, its float64 lanes per register, and its count of registers."""

    name: str
    lanes: int
    registers: int
    is_amd: bool


class Build(NamedTuple):
    """Kernels for one vector unit and maker, and LLVM's names for the instructions they may use."""

    unit_name: str
    is_amd: bool
    cpu: str
    features: str

    @property
    def name(self) -> str:
        """What ``FASTREG_KERNELS`` calls it."""
        return self.unit_name.lower().replace("-", "") + "-amd" * self.is_amd

    @property
    def unit(self) -> VectorUnit:
        """The vector unit to tune for."""
        return VectorUnit(self.unit_name, *_LANES_AND_REGISTERS[self.unit_name], self.is_amd)

    @property
    def file_name(self) -> str:
        """The name of its library. That of edited kernels is another, so none is found."""
        return f"{self.name}-{source_digest('cpu').hex()[:16]}.so"


# These belong to the x86-64 levels, but csrc/base/processor.c does not check for them.
_UNCHECKED = "-cx16,-lzcnt,-movbe,-sahf,-xsave"

X86_BUILDS = [
    Build(name, is_amd, cpu, features)
    for name, cpu, features in [
        ("AVX-512", "x86-64-v4", _UNCHECKED),
        ("AVX2", "x86-64-v3", f"{_UNCHECKED},-f16c"),
    ]
    for is_amd in (False, True)
]


def runnable_builds() -> list[Build]:
    """Return the builds whose instructions this CPU has, best first."""
    if platform.machine() in ("aarch64", "arm64"):
        return [Build("NEON", False, "generic", "+neon")]
    has = {"AVX-512": lib.fastreg_has_avx512(), "AVX2": lib.fastreg_has_avx2()}
    runnable = [build for build in X86_BUILDS if has[build.unit_name]]
    return sorted(runnable, key=lambda own: (-own.unit.lanes, own.is_amd != lib.fastreg_is_amd()))


class Library(NamedTuple):
    """A build that is loaded."""

    build: Build
    code: ctypes.CDLL


def library_folder() -> str:
    """Return where setup.py puts the builds. This file may be in a clone that hides the install."""
    return os.path.join(os.path.dirname(os.path.realpath(_extension_path)), "fastreg", "lib")


@functools.cache
def built_library() -> Library | None:
    """Load the best build of the kernels that this CPU can run, if the package has one."""
    builds = runnable_builds()
    if (wanted := os.environ.get("FASTREG_KERNELS", "").strip().lower()) == "jit":
        return None
    paths = {build: os.path.join(library_folder(), build.file_name) for build in builds}
    present = [build for build in builds if os.path.exists(paths[build])]
    for build in present:
        if wanted in ("", build.name):
            try:
                return Library(build, ctypes.CDLL(paths[build]))
            except OSError as error:
                raise OSError(
                    f"{error}. Install fastreg again, or set FASTREG_KERNELS=jit."
                ) from error
    if wanted:
        choices = ", ".join(["jit", *(build.name for build in present)])
        raise ValueError(f"FASTREG_KERNELS is {wanted!r}. Unset it, or choose among: {choices}.")
    return None


_compiled_for: list[Build] = []


def compile_for(build: Build) -> None:
    """Make this process, which must not have loaded Numba, compile for a build and run nothing."""
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        if name != "NUMBA_CACHE_DIR":  # A setting for debugging must not end up in a package.
            del os.environ[name]
    os.environ.update(NUMBA_CPU_NAME=build.cpu, NUMBA_CPU_FEATURES=build.features)
    _compiled_for.append(build)


@functools.cache
def vector_unit() -> VectorUnit:
    """Return the unit of the kernels in use. Without a build, this loads Numba to ask it."""
    if _compiled_for:
        return _compiled_for[0].unit
    is_amd = lib.fastreg_is_amd()
    if library := built_library():
        return library.build.unit._replace(is_amd=is_amd)
    from .kernels.probe import CPU_NAME, UNIT_NAME

    is_amd = is_amd or CPU_NAME.startswith("znver")
    return VectorUnit(UNIT_NAME, *_LANES_AND_REGISTERS[UNIT_NAME], is_amd)
