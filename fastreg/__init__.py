"""Least squares at the speed of memory, with more correct digits than QR.

Only the names in ``__all__`` are public. Numba and SciPy are loaded when first needed.
"""

from fastreg._config import show_config
from fastreg._models.descent import fit_gd
from fastreg._models.descent_fit import DescentFit
from fastreg._models.fitting import fit
from fastreg._models.linear import LinearFit
from fastreg._models.loss import gradient, loss
from fastreg._models.moments import Moments, gram, moments
from fastreg._warnings import AccuracyWarning, ConvergenceWarning

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "ConvergenceWarning",
    "DescentFit",
    "LinearFit",
    "Moments",
    "fit",
    "fit_gd",
    "gradient",
    "gram",
    "loss",
    "moments",
    "show_config",
]
