"""`fit_cv`, against a call of `fit` for each fold and alpha."""

import pickle
import tracemalloc
from collections import Counter
from itertools import combinations
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection

import fastreg
from fastreg._backends.choice import load_backend
from fastreg._base.double_double import rounded
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._models.cv import leave_one_out
from fastreg._models.cv.folds import read_folds
from fastreg._models.cv.rules import choose
from tests.backends.test_passes import make_rows, make_scaling
from tests.layouts import LAYOUTS
from tests.oracle import Oracle
from tests.reference import Exact

plt.switch_backend("agg")

ALPHAS = [3.0, 0.0, 1e-4, 500.0]


def make_problem(kind, rng, m=24):
    n = 40 if kind.startswith("wide") else 20 if kind == "nearly square" else 4
    X = rng.normal(size=(m, n))
    y = X @ rng.normal(size=(n, 2)) + rng.normal(size=(m, 2)) * (
        1e-9 if kind == "all but exact" else 1
    )
    if kind == "badly scaled":
        X *= [1e-8, 1, 1e8, 1e-3]
    elif kind == "wide and badly scaled":
        X *= 10 ** rng.uniform(-4, 4, n)
    elif kind == "wide with repeats":
        X[5], X[9] = X[6], X[20]
    elif kind == "wide with timestamps":
        X[:, 0] = 1.7e15 + 1e9 * np.arange(m)
    elif kind == "timestamps":
        X = (1000 * X).astype(np.int64) + 1_700_000_000 * 10**9
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    elif kind == "dummies":
        X[:, 1:] = np.eye(3)[np.arange(m) % 3]
    elif kind == "rare dummy":
        X[:, 1], X[:, 2] = np.arange(m) == 7, 0.1
    elif kind == "outlier":
        X[7, 0] = 1e9
    return X, y


def refits(X, y, splits, alphas, sample_weight=None, **options):
    """Return the error and the weight of each fold."""
    w, errors, totals = np.ones(len(X)) if sample_weight is None else sample_weight, [], []
    for train, test in splits:
        models = (
            fastreg.fit(X[train], y[train], alpha=a, sample_weight=w[train], **options)
            for a in alphas
        )
        new = X[test].astype(float) if X.dtype.kind == "f" else X[test]  # Not to round to float32.
        totals.append(w[test].sum())
        errors.append([w[test] @ (y[test] - m.predict(new)) ** 2 / totals[-1] for m in models])
    return np.array(errors), np.array(totals)


def assert_honest(selection, X, y, splits, rtol=1e-7, **options):
    errors, totals = refits(X, y, splits, selection.alphas, **options)
    assert_allclose(
        selection.fold_errors, errors, rtol=rtol, atol=rtol * 1e-3 * np.median(errors, axis=0).min()
    )
    assert_allclose(selection.validation_error, np.average(errors, 0, totals), rtol=rtol)
    everything = [(np.s_[:], np.s_[:])]
    train = refits(X, y, everything, selection.alphas, **options)[0][0]
    assert_allclose(selection.train_error, train, rtol=rtol, atol=1e-20)


TALL = [
    "plain",
    "badly scaled",
    "timestamps",
    "collinear",
    "dummies",
    "rare dummy",
    "outlier",
    "all but exact",
]
WIDE = [
    "nearly square",
    "wide",
    "wide and badly scaled",
    "wide with repeats",
    "wide with timestamps",
]


