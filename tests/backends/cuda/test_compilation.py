"""Every kernel compiles for real devices, and keeps its numbers in registers."""

import importlib
import itertools
import pkgutil
import re
import sys

import pytest

from fastreg._backends import cuda as backend
from fastreg._backends.cuda import predictions, residuals, totals, tuning
from fastreg._backends.cuda.gram import choice, direct, kernel
from fastreg._backends.cuda.runtime import compiling
from fastreg._backends.cuda.runtime.array_kernels import gather
from fastreg._backends.cuda.runtime.driver import current_device
from fastreg._backends.cuda.runtime.kernels import GpuKernel
from tests.backends.cuda.emulator import retargeting


def gram_shapes(capability):
    method = choice.tensor_method(capability)
    tensor = [shape._replace(method=method) for shape in tuning.TENSOR_SHAPES.values()]
    narrow = tuning.shape_for(tuning.MIN_TENSOR_WIDTH - 1, tuning.PLAIN_SHAPES)
    sized = [s._replace(cell_size=size) for s in (narrow, *tensor) for size in tuning.KNOWN_SIZES]
    return [*tuning.PLAIN_SHAPES.values(), *tuning.EXTENDED_SHAPES.values(), *tensor, *sized]


def programs(capability):
    """Return the kernels that have no variants, and all variants of the others."""
    modules = [
        importlib.import_module(module.name)
        for module in pkgutil.walk_packages(backend.__path__, f"{backend.__name__}.")
    ]
    kernels = [v for module in modules for v in vars(module).values() if isinstance(v, GpuKernel)]
    plain = tuning.ONE_TARGET, tuning.MANY_TARGETS
    kernels += map(kernel.moments_kernel, gram_shapes(capability))
    method = choice.tensor_method(capability)
    for size, sides in itertools.product(tuning.KNOWN_SIZES, tuning.DIRECT_SIDES):
        shape = tuning.DirectShape(method, size, *sides)
        kernels += map(direct.direct_kernel, (shape, shape.widened))
    kernels += map(residuals.residual_kernel, (*plain, tuning.COMPENSATED))
    kernels += map(predictions.predict_kernel, plain)
    return [kernel.program for kernel in kernels]


VARIANTS = [
    pytest.param(
        program,
        capability,
        id="-".join(map(str, [program.name, *(program.variant or ()), *capability])),
    )
    for capability in ((8, 0), (9, 0))
    for program in programs(capability)
]


@pytest.mark.parametrize(("program", "capability"), VARIANTS)
def test_no_kernel_spills(program, capability):
    ptx = current_device().while_current(lambda: compiling.ptx_of(program, capability))
    _, report = compiling.assemble(ptx, capability)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report

    assert not re.search(r"\b(atom|red)\.", ptx), "Atomics would change the bits between runs."
    is_tensor = getattr(program.variant, "method", tuning.PLAIN) >= tuning.TENSOR
    assert ("mma.sync" in ptx) == is_tensor
    parameters = re.findall(rf"\.param \.(\w+) .*{program.name}_param_\d+", ptx.partition("{")[0])
    assert [kind[1:] for kind in parameters] == ["64"] * (GpuKernel(program)._packing.size // 8)


@pytest.mark.parametrize(
    "kernel",
    [
        kernel.moments_kernel(tuning.shape_for(1, tuning.EXTENDED_SHAPES)),
        residuals.residual_kernel(tuning.COMPENSATED),
        totals.add_parts,
    ],
)
def test_exact_kernels_leave_the_compiler_no_product_to_fuse(kernel):
    """The emulator would not show the harm, since the host's compiler fuses nothing."""
    modules, _ = current_device().while_current(lambda: retargeting.modules_of(kernel.program))
    assert " fadd " in "".join(modules)
    assert " fmul " not in "".join(modules)


@pytest.fixture
def cubin_of(emulator, monkeypatch, tmp_path):
    """Return the real function, with a cache of its own."""
    monkeypatch.setattr(compiling.cuda.config, "CACHE_DIR", str(tmp_path))
    compile_ = emulator.real_cubin_of if emulator else compiling.cubin_of
    return lambda *arguments: current_device().while_current(lambda: compile_(*arguments))


def test_machine_code_is_kept_for_each_capability(cubin_of, monkeypatch):
    cubins = {cc: cubin_of(gather.program, cc) for cc in [(7, 5), (9, 0), (12, 0)]}
    assert len(set(cubins.values())) == 3
    assert all(
        cubin.startswith(b"\x7fELF") and b"\0fastreg_gather\0" in cubin for cubin in cubins.values()
    )
    monkeypatch.setattr(compiling, "ptx_of", lambda *_: sys.exit("compiled again"))
    assert cubin_of(gather.program, (9, 0)) == cubins[9, 0]


def test_variants_do_not_share_a_place_in_the_cache():
    listed = programs((9, 0))
    assert len({compiling.cache_key(program) for program in listed}) == len(set(listed))


def test_a_change_of_a_tolerance_changes_the_key(monkeypatch):
    monkeypatch.setattr(compiling, "_fingerprint", compiling._fingerprint.__wrapped__)
    before = compiling.cache_key(gather.program)
    monkeypatch.setattr("fastreg._base.tolerances.RSS_TOLERANCE", 1e-3)
    assert compiling.cache_key(gather.program) != before


def test_a_cache_that_cannot_be_written_does_no_harm(cubin_of, tmp_path):
    (tmp_path / "fastreg").write_text("a file in the place of the folder")
    assert cubin_of(gather.program, (9, 0)).startswith(b"\x7fELF")


@pytest.mark.parametrize("setting", ["OPT", "BOUNDSCHECK"])
def test_a_setting_for_debugging_changes_the_key(monkeypatch, setting):
    monkeypatch.setattr(compiling, "_fingerprint", compiling._fingerprint.__wrapped__)
    before = compiling.cache_key(gather.program)
    monkeypatch.setattr(compiling.cuda.config, setting, 1)
    assert compiling.cache_key(gather.program) != before


def test_ptx_from_a_newer_compiler_assembles():
    ptx = current_device().while_current(lambda: compiling.ptx_of(gather.program, (9, 0)))
    newer, count = re.subn(r"\.version .*", ".version 9.9", ptx)
    assert count == 1
    assert compiling.assemble(newer, (9, 0))[1].count("fastreg_gather") > 0


def test_a_kernel_that_does_not_assemble_names_a_cure():
    ptx = ".version 9.9\n.target sm_90\n.address_size 64\n.entry f() { novel; }\n"
    with pytest.raises(RuntimeError, match=r"(?s)did not assemble.*novel.*pip install 'nvidia-"):
        compiling.assemble(ptx, (9, 0))


def test_other_failures_are_not_blamed_on_versions():
    ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.entry f() { novel; }\n"
    with pytest.raises(RuntimeError, match=r"(?s)did not assemble.*novel") as caught:
        compiling.assemble(ptx, (9, 0))
    assert "pip" not in str(caught.value)
    with pytest.raises(RuntimeError, match=r"refuses -arch=sm_990.*--upgrade nvidia-nvjitlink"):
        compiling.assemble(ptx, (99, 0))
