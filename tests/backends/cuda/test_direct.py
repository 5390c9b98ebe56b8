"""The Gram kernel that loads straight into the tensor cores, and the shift chosen on the device."""

import numpy as np
import pytest

import fastreg
from fastreg._backends.cuda import passes, tuning
from fastreg._backends.cuda.gram import choice, direct
from fastreg._backends.cuda.runtime.driver import current_device
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from tests.backends.cuda.emulator.driver import AMPERE
from tests.backends.cuda.placing import resident, resident_rows, selected, to_gpu
from tests.backends.cuda.test_planted_faults import plant  # noqa: F401
from tests.backends.test_passes import PLAIN, make_rows
from tests.layouts import LAYOUTS


@pytest.fixture(autouse=True)
def _tensor_cores():
    if not current_device().has_fp64_tensor_cores:
        pytest.skip("this real GPU has no FP64 tensor cores")


def check_exact_sums(rng, m, n, dtype="f8", layout="C", place=resident_rows):
    cells, shift = rng.integers(-99, 99, (m, n + 2)).astype(dtype), rng.integers(-9, 9, n + 2) / 2
    cells[:, n], shift[n] = 1, 0
    rows = place(Rows.of(LAYOUTS[layout](cells[:, :n]), LAYOUTS[layout](cells[:, -1:]), None))
    assert isinstance(choice.fastest_shape(current_device(), rows), tuning.DirectShape)
    sums, count = passes.gram(rows, ShiftScale(shift, np.ones(n + 2)), None)
    assert count == m
    np.testing.assert_array_equal(np.tril(sums), np.tril((cells - shift).T @ (cells - shift)))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_every_width(rng, dtype):
    for n in range(11, 65):
        check_exact_sums(rng, 70 + n, n, dtype, "CF"[n % 2])


@pytest.mark.parametrize(("dtype", "n"), [("f8", 16), ("f8", 44), ("f4", 16), ("f4", 36)])
def test_only_aligned_views_get_wide_loads_and_all_get_the_same_bits(rng, dtype, n):
    cells, y = rng.normal(size=(90, n)).astype(dtype), resident(np.ones((90, 1), dtype))

    def sums_of(columns, part, step=1):
        whole = np.zeros((90, columns), dtype)
        whole[::step, part] = cells
        rows = Rows.of(resident(whole)[::step, part], y)
        is_wide = choice.fastest_shape(current_device(), rows).vector > 1
        return is_wide, passes.gram(rows, ShiftScale.identity(rows), None)[0].tobytes()

    _, expected = sums_of(n, slice(None))
    for view in [(n, slice(None)), (n + 8, slice(4, -4)), (n, slice(None), -1)]:
        assert sums_of(*view) == (True, expected)
    misaligned = [(n + 4, slice(1, -3)), (n + 1, slice(n))]
    for view in [*misaligned, (2 * n, slice(None, None, 2)), (n, slice(None, None, -1))]:
        assert sums_of(*view) == (False, expected)


def test_a_misaligned_wide_load_would_be_caught(emulated, monkeypatch):
    monkeypatch.setattr(choice, "row_alignment", lambda _: 16)
    rows = resident_rows(Rows.of(np.ones((9, 17))[:, :16], np.ones((9, 1))))
    with pytest.raises(RuntimeError, match="CUDA_ERROR_UNKNOWN"):
        passes.gram(rows, ShiftScale.identity(rows), None)
    (fault,), emulated.faults = emulated.faults, []
    assert "misaligned" in str(fault)


@pytest.mark.parametrize("n", [13, 45, 46])
def test_every_ending_of_a_batch(rng, n):
    for m in [*range(1, 20), 31, 32, 33, 64, 65, 127, 2001]:
        check_exact_sums(rng, m, n)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(rng, layout):
    check_exact_sums(rng, 150, 27, layout=layout)


def test_streamed_rows(rng, monkeypatch):
    monkeypatch.setattr(tuning, "STREAMED_BYTES", 20_000)
    check_exact_sums(rng, 500, 20, place=lambda rows: rows)


def test_tensor_cores_that_take_half_as_much(emulated, rng):
    with selected(AMPERE):
        check_exact_sums(rng, 150, 37)


def test_rounding_does_not_grow_with_the_rows():
    m = 40_000
    rows = resident_rows(Rows.of(np.full((m, 12), 0.1), np.full((m, 1), 0.3), None))
    sums, _ = passes.gram(rows, ShiftScale.identity(rows), None)
    found, expected = sums[[1, 12, 13, 13], [0, 0, 0, 13]], m * np.array([0.01, 0.1, 0.03, 0.09])
    np.testing.assert_allclose(found, expected, rtol=PLAIN / 2)


@pytest.mark.parametrize("options", [{"weighted": True}, {"p": 2}, {"dtype": "i8"}, {"n": 65}])
def test_other_rows_are_staged(rng, options):
    rows = make_rows(rng, **{"m": 9, "n": 20, "p": 1, **options})
    assert isinstance(choice.fastest_shape(current_device(), rows), tuning.GramShape)


def test_it_steps_aside_if_it_disagrees(plant, rng):  # noqa: F811
    X, y = rng.normal(size=(90, 12)), rng.normal(size=90)
    shape = choice.fastest_shape(current_device(), make_rows(rng, 9, 12, 1))
    plant(direct.direct_kernel(shape), "_add_step", " fsub ", " fadd double 1.0, 1.0 ;")
    choice._agrees_with_plain_kernel.cache_clear()
    try:
        with pytest.warns(RuntimeWarning, match="tensor-core kernel disagrees"):
            found = fastreg.fit(to_gpu(X), y).coef
        np.testing.assert_allclose(found, fastreg.fit(X, y).coef)
    finally:
        choice._agrees_with_plain_kernel.cache_clear()


@pytest.mark.parametrize("dtype", ["f8", "f2", "i8", "u1"])
@pytest.mark.parametrize("m", [1, 4, 63, 700])
def test_the_shift_is_a_median_of_spaced_rows(rng, dtype, m):
    x, y = rng.integers(0, 30, (m, 3)).astype(dtype), rng.normal(size=(m, 2))
    sums, shift = passes.centered_gram(rows := resident_rows(Rows.of(x, y, None)))
    sample = np.column_stack([x, np.zeros(m), y])[:: max(1, m // 63)][:63]
    np.testing.assert_array_equal(shift, np.sort(sample, axis=0)[len(sample) // 2])
    expected, _ = passes.gram(rows, ShiftScale(shift, np.ones(6)), None)
    np.testing.assert_array_equal(sums, expected)
