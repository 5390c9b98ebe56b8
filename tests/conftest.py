import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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


def pytest_collection_modifyitems(items):
    if not os.getenv("FASTREG_ALL_TESTS"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
