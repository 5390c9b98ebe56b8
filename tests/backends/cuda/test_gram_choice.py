"""The variants of the moments kernel: which one runs, what it covers, and that it repeats."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastreg
from fastreg._backends.cuda import tuning
from fastreg._backends.cuda.gram import choice, kernel, patches
from fastreg._backends.cuda.runtime.driver import current_device, device_at
from tests.backends.cuda.emulator.driver import AMPERE, CONSUMER, HOPPER
from tests.backends.cuda.placing import to_gpu
from tests.backends.cuda.test_compilation import gram_shapes
from tests.backends.cuda.test_planted_faults import plant  # noqa: F401
from tests.backends.test_passes import make_rows


@pytest.mark.parametrize(
    ("ordinal", "n", "method"),
    [
        (HOPPER, 8, tuning.PLAIN),
        (HOPPER, 32, tuning.TENSOR),
        (AMPERE, 32, tuning.TENSOR_IN_HALVES),
        (CONSUMER, 32, tuning.PLAIN),
    ],
)
def test_tensor_cores_serve_wide_rows_where_they_are_fast(emulated, rng, ordinal, n, method):
    assert choice.fastest_shape(device_at(ordinal), make_rows(rng, 9, n, 1)).method == method


def test_tensor_cores_that_disagree_step_aside(plant, rng):  # noqa: F811
    X = rng.integers(-9, 9, (50, 20)).astype(float)
    shape = choice.staged_shape(current_device(), make_rows(rng, 9, 20, 1))
    # As if the two halves of the left operand were the other way round.
    swapped = r'(asm sideeffect "mma.*"\()(double \S+), (double \S+),', r"\1\3, \2,"
    plant(kernel.moments_kernel(shape), "tensor_product", *swapped)
    choice._agrees_with_plain_kernel.cache_clear()
    try:
        with pytest.warns(RuntimeWarning, match="tensor-core kernel disagrees"):
            np.testing.assert_array_equal(fastreg.gram(to_gpu(X)), X.T @ X)
        np.testing.assert_array_equal(fastreg.gram(to_gpu(X)), X.T @ X)  # With no second warning.
    finally:
        choice._agrees_with_plain_kernel.cache_clear()


@pytest.mark.parametrize("shape", [s for s in gram_shapes((9, 0)) if not s.cell_size], ids=str)
def test_patches_cover_each_sum_once(shape):
    for design, width in [(1, 1), (1, 700), (2, 3), (64, 65), (65, 66), (97, 260), (333, 335)]:
        jobs, side = patches.jobs_for(design, width, True, shape), shape.side
        covered = np.zeros((width + side, width + side), int)
        for columns, listed in zip(*jobs, strict=True):
            for left, right, row, column in listed[listed[:, 0] != patches.NO_PATCH]:
                assert (columns[left], columns[right], columns[-1]) == (row, column, width)
                covered[row : row + side, column : column + side] += 1
        needed = np.tri(width, dtype=bool) & (np.arange(width) < design) | np.eye(width, dtype=bool)
        assert (covered[:width, :width][needed] == 1).all()
        assert jobs.columns.shape[1] <= shape.threads * shape.slots


@pytest.mark.parametrize("n", [3, 30])
def test_the_same_call_gives_the_same_bits_from_any_thread(rng, n):
    X, y = to_gpu(rng.normal(size=(3000, n))), rng.normal(size=3000)

    def bits(_):
        model = fastreg.fit(X, y)
        descent = fastreg.fit_gd(X, y, batch_size=500, max_iter=1, tol=0)
        return np.hstack([model.coef, descent.coef, *fastreg.gradient(X, y, model.coef)]).tobytes()

    first = bits(None)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(bits, range(3))) == {first}
