import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data(rng):
    """Return an unbalanced panel without singletons. c is endogenous, and z and v move it."""
    m = 600
    table = pd.DataFrame(rng.normal(size=(m, 5)), columns=list("abczv"))
    table["worker"] = rng.permutation(np.r_[np.arange(200) % 100, rng.integers(100, size=m - 200)])
    table["firm"], table["year"] = rng.integers(45, size=m), rng.integers(2001, 2007, m)
    noise = rng.normal(size=m) * (1 + table["a"].abs())
    table["a"] += np.cos(table["worker"])
    table["c"] += table["z"] + table["v"] / 2 + noise / 2
    table["y"] = table.eval("a + 2 * b - c + sin(worker) + cos(firm) + year / 3") + noise
    return table.assign(weight=rng.uniform(0.2, 3, m))
