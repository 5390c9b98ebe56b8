"""`Lasso`, `ElasticNet`, `LassoCV` and `ElasticNetCV`."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.validation import column_or_1d

from fastreg._models.common.reading import read_problem
from fastreg._models.lasso.cv import fit_lasso_cv
from fastreg._models.lasso.fit import fit_lasso
from fastreg._models.lasso.result import LassoFit
from fastreg.sklearn._base import LinearWrapper, bounds_for, float_type, on_host, read_data, routed
from fastreg.sklearn._lasso_paths import alpha_grids, enet_path, has_default_grid, lasso_path


class _LassoWrapper(LinearWrapper):
    positive: bool
    dual_gap_: Any
    n_iter_: Any

    def _options(self, weights: Any) -> dict[str, Any]:
        options = {"sample_weight": weights, "fit_intercept": self.fit_intercept}
        return options | {"bounds": bounds_for(self.positive)}

    def _keep_lasso(self, model: LassoFit, X: Any) -> Self:
        self._keep(model, X, is_flat=True)
        gaps = np.array(model.dual_gap, float_type(X), ndmin=1)
        self.dual_gap_, self.n_iter_ = (gaps[0], 1) if len(gaps) == 1 else (gaps, [1] * len(gaps))
        return self


class ElasticNet(_LassoWrapper, linear_model.ElasticNet):  # type: ignore[misc]
    """`fastreg.fit_lasso`, with the parameters and attributes of scikit-learn's ``ElasticNet``.

    The fit is exact, so `precompute`, `max_iter`, `tol`, `warm_start`, `selection`, `random_state`
    and `copy_X` have no effect. `n_iter_` is 1 for each target.
    """

    __module__ = "fastreg.sklearn"
    path = staticmethod(enet_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the rows of X to y, and return self. `check_input` has no effect."""
        X, y, weights = read_data(self, X, y, sample_weight)
        model = fit_lasso(X, y, alpha=self.alpha, l1_ratio=self.l1_ratio, **self._options(weights))
        return self._keep_lasso(model, X)


class Lasso(ElasticNet, linear_model.Lasso):  # type: ignore[misc]
    """`ElasticNet` with ``l1_ratio=1``, and the parameters of scikit-learn's ``Lasso``."""

    __module__ = "fastreg.sklearn"


class _LassoSearch(_LassoWrapper):
    """Chooses among some values of `l1_ratio`, each with its grid of alphas."""

    alphas: Any
    cv: Any
    eps: float

    def _splits(self, X: Any, y: Any, weights: Any, params: dict[str, Any]) -> Any:
        """Return the `cv` for `fit_lasso_cv`. A count of plain folds spares lists of their rows."""
        splitter, routes = check_cv(self.cv), routed(self, params, weights)
        is_plain = type(splitter) is KFold and not splitter.shuffle and splitter.n_splits <= len(y)
        if is_plain and (weights is None or np.all(on_host(weights))):
            return splitter.n_splits
        return list(splitter.split(X, y, **routes.splitter.split if routes else {}))

    def _grids(self, X: Any, y: Any, weights: Any, l1_ratios: Any) -> Any:
        problem, _ = read_problem(X, y, sample_weight=weights, fit_intercept=self.fit_intercept)
        names = "alphas", "n_alphas", "eps", "fit_intercept", "positive"
        settings: dict[str, Any] = {name: getattr(self, name, None) for name in names}
        return alpha_grids(problem, l1_ratios, **settings)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty, fit all rows, and return self. `params` go to the splitter."""
        X, y, weights = read_data(self, X, y, sample_weight)
        if y.ndim > 1 and y.shape[1] > 1:
            raise ValueError(
                f"For multi-task outputs, use scikit-learn's MultiTask{type(self).__name__}. "
                "For a separate lasso of each target, call fastreg.fit_lasso_cv."
            )
        y, l1_ratios = column_or_1d(on_host(y), warn=True), np.ravel(getattr(self, "l1_ratio", 1.0))
        grids, options = self._grids(X, y, weights, l1_ratios), self._options(weights)
        folds = {"cv": self._splits(X, y, weights, params), "shuffle": False}
        selections = [
            fit_lasso_cv(X, y, alphas=alphas, l1_ratio=l1_ratio, **folds, **options)
            for l1_ratio, alphas in zip(l1_ratios, grids, strict=True)
        ]
        # Here all folds count alike. A selection counts them by their weight, so it may differ.
        errors = np.array([selection.fold_errors.T for selection in selections])
        best, at = divmod(int(errors.mean(axis=2).argmin()), grids.shape[1])
        self.alpha_, l1_ratio, model = grids[best, at], l1_ratios[best], selections[best].model
        if model.alpha != self.alpha_:
            model = fit_lasso(X, y, alpha=self.alpha_, l1_ratio=l1_ratio, **options)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = l1_ratio
        self.alphas_ = grids if len(grids) > 1 and has_default_grid(self.alphas) else grids[0]
        self.mse_path_ = np.squeeze(errors).astype(float_type(X))
        return self._keep_lasso(model, X)


class LassoCV(_LassoSearch, linear_model.LassoCV):  # type: ignore[misc]
    """`fastreg.fit_lasso_cv`, with the parameters and attributes of scikit-learn's ``LassoCV``.

    As there, it takes the mean of the squared errors of 5 unshuffled folds by default. `n_jobs`,
    `verbose` and the same parameters as in `ElasticNet` have no effect.
    """

    __module__ = "fastreg.sklearn"
    path = staticmethod(lasso_path)


class ElasticNetCV(_LassoSearch, linear_model.ElasticNetCV):  # type: ignore[misc]
    """As `LassoCV`, with an `l1_ratio` or a list to choose from, as in scikit-learn."""

    __module__ = "fastreg.sklearn"
    path = staticmethod(enet_path)
