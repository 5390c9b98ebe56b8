"""What must work with any set of NVIDIA's packages. `.ci/cuda_installs` runs it with several."""

import pytest

import fastreg
from fastreg._backends.cuda import residuals, tuning
from fastreg._backends.cuda.gram import choice, direct, kernel
from fastreg._backends.cuda.runtime import compiling
from fastreg._backends.cuda.runtime.driver import current_device
from tests.backends.cuda.placing import to_gpu


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
def test_the_main_kernels_assemble(capability):
    shape = tuning.shape_for(34, tuning.TENSOR_SHAPES)
    method = choice.tensor_method(capability)
    for own in (
        kernel.moments_kernel(shape._replace(method=method)),
        direct.direct_kernel(tuning.DirectShape(method, 8, side=4, groups=1)),
        residuals.residual_kernel(tuning.ONE_TARGET),
    ):
        ptx = current_device().while_current(compiling.ptx_of, own.program, capability)
        assert compiling.assemble(ptx, capability)[0].startswith(b"\x7fELF")


def test_an_array_comes_in_through_cuda_core(rng):
    X = rng.normal(size=(50, 2))
    assert fastreg.loss(to_gpu(X), X[:, 0], [1, 0]) == 0
