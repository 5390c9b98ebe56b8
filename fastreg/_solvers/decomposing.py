"""The spectrum of all rows, whichever form suits their shape."""

from typing import NamedTuple

import numpy as np

from fastreg._inputs.options import Options
from fastreg._solvers import rank
from fastreg._solvers.attempt import Attempt
from fastreg._solvers.dispatch import has_more_features_than_rows
from fastreg._solvers.factor import Factor
from fastreg._solvers.ladder import Ladder
from fastreg._solvers.row_spectrum import Wide, spectrum_of_all
from fastreg._solvers.spectrum import ColumnSpectrum, Spectrum, spectrum_of
from fastreg._solvers.sums import Data, Sums, plain_sums, settled

# Plain sums serve a spectrum up to this estimate of its error, which is some 64 times too large.
MAX_CONTRACTION = 1e-9


class Whole(NamedTuple):
    """The least-squares fit of all rows, and a factor that is precise enough to decompose."""

    attempt: Attempt
    factor: Factor
    sums: Sums

    @classmethod
    def of(cls, data: Data, sums: Sums, options: Options) -> "Whole":
        """Start from settled plain sums."""
        ladder = Ladder(data, sums, options._replace(standardize=False))
        attempt = ladder.climb(0.0, np.arange(data.rows.y.shape[1]))
        factor = attempt.factor
        if factor.contraction > MAX_CONTRACTION and options.precision != "double":
            factor = Factor(ladder.extended, 0.0, options.rank_tolerance)
        return cls(attempt, factor, ladder.best_sums())

    def spectrum(self, standardize: bool) -> ColumnSpectrum:
        """Decompose the factor."""
        factor, dependence = self.factor, self.attempt.dependence
        if not (factor is self.attempt.factor and np.array_equal(factor.basis, dependence.basis)):
            dependence = rank.dependence_of(factor, rank.null_vectors(factor))
        return spectrum_of(factor, dependence, standardize, self.attempt.fits.rss)


def decompose(data: Data, options: Options) -> tuple[Spectrum, Sums | None]:
    """Return the spectrum, and the plain sums if it took any."""
    if has_more_features_than_rows(data):
        return spectrum_of_all(Wide.of(data.rows), options, options.standardize), None
    sums = settled(data, plain_sums(data))
    return Whole.of(data, sums, options).spectrum(options.standardize), sums
