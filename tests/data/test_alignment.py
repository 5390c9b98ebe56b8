"""Columns whose labels are numbers, and the labels of xarray."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastreg

CELLS, Y = np.array([[0.0, 1], [1, 0], [2, 2], [5, 1]]), np.array([10.0, 1, 22, 15])
SWAPPED = [1, 10, 22, 51]
FITS = {
    "fit": fastreg.fit,
    "moments": lambda X, y: fastreg.moments(X, y).solve(),
    "fit_gd": fastreg.fit_gd,
    "fit_bayes": lambda X, y: fastreg.fit_bayes(X, y, alpha=1e-12, sigma2=1),
    "fit_kernel": lambda X, y: fastreg.fit_kernel(X, y, alpha=1e-12),
    "fit_cv": lambda X, y: fastreg.fit_cv(X, y, alphas=[0], cv="loo").model,
    "mapped": lambda X, y: fastreg.fit(X, y, features=fastreg.Polynomial(1)),
    "pickled": lambda X, y: pickle.loads(pickle.dumps(fastreg.fit(X, y))),
    "fit_batched": lambda X, y: fastreg.fit_batched(X, [np.asarray(y)]),
}


def frame(labels):
    return pd.DataFrame(CELLS, columns=labels)


def labelled(cells=CELLS, columns=("a", "b"), rows=(10, 11, 12, 13)):
    return xr.DataArray(cells, {"time": list(rows), "band": list(columns)})


def series(values=Y, rows=(10, 11, 12, 13)):
    return xr.DataArray(values, {"time": list(rows)}, name="height")


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize(
    "labels", [[2019, 2020], [0.5, 0.25], pd.to_datetime(["2026-01-01", "2026-01-02"])], ids=str
)
def test_the_same_labels_in_another_order_match(name, labels):
    model = FITS[name](frame(labels), Y)
    assert_allclose(np.ravel(model.predict(frame(labels).iloc[:, ::-1])), Y, atol=1e-6)
    assert model.feature_names is None


@pytest.mark.parametrize(
    ("fitted", "new", "expected"),
    [
        ([2019, 2020], [2020.0, 2019.0], Y),
        ([2019, 2020], ["2020", "2019"], Y),
        (["2019", "2020"], [2020, 2019], Y),
        ([2019, 2020], [2020, 2021], SWAPPED),
        ([2019, 2020], [0, 1], SWAPPED),
        ([2019, 2020], ["a", "b"], SWAPPED),
        (["a", "b"], [2020, 2019], SWAPPED),
        ([0, 1], [1, 0], SWAPPED),
        ([1, 0], [0, 1], SWAPPED),
        ([7, 7], [7, 7], SWAPPED),
    ],
)
def test_when_labels_go_by_position(fitted, new, expected):
    swapped = pd.DataFrame(CELLS[:, ::-1], columns=new)
    assert_allclose(fastreg.fit(frame(fitted), Y).predict(swapped), expected)


def test_another_library_and_the_columns_of_y():
    targets = pd.DataFrame({2019: Y, 2020: -2 * Y})
    model = fastreg.fit(frame([3, 1]), targets)
    X = pl.DataFrame({"1": CELLS[:, 1], "3": CELLS[:, 0]})
    assert_allclose(model.score(X, targets[[2020, 2019]]), [1, 1])


@pytest.mark.parametrize("name", fastreg.sklearn.__all__)
@pytest.mark.parametrize("X", [frame([2019, 2020]), labelled()], ids=["numbers", "xarray"])
def test_estimators_go_by_position(name, X):
    options = {"cv": 2} if name in ("LassoCV", "ElasticNetCV") else {}
    estimator = getattr(fastreg.sklearn, name)(**options).fit(X, series()[::-1])
    plain = getattr(fastreg.sklearn, name)(**options).fit(CELLS, Y[::-1])
    swapped = X[[2020, 2019]] if isinstance(X, pd.DataFrame) else X[:, ::-1]
    assert_allclose(estimator.predict(swapped), plain.predict(CELLS[:, ::-1]))


@pytest.mark.parametrize("X", [frame([2019, 2020]), labelled()], ids=["numbers", "xarray"])
def test_what_cannot_reorder_columns_refuses_them(X):
    swapped = X[[2020, 2019]] if isinstance(X, pd.DataFrame) else X[:, ::-1]
    bound = fastreg.RandomFourier(3).bind(X)
    assert_allclose(bound.transform(swapped), bound.transform(X))
    calls = (
        lambda: fastreg.moments(X, Y) + fastreg.moments(swapped, Y),
        lambda: fastreg.moments(CELLS, Y) + fastreg.moments(X, Y) + fastreg.moments(swapped, Y),
        lambda: fastreg.fit_gd(swapped, Y, init=fastreg.fit(X, Y)),
        lambda: fastreg.fit(swapped, Y, features=bound),
    )
    for call in calls:
        with pytest.raises(ValueError, match="in the same order"):
            call()


@pytest.mark.parametrize("name", FITS)
def test_a_data_array_has_names_and_matches_by_them(name):
    model = FITS[name](labelled(), series())
    assert model.feature_names == ("a", "b")
    assert model.target_names == (None if name == "fit_batched" else ("height",))
    wider = labelled(np.c_[CELLS[:, ::-1], Y], "bac")
    for new in (labelled()[:, ::-1], wider, wider.to_pandas()):
        assert_allclose(np.ravel(model.predict(new)), Y, atol=1e-6)
    with pytest.raises(ValueError, match=r"lacks the column\(s\) \['a'\]"):
        model.predict(labelled(np.c_[CELLS, Y], "bcd"))


@pytest.mark.parametrize("X", [labelled(), labelled().to_pandas()], ids=["xarray", "pandas"])
def test_rows_in_another_order_are_refused(X):
    model, other = fastreg.fit(X, series()), series()[::-1]
    calls = (
        lambda: fastreg.fit(X, other),
        lambda: fastreg.fit(X, Y, sample_weight=other),
        lambda: fastreg.fit_cv(X, Y, cv=other),
        lambda: fastreg.fit_grouped(X, Y, other),
        lambda: model.score(X, other),
        lambda: model.summary(X, Y, cov="cluster", clusters=other),
    )
    for call in calls:
        with pytest.raises(ValueError, match="row 0 is 10 in X, and 13 in"):
            call()


def test_a_data_array_with_other_labels_goes_by_position_with_a_warning():
    with pytest.warns(UserWarning, match="now matched by position"):
        model = fastreg.fit(labelled(), series(rows=[11, 12, 13, 14]))
    for new in (labelled(columns="cd"), labelled(columns="bc"), frame(["c", "d"])):
        with pytest.warns(UserWarning, match="matched by position"):
            assert_allclose(model.predict(new), Y)
        with pytest.warns(UserWarning, match="matched by position"):
            fastreg.moments(labelled(), Y) + fastreg.moments(new, Y)
        with pytest.warns(UserWarning, match="matched by position"):
            fastreg.fit(new, Y, features=fastreg.Polynomial(1).bind(labelled()))


def test_reordered_rows_are_known_in_another_dtype():
    with pytest.raises(ValueError, match="different indexes"):
        fastreg.fit(labelled(), series(rows=[13.0, 12.0, 11.0, 10.0]))


def test_a_data_array_without_coordinates_is_an_array():
    model = fastreg.fit(xr.DataArray(CELLS), pd.Series(Y, index=[4, 3, 2, 1]))
    assert model.feature_names is None
    assert_allclose(model.predict(labelled()[:, ::-1]), SWAPPED)
