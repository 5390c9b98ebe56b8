"""Clusters in several dimensions, and the choice between t and the normal."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg

RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, [23, 11, 15], (400, 3))
X = RNG.normal(size=(400, 3)) + RNG.normal(size=(23, 3))[LABELS[:, 0]]
Y = X @ [1, 0, 0.1] + RNG.normal(size=400) + RNG.normal(size=(23, 11)).take(LABELS[:, :2]).sum(1)
WEIGHTS = RNG.uniform(0.5, 2, 400)
COLUMNS = dict(zip("abc", X.T, strict=True))
TWO = {"firm": [f"firm {own}" for own in LABELS[:, 0]], "year": LABELS[:, 1]}


def clustered(clusters, x=X, y=Y, **options):
    return fastreg.fit(x, y).summary(x, y, cov="cluster", clusters=clusters, **options)


@pytest.mark.parametrize("use_t", [True, False])
@pytest.mark.parametrize("groups", [LABELS[:, 0], LABELS[:, :2]], ids=["one", "two"])
def test_against_statsmodels(backend, groups, use_t):
    given = {"sample_weight": WEIGHTS, "backend": backend}
    summary = fastreg.fit(X, Y, **given).summary(
        X, Y, cov="cluster", clusters=groups, use_t=use_t, **given
    )
    expected = sm.WLS(Y, sm.add_constant(X), WEIGHTS).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=use_t
    )
    assert_allclose(summary.cov, expected.cov_params(), rtol=1e-9)
    assert_allclose(summary.pvalues, expected.pvalues, rtol=1e-8)
    assert_allclose(summary.conf_int(), expected.conf_int(), rtol=1e-8)
    assert summary.fvalue == pytest.approx(expected.fvalue, rel=1e-9)


@pytest.mark.parametrize(("cov", "use_t"), [("classical", False), ("HC1", True), ("HC3", True)])
def test_the_other_distribution(cov, use_t):
    summary = fastreg.fit(X, Y).summary(X, Y, cov=cov, use_t=use_t)
    kind = "nonrobust" if cov == "classical" else cov
    expected = sm.OLS(Y, sm.add_constant(X)).fit(cov_type=kind, use_t=use_t)
    assert_allclose(summary.pvalues, expected.pvalues, rtol=1e-8)
    assert_allclose(summary.conf_int(0.9), expected.conf_int(0.1), rtol=1e-8)
    assert ("Student's t with 396 df" if use_t else "the normal distribution") in repr(summary)


def test_the_printed_summary_counts_the_clusters_and_the_df():
    summary = clustered(LABELS[:, :2], use_t=True)
    assert summary.n_rows == 400
    assert "for 23 by 11 clusters" in repr(summary)
    assert "Student's t with 10 df" in repr(summary)


def test_three_dimensions_add_and_subtract_one_way_covariances():
    expected = sum(
        (-1) ** (size + 1) * clustered(list(map(tuple, LABELS[:, chosen]))).cov
        for size in (1, 2, 3)
        for chosen in itertools.combinations(range(3), size)
    )
    assert_allclose(clustered(LABELS).cov, expected, rtol=1e-10)


@pytest.mark.parametrize("finer", [LABELS[:, 0], np.arange(400)], ids=["groups", "rows"])
def test_a_dimension_within_another_changes_nothing(finer):
    assert_allclose(clustered(np.c_[finer, finer // 3]).cov, clustered(finer // 3).cov, rtol=1e-10)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_and_the_names_of_columns(table):
    expected, frame = clustered(LABELS[:, :2]).cov, table(TWO | COLUMNS)
    model = fastreg.fit(table(COLUMNS), Y)
    for clusters in (table(TWO), ["firm", "year"], ("year", "firm"), pd.DataFrame(TWO).to_numpy()):
        assert_allclose(model.summary(frame, Y, cov="cluster", clusters=clusters).cov, expected)
    for clusters in ("firm", ["firm"], pd.Index(["firm"]), TWO["firm"]):
        found = model.summary(frame, Y, cov="cluster", clusters=clusters)
        assert_allclose(found.cov, clustered(LABELS[:, 0]).cov)


def test_absent_rows_need_no_labels_and_make_no_clusters():
    y, labels = np.where(LABELS[:, 1] == 3, np.nan, Y), LABELS[:, :2].astype(float)
    labels[np.isnan(y), 0], kept = np.nan, ~np.isnan(y)
    model = fastreg.fit(X, y, missing="drop")
    found = model.summary(X, y, cov="cluster", clusters=labels, use_t=True)
    assert_allclose(found.pvalues, clustered(labels[kept], X[kept], y[kept], use_t=True).pvalues)


@pytest.mark.parametrize("most_cells", [0, 10**6])
@pytest.mark.parametrize("singles", [0, 99, 100, 398, 400])
def test_clusters_of_one_row_beside_larger_ones(monkeypatch, singles, most_cells):
    monkeypatch.setattr("fastreg._data.matrix._MOST_CELLS_ADDED_WHOLE", most_cells)
    groups = np.where(np.arange(400) < singles, np.arange(400) + 2, LABELS[:, 0] % 2)
    groups = np.random.default_rng(0).permutation(groups) * 7 % 409
    expected = sm.OLS(Y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert_allclose(clustered(groups).cov, expected.cov_params(), rtol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_tall_fit_whose_intersections_are_mostly_single_rows(rng, container):
    x, groups = rng.normal(size=(3000, 4)), rng.integers(0, 70, (3000, 2))
    y, weights = np.c_[rng.normal(size=3000), np.full(3000, 2.0)], rng.integers(0, 3, 3000)
    summary = fastreg.fit(container(x), y, sample_weight=weights).summary(
        container(x), y, cov="cluster", clusters=groups, sample_weight=weights
    )
    kept = weights > 0
    expected = sm.WLS(y[kept, 0], sm.add_constant(x[kept]), weights[kept]).fit(
        cov_type="cluster", cov_kwds={"groups": groups[kept]}
    )
    assert_allclose(summary.cov, [expected.cov_params(), np.zeros((5, 5))], rtol=1e-8, atol=1e-25)


def test_each_target_has_its_own_covariance():
    both = clustered(LABELS[:, :2], y=np.c_[Y, Y**2])
    assert_allclose(both.cov, [clustered(LABELS[:, :2], y=y).cov for y in (Y, Y**2)], rtol=1e-10)


def test_a_negative_variance_is_nan_with_a_note():
    x, y, grid = np.ones(4), 5 + np.array([1, -1, -1, 1]), np.array([[0, 0, 1, 1], [0, 1, 0, 1]]).T
    summary = fastreg.fit(x, y, fit_intercept=False).summary(x, y, cov="cluster", clusters=grid)
    assert summary.params == pytest.approx([5])
    for values in (summary.stderr, summary.pvalues, summary.cov, summary.conf_int()):
        assert np.isnan(values).all()
    assert "not positive" in repr(summary)


def test_a_variance_that_cancels_between_dimensions_is_not_taken_for_a_tiny_one():
    for seed in range(10):
        state, y = np.arange(40) // 20, np.random.default_rng(seed).normal(size=40)
        assert np.isnan(clustered(np.c_[np.arange(40) // 2, state], state, y).pvalues).all()


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        ("frim", "names 'frim', but X has no columns of that name"),
        (["firm", "month"], "names 'month'"),
        ([*TWO.values()], "pass a data frame or a NumPy array with a column for each"),
        (LABELS.tolist(), "pass a data frame or a NumPy array with a column for each"),
        (LABELS[:9], "one label per row"),
        (LABELS[:, :0], "one label per row"),
        ([], "one label per row"),
        (np.tile(LABELS, 3), "more than 8 columns"),
        (LABELS * [1, 0, 1], "column 1 of clusters has the same label in every row"),
        (pd.DataFrame(TWO).shift(), "column 'firm' of clusters has no label at row 0"),
        (pd.DataFrame(TWO)[::-1], "different indexes"),
    ],
)
def test_bad_clusters(clusters, message):
    model = fastreg.fit(pd.DataFrame(COLUMNS), Y)
    with pytest.raises(ValueError, match=message):
        model.summary(pd.DataFrame(TWO | COLUMNS), Y, cov="cluster", clusters=clusters)


def test_names_need_a_frame_and_use_t_a_boolean():
    with pytest.raises(ValueError, match="X is not a data frame"):
        clustered("firm")
    with pytest.raises(TypeError, match="Pass True, False"):
        clustered(LABELS, use_t="no")
