"""Least squares at the speed of memory, with more correct digits than QR.

Only the names in ``__all__`` are public. Numba and SciPy are loaded when first needed.
"""

import importlib as _importlib
import typing as _typing

from fastreg._base.warnings import AccuracyWarning, ConvergenceWarning
from fastreg._config import get_include, show_config
from fastreg._models.inference.influence import _Influence  # noqa: F401  Pickles look for it here.
from fastreg._models.inference.records import _Contrast, _JointTest  # noqa: F401  Likewise.
from fastreg._models.inference.summary import Summary
from fastreg._models.linear.fit import fit
from fastreg._models.linear.loss import gradient, loss
from fastreg._models.linear.result import LinearFit
from fastreg._models.moments.functions import gram, moments
from fastreg._models.moments.result import Moments

if _typing.TYPE_CHECKING:
    from fastreg._base.status import Status
    from fastreg._features.fourier import RandomFourier
    from fastreg._features.nystroem import Nystroem
    from fastreg._features.polynomial import Polynomial
    from fastreg._models.bayes.fit import fit_bayes
    from fastreg._models.bayes.result import BayesFit
    from fastreg._models.cv.fit import fit_cv
    from fastreg._models.cv.result import Selection
    from fastreg._models.descent.fit import fit_gd
    from fastreg._models.descent.result import DescentFit
    from fastreg._models.formula.fit import fit_formula
    from fastreg._models.inference.compare import compare
    from fastreg._models.kernel.fit import fit_kernel
    from fastreg._models.kernel.result import KernelFit
    from fastreg._models.lasso.cv import fit_lasso_cv
    from fastreg._models.lasso.fit import fit_lasso, lasso_path
    from fastreg._models.lasso.path import LassoPath
    from fastreg._models.lasso.result import LassoFit
    from fastreg._models.linear.projection import project, projection_matrix
    from fastreg._models.many.fit import fit_batched, fit_grouped, fit_rolling
    from fastreg._models.many.result import ManyFits
    from fastreg._models.panel.fit import fit_fixed_effects
    from fastreg._models.panel.iv import fit_iv
    from fastreg._models.panel.result import FixedEffectsFit, IVFit
    from fastreg._saving.load import load

__version__ = "0.2.0"

__all__ = [
    "AccuracyWarning",
    "BayesFit",
    "ConvergenceWarning",
    "DescentFit",
    "FixedEffectsFit",
    "IVFit",
    "KernelFit",
    "LassoFit",
    "LassoPath",
    "LinearFit",
    "ManyFits",
    "Moments",
    "Nystroem",
    "Polynomial",
    "RandomFourier",
    "Selection",
    "Status",
    "Summary",
    "compare",
    "fit",
    "fit_batched",
    "fit_bayes",
    "fit_cv",
    "fit_fixed_effects",
    "fit_formula",
    "fit_gd",
    "fit_grouped",
    "fit_iv",
    "fit_kernel",
    "fit_lasso",
    "fit_lasso_cv",
    "fit_rolling",
    "get_include",
    "gradient",
    "gram",
    "lasso_path",
    "load",
    "loss",
    "moments",
    "project",
    "projection_matrix",
    "show_config",
]

# These load at first use, so that a program which only calls `fit` does not wait for them.
_LATER = {
    "BayesFit": "_models.bayes.result",
    "DescentFit": "_models.descent.result",
    "FixedEffectsFit": "_models.panel.result",
    "IVFit": "_models.panel.result",
    "KernelFit": "_models.kernel.result",
    "LassoFit": "_models.lasso.result",
    "LassoPath": "_models.lasso.path",
    "ManyFits": "_models.many.result",
    "Nystroem": "_features.nystroem",
    "Polynomial": "_features.polynomial",
    "RandomFourier": "_features.fourier",
    "Selection": "_models.cv.result",
    "Status": "_base.status",
    "compare": "_models.inference.compare",
    "_Formula": "_models.formula.formula",  # Pickles look for it here.
    "fit_batched": "_models.many.fit",
    "fit_bayes": "_models.bayes.fit",
    "fit_cv": "_models.cv.fit",
    "fit_fixed_effects": "_models.panel.fit",
    "fit_formula": "_models.formula.fit",
    "fit_gd": "_models.descent.fit",
    "fit_grouped": "_models.many.fit",
    "fit_iv": "_models.panel.iv",
    "fit_kernel": "_models.kernel.fit",
    "fit_lasso": "_models.lasso.fit",
    "fit_lasso_cv": "_models.lasso.cv",
    "fit_rolling": "_models.many.fit",
    "lasso_path": "_models.lasso.fit",
    "load": "_saving.load",
    "project": "_models.linear.projection",
    "projection_matrix": "_models.linear.projection",
}

if not _typing.TYPE_CHECKING:  # A type checker would then accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in ("jit", "sklearn"):
            return _importlib.import_module(f"fastreg.{name}")
        if name not in _LATER:
            raise AttributeError(f"module 'fastreg' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"fastreg.{_LATER[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
