import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng, m = np.random.default_rng(0), 400
    frame = pd.DataFrame(rng.normal(size=(m, 3)), columns=["x", "z", "v"])
    frame["p"], frame["w"] = rng.uniform(1, 5, m), rng.uniform(0.5, 2, m)
    frame["g"] = rng.choice(["b", "a", "c"], m)
    frame["h"] = pd.Categorical(rng.choice(["low", "high"], m), ["low", "high"])
    frame["year"], frame["firm"] = rng.integers(2001, 2005, m), rng.integers(0, 30, m)
    frame["flag"] = rng.random(m) < 0.4
    frame["e"] = frame.z + frame.v / 2 + rng.normal(size=m)
    frame["y"] = frame.x + frame.e + (frame.g == "a") + frame.firm / 9 + rng.normal(size=m)
    return frame