@pytest.mark.parametrize("kind", TALL + WIDE)
@pytest.mark.parametrize("is_loo", [False, True])
@pytest.mark.parametrize(
    ("standardize", "fit_intercept"), [(False, True), (True, True), (True, False)]
)
@pytest.mark.slow_to_emulate(unless={"standardize": [False]})
def test_errors_are_those_of_refits(rng, kind, is_loo, standardize, fit_intercept):
    X, y = make_problem(kind, rng)
    if kind == "timestamps":
        X = X - 1_700_000_000 * 10**9 * (not fit_intercept)
    labels = np.arange(24) if is_loo else rng.permutation(24) % 3
    options = {
        "sample_weight": rng.uniform(0.2, 3, 24),
        "standardize": standardize,
        "fit_intercept": fit_intercept,
    }
    selection = fastreg.fit_cv(X, y, alphas=ALPHAS, cv="loo" if is_loo else labels, **options)
    splits = model_selection.LeaveOneGroupOut().split(X, groups=labels)
    # Predictions in float64 have only so many digits of such small residuals.
    assert_honest(selection, X, y, splits, 1e-3 if kind == "all but exact" else 1e-7, **options)
    expected = fastreg.fit(X, y, alpha=selection.model.alpha, **options)
    assert_allclose(selection.model.coef, expected.coef, rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize(
    ("layout", "dtype"), [("C", "f8"), ("F", "f4"), ("reversed", "f2"), ("strided", "i8")]
)
@pytest.mark.parametrize("kind", ["plain", "rare dummy", "all but exact", "wide"])
@pytest.mark.parametrize("is_loo", [False, True])
@pytest.mark.slow_to_emulate(unless={"layout": ["C", "strided"]})
def test_every_backend_with_absent_rows(backend, rng, layout, dtype, kind, is_loo):
    X, y = make_problem(kind, rng)
    X, weights = LAYOUTS[layout]((10 * X).astype(dtype)), rng.random(24) * (np.arange(24) % 5 > 0)
    labels = np.arange(24) if is_loo else np.arange(24) % 3
    spoilt = np.where(weights[:, None] > 0, y, np.nan)
    cv = "loo" if is_loo else labels
    selection = fastreg.fit_cv(
        X, spoilt, alphas=[0, 2], cv=cv, sample_weight=weights, backend=backend
    )
    kept = weights > 0
    splits = model_selection.LeaveOneGroupOut().split(X[kept], groups=labels[kept])
    assert_honest(
        selection,
        X[kept],
        y[kept],
        splits,
        1e-3 if kind == "all but exact" else 1e-7,
        sample_weight=weights[kept],
    )
    assert selection.model.backend == backend


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("standardize", [False, True])
def test_small_noise_survives_a_large_condition(rng, cv, standardize):
    X, y = make_problem("plain", rng)
    X = X[:, :1] + 1e-8 * X
    y = X.sum(axis=1) + 1e-8 * y[:, 0]
    options = {"standardize": standardize}
    selection = fastreg.fit_cv(X, y, alphas=[0, 1e-15], cv=cv, shuffle=False, **options)
    splits = model_selection.KFold(24 if cv == "loo" else cv).split(X)
    errors, totals = refits(X, y, splits, selection.alphas, **options)
    assert_allclose(selection.validation_error, np.average(errors, 0, totals), rtol=1e-5)


@pytest.mark.parametrize(("offset", "rtol"), [(1e6, 1e-7), (1e9, 1e-4)])
def test_an_unseen_level_among_offsets_without_an_intercept(rng, offset, rtol):
    Z, levels = rng.normal(size=(24, 3)), np.r_[0, 1, np.arange(22) % 2 + 2]
    X, y = np.c_[np.eye(4)[levels], Z + offset], Z.sum(axis=1) + offset + rng.normal(size=24)
    selection = fastreg.fit_cv(X, y, alphas=[1e-3, 3], cv="loo", fit_intercept=False)
    oracle = Oracle(X[1:], y[1:], fit_intercept=False)
    row = Exact.of(np.r_[X[0], y[0]]).fractions()
    exact = [(row[-1] - row[:-1] @ oracle.solve(alpha)[0]) ** 2 for alpha in selection.alphas]
    assert_allclose(selection.fold_errors[0], np.array(exact, float), rtol=rtol)


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("factors", [None, [0, 1, 1, 1], [1, 1, 1, 0]])
@pytest.mark.filterwarnings("ignore:This fit can vouch")  # For how the copies share a coefficient.
def test_a_huge_copy_does_not_swamp_small_columns(rng, cv, factors):
    X, y = make_problem("plain", rng)
    X[:, 1] = X[:, 0]
    options = {"alphas": [1.0, 30.0], "cv": cv}
    found = fastreg.fit_cv(X * [2.0**44, 2.0**44, 1, 1], y, penalty_factor=factors, **options)
    # Such a large column is as good as free.
    free = np.r_[0, 1, 1 if factors is None else factors[3]]
    expected = fastreg.fit_cv(X[:, 1:], y, penalty_factor=free, **options)
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)


