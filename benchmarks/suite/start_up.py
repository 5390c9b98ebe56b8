"""What a new process waits for."""

from .base import Cases

_FIT = "import fastreg; fastreg.fit(X, y)"
_BY_HAND = """x_mean = np.ones(len(X)) @ X / len(X)
xx = X.T @ X - len(X) * np.outer(x_mean, x_mean)
np.linalg.solve(xx, X.T @ y - x_mean * y.sum())
"""
FIRST_ANSWERS = {
    "Ridge": "from sklearn.linear_model import Ridge; Ridge().fit(X, y)",
    "lstsq": "np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)",
    "by hand": _BY_HAND,
    "fastreg": _FIT,
}

_SHOW = """with contextlib.redirect_stdout(None):  # asv reads the time from there.
    fastreg.show_config(), fastreg.get_include()
"""
_NO_CACHE = """import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


def data(m):
    return f"""import numpy as np
rng = np.random.default_rng(0)
X = rng.random(({m}, 32))
y = X[:, 0] + rng.random({m})
"""


class StartUp(Cases):
    """Each case is the code to time, and its set-up."""

    cases = {
        "import": ("import fastreg", "import numpy"),
        "show_config": (_SHOW, "import contextlib, fastreg"),
        "first answer, 100 x 32": (_FIT, _NO_CACHE + data(100)),
        "first answer, 1,000,000 x 32": (_FIT, _NO_CACHE + data(1_000_000)),
    }
    repeat = 3

    def timeraw_first_call(self, case):
        return self.cases[case]
