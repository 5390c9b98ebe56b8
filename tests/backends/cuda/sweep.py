"""`tests.sweep` with the rows on a GPU, or on the emulator.

Usage: python -m tests.backends.cuda.sweep [count] [first seed]
"""

import tempfile

import pytest

from tests import sweep
from tests.backends.cuda.emulator.installing import Emulator, has_real_gpu
from tests.backends.cuda.placing import move_all_rows

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as monkeypatch:
        if not has_real_gpu():
            Emulator(cache)
        move_all_rows(monkeypatch)
        ways = {way: sweep.WAYS[way] for way in ("extended", "double", "chunks")}
        ways["batched"] = sweep.WAYS["batched"][0], {"backend": "cuda"}, True
        sweep.main({"cuda": (sweep.fastreg.fit, {}, True), **ways})
