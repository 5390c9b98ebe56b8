"""`RidgeCV`, and the search for alpha that it shares with `RidgeClassifierCV`."""

import math
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning, UnsetMetadataPassedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, check_cv

from fastreg._base.arrays import Floats
from fastreg._base.double_double import shifted
from fastreg._base.limits import check_work_matrix
from fastreg._base.warnings import warn_caller
from fastreg._data.kinds.store import loaded
from fastreg._data.options import read_alphas
from fastreg._models.cv.fit import fit_cv, select
from fastreg._models.linear.fit import fit
from fastreg._models.linear.result import LinearFit
from fastreg._models.linear.solving import CHEAPER
from fastreg.sklearn._base import LinearWrapper, float_type, read_data, routed
from fastreg.sklearn._linear import Ridge

# The scores that follow from the squared errors of each fold.
_FROM_ERRORS = None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"


class _Predictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer take predictions in the place of X."""

    def predict(self, X: Floats) -> Floats:
        return X


class RidgeSearch(LinearWrapper):
    """A base for ridge that chooses its alpha, on numbers or on class indicators."""

    alphas: Any
    alpha_per_target: bool
    cv: Any
    scoring: Any
    store_cv_results: bool | None

    @property
    def _stores_results(self) -> bool:
        """In scikit-learn 1.6 the default is None, and the parameter still has an older name."""
        return bool(self.store_cv_results) or getattr(self, "store_cv_values", None) is True

    def _read_alphas(self) -> Floats:
        """Check that the parameters go together, and return the grid."""
        if self.cv is not None and (self._stores_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need cv=None. Leave cv out.")
        alphas = self.alphas
        with suppress(ValueError):  # Text such as "1e-3" is what YAML makes of that number.
            alphas = np.array(alphas, float) if np.asarray(alphas).dtype.kind in "OSU" else alphas
        return read_alphas(alphas)  # type: ignore[return-value]

    def _for_scorer(self, params: dict[str, Any], row_weights: Floats | None) -> Any:
        """Return the scorer's keywords. It gets the weights unless routing says otherwise."""
        try:
            if routes := routed(self, params, row_weights):
                return routes.scorer.score
        except UnsetMetadataPassedError:
            if params:
                raise
        return {} if row_weights is None else {"sample_weight": row_weights}

    def _score_predictions(self, scorer: Any, made: Floats, y: Floats) -> list[float]:
        """Return the score of each target that has its own alpha, or one for all."""
        raise NotImplementedError

    def _by_single_rows(
        self, X: Any, y: Any, alphas: Floats, weights: Any, params: dict[str, Any]
    ) -> tuple[Floats, LinearFit | None]:
        """Return (alphas, p) scores and any fit that was made. Store the results if asked to."""
        if len(y) == 1:
            raise ValueError("There is 1 sample, so none can be left out. Pass more rows.")
        row_weights = np.broadcast_to(1.0 if weights is None else weights, len(y))
        options = {"sample_weight": weights, "fit_intercept": self.fit_intercept}
        shape, model = (len(alphas), y.size // len(y)), None
        if self._stores_results:
            check_work_matrix(len(y), math.prod(shape), "Pass store_cv_results=False")
        results = np.zeros((len(y) * self._stores_results, *shape))
        given = self._for_scorer(params, None if weights is None else row_weights)
        if self.scoring is None:
            options |= {"per_target": self.alpha_per_target}
            selection = select(
                X, y, alphas=alphas, cv="loo", wants_row_errors=self._stores_results, **options
            )
            scores = -selection.validation_error.reshape(shape) * row_weights.mean()
            model = selection.model
            if self._stores_results:
                errors = selection.fold_errors.reshape(-1, *shape)
                results[row_weights > 0] = errors * row_weights[row_weights > 0, None, None]
        else:
            scorer, rated = partial(get_scorer(self.scoring), **given), []
            for at, alpha in enumerate(alphas):
                influence = fit(X, y, alpha=alpha, **options).influence(X, y, sample_weight=weights)
                made = y.astype(float) - influence.loo_residuals
                rated.append(self._score_predictions(scorer, made, y))
                if self._stores_results:
                    results[:, at] = made.reshape(len(y), -1)
            scores = np.array(rated)
        if self._stores_results:
            self.cv_results_ = (results[..., 0] if y.ndim == 1 else results.mT).astype(
                float_type(X)
            )
        return scores, model

    def _by_refits(
        self, ridge: Any, X: Any, y: Any, alphas: Floats, weights: Any, params: dict[str, Any]
    ) -> Floats:
        """Return the (alphas, 1) means of the folds' scores, from a fit for each alpha and fold."""
        if get_config()["enable_metadata_routing"]:
            ridge.set_fit_request(sample_weight=True)
        scorer = self._get_scorer()  # type: ignore[attr-defined]
        search = GridSearchCV(ridge, {"alpha": alphas}, scoring=scorer, cv=self.cv, refit=False)
        X = loaded(X, "This search refits on a copy of each fold's rows.")
        search.fit(X, y, **params, **{} if weights is None else {"sample_weight": weights})
        scores: Floats = search.cv_results_["mean_test_score"][:, None]
        return scores

    def _keep_best(
        self, X: Any, y: Any, alphas: Floats, weights: Any, scores: Floats, model: LinearFit | None
    ) -> Self:
        """Choose alpha, and fit all rows unless `model` is that fit."""
        is_separate = self.alpha_per_target and scores.shape[1] > 1
        scores = scores if is_separate else scores.mean(axis=1)
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)
        self.alpha_, self.best_score_ = alphas[best], np.fmax.reduce(scores)
        if self.alpha_per_target and y.shape[1:] == (1,):
            self.best_score_ = np.atleast_1d(self.best_score_)
        if model is None or not np.array_equal(model.alpha, self.alpha_):
            options = {"sample_weight": weights, "fit_intercept": self.fit_intercept}
            model = fit(X, y, alpha=self.alpha_, solver=CHEAPER, **options)
        self._keep(model.lean(), X, is_flat=True)
        return self


