"""What users see when CUDA is there, and when a part of it is not."""

import numpy as np
import pytest

import fastreg
from fastreg._backends.cuda.runtime import array_kernels, compiling, driver, presence
from tests.backends.cuda.emulator.driver import MODELS, Model
from tests.backends.cuda.placing import selected, to_gpu, to_host
from tests.processes import script

REPORT = """
    try:
        fastreg.fit([0, 1, 2], [0, 1, 1], backend="cuda")
    except RuntimeError as error:
        print(error)
    print("auto took", fastreg.fit([0, 1, 2], [0, 1, 1]).backend)
    fastreg.show_config()
"""


@pytest.mark.parametrize(
    ("preamble", "reason"),
    [
        ("import sys; sys.modules['numba_cuda'] = None", "pip install '.[cu13]'"),
        ("import sys; sys.modules['cuda.bindings'] = None", "pip install '.[cu13]'"),
        ("", "NVIDIA driver"),
    ],
)
def test_each_missing_part_is_named(preamble, reason):
    report = script(f"\n    {preamble}{REPORT}", CUDA_VISIBLE_DEVICES="", PYTHONWARNINGS="error")
    error, auto, *config = report.splitlines()
    assert error.startswith("backend='cuda' cannot be used.")
    assert reason in error
    assert auto == "auto took blas"
    assert any(line.startswith("cuda") and reason in line for line in config)


def test_auto_on_host_arrays_loads_no_cuda():
    code = """
        import sys
        fastreg.fit([[0], [1], [2]], [0, 1, 1]).predict([[4]])
        print([name for name in sys.modules if name.startswith(("cuda.", "numba"))])
    """
    assert script(code) == "[]"


def test_show_config_names_the_device(capsys):
    fastreg.show_config()
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert lines["cuda"].startswith("GPU 0 (")


def test_show_config_tries_a_kernel(capsys, monkeypatch):
    def fail(*_):
        raise RuntimeError("A kernel did not assemble")

    monkeypatch.setattr(compiling, "cubin_of", fail)
    monkeypatch.setattr(array_kernels.square, "_loaded", {})
    fastreg.show_config()
    assert "not available. A kernel did not assemble" in capsys.readouterr().out


def test_a_clash_of_cuda_core_is_named_with_its_cure(monkeypatch):
    def fail():
        raise ImportError("cuda.core requires cuda-bindings>=13.5.0")

    monkeypatch.setattr(compiling, "check_compiler", fail)
    assert presence.obstacle.__wrapped__().endswith("pip install 'cuda-core<1.3'")


def test_a_gpu_without_memory_pools(emulated, monkeypatch, rng):
    monkeypatch.setattr(MODELS[0], "has_pools", False)
    plain = driver.Device(0)
    monkeypatch.setattr(driver, "device_at", lambda _: plain)
    X, y = rng.normal(size=(300, 4)), rng.normal(size=300)
    fastreg.fit(X, y, backend="cuda")  # This leaves a plan on the device.
    used = emulated.bytes_in_use
    found = fastreg.fit(X, y, backend="cuda").predict(X, backend="cuda")
    np.testing.assert_allclose(found, fastreg.fit(X, y).predict(X))
    assert emulated.bytes_in_use <= used


@pytest.mark.parametrize("count", [5, 200_000])
def test_an_array_may_change_once_it_is_uploaded(count):
    gpu, values = driver.current_device(), np.ones(count)
    memory = gpu.upload(values)
    values[:] = 2
    assert (gpu.download(memory.address, values) == 1).all()


def test_an_old_gpu_is_refused(emulated, monkeypatch):
    monkeypatch.setattr(
        "tests.backends.cuda.emulator.driver.MODELS", [*MODELS, Model("Old", (6, 1), 32)]
    )
    with pytest.raises(RuntimeError, match=r"GPU 3 \(Old\) is not supported"):
        driver.Device(len(MODELS))


def test_an_old_driver_is_named(emulated, monkeypatch):
    monkeypatch.setattr(emulated, "version", 11_080)
    assert "The NVIDIA driver supports CUDA 11" in driver.obstacle()


def test_kernels_compile_under_a_numpy_without_row_stack():
    code = """
        if vars(np).pop("row_stack", None):
            np.__all__.remove("row_stack")
        from fastreg._backends.cuda.runtime.language import cuda
        def double(cells):
            cells[0] *= 2
        print(".entry" in cuda.compile_ptx(double, (cuda.types.float64[:],), cc=(9, 0))[0])
        print(hasattr(np, "row_stack"))
    """
    assert script(code, PYTHONWARNINGS="error").split() == ["True", "False"]


@pytest.mark.usefixtures("emulated")
def test_a_kernel_function_may_select_another_gpu(rng):
    def kernel(a, b):
        if switches:
            driver.api.cuCtxSetCurrent(driver.device_at(1).context)
        return np.exp(-np.square(a[:, None] - b).sum(axis=-1))

    X, switches = rng.normal(size=(30, 3)), False
    model = fastreg.fit_kernel(X, X[:, 0], kernel=kernel)
    expected, on_gpu, switches = model.predict(X), to_gpu(X), True
    with selected(0):
        np.testing.assert_allclose(to_host(model.predict(on_gpu)), expected)
