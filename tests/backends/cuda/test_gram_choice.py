"""The variants of the moments kernel: which one runs, what it covers, and that it repeats."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastreg
from fastreg._backends.cuda import passes, tuning
from fastreg._backends.cuda.gram import choice, kernel, patches
from fastreg._backends.cuda.runtime.driver import current_device, device_at
from tests.backends.cuda.emulator.driver import AMPERE, CONSUMER, HOPPER
from tests.backends.cuda.placing import to_gpu
from tests.backends.cuda.test_compilation import gram_shapes
from tests.backends.cuda.test_planted_faults import plant  # noqa: F401
from tests.backends.test_passes import check_moments, make_rows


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
    sizes = [(1, 1), (1, 700), (2, 3), (30, 36), (64, 65), (65, 66), (97, 260), (333, 335)]
    for design, width in sizes:
        jobs, side = patches.jobs_for(design, width, True, shape), shape.side
        covered = np.zeros((width + side, width + side), int)
        for columns, listed in zip(*jobs, strict=True):
            for left, right, row, column, border in listed[listed[:, 0] != patches.NO_PATCH]:
                assert (columns[left], columns[right], columns[-1]) == (row, column, width)
                covered[row : row + side, column : column + side] += 1
                if border != patches.NO_PATCH:
                    assert row == column
                    covered[columns[border] : columns[border] + 8, column : column + side] += 1
        needed = np.tri(width, dtype=bool) & (np.arange(width) < design) | np.eye(width, dtype=bool)
        assert (covered[:width, :width][needed] == 1).all()
        assert jobs.columns.shape[1] <= patches.most_columns(shape) <= shape.threads


@pytest.mark.parametrize(("n", "count"), [(32, 4), (64, 11), (128, 11)])
def test_the_ones_and_y_take_one_patch(n, count):
    jobs = patches.jobs_for(n + 1, n + 2, False, tuning.shape_for(n + 2, tuning.TENSOR_SHAPES))
    assert (jobs.patches[..., 0] != patches.NO_PATCH).sum() == count


@pytest.mark.parametrize(
    ("n", "p", "layout"), [(15, 1, "C"), (16, 7, "F"), (16, 8, "C"), (29, 5, "F"), (96, 2, "F")]
)
def test_borders_of_each_kind(rng, n, p, layout):
    for weighted in (False, True):
        check_moments(passes, rng, make_rows(rng, 250, n, p, weighted, "f8", layout))


def worst_bank_conflict(cells):
    """Return the most cells in one of 16 banks that half a warp of threads asks for at once."""
    halves = (np.unique(cells[first : first + 16]) for first in range(0, len(cells), 16))
    return max(np.bincount(half % 16).max() for half in halves)


@pytest.mark.parametrize("by_columns", [False, True])
@pytest.mark.parametrize("shapes", [tuning.TENSOR_SHAPES, tuning.PLAIN_SHAPES])
def test_threads_seldom_share_a_bank(shapes, by_columns):
    for width in [*range(tuning.MIN_TENSOR_WIDTH, 82), 130, 300]:
        shape = tuning.shape_for(width, shapes)
        _, layout, _ = kernel._new_plan(
            current_device(), width - 1, width, False, by_columns, shape
        )
        lanes, places = np.indices((layout.lanes, layout.span))
        stored = (lanes * layout.pitch + places).ravel("F" if by_columns else "C")
        is_tensor = shape.method == tuning.TENSOR
        is_free = is_tensor and (not by_columns or layout.lanes % 2 or 16 % layout.lanes == 0)
        if is_tensor or by_columns:
            assert worst_bank_conflict(stored) <= (1 if is_free else 2 if is_tensor else 3), width
        if is_tensor:
            columns, rows = np.divmod(np.arange(32), 4)
            assert worst_bank_conflict(rows * layout.apart + columns) == 1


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
