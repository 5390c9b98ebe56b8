"""Every model on Dask's chunks gives what it gives in memory, from few passes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

import fastreg
from fastreg.sklearn import Ridge
from tests.oracle import Oracle

ROWS, CUTS = 600, (100, 0, 3, 197, *[30] * 10)

_rng = np.random.default_rng(0)
X = _rng.normal(3, 1, (ROWS, 4))
X[:, 0] += X[:, 3]
Y = X @ _rng.normal(size=4) + _rng.normal(size=ROWS)
WEIGHTS = _rng.random(ROWS) * (np.arange(ROWS) >= 110)
LABELS = _rng.integers(7, size=ROWS)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(firm=np.arange(ROWS) // 7, year=LABELS, y=Y)
IV = {"endogenous": 0, "instruments": 3}


@pytest.fixture(autouse=True)
def _on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def lazy(array):
    return da.from_array(array, (CUTS, *array.shape[1:]))


def robust(model, **options):
    return lambda X, y, **w: model(**w).summary(X, y, **options, **w).stderr


def linear(**weights):
    return fastreg.fit(X, Y, **weights)


def iv(**weights):
    return fastreg.fit_iv(X, Y, **IV, **weights)


# With the number of times that each computes its input, without weights and with them.
CALLS = {
    "predict": (lambda X, y, **_: linear().predict(X), 1, 1),
    "score": (lambda X, y, **w: linear().score(X, y, **w), 1, 1),
    "loss of a model": (lambda X, y, **w: linear().loss(X, y, **w), 1, 1),
    "predict of IV": (lambda X, y, **_: iv().predict(X), 1, 1),
    "score of IV": (lambda X, y, **w: iv().score(X, y, **w), 1, 1),
    "loss": (lambda X, y, **w: fastreg.loss(X, y, [1, 2, 3, 4], 5, **w), 1, 1),
    "gradient": (lambda X, y, **w: fastreg.gradient(X, y, [1, 2, 3, 4], **w)[0], 1, 1),
    "gram": (lambda X, y, **w: fastreg.gram(X, **w), 1, 1),
    "centred gram": (lambda X, y, **w: fastreg.gram(X, center=True, **w), 1, 1),
    "fit_gd": (lambda X, y, **w: fastreg.fit_gd(X, y, tol=1e-12, **w).coef, 1, 1),
    "fit_bayes": (lambda X, y, **w: fastreg.fit_bayes(X, y, alpha=2, **w).log_evidence, 1, 1),
    "fit_lasso": (lambda X, y, **w: fastreg.fit_lasso(X, y, alpha=0.1, **w).coef, 1, 1),
    "lasso_path": (lambda X, y, **w: fastreg.lasso_path(X, y, **w).coef, 1, 1),
    "fit_iv": (lambda X, y, **w: fastreg.fit_iv(X, y, **IV, **w).summary().stderr, 1, 1),
    "fit_cv": (lambda X, y, **w: fastreg.fit_cv(X, y, **w).fold_errors, 2, 2),
    "12 folds": (lambda X, y, **w: fastreg.fit_cv(X, y, cv=12, seed=3, **w).fold_errors, 2, 2),
    "runs": (lambda X, y, **w: fastreg.fit_cv(X, y, shuffle=False, **w).fold_errors, 2, 2),
    "labels": (lambda X, y, **w: fastreg.fit_lasso_cv(X, y, cv=LABELS, **w).fold_errors, 2, 2),
    "HC1": (robust(linear, cov="HC1"), 1, 1),
    "HC3": (robust(linear, cov="HC3"), 1, 1),
    "clusters": (robust(linear, cov="cluster", clusters=LABELS), 1, 2),
    "two ways": (robust(iv, cov="cluster", clusters=FRAME[["firm", "year"]]), 1, 2),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", CALLS)
def test_the_answer_and_the_number_of_passes(name, weights):
    (call, *passes), made = CALLS[name], []
    both = lazy(np.c_[X, Y]).map_blocks(lambda block: made.append(len(block)) or block, meta=X[:0])
    found = call(both[:, :4], both[:, 4], sample_weight=weights)
    assert_allclose(found, call(X, Y, sample_weight=weights), rtol=1e-9, strict=True)
    assert sum(made) == ROWS * passes[weights is not None]


@pytest.mark.parametrize("name", CALLS)
def test_a_bad_cell_is_named_as_in_memory(name):
    spoilt = X.copy()
    spoilt[[345, 590], 1] = np.inf
    with pytest.raises(ValueError, match="infinite value at row 345, column 1"):
        CALLS[name][0](lazy(spoilt), Y)


@pytest.mark.parametrize("name", ["score", "score of IV", "loss", "gram", "fit_gd", "fit_cv"])
def test_no_present_row(name):
    with pytest.raises(ValueError, match="sample_weight is 0 in every row"):
        CALLS[name][0](lazy(X), Y, sample_weight=0 * Y)
    with pytest.raises(ValueError, match="Every row has a missing value"):
        CALLS[name][0](lazy(X * np.nan), Y, missing="drop")


@pytest.mark.parametrize("name", ["score", "loss", "gradient", "centred gram", "fit_lasso"])
@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_weights_near_the_ends_of_the_range(name, factor):
    call, weights = CALLS[name][0], WEIGHTS * factor
    assert_allclose(
        call(lazy(X), Y, sample_weight=weights), call(X, Y, sample_weight=weights), 1e-9
    )


HARD = {
    "offsets": lambda X: X + 1e9,
    "a step between chunks": lambda X: X + [1e7, 0, 0, 0] * (np.arange(ROWS) >= 300)[:, None],
    "nearly dependent": lambda X: np.c_[X, X[:, 0] + 1e-7 * np.sin(np.arange(ROWS))],
    "dependent": lambda X: np.c_[X, X[:, 0], np.zeros(ROWS), np.ones(ROWS)],
    "extreme scales": lambda X: X * [1e-160, 1e120, 1, 1],
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("noise", [1, 1e-9])
def test_hard_data(name, noise):
    hard, y = HARD[name](X), X.sum(axis=1) + noise * np.cos(np.arange(ROWS))
    found, expected = (fastreg.fit_cv(own, y, alphas=[0], cv=3) for own in (lazy(hard), hard))
    assert Oracle(hard, y).errors(found.model).keep_promise()
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-4 if noise < 1 else 1e-7)
    found, expected = (fastreg.fit_lasso(own, y, alpha=0.01) for own in (lazy(hard), hard))
    assert_allclose(found.rss, expected.rss, rtol=1e-8)


def test_a_huge_row_that_sums_cannot_resolve_warns():
    uneven = X.copy()
    uneven[200] = 1e40
    with pytest.warns(fastreg.AccuracyWarning, match="correct digit"):
        fastreg.fit_cv(lazy(uneven), Y, alphas=[0])


def test_clusters_as_names_and_as_dask_columns():
    model, frame = fastreg.fit(FRAME[["a", "b"]], Y), dd.from_pandas(FRAME, npartitions=5)
    for names in ("firm", ["firm", "year"]):
        expected = model.summary(FRAME, Y, cov="cluster", clusters=names)
        for clusters in (names, frame[names], FRAME[names]):
            found = model.summary(frame, frame.y, cov="cluster", clusters=clusters)
            assert_allclose(found.stderr, expected.stderr, rtol=1e-10)
    with pytest.raises(ValueError, match="names 'town', but X has no columns"):
        model.summary(frame, frame.y, cov="cluster", clusters="town")
    with pytest.raises(ValueError, match="different indexes"):
        model.summary(frame, frame.y, cov="cluster", clusters=FRAME.firm[::-1])
    with pytest.raises(ValueError, match="X has 300 row"):
        model.summary(frame.loc[:299], frame.y.loc[:299], cov="HC1")


def test_columns_of_one_frame_share_a_read():
    reads = []
    frame = dd.from_map(lambda at: reads.append(at) or FRAME[at::3], range(3), meta=FRAME[:0])
    kept = frame[frame.a > 5]
    found = fastreg.fit_lasso(kept[["a", "b"]], 2 * kept.y, alpha=0.1, sample_weight=kept.year)
    assert sorted(reads) == [0, 1, 2]
    kept = FRAME[FRAME.a > 5]
    expected = fastreg.fit_lasso(kept[["a", "b"]], 2 * kept.y, alpha=0.1, sample_weight=kept.year)
    assert_allclose(found.coef, expected.coef)


def test_small_parquet_files_that_dask_merges_by_the_columns_read(tmp_path):
    dd.from_pandas(FRAME, npartitions=12).to_parquet(tmp_path)
    frame, columns = dd.read_parquet(tmp_path), list("abcd")
    for y in (frame.y, dd.read_parquet(tmp_path, columns=["y"]).y):
        assert_allclose(fastreg.fit(frame[columns], y).coef, linear().coef)
    kept, chosen = frame[frame.year > 2], LABELS > 2
    assert_allclose(linear().score(kept[columns], kept.y), linear().score(X[chosen], Y[chosen]))


def test_columns_of_a_frame_that_was_categorized(tmp_path):
    table, columns = FRAME.astype({"year": str}), ["a", "year"]
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).categorize(["year"])
    expected = fastreg.fit(frame[columns].compute(), Y)
    assert_allclose(fastreg.fit(frame[columns], frame.y).coef, expected.coef)


def test_a_mask_survives_cutting_y_anew():
    masked = da.from_array(np.ma.masked_where(np.arange(ROWS) == 345, Y), 7, asarray=False)
    with pytest.raises(ValueError, match="y has a masked entry at row 345"):
        fastreg.fit(lazy(X), masked)


@pytest.mark.parametrize(
    "fit", [fastreg.fit, lambda *data, **options: fastreg.fit_cv(*data, **options).model]
)
def test_rows_that_lack_only_some_targets_are_noted(fit):
    gaps = np.c_[Y, -Y]
    gaps[::50, 0] = gaps[::200, 1] = np.nan
    assert "9 of those lack only some targets" in repr(fit(lazy(X), gaps, missing="drop"))


def test_folds_as_a_dask_column():
    frame = dd.from_pandas(FRAME, npartitions=3)
    found = fastreg.fit_cv(frame[["a", "b"]], frame.y, cv=frame.year)
    assert_allclose(found.fold_errors, fastreg.fit_cv(X[:, :2], Y, cv=LABELS).fold_errors)


def test_a_formula_finds_its_columns_in_each_chunk():
    model = fastreg.fit_formula("y ~ np.log(d + 9) + C(year)", FRAME)
    frame = dd.from_pandas(FRAME.sort_values("year"), npartitions=4, sort=False)
    assert_allclose(model.predict(frame), model.predict(frame.compute()))
    assert_allclose(model.score(frame), model.r2)
    found, expected = (model.summary(own, cov="cluster", clusters="firm") for own in (frame, FRAME))
    assert_allclose(found.stderr, expected.stderr)


def test_fixed_effects_count_their_unseen_levels_over_all_chunks():
    columns, seen = ["a", "year"], FRAME.year != 3
    model = fastreg.fit_fixed_effects(FRAME[columns][seen], Y[seen], "year")
    frame = dd.from_pandas(FRAME, npartitions=9)
    words = rf"^{(~seen).sum()} row\(s\), from row {seen.argmin()} on"
    with pytest.warns(RuntimeWarning, match=words):
        assert_allclose(model.predict(frame)[seen], model.predict(FRAME[seen]))
    with pytest.warns(RuntimeWarning, match=words):
        assert_allclose(model.score(frame, frame.y), model.r2)
    with pytest.raises(TypeError, match="robust covariance with absorbed effects"):
        model.summary(frame, frame.y, cov="HC1")


def test_levels_that_no_present_row_has_get_no_dummy():
    kinds = pd.Categorical.from_codes(1 + np.arange(ROWS) // 100, list("stuvwxyz"))
    table = FRAME[["a"]].assign(kind=kinds)
    frame, weights = dd.from_pandas(table, npartitions=4), {"sample_weight": WEIGHTS}
    found, expected = (fastreg.fit_lasso(own, Y, alpha=0.01, **weights) for own in (frame, table))
    assert found.feature_names == expected.feature_names
    assert_allclose(found.coef, expected.coef)
    assert_allclose(fastreg.gram(frame, center=True), fastreg.gram(table, center=True))
    with pytest.raises(ValueError, match="no row of the level 's'"):
        fastreg.loss(frame, Y, np.ones(6))


def test_a_data_array_keeps_its_labels():
    labels = {"time": np.arange(ROWS), "feature": list("abcd")}
    array, y = xr.DataArray(lazy(X), labels), xr.DataArray(Y, {"time": labels["time"]})
    model = fastreg.fit(array, y.chunk(time=77))
    assert model.feature_names == tuple("abcd")
    assert_allclose(model.predict(array[:, ::-1]), linear().predict(X))
    with pytest.raises(ValueError, match="different indexes"):
        fastreg.fit(array[100:200], y[199:99:-1])


def test_a_warning_in_a_chunk_reaches_the_caller_once():
    model = fastreg.fit(xr.DataArray(X, {"feature": list("abcd")}, ("time", "feature")), Y)
    renamed = xr.DataArray(lazy(X), {"feature": list("wxyz")}, ("time", "feature"))
    with pytest.warns(UserWarning, match="matched by position") as caught:
        model.predict(renamed)
    assert [own.filename for own in caught] == [__file__]


def test_predictions_keep_their_type_for_few_rows_and_none():
    narrow = lazy(X.astype("f4"))
    for least in (5, 99):
        expected = linear().predict(X.astype("f4")[X[:, 1] > least])
        assert_array_equal(linear().predict(narrow[narrow[:, 1] > least]), expected, strict=True)


def test_feature_maps_are_made_in_the_chunks():
    maps, options = [None, fastreg.Polynomial(2)], {"alphas": [0, 1], "sample_weight": WEIGHTS}
    found, expected = (fastreg.fit_cv(own, Y, features=maps, **options) for own in (lazy(X), X))
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)
    huge = X * np.where(np.arange(ROWS) == 400, 1e200, 1)[:, None]
    with pytest.raises(ValueError, match="Row 400 of X gives an infinite value in feature"):
        fastreg.fit_lasso(lazy(huge), Y, alpha=1, features=maps[1])


def test_sums_over_the_memory_limit(monkeypatch):
    wide = np.random.default_rng(1).normal(size=(ROWS, 30))
    expected = fastreg.fit(wide, Y).coef
    monkeypatch.setenv("FASTREG_MAX_BYTES", "5000")
    assert_allclose(fastreg.fit_gd(da.from_array(wide, 300), Y).coef, expected, atol=1e-6)
    with pytest.raises(ValueError, match="Use fewer columns"):
        fastreg.fit_lasso(lazy(wide), Y, alpha=1)


def test_sparse_chunks():
    chunks = da.from_array(X * (X > 3), (200, 4)).map_blocks(sparse.csr_array)
    for name in ("predict", "gram", "fit_cv"):
        assert_allclose(CALLS[name][0](chunks, Y), CALLS[name][0](X * (X > 3), Y), rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda X: fastreg.fit_cv(X, Y, cv="loo"), "a number of folds"),
        (lambda X: fastreg.fit_lasso_cv(X, Y, cv=KFold()), "a number of folds"),
        (lambda X: fastreg.fit_cv(X, Y, solver="iterative"), "solver='direct'"),
        (lambda X: fastreg.fit_iv(X, Y, **IV, absorb=1), "categorical columns"),
        (lambda X: linear().summary(X, Y, cov="HAC"), "cov='cluster'"),
    ],
)
def test_what_needs_more_than_sums_is_refused_before_any_work(call, remedy):
    with pytest.raises(TypeError, match=rf"X.compute\(\).*{remedy}"):
        call(lazy(X).map_blocks(lambda _: 1 / 0, meta=X[:0]))


def with_unknown_levels(table):
    return dd.from_pandas(table, npartitions=3).astype({"year": "category"})


@pytest.mark.parametrize(
    ("call", "hold", "remedy"),
    [
        (
            lambda X: fastreg.fit_gd(X, Y, batch_size=99, max_iter=2, tol=0).coef,
            dd.from_pandas,
            "batch_size=None",
        ),
        (
            lambda X: fastreg.fit_gd(X, Y, features=fastreg.Nystroem(3)).coef,
            dd.from_pandas,
            "Bind it",
        ),
        (lambda X: Ridge().fit(X, Y).coef_.round(9), dd.from_pandas, "fastreg.fit"),
        (fastreg.gram, with_unknown_levels, "categorize"),
        (fastreg.gram, dask.delayed, "Only a Dask array or data frame"),
    ],
)
def test_what_has_always_gathered_still_does_with_a_warning(call, hold, remedy):
    held = hold(FRAME[["a", "year"]])
    with pytest.warns(UserWarning, match=f"gathered into memory.*{remedy}"):
        assert_array_equal(call(held), call(held.compute()))
