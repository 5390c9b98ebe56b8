"""Least squares at the speed of memory, with more correct digits than QR.

Only the names in ``__all__`` are public. Numba and SciPy are loaded when first needed.
"""

import importlib as _importlib
import typing as _typing

from fastreg._config import get_include, show_config
from fastreg._models.fitting import fit
from fastreg._models.influence import _Influence  # noqa: F401  Pickles look for it here.
from fastreg._models.linear import LinearFit
from fastreg._models.loss import gradient, loss
from fastreg._models.moments import Moments
from fastreg._models.summary import Summary
from fastreg._models.summing import gram, moments
from fastreg._warnings import AccuracyWarning, ConvergenceWarning

if _typing.TYPE_CHECKING:
    from fastreg._features.fourier import RandomFourier
    from fastreg._features.nystroem import Nystroem
    from fastreg._features.polynomial import Polynomial
    from fastreg._loading import load
    from fastreg._models.bayes import fit_bayes
    from fastreg._models.bayes_fit import BayesFit
    from fastreg._models.cross_validation import fit_cv
    from fastreg._models.descent import fit_gd
    from fastreg._models.descent_fit import DescentFit
    from fastreg._models.kernel_fit import KernelFit
    from fastreg._models.kernel_ridge import fit_kernel
    from fastreg._models.many import fit_batched, fit_grouped, fit_rolling
    from fastreg._models.many_fits import ManyFits
    from fastreg._models.projection import project, projection_matrix
    from fastreg._models.selection import Selection
    from fastreg._status import Status

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "BayesFit",
    "ConvergenceWarning",
    "DescentFit",
    "KernelFit",
    "LinearFit",
    "ManyFits",
    "Moments",
    "Nystroem",
    "Polynomial",
    "RandomFourier",
    "Selection",
    "Status",
    "Summary",
    "fit",
    "fit_batched",
    "fit_bayes",
    "fit_cv",
    "fit_gd",
    "fit_grouped",
    "fit_kernel",
    "fit_rolling",
    "get_include",
    "gradient",
    "gram",
    "load",
    "loss",
    "moments",
    "project",
    "projection_matrix",
    "show_config",
]

# These load at first use, so that a program which only calls `fit` does not wait for them.
_LATER = {
    "BayesFit": "_models.bayes_fit",
    "DescentFit": "_models.descent_fit",
    "KernelFit": "_models.kernel_fit",
    "ManyFits": "_models.many_fits",
    "Nystroem": "_features.nystroem",
    "Polynomial": "_features.polynomial",
    "RandomFourier": "_features.fourier",
    "Selection": "_models.selection",
    "Status": "_status",
    "fit_batched": "_models.many",
    "fit_bayes": "_models.bayes",
    "fit_cv": "_models.cross_validation",
    "fit_gd": "_models.descent",
    "fit_grouped": "_models.many",
    "fit_kernel": "_models.kernel_ridge",
    "fit_rolling": "_models.many",
    "load": "_loading",
    "project": "_models.projection",
    "projection_matrix": "_models.projection",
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
