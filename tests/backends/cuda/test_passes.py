"""The conformance suite, on rows that lie on a GPU and on rows that are streamed to one."""

import numpy as np
import pytest

from fastreg._backends.choice import load_backend
from fastreg._backends.cuda import passes, tuning
from fastreg._base.double_double import DoubleDouble
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from tests.backends import test_passes
from tests.backends.cuda.emulator.driver import AMPERE, CONSUMER
from tests.backends.cuda.placing import resident, resident_rows, selected
from tests.backends.test_passes import *  # noqa: F403
from tests.backends.test_passes import EXTENDED, PLAIN, assert_within, check_all, make_rows
from tests.layouts import CONVERTED_DTYPES, LAYOUTS
from tests.reference import Exact


class ResidentPasses:
    """The passes, for callers that hold NumPy arrays."""

    def __getattr__(self, name):
        return lambda rows, *arguments: getattr(passes, name)(resident_rows(rows), *arguments)

    def predict(self, rows, scaling, parameters, out, threads):
        room = resident(out)
        is_finite = passes.predict(resident_rows(rows), scaling, parameters, room, threads)
        out[...] = room.to_numpy()
        return is_finite


@pytest.fixture(autouse=True)
def _resident(monkeypatch):
    monkeypatch.setattr(test_passes, "load_backend", lambda _: ResidentPasses())


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [*((name, "f8") for name in LAYOUTS), *(("C", t) for t in CONVERTED_DTYPES)],
)
def test_host_rows_in_many_blocks(monkeypatch, rng, layout, dtype):
    monkeypatch.setattr(test_passes, "load_backend", load_backend)
    monkeypatch.setattr(tuning, "STREAMED_BYTES", 2000)
    check_all("cuda", rng, make_rows(rng, 150, 5, 2, dtype == "f8", dtype, layout))


def test_host_rows_that_are_longer_than_a_block(monkeypatch, rng):
    monkeypatch.setattr(test_passes, "load_backend", load_backend)
    monkeypatch.setattr(tuning, "STREAMED_BYTES", 100)
    check_all("cuda", rng, make_rows(rng, 4, 40, 1, dtype="f4"))


@pytest.mark.parametrize("ordinal", [AMPERE, CONSUMER])
@pytest.mark.parametrize(("n", "p", "layout"), [(12, 1, "F"), (70, 1, "C"), (83, 50, "F")])
def test_other_devices(emulated, rng, ordinal, n, p, layout):
    with selected(ordinal):
        test_passes.check_moments(
            ResidentPasses(), rng, make_rows(rng, 61, n, p, n % 2, "f8", layout)
        )


@pytest.mark.parametrize(("n", "layout"), [(3, "C"), (70, "F")])
def test_batches_with_a_grid_each(monkeypatch, rng, n, layout):
    monkeypatch.setattr(tuning, "MAX_BATCH_CELLS_PER_BLOCK", 0)
    test_passes.check_descend(ResidentPasses(), rng, make_rows(rng, 60, n, 2, True, layout=layout))


@pytest.mark.parametrize(
    ("m", "n", "p", "dtype"),
    [(30_001, 2, 1, "f8"), (2_003, 24, 12, "f4"), (301, 210, 1, "f8"), (41, 3, 300, "f8")],
)
def test_many_panels_and_jobs(rng, m, n, p, dtype):
    test_passes.test_many_blocks_and_tasks("cuda", rng, m, n, p, dtype)


@pytest.mark.parametrize(("n", "m"), [(1, 1_000_000), (24, 40_000), (60, 8_000)])
def test_long_sums_of_a_repeated_value(n, m):
    test_passes.test_rounding_does_not_grow_with_the_rows("cuda", n, m)


def test_long_sums_of_a_repeated_residual():
    m, found = 1_000_000, ResidentPasses()
    rows = Rows.of(np.broadcast_to(0.1, (m, 1)), np.broadcast_to(0.3, (m, 1)), None)
    expected = Exact.of([0.1, 1.0, 0.3]) * Exact.of([0.3]) * Exact.of([m])
    scaling, zeros = ShiftScale.identity(rows), DoubleDouble.zeros(2, 1)
    plain, _ = found.residual(rows, scaling, zeros.high, True, None)
    assert_within(plain[0], expected, PLAIN * expected.floats())
    compensated = found.compensated_residual(rows, scaling, zeros, np.arange(1), None)
    assert_within(compensated[0], expected, EXTENDED * expected.floats())
