"""The kernels on other CPUs, and at the edges of their memory."""

import ctypes
import mmap
import os
import platform

import numpy as np
import pytest

import fastreg
from tests.processes import script

TOUR = """
    from fastreg._backends.cpu.target import vector_unit
    from tests.backends.cpu import kernel_tour
    print(vector_unit().name)
    kernel_tour.main()
"""


def has_avx2():
    import llvmlite.binding

    return llvmlite.binding.get_host_cpu_features().get("avx2", False)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU")
@pytest.mark.parametrize(
    ("cpu", "unit", "settings"),
    [
        ("haswell", "AVX2", {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}),
        pytest.param("haswell", "AVX2", {}, marks=pytest.mark.slow),
        pytest.param("generic", "generic", {}, marks=pytest.mark.slow),
    ],
)
def test_other_vector_units(cpu, unit, settings):
    if unit == "AVX2" and not has_avx2():
        pytest.skip("this CPU cannot run AVX2")
    printed = script(
        TOUR, FASTREG_KERNELS="jit", NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES="", **settings
    )
    assert printed.split() == [unit, "toured"]


@pytest.mark.slow
def test_with_bounds_checks():
    assert script(TOUR, FASTREG_KERNELS="jit", NUMBA_BOUNDSCHECK="1").endswith("toured")


def test_bounds_checks_do_cover_vector_loads():
    code = """
        import numba
        from fastreg._backends.cpu.kernels.simd.instructions import horizontal_sum, load
        try:
            numba.njit(lambda cells: horizontal_sum(load(cells, 15)))(np.zeros(16))
        except IndexError:
            print("caught")
    """
    assert script(code, FASTREG_KERNELS="jit", NUMBA_BOUNDSCHECK="1") == "caught"


def test_a_failed_check_in_a_packer_reaches_the_caller():
    code = """
        from fastreg._backends.cpu import layout
        layout.narrow_gram_scratch = lambda *_: (8, 8, 8, 99)
        try:
            fastreg.gram(np.ones((300, 12), 'f4'), backend="cpu")
        except RuntimeError as error:
            print(error)
    """
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
    if platform.machine() == "x86_64" and has_avx2():  # The tour above has compiled this variant.
        settings |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    assert "A check failed" in script(code, FASTREG_KERNELS="jit", **settings)


def beside_unreadable_page(array, order, at_end):
    """Return a copy whose last or first byte touches a page that cannot be read."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for fence in (0, page + size):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + at_end * (size - array.nbytes)
    fenced = np.ndarray(array.shape, array.dtype, memory, start, order=order)
    fenced[...] = array
    return fenced


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i1"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("at_end", [True, False])
def test_no_read_past_an_array(backend, rng, dtype, order, at_end):
    def results(X, y, w):
        options = {"sample_weight": w, "backend": backend}
        model = fastreg.fit(X, y, precision="extended", **options)
        slopes, _ = fastreg.gradient(X, y, model.coef + 1, **options)
        plain = fastreg.fit(X, y, backend=backend).coef
        plain_slopes, _ = fastreg.gradient(X, y, plain + 1, backend=backend)
        return model.coef, slopes, model.predict(X, backend=backend), plain, plain_slopes

    shapes = [(128, 1, 1), (256, 3, 2), (131, 9, 1), (128, 23, 3), (136, 32, 9), (99, 37, 1)]
    whole_blocks = [(1024, 3, 1), (1024, 5, 1), (256, 9, 1), (256, 18, 2)]  # Read in place.
    for m, n, p in shapes + whole_blocks:
        arrays = [rng.integers(1, 99, shape).astype(dtype) for shape in ((m, n), (m, p), m)]
        fenced = [beside_unreadable_page(array, order, at_end) for array in arrays]
        for found, expected in zip(results(*fenced), results(*arrays), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-6)
