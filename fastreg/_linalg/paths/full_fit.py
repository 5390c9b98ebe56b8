"""The spectrum of all rows, whichever form suits their shape."""

from functools import cached_property

import numpy as np

from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import Options
from fastreg._linalg.direct import rank
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.error_bounds import Iterate
from fastreg._linalg.direct.min_norm import Dependence
from fastreg._linalg.gram import Gram
from fastreg._linalg.paths.svd_path import ColumnSpectrum, Spectrum, spectrum_of
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solve import has_more_features_than_rows
from fastreg._linalg.underdetermined.svd_path import WideRows, spectrum_of_all

# Float64 serves a spectrum up to this estimate of its error, which is some 64 times too large.
MAX_PATH_ERROR = 1e-9


class FullFit:
    """The least-squares fit of all rows and its spectrum, each found only once it is asked for."""

    def __init__(self, problem: Problem, gram: Gram, options: Options) -> None:
        self.gram, self._options = gram, options
        self._solver = AdaptiveSolver(problem, options.as_given(), gram)
        self._term_tolerance = max(MAX_PATH_ERROR, options.rank_tolerance)

    @cached_property
    def _fits(self) -> Iterate:
        targets = np.arange(self._solver.problem.rows.y.shape[1])
        return self._solver.solve(0.0, targets, polish=False)

    @cached_property
    def factor(self) -> Cholesky:
        """An unpenalised factor that is precise enough to decompose."""
        factor, options = self._fits.factor, self._options
        is_precise = factor.contraction <= MAX_PATH_ERROR and self._tells_controls_apart(factor)
        if is_precise or options.precision == "double":
            return factor
        return Cholesky(self._solver.extended, 0.0, options.rank_tolerance)

    def _tells_controls_apart(self, factor: Cholesky) -> bool:
        """Return whether the unpenalised columns are truly as dependent as a factor shows them."""
        units = self._options.units
        if not (len(factor.dependent) and len(units.controls)):
            return True
        of_controls = rank.dependence_of_controls(factor, units)
        return self._fits.dependence.implies(of_controls, self._term_tolerance)

    @cached_property
    def spectrum(self) -> ColumnSpectrum:
        """The spectrum of `factor`."""
        factor, fits = self.factor, self._fits
        dependence = fits.dependence
        if not (factor is fits.factor and np.array_equal(factor.basis, dependence.basis)):
            dependence = rank.dependence_in(factor)
        return spectrum_of(factor, dependence, self._options.units, fits.rss)

    def meets_tolerance(self, part: Cholesky, dependence: Dependence) -> bool:
        """Return whether a float64 factor of some rows has just the dependence of all rows.

        It takes a small term for noise, such as the duration in ``end = start + duration``.
        """
        is_alike = (
            len(part.basis) == len(self.factor.basis) and self.factor.equations.unit == PLAIN_UNIT
        )
        is_alike = is_alike and dependence.implies(self._fits.dependence, self._term_tolerance)
        return is_alike and part.contraction <= MAX_PATH_ERROR


def decompose(problem: Problem, options: Options) -> tuple[Spectrum, Gram | None]:
    """Return the spectrum, and the Gram matrix if it took one."""
    if has_more_features_than_rows(problem):
        wide = WideRows.of(problem.rows, options.fit_intercept)
        return spectrum_of_all(wide, options, options.units), None
    gram = recenter_and_rescale(problem)
    return FullFit(problem, gram, options).spectrum, gram
