"""Calls on arrays that lie on a GPU. They skip where there is none, but for the counts."""

import importlib.util
import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

import fastreg

from .base import Calls, Cases
from .models import in_items_of_64
from .problems import gaussian


def on_gpu(function, m, n, **options):
    def case():
        try:
            import cupy

            cupy.cuda.runtime.deviceSynchronize()
        except (ImportError, RuntimeError) as error:
            raise NotImplementedError("needs CuPy and a GPU") from error
        call = partial(function, *map(cupy.asarray, gaussian(m, n)), **options)
        return lambda: (call(), cupy.cuda.runtime.deviceSynchronize())

    return case


def fit_and_predict(X, y):
    return fastreg.fit(X[:1000], y[:1000]).predict(X)


class Cuda(Calls):
    cases = {
        "fit, 8 features": on_gpu(fastreg.fit, 16_000_000, 8),
        "fit, 32 features": on_gpu(fastreg.fit, 4_000_000, 32),
        "fit, 256 features": on_gpu(fastreg.fit, 500_000, 256),
        "loss": on_gpu(fastreg.loss, 4_000_000, 32, coef=np.ones(32)),
        "predict": on_gpu(fit_and_predict, 4_000_000, 32),
        "fit_gd": on_gpu(fastreg.fit_gd, 1_000_000, 32, batch_size=4096, max_iter=2, tol=0),
        "fit_batched": on_gpu(in_items_of_64, 6_400_000, 8),
    }


_TRACED = [f"{n} x float{bits}" for n in (32, 64) for bits in (64, 32)]
_TRACED += ["32 x float64, weights", "32 x float64, loss"]


@cache
def _counts(*arguments):
    script = Path(__file__).parents[1] / "gpu_counts.py"
    return json.loads(subprocess.check_output([sys.executable, script, *arguments]))


class CudaCounts(Cases):
    """What `gpu_counts.py` finds without a GPU. It needs NVIDIA's packages of the dev extra."""

    cases = {
        **{name: (name, "host") for name in ("fit, host µs", "loss, host µs", "fit, downloads")},
        **{f"{name}, instructions": (name, "sass", *_TRACED) for name in _TRACED},
    }

    def setup(self, _):
        if not importlib.util.find_spec("numba_cuda"):
            raise NotImplementedError("needs numba-cuda")

    def track_count(self, case):
        name, *arguments = self.cases[case]
        return _counts(*arguments)[name]

    track_count.unit = "count"
