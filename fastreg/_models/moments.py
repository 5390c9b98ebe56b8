"""`Moments`, the result of `moments`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Floats
from fastreg._backends.interface import Frame
from fastreg._double_double import Numbers, rounded
from fastreg._features.binding import are_same
from fastreg._inputs.options import (
    Options,
    read_bound,
    read_options,
    with_standardize,
)
from fastreg._models import doubt
from fastreg._models.linear import LinearFit
from fastreg._models.linear_fields import LinearFields, restore_sums, state_of_sums
from fastreg._models.problem import About
from fastreg._result import Savable, read_only
from fastreg._solvers.equations import Equations
from fastreg._solvers.sums import (
    PLAIN_UNIT,
    Sums,
    exponents_of,
)
from fastreg._state import ANY, State


def in_user_units(frame: Frame, products: Numbers, left: Any, right: Any) -> Floats:
    """Convert products of the columns of ``[X, 1, Y]`` that `left` and `right` index."""
    bits = exponents_of(frame.scale)
    with np.errstate(over="ignore", under="ignore"):
        exponents = bits[left] + bits[right] + exponents_of(frame.weight_scale)
        converted: Floats = np.ldexp(rounded(products), -exponents)
    return converted


class MomentFields(NamedTuple):
    """`rounding` is the default `rank_tol`, and `log_weight` the sum of the weights' logarithms."""

    sums: Sums
    rounding: float
    fit_intercept: bool
    backend: str
    log_weight: float
    about: About
    least_rank: int


