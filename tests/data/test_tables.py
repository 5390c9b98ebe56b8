"""Frames and lists whose columns have to share a dtype."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastreg

NANOSECONDS = 1_700_000_000_000_000_000 + 10 * np.arange(50)


def test_a_frame_with_boolean_dummies(rng):
    frame = pd.get_dummies(pd.DataFrame({"x": rng.normal(size=50), "g": list("ab") * 25}))
    y = pd.Series(rng.normal(size=50))
    plain = repr(fastreg.fit(frame.to_numpy(float), y.to_numpy()))
    assert repr(fastreg.fit(frame, y)) == plain.replace("x1, x2", "g_a, g_b")


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"z": np.arange(50) % 3 / 2, "t": NANOSECONDS}),
        pd.DataFrame({"z": np.arange(50) % 3, "t": [*NANOSECONDS[1:], None]}, dtype="Int64"),
        [[k % 3 / 2, t] for k, t in enumerate(NANOSECONDS.tolist())],
        [[k % 3, 10**20 + k] for k in range(50)],
    ],
)
def test_integers_that_lose_their_low_digits_warn(X):
    with pytest.warns(fastreg.AccuracyWarning, match=r"olumn (1|'t') of X.*offset") as caught:
        fastreg.fit(X, np.arange(50), missing="drop")
    assert caught[0].filename == __file__


def test_nanoseconds_over_years_lose_nothing_that_matters():
    days = np.arange(0, 5000, 100)
    frame = pd.DataFrame({"z": days % 3 / 2, "t": NANOSECONDS + days * 86_400 * 10**9})
    assert fastreg.fit(frame, days).r2 == pytest.approx(1)


def test_a_date_column_is_named():
    frame = pd.DataFrame({"z": [0.5, 1], "day": pd.to_datetime(["2020-01-01", "2020-01-02"])})
    with pytest.raises(TypeError, match=r"Column 'day'.*Convert"):
        fastreg.fit(frame, [1, 2])


def test_mapped_floats_are_not_searched_for_integers(rng, tmp_path):
    X = np.memmap(tmp_path / "X", np.float64, "w+", shape=(200_000, 2))
    X[:] = 1e18 * (1 + rng.random(X.shape))
    fastreg.gram(X)  # Loading the kernels takes memory too.
    tracemalloc.start()
    fastreg.gram(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
