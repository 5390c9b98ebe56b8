"""From the LLVM IR that Numba makes for a kernel to code for the host, which block.c runs."""

import itertools
import re

import llvmlite.binding as llvm
from numba.cuda import compiler

from fastreg._backends.cuda.runtime import compiling

_REGISTERS = [f"{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]

_DECLARATIONS = """
@emulator_registers = external global [12 x i32]
declare void @emulator_barrier()
declare void @emulator_check_load(i64, i32)
declare double @emulator_from_half(i16)
declare void @emulator_tensor_product(i32, ptr)
declare double @llvm.fma.f64(double, double, double)
define internal double @rounded_product(double %a, double %b) {
  %product = fmul double %a, %b
  ret double %product
}
define internal void @prefetch(i64 %address) {
  call void @emulator_check_load(i64 %address, i32 1)
  ret void
}
"""

_PLAIN_INSTRUCTIONS = {
    "mul.rn.f64": "@rounded_product",
    "fma.rn.f64": "@llvm.fma.f64",
    "prefetch.global.L2": "@prefetch",
    "cvt.f64.f16": "@emulator_from_half",
}


def modules_of(program):
    """Return the IR that NVVM would get, and the name of the kernel in it."""
    signature = compiling.signature_of(program)
    library, _ = compiler._compile_pyfunc_with_fixup(
        program.function, signature, device=False, abi="numba", cc=(9, 0)
    )
    return library.llvm_strs, library._entry_name


def _tensor_product(name, rows, result):
    count = 3 * rows // 8 + 1
    parameters = ", ".join(f"double %operand{at}" for at in range(count))
    lines = [
        f"define internal {result} {name}({parameters}) {{",
        f"%all = alloca double, i32 {count}",
    ]
    for at in range(count):
        lines.append(f"%at{at} = getelementptr double, ptr %all, i32 {at}")
        lines.append(f"store double %operand{at}, ptr %at{at}")
    lines.append(f"call void @emulator_tensor_product(i32 {rows}, ptr %all)")
    lines += [f"%sums = load {result}, ptr %at{rows // 8 + 1}", f"ret {result} %sums", "}"]
    return "\n".join(lines)


def _without_assembly(module):
    definitions = {}

    def replace(call):
        result, instruction, arguments = call["result"], call["text"].split()[0], call["arguments"]
        if instruction in ("mov.b32", "mov.b64"):
            return f"add {arguments}, 0"
        if shape := re.fullmatch(
            r"mma\.sync\.aligned\.m(8|16)n8k4\.row\.col(\.f64){4}", instruction
        ):
            name = f"@tensor_product_{shape[1]}"
            definitions[name] = _tensor_product(name, int(shape[1]), result)
        else:
            name = _PLAIN_INSTRUCTIONS[instruction]
        return f"call {result} {name}({arguments})"

    call = r'call (?P<result>.+?) asm +(sideeffect )?"(?P<text>.*?)", ".*?"\((?P<arguments>.*)\).*'
    return "\n".join([re.sub(call, replace, module), *definitions.values()])


def _without_intrinsics(module):
    def read_register(call):
        place = f"getelementptr(i32, ptr @emulator_registers, i32 {_REGISTERS.index(call[1])})"
        return f"load i32, ptr {place}"

    module = re.sub(r'(?m)^(declare .*@"llvm\.nvvm\.|target |!nvvm).*$', "", module)
    module = re.sub(
        r'call i32 @"llvm\.nvvm\.read\.ptx\.sreg\.([\w.]+)"\(\).*', read_register, module
    )
    module = module.replace('@"llvm.nvvm.barrier0"', "@emulator_barrier")
    module = module.replace("__nv_isnand", "isnan")
    return re.sub(r'@"__nv_(\w+)"', r'@"\1"', module)  # The rest of libdevice has libm's names.


def _with_checked_loads(module):
    def check(cast):
        size = int(cast["count"] or 1) * int(cast["bits"]) // 8
        return f"call void @emulator_check_load({cast[1]}, i32 {size})\n{cast[0]}"

    loaded = r"(<(?P<count>\d) x )?i(?P<bits>\d+)>?"
    return re.sub(rf"(?m)^.* = inttoptr (i64 \S+) to {loaded} addrspace\(1\)\*$", check, module)


def _for_host(module):
    module = _with_checked_loads(_without_intrinsics(_without_assembly(module)))
    module = re.sub(r" addrspace\(\d\)", "", module).replace("addrspacecast", "bitcast")
    return _DECLARATIONS + module


def _entry_points(name, types, shared_arrays):
    """Define `entry`, which takes the kernel's arguments from `arguments`, and `spoil`."""
    loads = (
        f"%argument{at} = load {kind}, ptr getelementptr(i64, ptr @arguments, i32 {at})"
        for at, kind in enumerate(types)
    )
    passed = ", ".join(f"{kind} %argument{at}" for at, kind in enumerate(types))
    spoils = (
        f"call ptr @memset(ptr {array}, i32 255, i64 {8 * int(cells)})"
        for array, cells in shared_arrays
    )
    lines = itertools.chain(
        [f"@arguments = global [{len(types)} x i64] zeroinitializer"],
        [f"@argument_count = constant i64 {len(types)}"],
        [f'declare void @"{name}"({", ".join(types)})', "declare ptr @memset(ptr, i32, i64)"],
        (f"{array} = external global [{cells} x i64]" for array, cells in shared_arrays),
        ["define void @entry() {", *loads, f'call void @"{name}"({passed})', "ret void", "}"],
        ["define void @spoil() {", *spoils, "ret void", "}"],
    )
    return "\n".join(lines)


def host_machine():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(llvm.get_host_cpu_name(), features, opt=1, jit=True)


def host_object(modules, name):
    """Return an object file with the kernel, and the symbols of `_entry_points`."""
    texts = [_for_host(module) for module in modules]
    whole, *others = map(llvm.parse_assembly, texts)
    for other in others:
        whole.link_in(other)
    types = [str(argument.type) for argument in whole.get_function(name).arguments]
    assert set(types) <= {"i64", "double", "ptr"}, "The driver takes each argument as 8 bytes."
    shared = set(re.findall(r'(@"_cudapy_smem\w*") = global \[(\d+) x', "\n".join(texts)))
    whole.link_in(llvm.parse_assembly(_entry_points(name, types, shared)))
    for function in whole.functions:
        if not function.is_declaration and function.name not in ("entry", "spoil"):
            function.linkage = "internal"
    whole.verify()

    machine = host_machine()
    whole.triple, whole.data_layout = machine.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(whole, passes)
    return machine.emit_object(whole)
