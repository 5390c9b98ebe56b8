"""Weight decay as a penalty, as a constraint and as a prior, and `standardize`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.preprocessing import StandardScaler

import fastreg


@pytest.fixture(params=["tall", "badly scaled", "dependent", "wide"])
def data(request, rng):
    m, n = (15, 40) if request.param == "wide" else (60, 5)
    X = rng.normal(2.0, 1.0, (m, n))
    y = X @ rng.normal(size=(n, 2)) + rng.normal(size=(m, 2))
    if request.param == "badly scaled":
        X *= [1e-7, 1, 1e7, 1e-3, 1e3]
    if request.param == "dependent":
        X[:, 2:] = np.eye(3)[np.arange(m) % 3]
    return X, y, rng.uniform(0.3, 3, m)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_penalty_constraint_and_prior_agree(backend, data, fit_intercept):
    X, y, weights = data
    options = {"sample_weight": weights, "fit_intercept": fit_intercept, "backend": backend}
    penalised = fastreg.fit(X, y, alpha=7.0, **options)
    bounded = fastreg.fit(X, y, max_norm=np.linalg.norm(penalised.coef), **options)
    posterior = fastreg.fit_bayes(X, y, alpha=7.0, **options)
    assert bounded.alpha == pytest.approx(7.0, rel=1e-8)
    for model in (bounded, posterior):
        assert_allclose(model.coef, penalised.coef, rtol=1e-8)
        assert_allclose(model.intercept, penalised.intercept, rtol=1e-8)


class TestMaxNorm:
    @pytest.mark.parametrize("share", [1e-9, 0.5, 0.999999])
    def test_the_bound_is_met(self, data, share):
        X, y, _ = data
        bound = share * np.linalg.norm(fastreg.fit(X, y).coef)
        assert np.linalg.norm(fastreg.fit(X, y, max_norm=bound).coef) == pytest.approx(
            bound, rel=1e-10
        )

    @pytest.mark.parametrize("share", [1.000001, np.inf])
    def test_a_slack_bound_costs_nothing(self, data, share):
        free = fastreg.fit(*data[:2])
        model = fastreg.fit(*data[:2], max_norm=share * np.linalg.norm(free.coef))
        assert model.alpha == 0
        assert_allclose(model.coef, free.coef, rtol=1e-10)

    def test_with_standardize_and_from_moments(self, rng):
        X, y = rng.normal(size=(50, 3)) * [1, 10, 100], rng.normal(size=50)
        options = {"max_norm": 0.01, "standardize": True}
        for model in (fastreg.fit(X, y, **options), fastreg.moments(X, y).solve(**options)):
            assert np.linalg.norm(model.coef * X.std(axis=0)) == pytest.approx(0.01)


class TestStandardize:
    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_is_a_pipeline_with_a_scaler(self, backend, data, fit_intercept):
        X, y, weights = np.c_[data[0], np.full(len(data[0]), 0.1)], *data[1:]
        with np.errstate(invalid="ignore"):  # It takes the root of the constant's variance first.
            scaler = StandardScaler(with_mean=fit_intercept).fit(X, sample_weight=weights)
        ridge = Ridge(np.array([2.0, 30.0]), fit_intercept=fit_intercept, solver="svd")
        ridge.fit(scaler.transform(X), y, weights)
        options = {"sample_weight": weights, "fit_intercept": fit_intercept, "backend": backend}
        model = fastreg.fit(X, y, alpha=[2, 30], standardize=True, **options)
        assert_allclose(model.coef * scaler.scale_[:, None], ridge.coef_.T, atol=1e-11)
        expected = ridge.predict(scaler.transform(X))
        assert_allclose(
            [model.predict(X), X @ model.coef + model.intercept], [expected] * 2, atol=1e-10
        )

    def test_changes_nothing_without_a_penalty(self, data):
        X, y, _ = data
        model, plain = fastreg.fit(X, y, alpha=[0, 1], standardize=True), fastreg.fit(X, y)
        assert_allclose(model.coef[:, 0], plain.coef[:, 0], rtol=1e-9)
        assert_allclose(model.predict(X)[:, 0], plain.predict(X)[:, 0], rtol=1e-9)

    def test_units_do_not_matter(self, rng):
        X, y, units = rng.normal(size=(40, 3)), rng.normal(size=40), np.array([1e-200, 1, 1e200])
        found, expected = (fastreg.fit(x, y, alpha=5, standardize=True) for x in (X * units, X))
        assert_allclose(found.coef * units, expected.coef)
        assert_allclose(found.leverage(X * units), expected.leverage(X))


class TestBayes:
    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize(("m", "n"), [(30, 4), (3, 6), (15, 40)])
    def test_against_the_textbook(self, backend, rng, m, n, fit_intercept):
        X, y, weights = rng.normal(1, 1, (m, n)), rng.normal(size=(m, 2)), rng.uniform(0.3, 3, m)
        options = {"sample_weight": weights, "fit_intercept": fit_intercept, "backend": backend}
        model = pickle.loads(
            pickle.dumps(fastreg.fit_bayes(X, y, alpha=[9, 2], sigma2=[5, 0.7], **options))
        )
        design = np.c_[X, np.ones((m, int(fit_intercept)))]
        prior = np.diag([2.0] * n + [0.0] * fit_intercept)
        covariance = 0.7 * np.linalg.inv(design.T @ (design * weights[:, None]) + prior)
        assert_allclose(model.coef_cov[1], covariance[:n, :n], atol=1e-12)

        new = np.c_[rng.normal(size=(4, n)), np.ones((4, int(fit_intercept)))]
        spread = np.einsum("ij,jk,ik->i", new, covariance, new)
        for kind, noise in (("mean", 0), ("observation", 0.7 / 2)):
            found = model.predict_interval(
                new[:, :n], level=0.9, kind=kind, sample_weight=2, backend=backend
            )
            expected = stats.norm.interval(
                0.9, model.predict(new[:, :n])[:, 1], np.sqrt(spread + noise)
            )
            assert_allclose(np.array(found)[..., 1], expected)

        # Integrating over a flat prior leaves the density of the contrasts, over the root of m.
        basis = linalg.null_space(np.ones((1, m))) if fit_intercept else np.eye(m)
        marginal = basis.T @ (0.7 * (np.diag(1 / weights) + X @ X.T / 2)) @ basis
        density = stats.multivariate_normal(cov=marginal).logpdf(basis.T @ y[:, 1])
        assert model.log_evidence[1] == pytest.approx(density - fit_intercept * np.log(m) / 2)

    @pytest.mark.parametrize("given", [{}, {"alpha": 3.0}, {"sigma2": 2.0}])
    @pytest.mark.filterwarnings("ignore:X can fit y exactly")
    @pytest.mark.slow_to_emulate
    def test_what_is_not_given_maximises_the_evidence(self, data, given):
        X, y, weights = data
        model = fastreg.fit_bayes(X, y, sample_weight=weights, **given)
        chosen = {"alpha": model.alpha, "sigma2": model.sigma2}
        for name in chosen.keys() - given:
            for factor in (1e-3, 0.99, 1.01, 1e3):
                other = fastreg.fit_bayes(
                    X, y, sample_weight=weights, **chosen | {name: factor * chosen[name]}
                )
                assert (other.log_evidence <= model.log_evidence + 1e-5).all()

    def test_agrees_with_scikit_learn(self, rng):
        X = rng.normal(size=(80, 10))
        y = X @ rng.normal(size=10) + 2 * rng.normal(size=80)
        flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0.0)
        expected = BayesianRidge(fit_intercept=False, tol=1e-13, **flat).fit(X, y)
        model = fastreg.fit_bayes(X, y, fit_intercept=False)
        assert (model.alpha, model.sigma2) == pytest.approx(
            (expected.lambda_ / expected.alpha_, 1 / expected.alpha_)
        )
        assert_allclose(model.coef_cov, expected.sigma_, rtol=1e-7)

    @pytest.mark.slow_to_emulate
    def test_credible_intervals_cover_draws_from_the_prior(self, rng):
        X = rng.normal(size=(6, 8))
        new = rng.normal(size=(3, 8))
        coef = rng.normal(size=(8, 4000)) / 2
        y, fresh = (rows @ coef + rng.normal(size=(len(rows), 4000)) for rows in (X, new))
        lower, upper = fastreg.fit_bayes(X, y, alpha=4, sigma2=1).predict_interval(new)
        assert_allclose(((lower < fresh) & (fresh < upper)).mean(axis=1), 0.95, atol=0.012)

    def test_targets_without_noise_or_without_signal(self):
        x = np.arange(-5.0, 6)
        model = fastreg.fit_bayes(x, np.c_[2 * x + 1, x**2, np.full(11, 3)])
        assert_allclose(model.coef, [[2, 0, 0]], atol=1e-12)
        assert_allclose(model.sigma2, [0, np.var(x**2, ddof=1), 0], atol=1e-15)
        assert "alpha" in repr(model)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (fastreg.fit, {"max_norm": 0}, "above 0"),
        (fastreg.fit, {"max_norm": np.nan}, "above 0"),
        (fastreg.fit, {"max_norm": "1"}, "Pass a number"),
        (fastreg.fit, {"max_norm": 1e-320}, "beyond float64"),
        (fastreg.fit, {"max_norm": 1, "alpha": 1}, "only one"),
        (fastreg.fit, {"standardize": "no"}, "True or False"),
        (fastreg.fit_bayes, {"alpha": 0}, "alpha holds 0.0.*None"),
        (fastreg.fit_bayes, {"sigma2": [1, 2]}, "one per target"),
        (fastreg.fit_bayes, {"sample_weight": [1, 0, 0]}, "Pass sigma2"),
    ],
)
def test_bad_options(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function([0, 1, 2], [0, 1, 1], **options)


def test_a_bound_holds_for_nearly_dependent_columns(rng):
    X, y = rng.normal(size=(60, 5)), rng.normal(size=60)
    X[:, 0] = X[:, 1:].sum(axis=1) + 1e-12 * X[:, 0]
    model = fastreg.fit(X, y, max_norm=0.01)
    assert np.linalg.norm(model.coef) == pytest.approx(0.01, rel=1e-10)


@pytest.mark.filterwarnings("ignore::fastreg.AccuracyWarning")  # Of the copies' coefficients.
def test_a_huge_copy_does_not_move_the_alpha_of_a_bound(rng):
    X, y = rng.normal(size=(60, 3)) * [2.0**60, 1, 1], rng.normal(size=60)
    found, expected = (fastreg.fit(own, y, max_norm=0.01) for own in (X[:, [0, 0, 1, 2]], X))
    assert found.alpha == pytest.approx(expected.alpha, rel=1e-10)


def test_a_bound_holds_beside_a_huge_offset(rng):
    tall, wide, y = rng.normal(size=(12, 3)), rng.normal(size=(12, 30)), rng.normal(size=12)
    wide[:, 0] = 2e7 + 2e4 * np.arange(12)
    for model, bound in [
        (fastreg.fit(tall + 1e9, y + 1e9, fit_intercept=False, max_norm=0.6), 0.6),
        (fastreg.fit(wide.astype("f4"), y, max_norm=0.1), 0.1),
    ]:
        assert np.linalg.norm(model.coef) == pytest.approx(bound, rel=1e-7)


@pytest.mark.parametrize("scale", [1e6, 1e8, 1e14])
def test_wide_variances_do_not_cancel_beside_a_large_column(rng, scale):
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    # The prior of the large column is as good as flat, which this small problem can state directly.
    centred = X - X.mean(axis=0)
    covariance = np.linalg.inv(centred.T @ centred + np.diag([scale**-2] + [1] * 29))
    units = np.r_[scale, np.ones(29)]
    model = fastreg.fit_bayes(X * units, y, alpha=1, sigma2=1)
    assert_allclose(model.coef_cov * np.outer(units, units), covariance, atol=1e-9)
    lower, upper = model.predict_interval(X * units, kind="mean")
    variances = np.einsum("ij,jk,ik->i", centred, covariance, centred) + 1 / 12
    assert_allclose((upper - lower) / 2, stats.norm.ppf(0.975) * np.sqrt(variances))


def test_evidence_without_a_peak_warns(rng):
    X = rng.normal(size=(12, 30)) * 0.7 ** np.arange(30)
    with pytest.warns(fastreg.ConvergenceWarning, match="Pass sigma2"):
        fastreg.fit_bayes(X, X[:, 0])


@pytest.mark.parametrize("function", [fastreg.fit_bayes, fastreg.fit_cv])
@pytest.mark.parametrize("scale", [1e-170, 1e170])
@pytest.mark.parametrize("n", [3, 30])
def test_y_whose_squares_are_out_of_range_is_refused(rng, function, scale, n):
    with pytest.raises(ValueError, match="Rescale y"):
        function(rng.normal(size=(12, n)), scale * rng.normal(size=12))
