"""Run each kernel on a small ragged shape. Run it as a module, with the names of some stops."""

import sys

import numpy as np

from tests.backends.cuda.simulator.installing import install

install()

from fastreg._backends.cuda import passes, tuning  # noqa: E402
from fastreg._backends.cuda.gram import kernel  # noqa: E402
from fastreg._backends.cuda.many.batches import fit_batch  # noqa: E402
from fastreg._backends.interface import Quadratic  # noqa: E402
from fastreg._backends.items import STATUSES, Batch, Rules  # noqa: E402
from fastreg._data.options import Options  # noqa: E402
from fastreg._data.rows import Rows  # noqa: E402
from fastreg._data.shift_scale import ShiftScale  # noqa: E402
from tests import reference  # noqa: E402
from tests.backends import test_passes  # noqa: E402
from tests.backends.cuda.placing import resident, resident_rows  # noqa: E402
from tests.backends.test_passes import make_rows  # noqa: E402
from tests.features import test_features  # noqa: E402

rng = np.random.default_rng(0)


def moments():
    tables = tuning.PLAIN_SHAPES, tuning.EXTENDED_SHAPES, tuning.TENSOR_SHAPES
    for index, shape in enumerate(shape for table in tables for shape in table.values()):
        layout = ("C", "F", "reversed")[index % 3]
        rows = make_rows(rng, 7, min(shape.side + 1, 17), 1 + index % 2, index % 2, layout=layout)
        scaling = ShiftScale.identity(rows)
        sums = (
            kernel.sum_moments(resident_rows(rows), scaling, shape)[0]
            .rounded()
            .reshape(rows.width, -1)
        )
        meaningful = np.tri(*sums.shape, dtype=bool)
        expected = reference.moments(rows, scaling).floats()
        np.testing.assert_allclose(sums[meaningful], expected[meaningful], atol=1e-11)


def direct():
    for n, sides, vector in zip((11, 18, 35), tuning.DIRECT_SIDES, (1, 2, 1), strict=True):
        rows, shape = make_rows(rng, 21, n, 1), tuning.DirectShape(tuning.TENSOR, 8, *sides, vector)
        scaling = ShiftScale.identity(rows)
        sums = kernel.sum_moments(resident_rows(rows), scaling, shape)[0].rounded()
        expected = reference.moments(rows, scaling).floats()
        np.testing.assert_allclose(np.tril(sums.reshape(n + 2, -1)), np.tril(expected), atol=1e-11)
    rows = make_rows(rng, 5, 1, 1)
    assert passes.centered_gram(resident_rows(rows))[1][0] == np.median(rows.x.array)


def rows_and_parameters():
    # The second has two chunks of columns, and a job that is short of targets.
    for rows in (make_rows(rng, 19, 3, 1, dtype="i2"), make_rows(rng, 5, 63, 2, True, layout="F")):
        test_passes.check_residuals(passes, rng, rows)
        test_passes.check_predict(passes, rng, rows)


def descent():
    rows = make_rows(rng, 6, 3, 1, weighted=True)
    test_passes.check_descend(passes, rng, rows)
    tuning.MAX_BATCH_CELLS_PER_BLOCK = 0
    test_passes.check_descend(passes, rng, rows.slice_rows(slice(2)))

    rows, ones = make_rows(rng, 6, 3, 1), np.ones((1, 4))
    runner = passes.Runner(rows, Quadratic(ShiftScale.identity(rows), np.zeros(5), 6.0, 0 * ones))
    residuals = rows.y.array[:, 0] - rows.x.array.sum(axis=1) - 1
    trail = runner.fixed_steps(1, ones, ones[0], ones[0])
    np.testing.assert_allclose(trail.values, [[residuals @ residuals / 6]])
    np.testing.assert_array_equal(
        runner.conjugate_steps(1, ones, ones, 0 * ones, 2).vectors, [-ones]
    )


def arrays():
    cells = np.arange(-5, 30).astype("f2").reshape(7, 5)[::-1, 1:]
    array, listed = resident(cells), np.array([6, 0, 3])
    np.testing.assert_array_equal(array.to_numpy(listed), cells[listed])
    np.testing.assert_array_equal(array.differences(listed, 1).to_numpy(), cells[listed] - cells[1])
    np.testing.assert_array_equal(array.squared().to_numpy(), cells**2)
    assert array.tally(4).negative.tolist() == [0, 4]


def features():
    test_features.check_expander(passes, rng, 3, 2, 3)


def batches():
    X, y = rng.normal(size=(2, 6, 2)), rng.normal(size=(2, 6, 2))
    options = Options(np.array([0.0, 1.0]), True, "auto", 0.0)
    table = fit_batch(Batch(X, y, rng.random((2, 6, 1)) + 1), Rules(options, True, 3))
    assert table.counts[STATUSES].tolist() == [0, 0]


def planted_fault():
    rows = resident_rows(make_rows(rng, 7, 2, 1))
    try:
        passes.gram(
            Rows.of(rows.x, rows.y.slice_rows(slice(1, None))), ShiftScale.identity(rows), None
        )
    except IndexError:
        return
    raise AssertionError("A read past the end of y went unnoticed.")


if __name__ == "__main__":
    for stop in sys.argv[1:]:
        globals()[stop]()
    print("toured")
