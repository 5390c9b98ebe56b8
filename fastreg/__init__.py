"""Least squares at the speed of memory, with more correct digits than QR.

Only the names in ``__all__`` are public. Numba and SciPy are loaded when first needed.
"""

from fastreg._config import show_config
from fastreg._features.fourier import RandomFourier
from fastreg._features.nystroem import Nystroem
from fastreg._features.polynomial import Polynomial
from fastreg._models.bayes import fit_bayes
from fastreg._models.bayes_fit import BayesFit
from fastreg._models.cross_validation import fit_cv
from fastreg._models.descent import fit_gd
from fastreg._models.descent_fit import DescentFit
from fastreg._models.fitting import fit
from fastreg._models.influence import Influence
from fastreg._models.kernel_fit import KernelFit
from fastreg._models.kernel_ridge import fit_kernel
from fastreg._models.linear import LinearFit
from fastreg._models.loss import gradient, loss
from fastreg._models.moments import Moments, gram, moments
from fastreg._models.projection import project, projection_matrix
from fastreg._models.selection import Selection
from fastreg._models.summary import Summary
from fastreg._warnings import AccuracyWarning, ConvergenceWarning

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
