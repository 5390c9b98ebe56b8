"""A matrix on a GPU keeps to the same contract as those on the host."""

import pytest

from fastreg._data.kinds.device import DeviceMatrix
from tests.backends.cuda.placing import resident
from tests.data.test_matrix import *  # noqa: F403


@pytest.fixture
def kind():
    return lambda cells: DeviceMatrix(resident(cells))
