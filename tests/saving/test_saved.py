"""What earlier versions pickled still opens whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import fastreg
from tests.saved_results import FOLDER, MAKERS, X, Y, predictions


def saved(name):
    return pickle.loads((Path(__file__).parent.parent / "saved" / f"{name}.pickle").read_bytes())


def test_linear_fit_of_format_1():
    model = saved("linear_fit_1")
    np.testing.assert_allclose(model.coef, [[0.18, 0], [0.36, 0]])
    np.testing.assert_allclose(model.predict([[4, 8]]), [[3.5, 1]])
    np.testing.assert_allclose(
        [model.intercept, model.rss, model.r2, model.alpha],
        [[-0.1, 1], [0.7, 0], [81 / 95, 1], [0, 2]],
    )
    assert (model.rank, model.n_rows, model.backend) == (1, 4, "blas")
    assert "x0, x1" in repr(model)


def test_moments_of_format_1():
    model = (saved("moments_1") + fastreg.moments([2, 3], [1, 3])).solve()
    assert (*model.coef, model.intercept, model.rss) == pytest.approx((0.9, -0.1, 0.7))


def test_descent_fit_of_format_1():
    model = saved("descent_fit_1")
    np.testing.assert_allclose([*model.coef, model.intercept], [1.2, 0.5])
    assert model.predict([10]) == pytest.approx([12.5])
    assert (model.n_iter, model.converged, model.learning_rate) == (1, False, 0.2)
    assert model.losses == pytest.approx([1.39])


def test_format_1_kept_too_little_for_some_inference():
    again = pickle.loads(pickle.dumps(saved("linear_fit_1")))
    with pytest.raises(ValueError, match="Fit again"):
        again.summary()
    summary = (saved("moments_1") + fastreg.moments([2, 3], [1, 3])).solve().summary()
    assert summary.stderr == pytest.approx([0.494975, 0.264575], abs=5e-7)
    assert np.isnan(summary.aic)
    assert "saved without" in repr(summary)


def test_linear_fit_and_moments_of_format_2():
    for model in (saved("linear_fit_2"), saved("moments_2").solve()):
        summary = model.summary()
        assert summary.names == ("intercept", "hours")
        assert (*summary.stderr, summary.log_likelihood) == pytest.approx(
            (0.494975, 0.264575, -2.189816), abs=5e-7
        )


def test_summary_and_influence_of_format_1():
    assert saved("summary_1").stderr == pytest.approx([0.385508, 0.425225], abs=5e-7)
    assert "HC3" in repr(saved("summary_1"))
    assert saved("influence_1").loo_residuals == pytest.approx([1 / 3, 2 / 7, -1, 4 / 3])


def test_summary_of_format_3():
    assert saved("summary_3").pvalues == pytest.approx([0.596104, 0.035265], abs=5e-7)
    assert "t with 2 df" in repr(saved("summary_3"))


def test_records_of_format_1():
    test, contrast = saved("records_1")
    assert (test.statistic, test.pvalue, test.df_num, test.df_denom) == pytest.approx(
        (3 / 7, 0.7, 2, 2)
    )
    assert contrast.conf_int() == pytest.approx([-0.859532, 18.659532], abs=5e-7)


def test_earlier_summaries_keep_their_distribution():
    assert "normal distribution" in repr(saved("summary_1"))
    summary = saved("linear_fit_2").summary()
    state = {**summary.__getstate__(), "format": 2}
    del state["df_test"], state["absorbed"], state["statistics"]["r2_within"]
    (old := object.__new__(fastreg.Summary)).__setstate__(state)
    assert repr(old) == repr(summary)


def test_selection_of_format_1():
    selection = saved("selection_1")
    assert selection.fold_errors[:, 0] == pytest.approx(np.square([1 / 3, 2 / 7, -1, 4 / 3]))
    assert (selection.train_error[0], *selection.model.coef) == pytest.approx((0.175, 0.9))
    assert "overfitted" in selection.diagnosis


def test_selection_of_format_2():
    selection = saved("selection_2")
    assert selection.fold_errors is None
    assert selection.validation_error[0] == pytest.approx(saved("selection_1").validation_error[0])


def test_bayes_fit_of_format_1():
    tall, wide = saved("bayes_fit_1")
    assert (*tall.coef, tall.intercept, tall.coef_cov[0, 0]) == pytest.approx((1, 100, 0.25))
    assert wide.coef[:4] == pytest.approx([1, 2, 3, 0])
    assert wide.coef_cov.diagonal()[:4] == pytest.approx([0.5, 0.5, 0.5, 1])


def test_a_later_format_is_refused():
    model = saved("linear_fit_1")
    with pytest.raises(ValueError, match="Upgrade fastreg"):
        model.__setstate__({**model.__getstate__(), "format": 99})


def test_maps_and_the_results_that_keep_them():
    waves, landmarks, moments, descent = saved("maps_1")
    assert waves.transform([0.5])[0] == pytest.approx([0.94061839, 0.99994557])
    assert np.square(landmarks.transform([0, 1])).sum(axis=1) == pytest.approx([1, 1])
    assert moments.solve().summary().names == ("intercept", "x0", "x0^2")
    for model in (moments.solve(), descent):
        assert model.predict([10]) == pytest.approx([101])


def test_kernel_fit_of_format_1():
    curved, straight = saved("kernel_fit_1")
    assert curved.dual_coef == pytest.approx(np.array([-1, 1]) / (2 - np.exp(-1)))
    assert (*curved.predict([0.5]), curved.loo_error) == pytest.approx((1, 4))
    assert straight.predict([2]) == pytest.approx([2])


@pytest.mark.parametrize(
    "name", ["BayesianRidge", "GDRegressor", "KernelRidge", "LinearRegression", "Ridge", "RidgeCV"]
)
def test_estimators_of_format_1(name):
    X, y = [[0], [1], [2], [3]], [0, 1, 1, 3]
    expected = getattr(fastreg.sklearn, name)().fit(X, y).predict(X)
    assert saved("estimators_1")[name].predict(X) == pytest.approx(expected, abs=1e-4)


def test_what_has_forgotten_still_has_no_standard_errors():
    fit, total = (fastreg.load(FOLDER / f"forgetting_{own}_1.npz") for own in ("fit", "moments"))
    for model in (fit, total.solve(), saved("results_6")["forgetting_fit"]):
        assert np.isnan(model.summary().stderr).all()
    for model in (saved("results_5")["linear_fit"], saved("results_5")["moments"].solve()):
        assert np.isfinite(model.summary().stderr).all()


def test_many_fits_keep_their_labels_and_tests():
    for name in ("robust_fits", "timed_fits"):
        for fits in (fastreg.load(FOLDER / f"{name}_1.npz"), saved("results_6")[name]):
            assert_frame_equal(fits.to_frame(), MAKERS[name]().to_frame(), check_index_type=False)
    for name in ("batched_fits", "grouped_fits", "rolling_fits"):
        for fits in (fastreg.load(FOLDER / f"{name}_1.npz"), saved("results_2")[name]):
            np.testing.assert_allclose(fits.coef_pvalue, MAKERS[name]().coef_pvalue, rtol=1e-8)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_a_partial_fit_goes_on(name):
    X, y = [[0], [1], [2], [3]], [0, 1, 1, 3]
    expected = getattr(fastreg.sklearn, name)().fit(X, y).coef_
    assert saved("estimators_3")[name].partial_fit(X[2:], y[2:]).coef_ == pytest.approx(expected)
    with pytest.warns(UserWarning, match="starts afresh"):
        assert saved("estimators_1")[name].partial_fit(X, y).coef_ == pytest.approx(expected)


def test_a_lasso_and_a_classifier():
    estimators, X = saved("estimators_2"), [[0], [1], [2], [3]]
    assert estimators["Lasso"].predict(X) == pytest.approx([0.5, 1, 1.5, 2])
    assert estimators["RidgeClassifier"].predict(X).tolist() == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("results_*.pickle")), ids=lambda path: path.stem
)
def test_a_result_of_every_kind(path):
    results = pickle.loads(path.read_bytes())
    summary = results.pop("summary")
    assert summary.pvalues == pytest.approx(results["linear_fit"].summary(X, Y, cov="HC1").pvalues)
    for name, result in results.items():
        expected = np.loadtxt(FOLDER / f"{name}_1.txt")
        np.testing.assert_allclose(predictions(result), expected, atol=1e-9)
