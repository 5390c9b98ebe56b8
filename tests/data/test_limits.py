"""Input past a limit is refused before memory is spent on it, and the refusal names the cause."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import fastreg

X = np.linspace(0, 1, 200)


@pytest.mark.parametrize(
    "features",
    [fastreg.Polynomial(32_000), fastreg.RandomFourier(10**8), fastreg.RandomFourier(10**400)],
    ids=["degree", "waves", "more waves than float64 counts"],
)
@pytest.mark.parametrize(
    "call", [fastreg.fit, fastreg.moments, fastreg.fit_gd, fastreg.fit_cv, None]
)
def test_an_absurd_map_is_refused_before_it_is_drawn(features, call):
    fastreg.fit_cv(X, X)  # Loads the modules.
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="FASTREG_MAX_BYTES"):
            call(X, X, features=features) if call else features.transform(X)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("levels", [300, 3000])
@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fastreg.fit(X, y, solver="direct"),
        fastreg.moments,
        lambda X, y: fastreg.fit_cv(X, y, solver="direct"),
        fastreg.fit_bayes,
        lambda X, y: fastreg.gram(X),
        lambda X, y: fastreg.fit_rolling(X, y, 500),
        lambda X, y: fastreg.fit_batched(X, [y]),
        lambda X, y: fastreg.fit(X, y, features=fastreg.Polynomial(2), solver="direct"),
    ],
)
def test_the_categorical_column_behind_a_large_matrix_is_named(monkeypatch, rng, levels, call):
    rows, y = np.arange(3000), rng.normal(size=3000)
    frame = pd.DataFrame({"x": y, "sex": rows % 2, "zip": rows % levels})
    monkeypatch.setenv("FASTREG_MAX_BYTES", "5e5")
    with pytest.raises(
        ValueError, match=r"categorical column 'zip' makes (299|300|2,999|3,000) of"
    ):
        call(frame.astype({"sex": "category", "zip": "category"}), y)


@pytest.mark.parametrize("huge", [10**400, Fraction(10**400)], ids=["integer", "fraction"])
def test_options_beyond_float64(huge):
    assert fastreg.fit(X, 2 * X, max_norm=huge).coef == pytest.approx([2])
    model = fastreg.fit(X, X**2)
    calls = {
        "max_norm": lambda: fastreg.fit(X, X, max_norm=-huge),
        "alpha": lambda: fastreg.fit(X, X, alpha=huge),
        "rank_tol": lambda: fastreg.fit(X, X, rank_tol=huge),
        "gamma": lambda: fastreg.fit_kernel(X, X, gamma=huge),
        "coef0": lambda: fastreg.fit_kernel(X, X, coef0=huge),
        "tol": lambda: fastreg.fit_gd(X, X, tol=huge),
        "level": lambda: model.predict_interval(X, level=huge),
    }
    for name, call in calls.items():
        with pytest.raises((TypeError, ValueError), match=name):
            call()