def test_a_small_term_of_a_dependence_shares_the_penalty(rng):
    start, duration = rng.integers(1 << 27, size=24), rng.integers(20, size=24)
    X = np.c_[start, duration, start + duration].astype(float)
    y = (duration + rng.normal(size=24))[:, None]
    folds = model_selection.KFold(3)
    selection = fastreg.fit_cv(X, y, alphas=[30.0, 500.0], cv=folds)
    assert_honest(selection, X, y, folds.split(X), rtol=1e-6)


def _spells(rng, spread):
    """Return a start, an end, the duration and another column, and a y that rests on them."""
    start, (duration, other) = rng.integers(spread, size=60), rng.integers(10, size=(2, 60))
    X = np.c_[start, start + duration, duration, other].astype(float)
    return X, duration + other / 3 + rng.normal(size=60)


@pytest.mark.parametrize("function", [fastreg.fit_cv, fastreg.fit_lasso_cv])
@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize(("spread", "rtol"), [(10**8, 1e-7), (10**11, 1e-4)])
@pytest.mark.filterwarnings("ignore:This fit can vouch")  # For coefficients that cancel so far.
def test_unpenalised_columns_that_differ_by_a_small_one(rng, function, cv, spread, rtol):
    X, y = _spells(rng, spread)
    options = {"alphas": [2.5, 1e4], "cv": cv}
    found = function(X, y, penalty_factor=[0, 0, 1, 1], **options)
    expected = function(X[:, [0, 2, 3]], y, penalty_factor=[0, 0, 1], **options)
    assert_allclose(found.validation_error, expected.validation_error, rtol=rtol)
    assert_allclose(found.train_error, expected.train_error, rtol=rtol)


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.filterwarnings("ignore:This fit can vouch")
def test_unpenalised_columns_that_are_too_close_warn(rng, cv):
    with pytest.warns(fastreg.AccuracyWarning, match="may have only [1-3] correct digit"):
        fastreg.fit_cv(*_spells(rng, 10**14), alphas=[1e4], cv=cv, penalty_factor=[0, 0, 1, 1])


def test_errors_of_few_digits_say_how_many(rng):
    X, y = make_problem("plain", rng)
    with pytest.warns(fastreg.AccuracyWarning, match="may have only [23] correct digit"):
        fastreg.fit_cv(X + 3e12, y, alphas=[1e6], fit_intercept=False)


@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_float32_with_large_columns(rng, kind):
    X, y = make_problem(kind, rng)
    X[:, :2] = 2e7 + 2e4 * X[:, :2]
    X[:, 2] = X[:, 0] + X[:, 1]
    X = X.astype("f4")
    selection = fastreg.fit_cv(X, y, alphas=[1], cv="loo")
    assert_honest(selection, X, y, model_selection.LeaveOneOut().split(X))


@pytest.mark.parametrize("kind", ["dummies", "collinear"])
def test_standardised_leave_one_out_refits_no_ordinary_row(monkeypatch, rng, kind):
    monkeypatch.delattr(leave_one_out, "kfold_errors")
    selection = fastreg.fit_cv(*make_problem(kind, rng, 500), cv="loo", standardize=True)
    assert np.isfinite(selection.fold_errors).all()


