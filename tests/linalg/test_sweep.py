import pytest

from tests import sweep


@pytest.mark.parametrize(
    "first",
    [*range(0, 100, 20), *(pytest.param(at, marks=pytest.mark.slow) for at in range(100, 300, 20))],
)
def test_no_silent_miss_and_no_needless_warning(first):
    verdicts = [(seed, *each) for seed in range(first, first + 20) for each in sweep.judge(seed)]
    assert [each for each in verdicts if each[2].startswith("FAULT")] == []
    assert sum(each[2] == "kept" for each in verdicts) > len(verdicts) / 2
