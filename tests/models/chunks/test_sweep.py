"""The hard problems of `tests.sweep`, by the solver that the models on Dask's chunks share."""

import dask
import dask.array as da
import pytest

import fastreg
from fastreg._data.options import options_for
from fastreg._models.common.chunked import read_any_problem
from fastreg._models.linear.solving import fitted_fields
from tests import sweep


def on_chunks(X, y, alpha, **common):
    with dask.config.set(scheduler="synchronous"):
        problem, metadata = read_any_problem(da.from_array(X, (len(X) // 3 + 1, -1)), y, **common)
        options = options_for(problem.rows, alpha, common["fit_intercept"])
        return fastreg.LinearFit._of(fitted_fields(problem, options, metadata, None))


WAYS = {"dask": (on_chunks, {}, False)}


@pytest.mark.parametrize("seed", range(25))
def test_the_promise_holds_or_a_warning_says_why(seed):
    assert [own for _, own in sweep.judge(seed, WAYS) if own.startswith("FAULT")] == []


if __name__ == "__main__":
    sweep.main(WAYS)