def test_delicate_rows_are_refitted_in_batches(monkeypatch, rng):
    monkeypatch.setattr(leave_one_out, "_REFITS_AT_ONCE", 2)
    X, y = make_problem("plain", rng)
    X[:, 1:] = np.eye(24)[:, [3, 9, 20]]
    selection = fastreg.fit_cv(X, y, alphas=ALPHAS, cv="loo")
    assert_honest(selection, X, y, model_selection.LeaveOneOut().split(X))


def test_listed_splits(rng):
    (X, y), splitter = make_problem("plain", rng), model_selection.TimeSeriesSplit(3)
    expected = fastreg.fit_cv(X, y, cv=splitter).fold_errors
    for cv in (splitter.split(X), list(splitter.split(X))):
        assert_allclose(fastreg.fit_cv(X, y, cv=cv).fold_errors, expected)


def test_leaving_one_out_of_four():
    selection = fastreg.fit_cv([0, 1, 2, 3], [0, 1, 1, 3], alphas=0, cv="loo")
    assert_allclose(selection.fold_errors, np.c_[[1 / 3, 2 / 7, -1, 4 / 3]] ** 2)


class Bootstrap:
    def split(self, X, y):
        train = np.random.default_rng(1).integers(0, len(X), len(X))
        yield train, np.setdiff1d(np.arange(len(X)), train)


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(4, shuffle=True, random_state=1),
        model_selection.TimeSeriesSplit(3),
        model_selection.TimeSeriesSplit(3, max_train_size=8, gap=2, test_size=3),
        model_selection.ShuffleSplit(5, test_size=0.3, random_state=1),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=1),
        model_selection.PredefinedSplit(np.arange(24) % 3 - 1),
        Bootstrap(),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
@pytest.mark.parametrize("kind", ["plain", "wide"])
@pytest.mark.slow_to_emulate(unless={"kind": ["plain"]})
def test_splitters(backend, rng, splitter, kind):
    X, y = make_problem(kind, rng)
    selection = fastreg.fit_cv(X, y, alphas=ALPHAS, cv=splitter, backend=backend)
    assert_honest(selection, X, y, splitter.split(X, y))


def test_a_number_of_folds(rng):
    X, y = make_problem("plain", rng, 23)
    assert_honest(
        fastreg.fit_cv(X, y, shuffle=False, alphas=ALPHAS), X, y, model_selection.KFold().split(X)
    )
    first, again, other = (
        fastreg.fit_cv(X, y, seed=seed).fold_errors.tobytes() for seed in (1, 1, 2)
    )
    assert first == again != other
    every_row, loo = (fastreg.fit_cv(X, y, cv=cv).validation_error for cv in (23, "loo"))
    assert_allclose(every_row, loo)


def test_labels_of_any_type(rng):
    (X, y), codes = make_problem("plain", rng), np.arange(24) % 3
    words = np.array(["b", "c", "a"])[codes]
    expected = fastreg.fit_cv(X, y, cv=(codes + 1) % 3).fold_errors
    for labels in (
        words,
        words.tolist(),
        pd.Series(words),
        pd.Categorical(words),
        ((codes + 1) % 3).astype("M8[D]"),
    ):
        assert_allclose(fastreg.fit_cv(X, y, cv=labels).fold_errors, expected)


