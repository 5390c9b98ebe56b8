"""No kernel indexes past an array, as checked in Numba's simulator."""

import pytest

from tests.processes import python


@pytest.mark.parametrize(
    "stops",
    ["moments arrays features planted_fault", "rows_and_parameters", "descent batches direct"],
)
def test_in_the_simulator(stops):
    tour = "-m", "tests.backends.cuda.simulator.tour", *stops.split()
    assert python(*tour, NUMBA_ENABLE_CUDASIM="1") == "toured"
