"""A sample of the conformance cases, with X on a GPU or streamed to one."""

import pytest

from tests.conformance.sweep import assert_sound


@pytest.mark.parametrize("first", range(0, 48, 6))
def test_a_gpu_gives_what_the_plain_array_gives(first):
    assert_sound(range(first, first + 6), on_gpu=True)
