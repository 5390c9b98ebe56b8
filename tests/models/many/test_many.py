"""Batches, groups and windows give what `fit` gives on each item's rows."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import fastreg
from fastreg import Status
from fastreg._models.many import hard_items as hard
from fastreg._models.many import run
from tests.layouts import CONVERTED_DTYPES, LAYOUTS, NATIVE_DTYPES, random_cells
from tests.oracle import Oracle

TESTS = "coef_stderr", "intercept_stderr", "coef_pvalue", "intercept_pvalue"
PER_TARGET = "coef", "intercept", "rss", "r2", *TESTS
OPTIONS = [{}, {"fit_intercept": False}, {"alpha": 3.0}, {"alpha": [0.0, 2.0]}]


def problem(rng, shape, n=3):
    X = rng.normal(5.0, 2.0, (*shape, n))
    return X, X @ rng.normal(size=(n, 2)) + rng.normal(size=(*shape, 2)), rng.random(shape) + 0.1


def assert_is_fit(fits, item, X, y, cov="classical", lags=None, **options):
    """Compare an item with `fit`. A `cov` of None stands for weights that decay."""
    model = fastreg.fit(X, y, backend="blas", **options)
    rows = {} if cov in ("classical", None) else {"X": X, "y": y, "cov": cov, "lags": lags}
    rows |= {"sample_weight": options.get("sample_weight")} if rows else {}
    summary, n = model.summary(**rows), len(model.coef)
    errors, pvalues = (own * (1 if cov else np.nan) for own in (summary.stderr, summary.pvalues))
    expected = {
        "coef_stderr": errors[-n:],
        "intercept_stderr": errors[0] if len(errors) > n else np.nan,
        "coef_pvalue": pvalues[-n:],
        "intercept_pvalue": pvalues[0] if len(errors) > n else np.nan,
        **{name: getattr(model, name) for name in ("coef", "intercept", "rss", "r2")},
        **{name: getattr(model, name) for name in ("rank", "n_rows", "n_dropped")},
    }
    for name, values in expected.items():
        found = getattr(fits, name)[item]
        np.testing.assert_allclose(found, values, rtol=1e-8, atol=1e-11, err_msg=f"{name} {item}")
    is_unique = model.rank == n or np.all(model.alpha)
    assert fits.status[item] == (Status.OK if is_unique else Status.RANK_DEFICIENT)


def assert_has_no_fit(fits, item, status):
    assert (fits.status[item], fits.rank[item]) == (status, 0)
    assert all(np.isnan(getattr(fits, name)[item]).all() for name in PER_TARGET)


def assert_keeps_promise(fits, item, X, y, alpha=0.0, **options):
    found = {name: getattr(fits, name)[item] for name in ("coef", "intercept", "rss", "r2")}
    errors = Oracle(X, y, **options).errors(SimpleNamespace(alpha=alpha, **found))
    assert errors.keep_promise(), (item, errors)


def hard_items(rng, m=40):
    """Return problems of 4 columns, each of which is hard in its own way."""
    X, noise = rng.normal(size=(m, 4)), rng.normal(size=m)
    y, t = X @ [1, 2, 3, 4] + noise, np.linspace(0, 1, m)[:, None]
    huge_row = np.r_[1e9, np.ones(m - 1)]
    return [
        (X + 1.7e9, y + 1e12),
        (X * [1e-9, 1, 1e9, 1e3], y),
        (X * 1e-160, y * 1e-150),
        (X * 1e170, y),
        ((t + 100) ** [1, 2, 3, 4], y),
        (np.c_[X[:, :3], X[:, 0] + 1e-7 * X[:, 3]], y),
        (np.c_[X[:, :3], 2 * X[:, 0]], y),
        (np.c_[X[:, :3], np.full(m, 0.1)], y),
        (np.c_[X[:, :3], np.zeros(m)], y),
        (np.eye(4)[np.arange(m) % 4], y),
        (X.round(), X.round() @ [1, 2, 3, 4]),
        (X, y - noise * (1 - 1e-7)),
        (X, np.full(m, 0.3)),
        (X, np.zeros(m)),
        (X * huge_row[:, None], y),
        (X, y * huge_row),
        (np.where(huge_row[:, None] > 1, 1e20, X), y),
        (np.where(huge_row[::-1, None] > 1, 1e20, X), y),
    ]


@pytest.fixture
def no_python_per_fit(monkeypatch):
    monkeypatch.setattr(run, "fit_one", lambda *_: pytest.fail("An item went through Python."))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("m", "n"), [(9, 1), (64, 8), (150, 3), (70, 21)])
@pytest.mark.usefixtures("no_python_per_fit")
def test_a_batch(rng, backend, options, m, n):
    X, y, weights = problem(rng, (7, m), n)
    weights[:, 0] = 0
    for given in (None, weights):
        fits = fastreg.fit_batched(X, y, sample_weight=given, backend=backend, **options)
        for item in range(7):
            own = None if given is None else given[item]
            assert_is_fit(fits, item, X[item], y[item], sample_weight=own, **options)


@pytest.mark.parametrize("options", OPTIONS[:3], ids=str)
def test_hard_items_in_a_batch_keep_the_promise(rng, backend, options):
    X, y = map(np.array, zip(*hard_items(rng), strict=True))
    fits = fastreg.fit_batched(X, y, backend=backend, **options)
    for item in range(len(X)):
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("always")
            model = fastreg.fit(X[item], y[item], backend="blas", **options)
            errors = model.summary().stderr[-4:]
        assert (fits.status[item] == Status.INACCURATE) == bool(doubts)
        if not doubts:
            assert_keeps_promise(fits, item, X[item], y[item], **options)
            assert fits.rank[item] == model.rank
        if not doubts and model.rss > 1e-20 * y[item] @ y[item] and "rotations" not in model.solver:
            np.testing.assert_allclose(fits.coef_stderr[item], errors, rtol=1e-7, err_msg=str(item))


@pytest.mark.parametrize(("gap", "status"), [(1e-8, Status.OK), (2e-14, Status.INACCURATE)])
def test_an_item_whose_errors_have_few_digits_is_inaccurate(rng, gap, status):
    x, other, y = rng.normal(size=(3, 40))
    X = np.c_[x, x + gap * other]
    for fits in (fastreg.fit_batched(X, [y]), fastreg.fit_grouped(X, y, np.zeros(40))):
        assert (fits.status[0], fits.rank[0]) == (status, 2)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_bad_item_in_a_batch_spoils_no_other(rng, backend, missing):
    X, y, weights = problem(rng, (9, 12))
    clean = fastreg.fit_batched(X, y, sample_weight=weights, backend=backend)
    X[1, 0, 2] = y[2, 11, 1] = weights[3, 5] = np.nan
    X[4, 3, 0], weights[5, 2], weights[6, 3:], weights[7] = -np.inf, -1, 0, 0
    fits = fastreg.fit_batched(X, y, sample_weight=weights, missing=missing, backend=backend)
    for name in PER_TARGET:
        np.testing.assert_array_equal(getattr(fits, name)[::8], getattr(clean, name)[::8])
    for item in (1, 2, 3):
        if missing == "raise":
            assert_has_no_fit(fits, item, Status.NOT_FINITE)
        else:
            assert_is_fit(fits, item, X[item], y[item], sample_weight=weights[item], missing="drop")
    assert_has_no_fit(fits, 4, Status.NOT_FINITE)
    assert_has_no_fit(fits, 5, Status.BAD_ARGUMENT)
    assert_has_no_fit(fits, 6, Status.TOO_FEW_ROWS)
    assert_has_no_fit(fits, 7, Status.TOO_FEW_ROWS)


@pytest.mark.usefixtures("no_python_per_fit")
def test_a_batch_shares_x_with_gaps_in_different_rows(rng, backend):
    X, y, weights = rng.normal(size=(90, 3)), rng.normal(size=(6, 90)), rng.random(90)
    y[rng.random(y.shape) < 0.3], y[0, :70] = np.nan, np.nan
    fits = fastreg.fit_batched(X, y, sample_weight=weights, missing="drop", backend=backend)
    for item in range(6):
        assert_is_fit(fits, item, X, y[item], sample_weight=weights, missing="drop")
    np.testing.assert_allclose(fits.predict(X), fits.coef @ X.T + fits.intercept[:, None])


@pytest.mark.parametrize("dtype", NATIVE_DTYPES + CONVERTED_DTYPES)
def test_a_batch_of_any_dtype(rng, backend, dtype):
    X, y = random_cells(rng, (3, 30, 5), dtype), random_cells(rng, (3, 30), dtype)
    fits = fastreg.fit_batched(X, y, backend=backend)
    for item in range(3):
        assert_is_fit(fits, item, X[item], y[item])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_batch_in_any_layout(rng, backend, layout):
    X, y, weights = problem(rng, (5, 70), 5)
    expected = fastreg.fit_batched(X, y, sample_weight=weights, backend=backend)
    X, y, weights = map(LAYOUTS[layout], (X, y, weights))
    fits = fastreg.fit_batched(X, y, sample_weight=weights, backend=backend)
    np.testing.assert_array_equal(fits.coef, expected.coef)


def test_a_batch_of_nanoseconds(rng, backend):
    ticks = rng.integers(0, 1000, (3, 20, 1))
    fits = fastreg.fit_batched(1_700_000_000 * 10**9 + ticks, 3.0 * ticks, backend=backend)
    np.testing.assert_allclose(fits.coef, 3, rtol=1e-12)
    np.testing.assert_allclose(fits.predict(1_700_000_000 * 10**9 + ticks), 3 * ticks, atol=1e-8)


@pytest.mark.parametrize(("m", "n", "alpha"), [(3, 6, 1.0), (12, 30, 1.0), (150, 140, 0.0)])
def test_a_batch_of_wide_items(rng, backend, m, n, alpha):
    X, y, _ = problem(rng, (2, m), n)
    fits = fastreg.fit_batched(X, y, alpha=alpha, backend=backend)
    for item in range(2):
        assert_is_fit(fits, item, X[item], y[item], alpha=alpha)


ROBUST = [{"cov": "HC0"}, {"cov": "HC1"}, {"cov": "HAC"}, {"cov": "HAC", "lags": 7}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("errors", ROBUST, ids=str)
@pytest.mark.usefixtures("no_python_per_fit")
def test_robust_errors_of_a_batch(rng, backend, options, errors):
    X, y, weights = problem(rng, (11, 150), 4)
    weights[:, 3], X[1, 70, 0], y[2, :60], X[3, :, 1], X[4, :, 2] = 0, np.nan, np.nan, 0, 2.5
    X[5, :, 3], X[6, :, 0] = 2 * X[5, :, 0], X[6, :, 1] + 1e-4 * X[6, :, 0]
    options = {"missing": "drop", **options, **errors}
    fits = fastreg.fit_batched(X, y, sample_weight=weights, backend=backend, **options)
    for item in range(11):
        assert_is_fit(fits, item, X[item], y[item], sample_weight=weights[item], **options)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cov", ["classical", "HC1", "HAC"])
def test_errors_and_tests_of_hard_items_in_a_batch(rng, backend, cov, fit_intercept):
    items = hard_items(rng)
    X, y = items[10][0], items[0][1] - 1e12
    lone = np.c_[np.arange(40) == 3, X[:, 1:] * (np.arange(40) != 3)[:, None]]
    X, y = map(np.array, zip(*items, (X, X @ [0.1, 0, 0.3, 0]), (lone, y), strict=True))
    fits = fastreg.fit_batched(X, y, cov=cov, fit_intercept=fit_intercept, backend=backend)
    for item in np.flatnonzero(fits.status < Status.INACCURATE):
        model = fastreg.fit(X[item], y[item], fit_intercept=fit_intercept, backend="blas")
        if "rotations" in model.solver or item in (14, 16, 17):  # Huge rows leave only rounding.
            continue
        summary = model.summary(*(X[item], y[item]) * (cov != "classical"), cov=cov)
        found = np.r_[fits.intercept_pvalue[item], fits.coef_pvalue[item]][1 - fit_intercept :]
        np.testing.assert_allclose(found, summary.pvalues, 1e-5, 1e-12, err_msg=str(item))
        if model.r2 < 1 - 1e-15:
            errors = summary.stderr[-4:]
            np.testing.assert_allclose(fits.coef_stderr[item], errors, 1e-6, err_msg=str(item))
    assert np.isnan(fits.coef_pvalue[-2]).tolist() == [False, True, False, True]


@pytest.mark.parametrize("errors", ROBUST, ids=str)
def test_robust_errors_of_groups(rng, errors):
    groups = rng.permutation(np.repeat([0, 1, 2, 3], [300, 65, 12, 7]))
    X, y, _ = problem(rng, groups.shape)
    X[groups == 1] *= 1e-160  # This one is left to Python.
    fits = fastreg.fit_grouped(X, y, groups, **errors)
    for item in range(4 - ("lags" in errors)):
        assert_is_fit(fits, item, X[groups == item], y[groups == item], **errors)
    if "lags" in errors:
        assert np.isnan(fits.coef_stderr[3]).all()
        assert np.isfinite(fits.coef[3]).all()
        assert "1 fit(s) have too few rows for the lags" in repr(fits)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("is_dependent", [False, True])
def test_a_shared_x_is_solved_once(rng, backend, options, is_dependent, monkeypatch):
    X, y, weights = problem(rng, (40, 400), 30)
    X, weights, solved = X[0], weights[0], []
    X[5, 0], y[3, 9, 1], y[4, 0, 0], y[6] = np.nan, np.nan, np.inf, 7.0
    X[:, 1] = X[:, 2] if is_dependent else X[:, 1]
    solve, fit_items = hard.solve, run.fit_items
    monkeypatch.setattr(hard, "solve", lambda *own: solved.append("all") or solve(*own))
    monkeypatch.setattr(run, "fit_items", lambda *a: solved.append(a[0].size) or fit_items(*a))
    options = {"sample_weight": weights, "missing": "drop", **options}
    fits = fastreg.fit_batched(X, y, backend=backend, **options)
    assert solved == ["all", 2]
    assert_has_no_fit(fits, 4, Status.NOT_FINITE)
    for item in (0, 3, 5, 6, 39):
        assert_is_fit(fits, item, X, y[item], **options)
    expected = np.einsum("rn,inp->irp", X, fits.coef) + fits.intercept[:, None]
    np.testing.assert_allclose(fits.predict(X), expected, atol=1e-9)


def test_case_15_one_bad_group():
    fits = fastreg.fit_grouped([1, 2, 3, 0, 0, 0], [2, 4, 7, 1, 2, 3], [0, 0, 0, 1, 1, 1])
    assert (*fits.coef[:, 0], *fits.intercept) == pytest.approx((2.5, 0, -2 / 3, 2))
    assert fits.status.tolist() == [Status.OK, Status.RANK_DEFICIENT]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("order", ["sorted", "runs", "random"])
@pytest.mark.usefixtures("no_python_per_fit")
def test_groups_of_unequal_size(rng, options, order):
    keys, sizes = np.array([-5, 0, 3, 70, 2**40]), np.array([7, 3000, 64, 65, 9])
    runs = rng.permutation(5) if order == "runs" else np.arange(5)
    groups = np.repeat(keys[runs], sizes[runs])
    groups = rng.permutation(groups) if order == "random" else groups
    X, y, weights = problem(rng, groups.shape)
    fits = fastreg.fit_grouped(X, y, groups, sample_weight=weights, **options)
    np.testing.assert_array_equal(fits.keys, keys)
    predictions = fits.predict(X, groups)
    for item, rows in enumerate(groups == keys[:, None]):
        assert_is_fit(fits, item, X[rows], y[rows], sample_weight=weights[rows], **options)
        expected = X[rows] @ fits.coef[item] + fits.intercept[item]
        np.testing.assert_allclose(predictions[rows], expected, atol=1e-11)


def test_a_huge_group_beside_tiny_ones(rng):
    groups = rng.permutation(np.r_[np.zeros(40_000, int), 1, 2, 2, np.full(50, 3)])
    X, y, _ = problem(rng, groups.shape, 30)
    X[groups == 0, 4] *= np.where(np.arange(40_000) == 7, np.nan, 1)
    assert_has_no_fit(fastreg.fit_grouped(X, y, groups), 0, Status.NOT_FINITE)
    fits = fastreg.fit_grouped(X, y, groups, missing="drop")
    for item in (0, 3):
        assert_is_fit(fits, item, X[groups == item], y[groups == item], missing="drop")
    assert_has_no_fit(fits, 2, Status.TOO_FEW_ROWS)
    assert fits.n_rows.tolist() == [39_999, 1, 2, 50]


def test_case_16_an_outlier_leaves_no_trace(rng):
    x = rng.normal(size=40)
    y = 2 * x
    x[3], y[3] = 1e9, 0
    fits = fastreg.fit_rolling(x, y, 5, fit_intercept=False)
    np.testing.assert_allclose(fits.coef[8:], 2, rtol=1e-15)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("window", [6, 64, 65, 150, 1000, None])
@pytest.mark.usefixtures("no_python_per_fit")
def test_windows(rng, options, window):
    X, y, weights = problem(rng, (330,))
    X[rng.random(330) < 0.03, 1], weights[[64, 150, 151]] = np.nan, 0
    settings = {"missing": "drop", **options}
    fits = fastreg.fit_rolling(X, y, window, min_rows=5, sample_weight=weights, **settings)
    is_usable = ~np.isnan(X[:, 1]) & (weights > 0)
    for end in [*range(0, 330, 7), 63, 64, 65, 127, 128, 129, 149, 150, 151, 299, 300, 329]:
        rows = slice(max(0, end + 1 - (window or 330)), end + 1)
        if is_usable[rows].sum() < 5:
            assert_has_no_fit(fits, end, Status.TOO_FEW_ROWS)
        else:
            assert_is_fit(fits, end, X[rows], y[rows], sample_weight=weights[rows], **settings)
    expected = np.einsum("in,inp->ip", X, fits.coef) + fits.intercept
    np.testing.assert_allclose(fits.predict(X), expected, atol=1e-9)


def test_a_bad_row_spoils_only_the_windows_that_hold_it(rng):
    X, y, _ = problem(rng, (60,))
    y[20, 0] = np.inf
    expected = [Status.TOO_FEW_ROWS] * 9 + [0] * 11 + [Status.NOT_FINITE] * 10 + [0] * 30
    assert fastreg.fit_rolling(X, y, 10).status.tolist() == expected
    expected = [Status.TOO_FEW_ROWS] * 3 + [0] * 17 + [Status.NOT_FINITE] * 40
    assert fastreg.fit_rolling(X, y, None).status.tolist() == expected


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_windows_over_changing_data_keep_the_promise(rng, fit_intercept):
    items = hard_items(rng, 15)
    X, y = map(np.concatenate, zip(*items[:2], *items[4:], strict=True))
    fits = fastreg.fit_rolling(X, y, 10, fit_intercept=fit_intercept)
    for end in range(14, len(y), 15):
        rows = slice(end - 9, end + 1)
        assert_keeps_promise(fits, end, X[rows], y[rows], fit_intercept=fit_intercept)


@pytest.mark.usefixtures("no_python_per_fit")
def test_windows_over_prices_and_timestamps_stay_in_compiled_code(rng):
    X = np.c_[1.7e9 + 60.0 * np.arange(3000), 1e4 + rng.normal(size=(3000, 2)).cumsum(axis=0)]
    y = X[:, 1] + 1e-4 * rng.normal(size=3000)
    fits = fastreg.fit_rolling(X, y, 100)
    for end in (99, 1550, 2999):
        assert_keeps_promise(fits, end, X[end - 99 : end + 1], y[end - 99 : end + 1])


def test_threads_change_no_bit(rng):
    X, y, _ = problem(rng, (60_000,), 8)
    groups = rng.integers(2000, size=60_000)
    for call in (
        lambda **more: fastreg.fit_batched(X.reshape(-1, 20, 8), y.reshape(-1, 20, 2), **more),
        lambda **more: fastreg.fit_grouped(X, y, groups, **more),
        lambda **more: fastreg.fit_rolling(X, y, 300, **more),
        lambda **more: fastreg.fit_rolling(X, y, None, **more),
    ):
        one, three = call(threads=1), call(threads=3)
        for name in PER_TARGET:
            np.testing.assert_array_equal(getattr(one, name), getattr(three, name))


@pytest.mark.parametrize("window", [9000, None])
def test_windows_across_tasks(rng, window):
    X, y, _ = problem(rng, (50_000,), 8)
    fits = fastreg.fit_rolling(X, y, window)
    for end in [*rng.integers(9000, 50_000, 8), 49_999]:
        rows = slice(end + 1 - window if window else 0, end + 1)
        assert_is_fit(fits, end, X[rows], y[rows])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.usefixtures("no_python_per_fit")
def test_dummies_and_exact_trends_stay_in_compiled_code(rng, fit_intercept):
    days, (X, y, weights) = np.arange(400), problem(rng, (400,), 1)
    X = np.c_[np.eye(12)[days // 31 % 12][:, 1:], X, np.ones(400), days > 200, 3 * (days > 200)]
    options = {"fit_intercept": fit_intercept}
    fits = fastreg.fit_rolling(X, y, 90, sample_weight=weights, **options)
    for end in range(89, 400, 13):
        rows = slice(end - 89, end + 1)
        assert_is_fit(fits, end, X[rows], y[rows], sample_weight=weights[rows], **options)
    trend = 100 + np.interp(days, days[::100], y[::100, 0])
    assert_keeps_promise(fastreg.fit_rolling(days, trend, 20), 150, days[131:151], trend[131:151])


def test_a_window_shorter_than_the_parameters_has_no_fit_unless_asked(rng):
    X, y, _ = problem(rng, (5,))
    assert set(fastreg.fit_rolling(X, y, 2).status) == {Status.TOO_FEW_ROWS}
    assert_is_fit(fastreg.fit_rolling(X, y, 2, min_rows=2), 4, X[3:], y[3:])
