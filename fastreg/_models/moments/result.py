"""`Moments`, the result of `moments`."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._base.arrays import Floats
from fastreg._base.double_double import Numbers, rounded
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import (
    Options,
    read_max_norm,
    read_number,
    read_options,
    with_standardize,
)
from fastreg._data.penalties import Bounds, check_max_norm_is_alone, read_l1_ratio, with_penalties
from fastreg._data.shift_scale import ShiftScale, exponents_of
from fastreg._features.binding import are_same
from fastreg._linalg.gram import Gram, add_grams, multiply_weights
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields, restore_gram, state_of_gram
from fastreg._models.linear.result import LinearFit
from fastreg._saving.result import Savable, read_only
from fastreg._saving.state import ANY, State

if TYPE_CHECKING:
    from fastreg._models.lasso.result import LassoFit


def unscaled_products(scaling: ShiftScale, products: Numbers, left: Any, right: Any) -> Floats:
    """Convert products of the columns of ``[X, 1, Y]`` that `left` and `right` index."""
    bits = exponents_of(scaling.scale)
    with np.errstate(over="ignore", under="ignore"):
        exponents = bits[left] + bits[right] + exponents_of(scaling.weight_scale)
        converted: Floats = np.ldexp(rounded(products), -exponents)
    return converted


def _read_factor(factor: object) -> float:
    factor = factor[()] if isinstance(factor, np.ndarray) else factor
    remedy = "Multiply moments by one finite number from 0 up, such as 0.99."
    return read_number("The factor", factor, lambda own: 0 <= own < math.inf, remedy)


class MomentFields(NamedTuple):
    """`rounding` is the default `rank_tol`, and `log_weight` the sum of the weights' logarithms.

    `forgets` says that some of the rows have been multiplied by a factor.
    """

    gram: Gram
    rounding: float
    fit_intercept: bool
    backend: str
    log_weight: float
    metadata: Metadata
    least_rank: int
    forgets: bool = False


class Moments(Savable):
    """The weighted means and centred products of some rows. Make one with `moments`.

    ``a + b`` and ``sum(...)`` give the moments of all rows together, and `solve` fits them.
    ``factor * a`` multiplies every weight, so ``total = 0.99 * total + moments(x, y)`` forgets old
    rows. After any factor but 1, fits have NaN for standard errors. A factor of 0 leaves no rows.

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
    __array_ufunc__ = None  # Makes NumPy's scalars leave a product to this class.
    _FORMAT = 4
    _fields: MomentFields

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._fields.metadata.is_vector else read_only(values)

    def _centred(self) -> NormalEquations:
        with np.errstate(all="ignore"):
            return NormalEquations(self._fields.gram, fit_intercept=True)

    def _means(self) -> Floats:
        gram = self._fields.gram
        with np.errstate(all="ignore"):
            return rounded(gram.totals() / gram.weight + gram.scaling.shift) / gram.scaling.scale

    def _shape(self) -> tuple[int, int]:
        _, width, length = self._fields.gram.values.words.shape
        return length - 2, width - length + 1

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight, however little a factor has left of it."""
        return self._fields.gram.n_rows

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return self._fields.metadata.n_dropped

    @property
    def weight(self) -> float:
        """The total weight."""
        return self._fields.gram.given_weight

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
        return read_only(unscaled_products(centred.scaling, centred.xx, (features, None), features))

    @property
    def centered_xy(self) -> Floats:
        """The weighted sums of products of the centred features and targets."""
        centred = self._centred()
        features, targets = np.s_[: centred.n, None], np.s_[centred.n + 1 :]
        products = unscaled_products(centred.scaling, centred.xy.T, features, targets)
        return read_only(products[:, 0] if self._fields.metadata.is_vector else products)

    @property
    def y_ss(self) -> Any:
        """The weighted sum of squares of each centred target."""
        centred = self._centred()
        targets = np.s_[centred.n + 1 :]
        squares = centred.centred_squares[targets]
        return self._per_target(unscaled_products(centred.scaling, squares, targets, targets))

    def solve(
        self,
        *,
        alpha: ArrayLike = 0.0,
        max_norm: float | None = None,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
        rank_tol: float | None = None,
        fit_intercept: bool | None = None,
    ) -> LinearFit:
        """Return what `fit` gives on the rows, at a cost that does not depend on their number.

        Parameters
        ----------
        alpha, max_norm, penalty_factor, bounds, standardize, rank_tol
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
        check_max_norm_is_alone(max_norm, penalty_factor, bounds)
        request = self._request(alpha, max_norm, standardize, rank_tol, fit_intercept)
        fields = self._solved(*request, penalty_factor, bounds)
        if fields.solution.error_estimate:
            accuracy.warn_of_inaccuracy(fields.solution, self._remedy())
        return LinearFit._of(fields)

    def solve_lasso(
        self,
        *,
        alpha: ArrayLike,
        l1_ratio: float = 1.0,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
        fit_intercept: bool | None = None,
    ) -> "LassoFit":
        """Return what `fit_lasso` gives on the rows, at a cost that does not depend on them.

        Parameters
        ----------
        alpha, l1_ratio, penalty_factor, bounds, standardize
            As in `fit_lasso`.
        fit_intercept : bool, optional
            As in `solve`.

        Returns
        -------
        LassoFit

        Warns
        -----
        AccuracyWarning
            If the sums are not precise enough for this fit.

        Examples
        --------
        >>> import fastreg
        >>> total = fastreg.moments([0, 1], [0, 1]) + fastreg.moments([2, 3], [1, 3])
        >>> total.solve_lasso(alpha=0.5).coef
        array([0.5])
        """
        from fastreg._linalg.lasso.on_gram import GramSolver
        from fastreg._models.lasso.solving import lasso_fit

        options, _ = self._request(alpha, None, standardize, None, fit_intercept)
        options = options._replace(l1_ratio=read_l1_ratio(l1_ratio))
        gram, metadata, options = self._to_fit(options, penalty_factor, bounds)
        return lasso_fit(GramSolver(gram, options), options, metadata, self._remedy("fit_lasso"))

    def _remedy(self, function: str = "fit") -> str:
        is_plain = self._fields.gram.unit == PLAIN_UNIT
        remedy = accuracy.PLAIN_SUMS_REMEDY if is_plain else accuracy.EXTENDED_SUMS_REMEDY
        return remedy.format(function=function)

    def _request(
        self,
        alpha: ArrayLike = 0.0,
        max_norm: float | None = None,
        standardize: bool = False,
        rank_tol: float | None = None,
        fit_intercept: bool | None = None,
    ) -> tuple[Options, float | None]:
        """Check the arguments of `solve`, and return its options and its `max_norm`."""
        rounding, targets = self._fields.rounding, self._shape()[1]
        with_intercept = self._fields.fit_intercept if fit_intercept is None else fit_intercept
        options = read_options(alpha, with_intercept, "auto", rank_tol, rounding, targets)
        categories = self._fields.metadata.names.categories
        if categories and options.fit_intercept != self._fields.fit_intercept:
            raise ValueError(
                "fit_intercept decides the dummies of categorical columns, which are summed "
                f"already. Pass fit_intercept={options.fit_intercept} to moments instead."
            )
        if standardize is not False:
            options = with_standardize(options, standardize)
        return options, None if max_norm is None else read_max_norm(max_norm, options)

    def _to_fit(
        self, options: Options, penalty_factor: Any, bounds: Any
    ) -> tuple[Gram, Metadata, Options]:
        """Leave out the levels that no chunk had. Factors and bounds are for what remains."""
        gram, metadata = self._fields.gram, self._fields.metadata
        if gram.n_rows == 0:
            raise ValueError(
                "There is no row to fit: each has a missing value or a sample_weight of 0, or a "
                "factor has left no weight. Drop the columns that are mostly empty, or give some "
                "row a positive weight."
            )
        categories = metadata.names.categories
        if categories and metadata.features is None and any(own.unseen for own in categories):
            names, kept = metadata.names.without_unseen(gram.features)
            gram, metadata = gram.of_features(kept), metadata._replace(names=names)
        if penalty_factor is not None or bounds is not None:
            features = gram.features, metadata.coefficient_names
            options = with_penalties(options, penalty_factor, bounds, *features)
        return gram, metadata, options

    def _solved(
        self,
        options: Options,
        max_norm: float | None,
        penalty_factor: Any = None,
        bounds: Any = None,
    ) -> LinearFields:
        """Solve, without a warning."""
        import fastreg._models.moments.solve as solving

        _, _, own_intercept, backend, logarithms, _, least_rank, forgets = self._fields
        gram, metadata, options = self._to_fit(options, penalty_factor, bounds)
        is_known = not (options.tolerance_was_given or options.fit_intercept > own_intercept)
        least_rank = min(least_rank, gram.features) if is_known else 0
        if max_norm is not None:
            from fastreg._models.linear.max_norm import alpha_for_max_norm

            with np.errstate(all="ignore"):
                chosen = alpha_for_max_norm(solving.stored_spectrum(gram, options), max_norm)
            options = options._replace(alpha=np.array([chosen]))
        if options.bounds is None:
            solution = solving.solve_stored(gram, options, least_rank)
        else:
            from fastreg._models.linear.bounded import solve_bounded

            unbounded = partial(solving.solve_stored, gram, options, least_rank)
            (solution, *_), options = solve_bounded(
                None, gram, options, unbounded, self._shape()[1]
            )
        return LinearFields(solution, options, backend, logarithms, metadata, forgets=forgets)

    def _describe(self) -> str:
        (n, p), metadata = self._shape(), self._fields.metadata
        targets = "a vector y" if metadata.is_vector else f"{p:,} target column(s)"
        missing = ", missing='drop'" * metadata.drops_missing
        return f"{n:,} feature(s), {targets}, fit_intercept={self._fields.fit_intercept}{missing}"

    def _metadata_with(self, other: "Moments") -> Metadata:
        """Return that of both chunks together, or refuse chunks that do not go together."""
        own, others = self._fields.metadata, other._fields.metadata
        is_alike = self._fields.fit_intercept == other._fields.fit_intercept
        is_same = own is others or (own.features is others.features and own == others)
        if is_same and is_alike and self._shape() == other._shape() and not own.n_dropped:
            return own  # The checks would take longer than the sum.
        if not are_same(own.features, others.features):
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
        return own.together_with(others)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        own, others, metadata = self._fields, other._fields, self._metadata_with(other)
        # That of the dtype which the rows would have in one array. Integers have 0.
        rounding = min(own.rounding, others.rounding) or max(own.rounding, others.rounding)
        forgets = own.forgets or others.forgets
        gram = add_grams(own.gram, others.gram, forgets)
        # The rank of rows that are being forgotten may be lost with them.
        ranks = 0 if own.forgets else own.least_rank, 0 if others.forgets else others.least_rank
        facts = own.backend, own.log_weight + others.log_weight, metadata, max(ranks), forgets
        return Moments._of(MomentFields(gram, rounding, own.fit_intercept, *facts))

    def __radd__(self, start: float) -> "Moments":
        """Let a sum start from 0, which a factor makes a float."""
        return self if isinstance(start, int | float) and start == 0 else NotImplemented

    def __mul__(self, factor: float) -> "Moments":
        if not (type(factor) is float and 0 <= factor < math.inf):
            factor = _read_factor(factor)
        gram, rounding, fit_intercept, backend, logarithms, metadata, least_rank, _ = self._fields
        if factor == 1 or not gram.n_rows:
            return self
        gram = multiply_weights(gram, factor)
        if not gram.n_rows:
            names = metadata.names.of_no_rows()
            metadata = metadata._replace(names=names, n_dropped=0, n_partly_missing=0)
            return Moments._of(MomentFields(gram, 0.0, fit_intercept, backend, 0.0, metadata, 0))
        facts = backend, logarithms + gram.n_rows * math.log(factor), metadata, least_rank, True
        return Moments._of(MomentFields(gram, rounding, fit_intercept, *facts))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"Moments: {self.n_rows:,} row(s) of weight {self.weight:.6g}, {self._describe()}"

    def _state(self) -> dict[str, Any]:
        state = self._fields._asdict()
        del state["gram"], state["metadata"]
        return state | state_of_gram(self._fields.gram) | self._fields.metadata.state()

    @classmethod
    def _restore(cls, state: State) -> object:
        state.fill_in(log_weight=np.nan, least_rank=0, forgets=False)
        _, width, length = state.array("sums", 2, ANY, ANY).shape
        n, p = length - 2, width - length + 1
        return MomentFields(
            restore_gram(state, n, p),
            state.number("rounding"),
            state.flag("fit_intercept"),
            state.of_type("backend", str),
            state.number("log_weight"),
            Metadata.restore(state, n, p),
            state.count("least_rank", n),
            state.flag("forgets"),
        )