class Moments(Savable):
    """The weighted means and centred products of some rows. Make one with `moments`.

    ``a + b`` and ``sum(...)`` give the moments of all rows together, and `solve` fits them.
    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    n_rows, n_dropped : int
    weight : float
    x_mean : ndarray of shape (n,)
    y_mean, y_ss : float or ndarray
    centered_xx : ndarray of shape (n, n)
    centered_xy : ndarray of shape (n,) or (n, p)
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 3
    _fields: MomentFields

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._fields.about.is_vector else read_only(values)

    def _centred(self) -> Equations:
        with np.errstate(all="ignore"):
            return Equations(self._fields.sums, fit_intercept=True)

    def _means(self) -> Floats:
        sums = self._fields.sums
        with np.errstate(all="ignore"):
            return rounded(sums.totals() / sums.weight + sums.frame.shift) / sums.frame.scale

    def _shape(self) -> tuple[int, int]:
        sums = self._fields.sums
        return sums.features, len(sums.frame.shift) - sums.features - 1

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._fields.sums.n_rows

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return self._fields.about.n_dropped

    @property
    def weight(self) -> float:
        """The total weight."""
        return self._fields.sums.given_weight

    @property
    def x_mean(self) -> Floats:
        """The weighted mean of each feature."""
        return read_only(self._means()[: self._shape()[0]])

    @property
    def y_mean(self) -> Any:
        """The weighted mean of each target."""
        return self._per_target(self._means()[self._shape()[0] + 1 :])

    @property
    def centered_xx(self) -> Floats:
        """The weighted sums of products of the centred features."""
        centred = self._centred()
        features = np.s_[: centred.n]
        return read_only(in_user_units(centred.frame, centred.xx, (features, None), features))

    @property
    def centered_xy(self) -> Floats:
        """The weighted sums of products of the centred features and targets."""
        centred = self._centred()
        features, targets = np.s_[: centred.n, None], np.s_[centred.n + 1 :]
        products = in_user_units(centred.frame, centred.xy.T, features, targets)
        return read_only(products[:, 0] if self._fields.about.is_vector else products)

    @property
    def y_ss(self) -> Any:
        """The weighted sum of squares of each centred target."""
        centred = self._centred()
        targets = np.s_[centred.n + 1 :]
        squares = centred.centred_squares[targets]
        return self._per_target(in_user_units(centred.frame, squares, targets, targets))

    def solve(
        self,
        *,
        alpha: ArrayLike = 0.0,
        max_norm: float | None = None,
        standardize: bool = False,
        rank_tol: float | None = None,
        fit_intercept: bool | None = None,
    ) -> LinearFit:
        """Return what `fit` gives on the rows, at a cost that does not depend on their number.

        Parameters
        ----------
        alpha, max_norm, standardize, rank_tol
            As in `fit`.
        fit_intercept : bool, optional
            By default, as was passed to `moments`. With categorical columns it must be that.

        Returns
        -------
        LinearFit

        Warns
        -----
        AccuracyWarning
            If the sums are not precise enough for this fit.
        """
        fields = self._solved(*self._request(alpha, max_norm, standardize, rank_tol, fit_intercept))
        if fields.solution.doubt:
            is_plain = self._fields.sums.unit == PLAIN_UNIT
            remedy = doubt.PLAIN_SUMS_REMEDY if is_plain else doubt.EXTENDED_SUMS_REMEDY
            doubt.warn_of_doubt(fields.solution, remedy)
        return LinearFit._of(fields)

    def _request(
        self,
        alpha: ArrayLike = 0.0,
        max_norm: float | None = None,
        standardize: bool = False,
        rank_tol: float | None = None,
        fit_intercept: bool | None = None,
    ) -> tuple[Options, float | None]:
        """Check the arguments of `solve`, and return its options and its bound."""
        rounding, targets = self._fields.rounding, self._shape()[1]
        with_intercept = self._fields.fit_intercept if fit_intercept is None else fit_intercept
        options = read_options(alpha, with_intercept, "auto", rank_tol, rounding, targets)
        categories = self._fields.about.names.categories
        if categories and options.fit_intercept != self._fields.fit_intercept:
            raise ValueError(
                "fit_intercept decides the dummies of categorical columns, which are summed "
                f"already. Pass fit_intercept={options.fit_intercept} to moments instead."
            )
        options = with_standardize(options, standardize)
        return options, None if max_norm is None else read_bound(max_norm, options)

    def _solved(self, options: Options, bound: float | None) -> LinearFields:
        """Solve, without a warning."""
        from fastreg._solvers.stored import solve_stored, stored_spectrum

        sums, _, own_intercept, backend, logarithms, about, least_rank = self._fields
        if options.tolerance_was_given or options.fit_intercept > own_intercept:
            least_rank = 0
        if sums.n_rows == 0:
            raise ValueError(
                "There is no row to fit: each has a missing value or a sample_weight of 0. Drop "
                "the columns that are mostly empty, or give some row a positive weight."
            )
        if about.features is None and any(own.unseen for own in about.names.categories):
            names, kept = about.names.without_unseen(sums.features)
            sums, about = sums.of_features(kept), about._replace(names=names)
            least_rank = min(least_rank, len(kept))
        with np.errstate(all="ignore"):
            if bound is not None:
                from fastreg._solvers.decay import multiplier  # SciPy's optimisers load slowly.

                chosen = multiplier(stored_spectrum(sums, options), bound)
                options = options._replace(alpha=np.array([chosen]))
            return LinearFields(
                solve_stored(sums, options, least_rank), options, backend, logarithms, about
            )

    def _describe(self) -> str:
        (n, p), about = self._shape(), self._fields.about
        targets = "a vector y" if about.is_vector else f"{p:,} target column(s)"
        missing = ", missing='drop'" * about.drops_missing
        return f"{n:,} feature(s), {targets}, fit_intercept={self._fields.fit_intercept}{missing}"

    def __add__(self, other: "Moments") -> "Moments":
        from fastreg._solvers.adding import add_sums

        if not isinstance(other, Moments):
            return NotImplemented
        own, others = self._fields, other._fields
        if not are_same(own.about.features, others.about.features):
            raise ValueError(
                "These moments are of different features. Bind the map once, with features = "
                "features.bind(X), and pass that for every chunk. The bind method of your own map "
                "is called for each chunk, so it must then keep what it has learnt."
            )
        if self._describe() != other._describe():
            raise ValueError(
                f"Moments of {self._describe()} cannot be added to those of {other._describe()}. "
                "Take all chunks with the same columns and options."
            )
        about = own.about._replace(
            names=own.about.names.shared_with(others.about.names),
            n_dropped=own.about.n_dropped + others.about.n_dropped,
        )
        # That of the dtype which the rows would have in one array. Integers have 0.
        rounding = min(own.rounding, others.rounding) or max(own.rounding, others.rounding)
        sums, logarithms = add_sums(own.sums, others.sums), own.log_weight + others.log_weight
        own = own._replace(least_rank=max(own.least_rank, others.least_rank))
        return Moments._of(
            own._replace(sums=sums, rounding=rounding, log_weight=logarithms, about=about)
        )

    def __radd__(self, start: int) -> "Moments":
        """Let ``sum`` start from 0."""
        return self if isinstance(start, int) and start == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Moments: {self.n_rows:,} row(s) of weight {self.weight:.6g}, {self._describe()}"

    def _state(self) -> dict[str, Any]:
        state = {name: value for name, value in self._fields._asdict().items() if name != "about"}
        return state | state_of_sums(self._fields.sums) | self._fields.about.state()

    @classmethod
    def _restore(cls, state: State) -> object:
        state.fill_in(log_weight=np.nan, least_rank=0)
        _, width, length = state.array("sums", 2, ANY, ANY).shape
        n, p = length - 2, width - length + 1
        return MomentFields(
            restore_sums(state, n, p),
            state.number("rounding"),
            state.flag("fit_intercept"),
            state.of_type("backend", str),
            state.number("log_weight"),
            About.restore(state, n, p),
            state.count("least_rank", n),
        )
