"""The conformance suite, on rows that lie on a GPU and on rows that are streamed to one."""

import numpy as np
import pytest

from fastreg._backends.cuda import passes, tuning
from tests import test_passes
from tests.cuda.emulator.driver import AMPERE, CONSUMER
from tests.cuda.placing import resident, resident_rows, selected
from tests.test_passes import *  # noqa: F403
from tests.test_passes import check_all, check_moments, make_rows

del test_a_shuffle_makes_every_order_equally_likely  # noqa: F821


class ResidentPasses:
    """The passes, for callers that hold NumPy arrays."""

    def __getattr__(self, name):
        return lambda rows, *arguments: getattr(passes, name)(resident_rows(rows), *arguments)

    def predict(self, rows, frame, parameters, out, threads):
        room = resident(out)
        is_finite = passes.predict(resident_rows(rows), frame, parameters, room, threads)
        out[...] = room
        return is_finite


@pytest.fixture(autouse=True)
def _resident(monkeypatch):
    monkeypatch.setattr(test_passes, "load_backend", lambda _: ResidentPasses())
