"""From an entry point to machine code, which is linked into a build or loaded by the JIT."""

import hashlib
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from numba.core.compiler_lock import global_compiler_lock

from fastreg._backends.cpu.target import vector_unit
from fastreg._backends.disk_cache import cached_code
from fastreg._backends.fingerprint import source_digest

from .probe import CPU_FEATURES, CPU_NAME, TRIPLE

_ENGINES: list[Any] = []  # An address does not keep its code alive.


def _target_machine(for_library: bool) -> Any:
    options: dict[str, Any] = {"reloc": "pic", "codemodel": "small"}
    if not for_library:  # As Numba sets up its own JIT.
        reloc = "static" if TRIPLE.startswith("x86") else "default"
        options = {"reloc": reloc, "codemodel": "jitdefault", "jit": True}
    target, level = llvm.Target.from_default_triple(), min(int(numba.config.OPT), 3)
    return target.create_target_machine(CPU_NAME, CPU_FEATURES, level, **options)


def _compile(name: str, for_library: bool) -> bytes:
    from .entry_points import module_of

    module, machine = module_of(name), _target_machine(for_library)
    # Most routines were inlined, and need no code of their own.
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


def object_code(name: str, for_library: bool) -> bytes:
    """Return the object file of an entry point, from the cache if it is there."""
    tools = numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK, numba.config.OPT
    key = repr((tools, TRIPLE, CPU_NAME, CPU_FEATURES, vector_unit(), for_library)).encode()
    file_name = f"{name}-{hashlib.sha256(key + source_digest('cpu')).hexdigest()[:20]}.o"
    with global_compiler_lock:
        return cached_code(numba.config.CACHE_DIR, file_name, lambda: _compile(name, for_library))


def load(name: str) -> int:
    """Put an entry point into this process, and return its address."""
    with global_compiler_lock:
        code = object_code(name, for_library=False)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(False))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _ENGINES.append(engine)
        return int(engine.get_function_address(f"fastreg_{name}"))
