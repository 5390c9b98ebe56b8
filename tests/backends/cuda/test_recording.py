"""Passes whose launches are recorded, and queued again for other arrays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastreg._backends.cuda import passes, queueing
from fastreg._backends.cuda.gram import kernel
from fastreg._backends.cuda.runtime.kernels import GpuKernel
from fastreg._data.shift_scale import ShiftScale
from tests.backends.cuda.placing import resident_rows
from tests.backends.test_passes import make_rows


def bits_of_passes(rows, weight_scale=1.0):
    scaling = ShiftScale.identity(rows)._replace(weight_scale=weight_scale)
    parameters = np.ones((rows.x.shape[1] + 1, rows.y.shape[1]))
    found = [*(passes.centered_gram(rows) or ())]
    for gradient in (False, True):
        found += passes.residual(rows, scaling, parameters, gradient, None)
    return b"".join(np.asarray(part).tobytes() for part in found)


def unrecorded(rows, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queueing, "resident_arrays", lambda _: None)
        return bits_of_passes(rows, *arguments)


def test_a_replay_gives_the_bits_of_a_pass_that_is_not_recorded(rng):
    kinds = [
        (m, n, p, weighted, dtype, layout)
        for m, n, p in [(40, 16, 1), (41, 16, 1), (40, 3, 5)]
        for weighted, dtype, layout in [
            (False, "f8", "C"),
            (True, "f8", "C"),
            (False, "i8", "C"),
            (False, "f8", "F"),
            (False, "f8", "reversed"),
        ]
    ]
    held = [resident_rows(make_rows(rng, *kind)) for kind in kinds * 2]
    for rows in held:
        assert bits_of_passes(rows) == unrecorded(rows)
    assert bits_of_passes(held[1], 0.25) == unrecorded(held[1], 0.25)


def test_new_arrays_of_a_known_layout_need_no_planning(monkeypatch, rng):
    first, second = (resident_rows(make_rows(rng, 50, 12, 1)) for _ in range(2))
    expected = unrecorded(second)
    assert bits_of_passes(first) != expected
    monkeypatch.delattr(GpuKernel, "launch")
    assert bits_of_passes(second) == expected


def test_a_recording_keeps_the_tables_that_it_reads(rng):
    rows = resident_rows(make_rows(rng, 30, 5, 2))
    expected = bits_of_passes(rows)
    kernel._kept_plan.cache_clear()
    assert bits_of_passes(rows) == expected


def test_threads_share_a_recording(rng):
    held = [resident_rows(make_rows(rng, 20, 3, 1)) for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(bits_of_passes, held))
    assert found == list(map(unrecorded, held))
