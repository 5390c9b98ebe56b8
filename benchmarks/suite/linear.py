"""Time and peak memory of the functions that make one pass."""

import numpy as np

import fastreg

from .problems import gaussian, ill_conditioned, with_dummies

BACKENDS = ["blas", "cpu"]


class OnePass:
    params = ([(100, 5), (10_000, 20), (2_000_000, 8), (500_000, 32), (10_000, 500)], BACKENDS)
    param_names = ["shape", "backend"]
    timeout = 180

    def setup(self, shape, backend):
        self.X, self.y = gaussian(*shape)
        self.coef = np.ones(shape[1])
        # Compile here, so that no timing includes it.
        for run in (self.time_fit, self.time_gram, self.time_loss):
            run(shape, backend)

    def time_fit(self, _, backend):
        fastreg.fit(self.X, self.y, backend=backend)

    def time_gram(self, _, backend):
        fastreg.gram(self.X, backend=backend)

    def time_loss(self, _, backend):
        fastreg.loss(self.X, self.y, self.coef, backend=backend)

    def time_gradient(self, _, backend):
        fastreg.gradient(self.X, self.y, self.coef, backend=backend)

    def peakmem_fit(self, *case):
        self.time_fit(*case)

    def peakmem_gram(self, *case):
        self.time_gram(*case)

    def peakmem_loss(self, *case):
        self.time_loss(*case)

    def peakmem_gradient(self, *case):
        self.time_gradient(*case)


class HardData:
    problems = {
        "dummies": lambda: with_dummies(200_000, 32, 8),
        "condition 1e4": lambda: ill_conditioned(200_000, 32, 1e4),
        "condition 1e10": lambda: ill_conditioned(200_000, 32, 1e10),
        "50 x 100,000": lambda: gaussian(50, 100_000),
    }
    params = (list(problems), BACKENDS)
    param_names = ["problem", "backend"]
    timeout = 180

    def setup(self, problem, backend):
        self.X, self.y = self.problems[problem]()
        self.time_fit(problem, backend)

    def time_fit(self, _, backend):
        fastreg.fit(self.X, self.y, backend=backend)

    def peakmem_fit(self, *case):
        self.time_fit(*case)
