"""The benchmarks of the GPU run to their end, on the emulator with NumPy dressed up as CuPy."""

import importlib
import sys
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

from fastreg._backends.cuda.runtime.driver import device_at
from tests.backends.cuda.libraries import as_if_on_gpu
from tests.backends.cuda.placing import selected
from tests.package.test_benchmarks import measuring, problems
from tests.processes import ROOT

SUITE = {name: case for name, case in measuring.all_cases().items() if name.startswith("Cuda")}
COUNTED = {name: SUITE.pop(name) for name in list(SUITE) if name.startswith("CudaCounts")}


def numpy_as_cupy(emulated):
    class ndarray(np.ndarray):
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **_):
            view, (start, stop) = self.view(np.ndarray), byte_bounds(self)
            emulated.allocations[id(view)] = SimpleNamespace(
                address=start, size=stop - start, device=0
            )
            weakref.finalize(view, emulated.allocations.pop, id(view))
            return as_if_on_gpu(view.__dlpack__(), 0)

    def normal(shape, dtype):
        return rng.standard_normal(shape, dtype).view(ndarray)

    cupy, rng = ModuleType("cupy"), np.random.default_rng(0)
    runtime = SimpleNamespace(deviceSynchronize=device_at(0).wait, memGetInfo=lambda: (1e9, 1e9))
    vars(cupy).update(
        ndarray=ndarray,
        asarray=lambda array: array.copy().view(ndarray),
        asnumpy=np.asarray,
        empty=lambda *arguments: np.empty(*arguments).view(ndarray),
        from_dlpack=np.asarray,
        ones_like=np.ones_like,
        linalg=np.linalg,
        random=SimpleNamespace(standard_normal=normal),
        cuda=SimpleNamespace(runtime=runtime, Device=selected),
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
    )
    return cupy


@pytest.fixture
def benchmark(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", numpy_as_cupy(emulated))
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    module = importlib.import_module("gpu")
    monkeypatch.setattr(module, "WORK", [work for work in module.WORK if work[1] == 32])
    monkeypatch.setattr(module, "CHECKED", module.CHECKED[:1])
    monkeypatch.setattr(module, "SWEPT_WIDTHS", [16])
    monkeypatch.setattr(module, "PREFETCHED_WIDTHS", [4])
    monkeypatch.setattr(module, "DESCENT_WIDTH", 8)
    monkeypatch.setattr(module, "DESCENT_STEPS", 3)
    monkeypatch.setattr(module, "TIMING_SECONDS", 0)
    yield module
    del sys.modules["gpu"], sys.modules["gpu_peers"]


def test_it_fills_its_tables(benchmark, capsys):
    assert benchmark.main(gigabytes=1e-4, minutes=60) == 0
    printed, complaints = capsys.readouterr()
    assert complaints == ""
    assert "wrong" not in printed
    for text in (
        "answers agree",
        "| loss, ",
        "| predict, ",
        "direct, 16-byte loads (chosen)",
        "prefetch off",
        "| fit_batched, ",
        "steps of rate auto",
        "tensor 16, 1 x 8 loads",
        "cpu, 1 thread",
    ):
        assert text in printed


def test_it_leaves_out_what_there_is_no_time_for(benchmark, capsys):
    benchmark.main(gigabytes=1e-4, minutes=0)
    assert capsys.readouterr().out.count("Out of time") == 4


def test_every_case_of_the_suite_gives_figures(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", numpy_as_cupy(emulated))
    monkeypatch.setattr(problems, "most_cells", 2_000)
    assert SUITE
    for name, case in SUITE.items():
        emulated.counts.clear()
        assert measuring.prepare(*case, seconds=0)()["s"] > 0, name
        assert any(emulated.counts[kernel] for kernel, _ in emulated.kernels), name


@pytest.mark.usefixtures("emulated")
def test_the_counts_are_taken_without_a_gpu():
    counts = {}
    for kind, key in COUNTED.values():
        counter = kind()
        counter.setup(key)
        counts[key] = counter.track_count(key)
    assert counts["fit, downloads"] == 1
    assert min(counts.values()) > 0
    # These are half of what the first release issues.
    most = {"32 x float64": 149, "64 x float64": 171, "32 x float32": 303, "64 x float32": 346}
    assert all(counts[f"{name}, instructions"] <= most[name] for name in most)
