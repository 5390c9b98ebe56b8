"""What users see when CUDA is there, and when a part of it is not."""

import pytest

import fastreg
from fastreg._backends.cuda.runtime import driver
from tests.backends.cuda.emulator.driver import MODELS, Model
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
