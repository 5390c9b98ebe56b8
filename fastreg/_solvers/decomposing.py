"""The spectrum of all rows, whichever form suits their shape."""

from functools import cached_property

import numpy as np

from fastreg._inputs.options import Options
from fastreg._solvers import rank
from fastreg._solvers.attempt import Attempt
from fastreg._solvers.dispatch import has_more_features_than_rows
from fastreg._solvers.factor import Factor
from fastreg._solvers.ladder import Ladder
from fastreg._solvers.row_spectrum import Wide, spectrum_of_all
from fastreg._solvers.settling import settled
from fastreg._solvers.spectrum import ColumnSpectrum, Spectrum, spectrum_of
from fastreg._solvers.sums import PLAIN_UNIT, Data, Sums, plain_sums

# Plain sums serve a spectrum up to this estimate of its error, which is some 64 times too large.
MAX_CONTRACTION = 1e-9


class Whole:
    """The least-squares fit of all rows and its spectrum, each found only once it is asked for."""

    def __init__(self, data: Data, settled_sums: Sums, options: Options) -> None:
        self.sums, self._options = settled_sums, options
        self._ladder = Ladder(data, settled_sums, options._replace(standardize=False))

    @cached_property
    def _attempt(self) -> Attempt:
        return self._ladder.climb(0.0, np.arange(self._ladder.data.rows.y.shape[1]))

    @cached_property
    def factor(self) -> Factor:
        """An unpenalised factor that is precise enough to decompose."""
        factor, options = self._attempt.factor, self._options
        if factor.contraction <= MAX_CONTRACTION or options.precision == "double":
            return factor
        return Factor(self._ladder.extended, 0.0, options.rank_tolerance)

    @cached_property
    def spectrum(self) -> ColumnSpectrum:
        """The spectrum of `factor`."""
        factor, attempt = self.factor, self._attempt
        dependence = attempt.dependence
        if not (factor is attempt.factor and np.array_equal(factor.basis, dependence.basis)):
            dependence = rank.dependence_of(factor, rank.null_vectors(factor))
        return spectrum_of(factor, dependence, self._options.standardize, attempt.fits.rss)

    def vouches_for(self, part: Factor) -> bool:
        """Return whether a plain factor of some rows drops only what all rows have confirmed."""
        is_alike = (
            len(part.basis) == len(self.factor.basis) and self.factor.equations.unit == PLAIN_UNIT
        )
        return is_alike and part.contraction <= MAX_CONTRACTION


def decompose(data: Data, options: Options) -> tuple[Spectrum, Sums | None]:
    """Return the spectrum, and the plain sums if it took any."""
    if has_more_features_than_rows(data):
        wide = Wide.of(data.rows, options.fit_intercept)
        return spectrum_of_all(wide, options, options.standardize), None
    sums = settled(data, plain_sums(data))
    return Whole(data, sums, options).spectrum, sums