@pytest.mark.parametrize(
    "cv", [5, model_selection.TimeSeriesSplit(), "loo"], ids=["5", "time", "loo"]
)
@pytest.mark.host_only
def test_x_is_summed_once_and_not_copied(monkeypatch, rng, cv):
    X, y = rng.normal(size=(200_000, 60)), rng.normal(size=200_000)
    fastreg.fit_cv(X[:9000], y[:9000], cv=cv)
    backend, summed = load_backend("cpu"), []
    moments = backend.gram
    monkeypatch.setattr(
        backend, "gram", lambda rows, *rest: summed.append(len(rows.x)) or moments(rows, *rest)
    )
    tracemalloc.start()
    fastreg.fit_cv(X, y, cv=cv, alphas=[1, 10, 100], threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(summed) == len(X)
    assert peak < X.nbytes / 3


@pytest.mark.host_only
class TestChoice:
    @pytest.fixture
    def data(self, rng):
        X = rng.normal(size=(60, 25))
        return X, np.c_[
            X @ rng.normal(size=25) + 0.3 * rng.normal(size=60), X[:, 0] + 3 * rng.normal(size=60)
        ]

    @pytest.mark.parametrize("per_target", [False, True])
    @pytest.mark.parametrize("rule", ["min", "1se"])
    def test_rules(self, data, rng, per_target, rule):
        alphas = rng.permutation(np.logspace(-2, 4, 30))
        selection = fastreg.fit_cv(*data, alphas=alphas, rule=rule, per_target=per_target)
        folds = (
            selection.fold_errors
            if per_target
            else selection.fold_errors.sum(axis=2, keepdims=True)
        )
        for target, errors in enumerate(np.moveaxis(folds, 2, 0)):
            means = errors.mean(axis=0)
            margin = errors[:, means.argmin()].std(ddof=1) / np.sqrt(5) * (rule == "1se")
            assert (
                np.ravel(selection.model.alpha)[target]
                == alphas[means <= means.min() + margin].max()
            )
        assert np.shape(selection.model.alpha) == ((2,) if per_target else ())

    @pytest.mark.parametrize("scale", [1e-60, 1e5])
    def test_default_alphas_follow_the_scale(self, data, scale):
        X, y = data
        scaled, plain = fastreg.fit_cv(X * scale, y), fastreg.fit_cv(X, y)
        assert_allclose(scaled.alphas, plain.alphas * scale**2)
        assert_allclose(scaled.validation_error, plain.validation_error)
        assert "edge" not in plain.diagnosis

    def test_diagnoses(self, data, rng):
        X, y = data
        x = rng.normal(size=200)
        for selection, words in [
            (fastreg.fit_cv(X, y[:, 1], alphas=[1e-3, 1e-2]), ["overfitted", "upper edge"]),
            (fastreg.fit_cv(X, y[:, 0], alphas=[1e4, 1e5]), ["underfitted", "lower edge"]),
            (fastreg.fit_cv(X[:, :3], X[:, :3] @ [1, 2, 3]), ["balanced", "lower edge"]),
            (fastreg.fit_cv(x, x**2, alphas=[1]), ["underfitted"]),
            (fastreg.fit_cv(x, x + 0.1 * x**2, alphas=[0, 99]), ["balanced"]),
            (
                fastreg.fit_cv(x, np.c_[x, 0 * x], alphas=[0], per_target=True),
                ["balanced", "Target 1"],
            ),
        ]:
            known = [
                "overfitted",
                "underfitted",
                "balanced",
                "upper edge",
                "lower edge",
                "Target 1",
            ]
            assert [word for word in known if word in selection.diagnosis] == words

    @pytest.mark.parametrize("alphas", [None, [10, 0, 1], [0]])
    def test_plot_repr_and_pickle(self, data, alphas):
        selection = pickle.loads(
            pickle.dumps(fastreg.fit_cv(data[0], data[1][:, 0], alphas=alphas))
        )
        ax, order = selection.plot(), np.argsort(selection.alphas)
        ax.figure.canvas.draw()
        assert_allclose(ax.lines[0].get_ydata(), selection.train_error[order])
        assert_allclose(ax.lines[1].get_ydata(), selection.validation_error[order])
        assert ax.lines[2].get_xdata()[0] == selection.model.alpha
        plt.close(ax.figure)
        assert f"{selection.validation_error.min():.6g}" in repr(selection)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "from 2 up"),
        ({"cv": 7}, "there are 6 row"),
        ({"cv": 2.0}, "a number of folds"),
        ({"cv": None}, "a number of folds"),
        ({"cv": "LOO"}, "'loo'"),
        ({"cv": [0, 1]}, "one label per row"),
        ({"cv": [([0, 1], [9])]}, "Split 0 of cv does not list rows"),
        ({"cv": [1] * 6}, "at least 2"),
        ({"cv": [0, 1, None, 0, 1, 1]}, "no label at row 2"),
        ({"cv": model_selection.GroupKFold(2)}, "pass their labels as cv"),
        ({"cv": model_selection.KFold(2), "sample_weight": [1, 1, 1, 0, 0, 0]}, "no training row"),
        ({"cv": model_selection.ShuffleSplit(1), "rule": "1se"}, "at least 2 splits"),
        ({"cv": "loo", "sample_weight": [1, 0, 0, 0, 0, 0]}, "2 rows"),
        ({"sample_weight": [1, 1, 1, 1, 1, -1]}, "negative weight, -1, at row 5"),
        ({"alphas": []}, "a list of numbers"),
        ({"alphas": [1, -1]}, "alphas holds -1"),
        ({"rule": "best"}, "'min' or '1se'"),
        ({"seed": None}, "whole number"),
        ({"y": [0, 1, 2, np.nan, 4, 5]}, "y has NaN at row 3"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastreg.fit_cv(**{"X": np.arange(6.0), "y": np.arange(6.0) ** 2, **options})


@pytest.mark.parametrize(
    ("n", "dtype", "layout"),
    [(3, "f8", "C"), (40, "f4", "part of wider"), (40, "i8", "reversed rows"), (30, "f8", "F")],
)
def test_a_subset_has_the_gram_matrix_of_a_copy(backend, rng, n, dtype, layout):
    whole = Problem.of(make_rows(rng, 1500, n, 2, True, dtype, layout), backend, None)
    listed, scaling = np.sort(rng.choice(1500, 700)), make_scaling(rng, whole.rows)
    subset = whole.with_rows(whole.rows.take_rows(listed))
    copy = Problem.of(Rows.of(*whole.rows.to_numpy(listed)), "blas", None)
    for extended in (False, True):
        found, expected = (
            np.tril(rounded(own.gram(scaling, extended).values)) for own in (subset, copy)
        )
        assert_allclose(found, expected, atol=1e-13 * np.abs(expected).max())


def test_shuffled_folds_are_even_and_every_split_is_as_likely():
    rows = Rows.of(np.ones((5, 1)), np.ones((5, 1)), None)
    counts = Counter(tuple(read_folds(2, rows, seed).parts[1]) for seed in range(2000))
    assert sorted(counts) == list(combinations(range(5), 2))
    assert all(150 < count < 250 for count in counts.values())


def test_training_sets_with_fewer_rows_than_features_keep_their_digits(rng):
    x, y = rng.normal(size=(220, 3)) * (rng.random((220, 3)) < 0.35), rng.normal(size=220)
    X = fastreg.Nystroem(150, gamma=0.5).bind(rng.normal(size=(150, 3))).transform(x)
    labels = np.arange(220) % 2
    splits = [(np.flatnonzero(labels != at), np.flatnonzero(labels == at)) for at in range(2)]
    expected = refits(X, y, splits, [5.0])[0]
    found = fastreg.fit_cv(X, y, alphas=[5], cv=labels).fold_errors
    assert_allclose(found.ravel(), np.ravel(expected), rtol=1e-10)


def test_a_long_diagnosis_says_that_it_goes_on(rng):
    selection = fastreg.fit_cv(rng.normal(size=20), rng.normal(size=(20, 14)), per_target=True)
    more = len(selection.diagnosis.splitlines()) - 10
    assert repr(selection).endswith(f"The diagnosis has {more} more line(s).")


@pytest.mark.parametrize(("second", "place"), [(2.6958172776438647, 1), (2.6958173, 0)])
def test_rounding_does_not_break_a_tie_of_alphas(second, place):
    errors = SimpleNamespace(means=np.array([[2.6958172776438643], [second]]))
    assert choose(np.array([0.05, 0.4]), [errors], "min", False)[0].alphas.tolist() == [place]
