"""`RidgeClassifier` and `RidgeClassifierCV`: ridge on indicators of the classes, -1 or 1."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import column_or_1d

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._data.read.arrays import read_features
from fastreg._linalg.problem import Problem
from fastreg._models.common.evaluation import predictions
from fastreg._models.linear.fit import fit
from fastreg._models.linear.solving import CHEAPER
from fastreg.sklearn._base import LinearWrapper, on_host, read_data
from fastreg.sklearn._linear import RidgeWrapper
from fastreg.sklearn._ridge_cv import RidgeSearch

# A fit of this many targets costs little more than a fit of one, however narrow X is.
_LEAST_TARGETS = 64


def _decide(scores: Array, is_multilabel: bool) -> Array:
    """Return the number of each row's class, or else 0 or 1 for each label."""
    if is_multilabel:
        return (scores > 0).astype(int)
    is_binary = scores.size == len(scores)
    return (scores.ravel() > 0).astype(int) if is_binary else scores.argmax(axis=1)


class _Decisions(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer take values of the decision function in the place of X."""

    def __init__(self, count: int, is_multilabel: bool) -> None:
        self.count, self.is_multilabel = count, is_multilabel
        self.classes_ = np.arange(count)

    def decision_function(self, X: Floats) -> Floats:
        return X[:, 0] if X.shape[1] == 1 else X

    def predict(self, X: Floats) -> Array:
        return _decide(X, self.is_multilabel)


class _Classifier(LinearWrapper):
    """Turns labels into indicators, and fitted values into labels."""

    class_weight: Any

    @property
    def _is_multilabel(self) -> bool:
        return bool(self._label_binarizer.y_type_.startswith("multilabel"))

    def _read_labels(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """Learn the classes. Return X, the labels, and the weights times those of the classes."""
        X, y, weights = read_data(self, X, y, sample_weight, has_labels=True)
        self._label_binarizer = LabelBinarizer(neg_label=-1).fit(y)
        with suppress(AttributeError):  # In older versions of scikit-learn it is a property.
            self.classes_ = self._label_binarizer.classes_
        if self._is_multilabel:
            y = y.toarray() if hasattr(y, "toarray") else y
        else:
            y = column_or_1d(y, warn=True)
        if self.class_weight:
            of_classes = compute_sample_weight(self.class_weight, y)
            weights = of_classes * read_features(X, weights).weight_vector()
        return X, y, weights

    def _indicators(self, y: Array) -> Array:
        """Return a column for each class, or one for two classes, in a byte per cell."""
        if self._is_multilabel:
            return np.where(y > 0, np.int8(1), np.int8(-1))
        indicators = np.full((len(y), max(len(self.classes_), 2)), -1, np.int8)
        indicators[np.arange(len(y)), np.searchsorted(self.classes_, y)] = 1
        return indicators if len(self.classes_) > 2 else indicators[:, 1:]

    def decision_function(self, X: Any) -> Array:
        """Return the fitted indicators: a column for each class, or a vector for two classes."""
        scores = super().predict(X)
        return scores[:, 0] if tuple(scores.shape[1:]) == (1,) else scores

    def predict(self, X: Any) -> Array:
        """Return the class of each row, or else 0 or 1 for each label."""
        chosen = _decide(on_host(self.decision_function(X)), self._is_multilabel)
        if self._is_multilabel:
            return self._label_binarizer.inverse_transform(chosen)  # type: ignore[no-any-return]
        return self.classes_[chosen]  # type: ignore[no-any-return]


class RidgeClassifier(_Classifier, RidgeWrapper, linear_model.RidgeClassifier):  # type: ignore[misc]
    """`Ridge` on indicators of the classes, as scikit-learn's ``RidgeClassifier``.

    It has that one's parameters and attributes. The same ones as in `Ridge` have no effect.
    """

    __module__ = "fastreg.sklearn"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X to a class each, or to 0 or 1 for each label, and return self."""
        X, y, weights = self._read_labels(X, y, sample_weight)
        return self._fit_ridge(X, self._indicators(y), weights)


class RidgeClassifierCV(_Classifier, RidgeSearch, linear_model.RidgeClassifierCV):  # type: ignore[misc]
    """`RidgeCV` on indicators of the classes, as scikit-learn's ``RidgeClassifierCV``.

    It has that one's parameters and attributes. By default it takes the squared errors of leaving
    out one row at a time, and with `cv` the mean accuracy of stratified folds. Any other `scoring`
    takes a fit for each alpha and fold.
    """

    __module__ = "fastreg.sklearn"

    def _score_predictions(self, scorer: Any, made: Floats, y: Floats) -> list[float]:
        decisions = _Decisions(len(self.classes_), self._is_multilabel)
        return [scorer(decisions, made, decisions.predict(y))]

    def _decisions(
        self, X: Any, indicators: Array, alphas: Floats, weights: Floats, test: Integers
    ) -> Iterator[Array]:
        """Yield the fitted indicators of some test rows, for each alpha.

        Copies of the indicators, each with its own alpha, share one Gram matrix. That pays until
        they have about as many columns as X.
        """
        options: dict[str, Any] = {"sample_weight": weights, "fit_intercept": self.fit_intercept}
        test_rows = Problem.of(read_features(X).take_rows(test), "auto", None)
        count = indicators.shape[1]
        for part in runs(len(alphas), max(X.shape[1], _LEAST_TARGETS) // count):
            copies, own = np.tile(indicators, len(alphas[part])), np.repeat(alphas[part], count)
            model = fit(X, copies, alpha=own, solver=CHEAPER, **options)
            scores = predictions(test_rows, model._predictor(), is_vector=False)
            yield from np.hsplit(on_host(scores), len(alphas[part]))

    def _by_folds(
        self, X: Any, y: Array, indicators: Array, alphas: Floats, weights: Any
    ) -> Floats:
        """Return the (alphas, 1) means of the folds' accuracies."""
        row_weights = read_features(X, weights).weight_vector()
        truth, accuracies = _decide(indicators, self._is_multilabel), []
        for split in check_cv(self.cv, y, classifier=True).split(X, y):
            train, test = (np.sort(np.arange(len(y))[side]) for side in split)
            if not row_weights[test].any():
                continue
            train_weights = row_weights * np.bincount(train, minlength=len(y))
            # A class that is in no training row cannot be predicted.
            is_seen = (indicators[train] > 0).any(axis=0)
            for scores in self._decisions(X, indicators, alphas, train_weights, test):
                chosen = _decide(np.where(is_seen, scores, -np.inf), self._is_multilabel)
                is_right = (chosen == truth[test]).reshape(len(test), -1).all(axis=1)
                accuracies.append(np.average(is_right, weights=row_weights[test]))
        if not accuracies:
            raise ValueError("cv gives no split with a test row of positive weight. Pass another.")
        means: Floats = np.reshape(accuracies, (-1, len(alphas), 1)).mean(axis=0)
        return means

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, fit all rows, and return self. `params` go to the splitter and scorer."""
        X, y, weights = self._read_labels(X, y, sample_weight)
        indicators, alphas, model = self._indicators(y), self._read_alphas(), None
        if self.cv is None:
            scores, model = self._by_single_rows(X, indicators, alphas, weights, params)
        elif self.scoring in (None, "accuracy") and not params:
            scores = self._by_folds(X, y, indicators, alphas, weights)
        else:
            ridge = RidgeClassifier(fit_intercept=self.fit_intercept)
            scores = self._by_refits(ridge, X, y, alphas, weights, params)
        return self._keep_best(X, indicators, alphas, weights, scores, model)
