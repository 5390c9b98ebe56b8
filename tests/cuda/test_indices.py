"""No kernel indexes past an array, as checked in Numba's simulator."""

import pytest

from tests.processes import python


@pytest.mark.parametrize(
    "stop",
    ["moments", "rows_and_parameters", "descent", "arrays", "features", "batches", "planted_fault"],
)
def test_in_the_simulator(stop):
    assert python("-m", "tests.cuda.simulator.tour", stop, NUMBA_ENABLE_CUDASIM="1") == "toured"
