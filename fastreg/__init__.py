"""Least squares at the speed of memory, with more correct digits than QR.

Only the names in ``__all__`` are public. Numba and SciPy are loaded when first needed.
"""

import importlib as _importlib
import typing as _typing

from fastreg._config import show_config
from fastreg._models.fitting import fit
from fastreg._models.influence import Influence
from fastreg._models.linear import LinearFit
from fastreg._models.loss import gradient, loss
from fastreg._models.moments import Moments, gram, moments
from fastreg._models.summary import Summary
from fastreg._warnings import AccuracyWarning, ConvergenceWarning

if _typing.TYPE_CHECKING:
    from fastreg._features.fourier import RandomFourier
    from fastreg._features.nystroem import Nystroem
    from fastreg._features.polynomial import Polynomial
    from fastreg._models.bayes import fit_bayes
    from fastreg._models.bayes_fit import BayesFit
    from fastreg._models.cross_validation import fit_cv
    from fastreg._models.descent import fit_gd
    from fastreg._models.descent_fit import DescentFit
    from fastreg._models.kernel_fit import KernelFit
    from fastreg._models.kernel_ridge import fit_kernel
    from fastreg._models.projection import project, projection_matrix
    from fastreg._models.selection import Selection

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "BayesFit",
    "ConvergenceWarning",
    "DescentFit",
    "Influence",
    "KernelFit",
    "LinearFit",
    "Moments",
    "Nystroem",
    "Polynomial",
    "RandomFourier",
    "Selection",
    "Summary",
    "fit",
    "fit_bayes",
    "fit_cv",
    "fit_gd",
    "fit_kernel",
    "gradient",
    "gram",
    "loss",
    "moments",
    "project",
    "projection_matrix",
    "show_config",
]

# These load at first use, so that a program which only calls `fit` does not wait for them.
_LATER = {
    "RandomFourier": "_features.fourier",
    "Nystroem": "_features.nystroem",
    "Polynomial": "_features.polynomial",
    "fit_bayes": "_models.bayes",
    "BayesFit": "_models.bayes_fit",
    "fit_cv": "_models.cross_validation",
    "fit_gd": "_models.descent",
    "DescentFit": "_models.descent_fit",
    "KernelFit": "_models.kernel_fit",
    "fit_kernel": "_models.kernel_ridge",
    "project": "_models.projection",
    "projection_matrix": "_models.projection",
    "Selection": "_models.selection",
}

if not _typing.TYPE_CHECKING:  # A type checker would then accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"module 'fastreg' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"fastreg.{_LATER[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
