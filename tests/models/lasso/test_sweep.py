"""A slice of the lasso's sweep of hard problems."""

import pytest

from tests.lasso_sweep import judge

# These need the rules for ties, for faint penalties and for exact means.
HARD_SEEDS = [10, 36, 85, 134, 239, 267, 368, 395]

# A spread of these, or a dependence, is within the rounding of the cells.
SEEDS_AT_ROUNDING = [3182, 3341]


@pytest.mark.parametrize("seed", [*range(11, 36), *HARD_SEEDS, *SEEDS_AT_ROUNDING])
def test_a_fit_keeps_the_promise_or_warns(seed):
    assert [verdict for verdict in judge(seed) if verdict[1].startswith("FAULT")] == []
