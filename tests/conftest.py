import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These compile kernels, start clusters or draw many cases.
_LONG = (
    "tests/backends/cuda/",
    "tests/backends/cpu/test_builds.py",
    "tests/backends/cpu/test_kernel_safety.py",
    "tests/conformance/",
    "tests/models/chunks/test_cluster.py",
    "tests/package/test_benchmarks.py",
)


def pytest_configure(config):
    """Keep the BLAS threads of parallel workers from spinning on each other's cores."""
    if getattr(config.option, "numprocesses", None):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["blas", "cpu"], scope="session")
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def reference_data():
    if not (folder := os.environ.get("FASTREG_REFERENCE_DATA")):
        pytest.skip("FASTREG_REFERENCE_DATA does not name the folder of published data sets")
    return Path(folder)


@pytest.hookimpl(tryfirst=True)  # Before -m looks at the markers.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.nodeid.startswith(_LONG):
            item.add_marker("long")
    if not os.getenv("FASTREG_ALL_TESTS"):
        is_plain = config.args_source.name == "TESTPATHS" and not config.option.markexpr
        left_out = {"slow", "long"} if is_plain else {"slow"}
        items[:] = [own for own in items if left_out.isdisjoint(m.name for m in own.iter_markers())]
