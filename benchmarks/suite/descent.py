"""Time and peak memory of `fit_gd`, for a fixed number of steps."""

import fastreg

from .linear import BACKENDS
from .problems import gaussian


class Descent:
    cases = {
        "steps on the moments": ((200_000, 32), {"max_iter": 1000}),
        "steps on the rows": ((1000, 10_000), {"max_iter": 10}),
        "epochs": ((200_000, 32), {"max_iter": 5, "batch_size": 64}),
    }
    params = (list(cases), ["auto", 0.01], BACKENDS)
    param_names = ["case", "learning_rate", "backend"]
    timeout = 180

    def setup(self, case, learning_rate, backend):
        shape, self.options = self.cases[case]
        self.X, self.y = gaussian(*shape)
        self.time_fit_gd(case, learning_rate, backend)

    def time_fit_gd(self, _, learning_rate, backend):
        fastreg.fit_gd(
            self.X, self.y, learning_rate=learning_rate, tol=0, backend=backend, **self.options
        )

    def peakmem_fit_gd(self, *case):
        self.time_fit_gd(*case)
