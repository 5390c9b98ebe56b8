"""Estimators for scikit-learn. Those that share a name with its own take their place."""

from fastreg._base.optional import import_optional as _import_optional

_import_optional("sklearn", "fastreg.sklearn")

from fastreg.sklearn._bayes import BayesianRidge  # noqa: E402
from fastreg.sklearn._classifiers import RidgeClassifier, RidgeClassifierCV  # noqa: E402
from fastreg.sklearn._descent import GDRegressor  # noqa: E402
from fastreg.sklearn._kernel import KernelRidge  # noqa: E402
from fastreg.sklearn._lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV  # noqa: E402
from fastreg.sklearn._linear import LinearRegression, Ridge  # noqa: E402
from fastreg.sklearn._ridge_cv import RidgeCV  # noqa: E402

__all__ = [
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "GDRegressor",
    "KernelRidge",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
]