class RidgeCV(RidgeSearch, linear_model.RidgeCV):  # type: ignore[misc]
    """`fastreg.fit_cv`, with the parameters and attributes of scikit-learn's ``RidgeCV``.

    As there, it leaves out one row at a time by default, and with `cv` takes the mean R² of
    unshuffled folds. A `scoring` that does not follow from squared errors takes a fit for each
    alpha and fold. `gcv_mode` has no effect.
    """

    __module__ = "fastreg.sklearn"

    def _score_predictions(self, scorer: Any, made: Floats, y: Floats) -> list[float]:
        parts = np.arange(y.shape[1]) if self.alpha_per_target and y.ndim > 1 else [np.s_[:]]
        return [scorer(_Predictions(), made[..., at], y[..., at]) for at in parts]

    def _by_folds(self, X: Any, y: Any, alphas: Floats, **options: Any) -> tuple[Floats, LinearFit]:
        """Return the (alphas, 1) means of the folds' scores, and the fit of the least error."""
        splits, weights = list(check_cv(self.cv).split(X, y)), options["sample_weight"]
        row_weights = np.broadcast_to(1.0 if weights is None else weights, len(y))
        selection = fit_cv(X, y, alphas=alphas, cv=splits, solver=CHEAPER, **options)
        errors = selection.fold_errors.reshape(-1, len(alphas), y.size // len(y))
        if self.scoring in (None, "r2") and min(len(test) for _, test in splits) < 2:
            warn_caller(
                "R^2 score is not well-defined with less than two samples, so all scores are NaN "
                "and alpha_ is just the first of alphas. Pass cv=None to leave one row out, or "
                "scoring='neg_mean_squared_error'.",
                UndefinedMetricWarning,
            )
            scores = np.full(errors.shape, np.nan)
        elif self.scoring in (None, "r2"):
            tests = (test for _, test in splits if row_weights[test].any())
            spreads = np.array([_variances(y[test], row_weights[test]) for test in tests])[:, None]
            with np.errstate(all="ignore"):
                scores = np.where(spreads > 0, 1 - errors / spreads, errors == 0)
        else:
            scores = -(errors ** (0.5 if "root" in self.scoring else 1))
        return scores.mean(axis=(0, 2))[:, None], selection.model

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, fit all rows, and return self. `params` go to the splitter and scorer."""
        X, y, weights = read_data(self, X, y, sample_weight)
        y, alphas = np.asarray(y), self._read_alphas()
        if self.cv is None:
            scores, model = self._by_single_rows(X, y, alphas, weights, params)
        elif self.scoring in _FROM_ERRORS and not params:
            options = {"sample_weight": weights, "fit_intercept": self.fit_intercept}
            scores, model = self._by_folds(X, y, alphas, **options)
        else:
            ridge = Ridge(fit_intercept=self.fit_intercept)
            scores, model = self._by_refits(ridge, X, y, alphas, weights, params), None
        return self._keep_best(X, y, alphas, weights, scores, model)


def _variances(y: Floats, weights: Floats) -> Floats:
    columns = shifted(y.reshape(len(y), -1), np.ones(1), y[weights.argmax()].astype(np.float64))
    squares = np.square(columns - np.average(columns, 0, weights))
    variances: Floats = np.average(squares, 0, weights)
    return variances
