"""The lasso and its path: known answers, other solvers, and hard data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.linear_model import lars_path

import fastreg
from fastreg._backends.cpu import active_set
from fastreg._linalg.lasso import extended, solve, working_set
from fastreg._linalg.problem import Problem
from tests.lasso_oracle import LassoOracle

LINE = [0, 1, 2, 3], [0, 1, 1, 3]


def sparse_truth(rng, m, n, p=()):
    X = rng.normal(size=(m, n)) + rng.normal(size=(m, 1)) + rng.normal(size=n)
    return X, X[:, :4] @ rng.normal(size=(4, *p)) + rng.normal(2, 1, size=(m, *p))


def assert_optimal(X, y, coef, intercept, alpha, l1_ratio=1.0, weights=None, factors=1.0):
    """Check the conditions that define the minimiser, in NumPy alone."""
    weights = np.ones(len(y)) if weights is None else weights
    residuals = (y - X @ coef - intercept) * weights / weights.sum()
    pull, l1 = X.T @ residuals - alpha * (1 - l1_ratio) * factors * coef, alpha * l1_ratio * factors
    assert abs(residuals.sum()) < 1e-11
    assert (np.abs(pull) <= l1 + 1e-10).all()
    np.testing.assert_allclose(pull[coef != 0], (l1 * np.sign(coef))[coef != 0], atol=1e-10)


@pytest.fixture
def passes(monkeypatch):
    """List the widths of the Gram matrices that are summed, and the other passes by name."""
    seen = []
    for name in ("gram", "compensated_residual", "rmatvec"):

        def counted(problem, *more, name=name, method=getattr(Problem, name), **options):  # noqa: B008
            seen.append(problem.rows.x.shape[1] if name == "gram" else name)
            return method(problem, *more, **options)

        monkeypatch.setattr(Problem, name, counted)
    return seen


@pytest.mark.parametrize(("weights", "top"), [(None, 1.125), ([1, 1, 1, 5], 1.21875)])
def test_the_grid_starts_where_the_slope_leaves_zero(weights, top, backend):
    path = fastreg.lasso_path(*LINE, sample_weight=weights, backend=backend)
    np.testing.assert_allclose(path.alphas, np.geomspace(top, top / 1000, 100), rtol=1e-14)
    assert path.coef[0, 0] == 0 < path.coef[1, 0]
    assert fastreg.fit_lasso(*LINE, alpha=top, sample_weight=weights).n_nonzero == 0
    assert fastreg.fit_lasso(*LINE, alpha=top * (1 - 1e-12), sample_weight=weights).n_nonzero == 1


def test_without_an_l1_part_it_is_ridge(backend):
    model = fastreg.fit_lasso(*LINE, alpha=1, l1_ratio=0, backend=backend)
    assert (*model.coef, model.intercept, model.rss, model.r2) == pytest.approx(
        (0.5, 0.5, 1.5, 1 - 1.5 / 4.75), abs=1e-15
    )
    assert (model.alpha, model.l1_ratio, model.n_nonzero, model.n_rows) == (1, 0, 1, 4)
    assert "l1_ratio" in repr(model)


def test_the_path_of_lars_on_the_diabetes_data(backend):
    X, y = load_diabetes(return_X_y=True)
    knots, _, coef = lars_path(X, y - y.mean(), method="lasso")
    # The path is linear between its knots.
    alphas, expected = (knots[1:] + knots[:-1]) / 2, (coef.T[1:] + coef.T[:-1]) / 2
    path = fastreg.lasso_path(X, y, alphas=alphas, backend=backend)
    np.testing.assert_allclose(path.coef, expected, atol=1e-8)
    np.testing.assert_array_equal(path.coef == 0, np.abs(expected) < 1e-10)
    assert fastreg.lasso_path(X, y).alphas[0] == pytest.approx(knots[0], rel=1e-13)


@pytest.mark.parametrize("shape", [(60, 8), (12, 40), (30, 450)])
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_each_fit_of_a_path_is_optimal(rng, shape, l1_ratio, backend):
    X, Y = sparse_truth(rng, *shape, p=(2,))
    weights = rng.uniform(0.5, 2, len(X)) * (np.arange(len(X)) != 3)
    factors = np.append(0, rng.uniform(0.5, 2, shape[1] - 1))
    options = {"l1_ratio": l1_ratio, "penalty_factor": factors, "sample_weight": weights}
    spoiled = np.where(weights[:, None] > 0, X, np.nan)
    path = fastreg.lasso_path(spoiled, Y, backend=backend, **options)
    assert path.coef.shape == (100, shape[1], 2)
    assert path.alphas[-1] / path.alphas[0] == pytest.approx(1e-3 if shape[1] < 10 else 1e-2)
    assert not path.coef[0, 1:].any()
    assert fastreg.fit_lasso(X, Y, alpha=path.alphas[0] * (1 - 1e-9), **options).coef[1:].any()
    for alpha, coef, intercept in zip(path.alphas, path.coef, path.intercept, strict=True):
        for k in range(2):
            assert_optimal(X, Y[:, k], coef[:, k], intercept[k], alpha, l1_ratio, weights, factors)
    model = fastreg.fit_lasso(X, Y, alpha=path.alphas[[20, 90]], backend=backend, **options)
    np.testing.assert_allclose(model.coef, path.coef[[20, 90], :, [0, 1]].T, atol=1e-10)
    np.testing.assert_allclose(model.rss, weights @ (Y - model.predict(X)) ** 2)
    np.testing.assert_allclose(model.r2, model.score(X, Y, sample_weight=weights))
    assert (model.dual_gap < 1e-12).all()


@pytest.mark.parametrize("shape", [(50, 6), (20, 420)])
def test_standardize_penalises_unit_columns_and_keeps_the_units(rng, shape, backend):
    X, y = sparse_truth(rng, *shape)
    units, spreads = 10.0 ** rng.integers(-150, 150, shape[1]), X.std(axis=0)
    expected = fastreg.fit_lasso(X / spreads, y, alpha=0.1, l1_ratio=0.8)
    options = {"l1_ratio": 0.8, "standardize": True, "backend": backend}
    model = fastreg.fit_lasso(X * units, y, alpha=0.1, **options)
    np.testing.assert_allclose(model.coef * units * spreads, expected.coef, atol=1e-11)
    assert model.n_nonzero == expected.n_nonzero < shape[1]


def test_given_alphas_keep_their_order(rng):
    X, y = sparse_truth(rng, 40, 6)
    path = fastreg.lasso_path(X, y, alphas=(alphas := [0.1, 1e300, 0, 0.5, 0.1]))
    assert path.alphas.tolist() == alphas
    for alpha, coef in zip(alphas, path.coef, strict=True):
        np.testing.assert_allclose(coef, fastreg.fit_lasso(X, y, alpha=alpha).coef, atol=1e-12)
    np.testing.assert_allclose(path.coef[2], fastreg.fit(X, y).coef)


def test_the_top_allows_for_bounds():
    X, y = [[0, 3], [1, 1], [2, 1], [3, -9]], LINE[1]
    assert fastreg.lasso_path(X, y).alphas[0] == pytest.approx(5)
    assert fastreg.lasso_path(X, y, bounds=(0, None)).alphas[0] == pytest.approx(1.125)


@pytest.mark.parametrize(("y", "bounds"), [([2, 2, 2, 2], None), (LINE[1], (None, 0))])
def test_if_no_alpha_matters_the_grid_starts_from_one(y, bounds):
    path = fastreg.lasso_path(LINE[0], y, bounds=bounds)
    assert path.alphas[0] == 1
    assert not path.coef.any()
    np.testing.assert_array_equal(path.intercept, np.mean(y))


@pytest.mark.parametrize("function", [fastreg.lasso_path, fastreg.fit_lasso_cv])
@pytest.mark.parametrize(
    "options", [{"l1_ratio": 0}, {"penalty_factor": [0]}, {"bounds": (0.1, None)}], ids=str
)
def test_without_a_top_alphas_must_be_given(function, options):
    options = options | ({"cv": 2} if function is fastreg.fit_lasso_cv else {})
    with pytest.raises(ValueError, match="Pass alphas"):
        function(*LINE, **options)
    assert function(*LINE, alphas=[1], **options).alphas == [1]


def test_tall_data_is_read_once(rng, passes):
    X, y = sparse_truth(rng, 3000, 20)
    fastreg.fit_lasso(X, y, alpha=0.1), fastreg.lasso_path(X, y), fastreg.fit(X, y, bounds=(0, 1))
    assert passes == [20] * 3


def test_wide_data_sums_only_a_working_set_and_checks_several_alphas_in_a_read(rng, passes):
    X, y = sparse_truth(rng, 60, 5000)
    fastreg.lasso_path(X, y)
    assert max(each for each in passes if isinstance(each, int)) < 500
    assert passes.count("rmatvec") < 25


def test_a_sparse_x_too_wide_for_its_gram_matrix(rng, monkeypatch):
    monkeypatch.setenv("FASTREG_MAX_BYTES", "2e7")
    X = sparse.random_array((3000, 30_000), density=1e-3, format="csr", rng=rng)
    y = X[:, :50] @ np.full(50, 5.0) + rng.normal(size=3000) / 10
    model = fastreg.fit_lasso(X, y, alpha=1e-3)
    assert 20 < model.n_nonzero < 100
    assert_optimal(X, y, model.coef, model.intercept, 1e-3)
    with pytest.raises(ValueError, match="Pass a larger alpha"):
        fastreg.fit_lasso(X, y, alpha=1e-3, l1_ratio=1e-6)
    with pytest.raises(ValueError, match="Use fewer columns"):
        fastreg.fit_lasso(X, y, alpha=1e-3, l1_ratio=0)


def test_a_working_set_decides_columns_that_the_product_with_x_cannot(rng, monkeypatch):
    monkeypatch.setattr(working_set, "_ADDED_COLUMNS", 2)
    X, y = sparse_truth(rng, 15, 420)
    X = np.round(X * 16)
    expected = fastreg.fit_lasso(X, y, alpha=0.5).coef
    timestamps = X.astype(np.int64) + 1_700_000_000 * 10**9
    np.testing.assert_allclose(
        fastreg.fit_lasso(timestamps, y, alpha=0.5).coef, expected, atol=1e-12
    )


@pytest.mark.parametrize("l1_ratio", [1, 0.7])
def test_many_free_columns_are_factored_at_once(rng, monkeypatch, l1_ratio):
    sizes, factor = [], active_set.algebra.cholesky_in_place
    monkeypatch.setattr(
        active_set.algebra, "cholesky_in_place", lambda a: sizes.append(len(a)) or factor(a)
    )
    X = rng.normal(size=(900, 600))
    X[:, -1], y = X[:, 0], X.sum(axis=1) + rng.normal(size=900)
    model = fastreg.fit_lasso(X, y, alpha=0.01, l1_ratio=l1_ratio)
    assert min(sizes) > 390
    assert_optimal(X, y, model.coef, model.intercept, 0.01, l1_ratio)


@pytest.mark.parametrize("standardize", [False, True])
def test_duplicate_columns_give_a_sparse_minimiser(rng, standardize, backend):
    X, y = sparse_truth(rng, 80, 5)
    X[:, 0] = X[:, 0] > X[:, 0].mean()
    y += 3 * X[:, 0]
    twice, options = np.c_[X, 1 - X[:, 0], X[:, 1:], np.ones(80)], {"standardize": standardize}
    expected = fastreg.lasso_path(X, y, **options)
    path = fastreg.lasso_path(twice, y, backend=backend, **options)
    first, second = path.coef[:, :5], path.coef[:, 5:10] * [-1, 1, 1, 1, 1]
    np.testing.assert_allclose(first + second, expected.coef, atol=1e-12)
    assert not (first * second).any()


@pytest.mark.parametrize("distance", [1e-3, 1e-5, 1e-8])
def test_strongly_correlated_columns_keep_the_promise(rng, distance, backend):
    X = rng.normal(size=(40, 1)) + distance * rng.normal(size=(40, 5))
    y, alpha = X @ [3, -2, 1, 0, 0] + distance * rng.normal(size=40), distance**2 / 4
    model = fastreg.fit_lasso(X, y, alpha=alpha, backend=backend)
    oracle = LassoOracle(X, y)
    errors = oracle.errors_at(alpha, 0, model.coef, model.intercept, model.r2, model.rss)
    assert max(errors[:2]) <= 1e-10
    assert max(errors[2:]) <= 1e-8
    assert 1 < model.n_nonzero == np.count_nonzero(oracle.coef)


def test_moments_of_chunks_give_the_fit_of_the_rows(rng, backend):
    X, Y = sparse_truth(rng, 90, 6, p=(2,))
    frame = (
        pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(list("abc") * 30, list("abzc")))
    )
    total = sum(
        fastreg.moments(frame[at : at + 30], Y[at : at + 30], backend=backend) for at in (0, 30, 60)
    )
    options = {"alpha": [0.02, 0.3], "l1_ratio": 0.9, "standardize": True, "bounds": (-0.4, None)}
    options["penalty_factor"] = [1, 2, 1, 1, 1, 1, 0, 0]
    model, expected = total.solve_lasso(**options), fastreg.fit_lasso(frame, Y, **options)
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-12)
    np.testing.assert_allclose(model.predict(frame), expected.predict(frame))
    assert model.feature_names == expected.feature_names


def test_moments_that_are_too_coarse_warn_with_a_remedy_that_works(rng):
    X = rng.normal(size=(5000, 1)) + 1e-5 * rng.normal(size=(5000, 2))
    y, options = X @ [2, -1], {"alpha": 1e-13}
    with pytest.warns(fastreg.AccuracyWarning, match="precision='extended'"):
        fastreg.moments(X, y, precision="double").solve_lasso(**options)
    model = fastreg.moments(X, y, precision="extended").solve_lasso(**options)
    np.testing.assert_allclose(model.coef, fastreg.fit_lasso(X, y, **options).coef, rtol=1e-10)


def test_a_fit_that_is_cut_short_warns_and_its_gap_bounds_the_excess(rng, monkeypatch):
    X = rng.normal(size=(40, 1)) + 1e-7 * rng.normal(size=(40, 5))
    y, alpha = X @ [3e6, -2e6, -1e6, 0, 0], 1e-10
    monkeypatch.setattr(extended, "_STEPS_PER_COLUMN", 0)
    monkeypatch.setattr(extended, "_SPARE_STEPS", 1)
    with pytest.warns(fastreg.ConvergenceWarning, match="duality gap"):
        short = fastreg.fit_lasso(X, y, alpha=alpha)
    monkeypatch.undo()
    short_value, least = (
        own.rss / 80 + alpha * np.abs(own.coef).sum()
        for own in (short, fastreg.fit_lasso(X, y, alpha=alpha))
    )
    assert 1e-4 < short_value - least <= short.dual_gap


def test_a_penalty_too_faint_to_break_a_tie_warns(rng):
    X, y = sparse_truth(rng, 30, 4)
    with pytest.warns(fastreg.AccuracyWarning, match="larger alpha"):
        fastreg.fit_lasso(np.c_[X, 2 * X[:, 0]], y, alpha=1e-40)


def test_threads_do_not_change_the_bits(rng):
    X, y = sparse_truth(rng, 30_000, 30)
    one, three = (fastreg.lasso_path(X, y, backend="cpu", threads=count).coef for count in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_the_working_set_agrees_with_the_gram_matrix_on_mapped_features(rng, monkeypatch, backend):
    X, y = sparse_truth(rng, 50, 6)
    options = {"alpha": 0.05, "features": fastreg.Polynomial(2), "bounds": (-0.2, 0.5)}
    expected = fastreg.fit_lasso(X, y, **options)
    monkeypatch.setattr(solve, "suits_gram", lambda _: False)
    monkeypatch.setattr(working_set, "_ADDED_COLUMNS", 3)
    model = fastreg.fit_lasso(X, y, backend=backend, **options)
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-12)
    np.testing.assert_allclose(model.predict(X), expected.predict(X))


def test_the_plot_names_the_first_to_enter_as_plain_text(rng):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X = pd.DataFrame(rng.normal(size=(200, 13)), columns=["_a", "$b^$", *"cdefghijklm"])
    path = fastreg.lasso_path(X, X @ np.arange(13.0, 0, -1) ** 2)
    ax = path.plot(figure.subplots())
    with warnings.catch_warnings(action="error"):
        figure.draw_without_rendering()
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert {"_a", "$b^$"} < set(names)
    assert (len(names), len(ax.lines), ax.get_xscale()) == (10, 13, "log")
    line = next(line for line in ax.lines if line.get_label() == "_a")
    np.testing.assert_array_equal(line.get_xydata(), np.c_[path.alphas, path.coef[:, 0]])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": -1}, "at least 0"),
        ({"alpha": [1, 2]}, "one per target"),
        ({"l1_ratio": 1.5}, "from 0, for ridge"),
        ({"l1_ratio": [0.5, 1]}, "one number"),
        ({"penalty_factor": [1]}, "2 feature"),
        ({"penalty_factor": [1, -1]}, "-1.0 for 'b'"),
        ({"penalty_factor": [np.inf, 1]}, "bound it by 0"),
        ({"penalty_factor": {"a": 0}}, "a number for each feature"),
        ({"penalty_factor": pd.Series({"b": 0, "a": 1})}, "another order"),
        ({"bounds": 0}, "not a pair"),
        ({"bounds": [(0, 1)] * 3}, "zip"),
        ({"bounds": (1, 0)}, "lower bound first"),
        ({"bounds": ([0, np.nan], None)}, "NaN for 'b'. Pass None for an open end"),
        ({"bounds": (None, [1, 2, 3])}, "upper side"),
    ],
    ids=str,
)
def test_bad_options_name_a_remedy(options, words):
    X = pd.DataFrame({"a": LINE[0], "b": [1, 0, 0, 1]})
    with pytest.raises((ValueError, TypeError), match=words):
        fastreg.fit_lasso(X, LINE[1], **{"alpha": 1} | options)


@pytest.mark.parametrize("alpha", [1e-14, 1e-18, 1e-30])
def test_the_gap_is_rounding_at_a_tiny_alpha(rng, alpha):
    X, y = sparse_truth(rng, 50, 5)
    assert fastreg.fit_lasso(X, y, alpha=alpha).dual_gap < 1e-20
    assert fastreg.moments(X, y).solve_lasso(alpha=alpha).dual_gap < 1e-20


@pytest.mark.parametrize("call", [fastreg.lasso_path, fastreg.fit_lasso_cv])
def test_alphas_is_no_count(rng, call):
    X, y = sparse_truth(rng, 20, 4)
    with pytest.raises(TypeError, match=r"such as \[20\]"):
        call(X, y, alphas=20)
    assert call(X, y, alphas=[20]).alphas.tolist() == [20]


def test_the_order_of_labelled_factors_is_spelt_out_with_its_dummies(rng):
    X = pd.DataFrame({"g": pd.Categorical(list("abc") * 4), "x": rng.normal(size=12)})
    factors = pd.Series({"x": 0, "g[b]": 1, "g[c]": 1})
    with pytest.raises(ValueError, match=r"order \['g\[b\]', 'g\[c\]', 'x'\]\.$"):
        fastreg.fit_lasso(X, X.x, alpha=1, penalty_factor=factors)
    model = fastreg.fit_lasso(X, X.x, alpha=1, penalty_factor=factors[["g[b]", "g[c]", "x"]])
    assert model.coef == pytest.approx([0, 0, 1])


def test_the_warning_of_moments_names_fit_lasso(rng):
    x = rng.normal(size=30)
    total = fastreg.moments(np.c_[x, x], x + rng.normal(size=30), precision="extended")
    with pytest.warns(fastreg.AccuracyWarning, match="Call fit_lasso on the rows"):
        total.solve_lasso(alpha=1e-40, l1_ratio=0.5)


def test_the_plot_of_an_empty_path_spans_its_alphas():
    ax = fastreg.lasso_path(*LINE, alphas=[1e3, 1e5]).plot(Figure().subplots())
    assert ax.get_xlim() == pytest.approx((1e3, 1e5), rel=0.3)
