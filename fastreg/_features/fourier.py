"""`RandomFourier`."""

import math
from typing import Any

import numpy as np

from fastreg._backends.recipes import WAVE, Pairs
from fastreg._base.limits import check_work_matrix
from fastreg._data.options import read_seed, read_size
from fastreg._data.rows import Rows
from fastreg._features.feature_map import FeatureMap
from fastreg._features.kernels import read_gamma
from fastreg._saving.state import State


class RandomFourier(FeatureMap):
    """Random waves whose products approximate ``exp(-gamma |x - z|^2)`` (Rahimi and Recht, 2007).

    Parameters
    ----------
    n_components : int
        The number of features. The error of the kernel falls with its square root.
    gamma : float, optional
        By default, 1 over the number of columns.
    seed : int, default 0

    Examples
    --------
    >>> import fastreg
    >>> z = fastreg.RandomFourier(100_000, gamma=1).transform([0, 1])
    >>> (z @ z.T).round(1)
    array([[1. , 0.4],
           [0.4, 1. ]])
    """

    __module__ = "fastreg"
    __slots__ = ()
    _STEM = "fourier"

    def __init__(self, n_components: int, gamma: float | None = None, seed: int = 0) -> None:
        count = read_size("n_components", n_components)
        self._set_arguments(n_components=count, gamma=read_gamma(gamma), seed=read_seed(seed))

    @property
    def n_components(self) -> int:
        """The number of features."""
        return int(self._fields.arguments["n_components"])

    def _least_width(self) -> int:
        return self.n_components

    def _learn(self, rows: Rows, names: tuple[str, ...] | None) -> dict[str, Any]:
        (count, gamma, seed), n = self._fields.arguments.values(), rows.x.shape[1]
        check_work_matrix(count, n + 1, "Use fewer components")
        rng = np.random.default_rng(seed)
        # Both are in turns, which unlike radians can be reduced without error.
        frequencies = rng.normal(0.0, math.sqrt(2 * (gamma or 1 / n)) / math.tau, (count, n))
        return {"frequencies": frequencies, "phases": rng.random(count)}

    def _check_learnt(self, learnt: State, n: int) -> dict[str, Any]:
        frequencies = learnt.array("frequencies", self.n_components, n)
        return {"frequencies": frequencies, "phases": learnt.array("phases", self.n_components)}

    def _recipe(self, learnt: dict[str, Any]) -> Pairs:
        origin, amplitude = np.zeros(learnt["inputs"]), math.sqrt(2 / self.n_components)
        return Pairs(WAVE, learnt["frequencies"], origin, amplitude, learnt["phases"])
