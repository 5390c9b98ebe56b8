"""What a new process waits for."""

from .base import Cases

_DATA = "import numpy as np, fastreg; X = np.random.default_rng(0).random(({}, 33))"
_FIT = "fastreg.fit(X[:, 1:], X[:, 0])"
_SHOW = """with contextlib.redirect_stdout(None):  # asv reads the time from there.
    fastreg.show_config(), fastreg.get_include()
"""
_NO_CACHE = """import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


class StartUp(Cases):
    """Each case is the code to time, and its set-up."""

    cases = {
        "import": ("import fastreg", "import numpy"),
        "show_config": (_SHOW, "import contextlib, fastreg"),
        "first small fit": (_FIT, _DATA.format(100)),
        "first large fit": (_FIT, _DATA.format(100_000)),
        "first large fit on a new machine": (_FIT, _NO_CACHE + _DATA.format(100_000)),
    }
    repeat = 3

    def timeraw_first_call(self, case):
        return self.cases[case]
