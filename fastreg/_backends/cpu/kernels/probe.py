"""The names of the CPU that Numba compiles for, and of its vector unit."""

import llvmlite.binding as llvm
from numba.core.registry import cpu_target

_PROBE = """
declare <8 x double> @llvm.fmuladd.v8f64(<8 x double>, <8 x double>, <8 x double>)
define void @probe(<8 x double>* %cells) {
  %a = load <8 x double>, <8 x double>* %cells
  %b = call <8 x double> @llvm.fmuladd.v8f64(<8 x double> %a, <8 x double> %a, <8 x double> %a)
  store <8 x double> %b, <8 x double>* %cells
  ret void
}
"""


def _detect(triple: str, cpu: str, features: str) -> str:
    # A CPU name implies features that no flag lists, and flags can switch them off again.
    # The registers that LLVM picks for a wide operation settle both.
    if triple.startswith(("aarch64", "arm64")):
        return "NEON"
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    assembly = machine.emit_assembly(llvm.parse_assembly(_PROBE))
    if "%zmm" in assembly:
        return "AVX-512"
    if "%ymm" in assembly:
        return "AVX2" if "vfmadd" in assembly else "AVX"
    return "generic"


TRIPLE, CPU_NAME, CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()
UNIT_NAME = _detect(TRIPLE, CPU_NAME, CPU_FEATURES)
