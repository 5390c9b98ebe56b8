"""The emulator catches faults that are planted in the real kernels."""

import re

import pytest

from fastreg._backends.cuda import passes, residuals, tuning
from fastreg._backends.cuda.gram import kernel
from fastreg._backends.cuda.many.item_sums import sum_items
from fastreg._backends.cuda.runtime.driver import current_device
from fastreg._data.rows import Rows
from tests.backends.cuda.emulator import retargeting
from tests.backends.cuda.emulator.running import KernelFault
from tests.backends.cuda.placing import resident_rows
from tests.backends.cuda.test_batches import check_kernels
from tests.backends.test_passes import check_moments, check_residuals, make_rows, make_scaling

BARRIER = r'call void @"llvm\.nvvm\.barrier0"\(\)'

MOMENTS = kernel.moments_kernel(tuning.shape_for(1, tuning.PLAIN_SHAPES)._replace(cell_size=8))
RESIDUAL = residuals.residual_kernel(tuning.ONE_TARGET)


@pytest.fixture
def plant(emulator, emulated, monkeypatch):
    """Replace the matches of a pattern in the IR of a kernel's function: all, or one of them."""

    def plant(kernel, function, pattern, replacement, which=None):
        gpu, program = current_device(), kernel.program
        modules, entry = gpu.while_current(lambda: retargeting.modules_of(program))

        def changed(module):
            if re.search(rf"(?m)^define .*\d{function}B", module):
                matches = list(re.finditer(pattern, module))
                for match in reversed(matches if which is None else [matches[which]]):
                    module = (
                        module[: match.start()] + match.expand(replacement) + module[match.end() :]
                    )
            return module

        faulty = list(map(changed, modules))
        assert faulty != modules
        image = emulator.add_kernel(program.name, retargeting.host_object(faulty, entry))
        monkeypatch.setattr(
            kernel, "_loaded", {gpu: gpu.load(image, program.name, program.threads)}
        )

    return plant


def test_a_harmless_change_passes(plant, rng):
    plant(MOMENTS, "_sum_job", BARRIER, r"\g<0>\n\g<0>")
    check_moments(passes, rng, make_rows(rng, 1500, 9, 1))


@pytest.mark.parametrize(
    ("kernel", "check", "function", "which"),
    [
        *((MOMENTS, check_moments, "_sum_job", which) for which in (1, 2, 3)),
        (RESIDUAL, check_residuals, "_stage", 0),
        (RESIDUAL, check_residuals, "_stage", 1),
        (RESIDUAL, check_residuals, "multiply_rows", 0),
        (RESIDUAL, check_residuals, "add_gradient", 0),
    ],
)
def test_each_missing_barrier_is_caught(plant, rng, kernel, check, function, which):
    plant(kernel, function, BARRIER, "", which)
    with pytest.raises(AssertionError):
        check(passes, rng, make_rows(rng, 1500, 9 if kernel is MOMENTS else 40, 1, which == 3))


def test_columns_that_are_read_before_they_are_found(plant, emulated, rng):
    plant(MOMENTS, "_sum_job", BARRIER, "", 0)
    with pytest.raises(RuntimeError, match="CUDA_ERROR_UNKNOWN"):
        check_moments(passes, rng, make_rows(rng, 1500, 9, 1))
    (fault,), emulated.faults = emulated.faults, []
    assert isinstance(fault, KernelFault)


@pytest.mark.parametrize("which", range(4))
def test_each_missing_barrier_of_a_batch_is_caught(plant, rng, which):
    plant(sum_items, "sum_items", BARRIER, "", which)
    with pytest.raises(AssertionError):
        check_kernels(rng, 3, 300, 8)


def test_a_read_past_an_array(emulated, rng):
    rows = resident_rows(make_rows(rng, 100, 6, 1))
    too_long = Rows.of(rows.x, rows.y.slice_rows(slice(1, None)))
    with pytest.raises(RuntimeError, match="CUDA_ERROR_UNKNOWN"):
        passes.gram(too_long, make_scaling(rng, rows), None)
    (fault,), emulated.faults = emulated.faults, []
    assert isinstance(fault, KernelFault)
    assert "out of bounds" in str(fault)
