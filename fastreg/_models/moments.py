"""`moments` and `gram`: all that a linear model needs from its rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Floats
from fastreg._backends.blas.fitting import log_weight
from fastreg._backends.choice import BackendName
from fastreg._backends.interface import Frame
from fastreg._double_double import Numbers, rounded
from fastreg._features.binding import (
    Map,
    are_same,
    bind,
    restore_features,
    state_of_features,
    to_keep,
)
from fastreg._features.feature_map import Features
from fastreg._inputs.arrays import read_features, read_rows
from fastreg._inputs.labels import NO_NAMES, Names, read_names
from fastreg._inputs.options import (
    Precision,
    check_flag,
    read_bound,
    read_options,
    rounding_of,
    with_standardize,
)
from fastreg._models import doubt
from fastreg._models.linear import LinearFit
from fastreg._models.linear_fields import LinearFields, restore_sums, state_of_sums
from fastreg._result import Savable, read_only
from fastreg._solvers.equations import Equations
from fastreg._solvers.sums import (
    PLAIN_UNIT,
    Data,
    Sums,
    exponents_of,
    in_range,
    plain_sums,
    settled,
    symmetric,
)


def _in_user_units(frame: Frame, products: Numbers, left: Any, right: Any) -> Floats:
    """Convert products of the columns of ``[X, 1, Y]`` that `left` and `right` index."""
    bits = exponents_of(frame.scale)
    with np.errstate(over="ignore", under="ignore"):
        exponents = bits[left] + bits[right] + exponents_of(frame.weight_scale)
        converted: Floats = np.ldexp(rounded(products), -exponents)
    return converted


class _Fields(NamedTuple):
    sums: Sums
    rounding: float
    fit_intercept: bool
    is_vector: bool
    backend: str
    log_weight: float
    names: Names
    features: Features | None


class Moments(Savable):
    """The weighted means and centred products of some rows. Make one with `moments`.

    ``a + b`` and ``sum(...)`` give the moments of all rows together, and `solve` fits them.
    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    n_rows : int
    weight : float
    x_mean : ndarray of shape (n,)
    y_mean, y_ss : float or ndarray
    centered_xx : ndarray of shape (n, n)
    centered_xy : ndarray of shape (n,) or (n, p)
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 2
    _fields: _Fields

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._fields.is_vector else read_only(values)

    def _centred(self) -> Equations:
        with np.errstate(all="ignore"):
            return Equations(self._fields.sums, fit_intercept=True)

    def _means(self) -> Floats:
        sums = self._fields.sums
        return rounded(sums.totals() / sums.weight + sums.frame.shift) / sums.frame.scale

    def _shape(self) -> tuple[int, int]:
        sums = self._fields.sums
        return sums.features, len(sums.frame.shift) - sums.features - 1

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._fields.sums.n_rows

    @property
    def weight(self) -> float:
        """The total weight."""
        sums = self._fields.sums
        return float(rounded(sums.weight)) / sums.frame.weight_scale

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
        return read_only(_in_user_units(centred.frame, centred.xx, (features, None), features))

    @property
    def centered_xy(self) -> Floats:
        """The weighted sums of products of the centred features and targets."""
        centred = self._centred()
        features, targets = np.s_[: centred.n, None], np.s_[centred.n + 1 :]
        products = _in_user_units(centred.frame, centred.xy.T, features, targets)
        return read_only(products[:, 0] if self._fields.is_vector else products)

    @property
    def y_ss(self) -> Any:
        """The weighted sum of squares of each centred target."""
        centred = self._centred()
        targets = np.s_[centred.n + 1 :]
        squares = centred.centred_squares[targets]
        return self._per_target(_in_user_units(centred.frame, squares, targets, targets))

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
            By default, as was passed to `moments`.

        Returns
        -------
        LinearFit

        Warns
        -----
        AccuracyWarning
            If the sums are not precise enough for this fit.
        """
        from fastreg._solvers.stored import solve_stored, stored_multiplier

        sums, rounding, own_intercept, is_vector, backend, logarithms, names, mapped = self._fields
        with_intercept = own_intercept if fit_intercept is None else fit_intercept
        options = read_options(alpha, with_intercept, "auto", rank_tol, rounding, self._shape()[1])
        options = with_standardize(options, standardize)
        with np.errstate(all="ignore"):
            if max_norm is not None:
                chosen = stored_multiplier(sums, options, read_bound(max_norm, options))
                options = options._replace(alpha=np.array([chosen]))
            solution = solve_stored(sums, options)
        if solution.doubt:
            is_plain = sums.unit == PLAIN_UNIT
            remedy = doubt.PLAIN_SUMS_REMEDY if is_plain else doubt.EXTENDED_SUMS_REMEDY
            doubt.warn_of_doubt(solution, remedy)
        return LinearFit._of(
            LinearFields(solution, options, backend, is_vector, logarithms, names, mapped)
        )

    def _describe(self) -> str:
        n, p = self._shape()
        targets = "a vector y" if self._fields.is_vector else f"{p:,} target column(s)"
        return f"{n:,} feature(s), {targets}, fit_intercept={self._fields.fit_intercept}"

    def __add__(self, other: "Moments") -> "Moments":
        from fastreg._solvers.stored import add_sums

        if not isinstance(other, Moments):
            return NotImplemented
        if not are_same(self._fields.features, other._fields.features):
            raise ValueError(
                "These moments are of different features. Bind the map once, with "
                "features = features.bind(X), and pass that for every chunk."
            )
        if self._describe() != other._describe():
            raise ValueError(
                f"Moments of {self._describe()} cannot be added to those of {other._describe()}. "
                "Take all chunks with the same columns and options."
            )
        with np.errstate(all="ignore"):
            sums = add_sums(self._fields.sums, other._fields.sums)
        # That of the dtype which the rows would have in one array. Integers have 0.
        roundings = self._fields.rounding, other._fields.rounding
        rounding = min(roundings) or max(roundings)
        own, others = self._fields, other._fields
        names = own.names if own.names == others.names else NO_NAMES
        logarithms = own.log_weight + others.log_weight
        return Moments._of(
            own._replace(sums=sums, rounding=rounding, log_weight=logarithms, names=names)
        )

    def __radd__(self, start: int) -> "Moments":
        """Let ``sum`` start from 0."""
        return self if isinstance(start, int) and start == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Moments: {self.n_rows:,} row(s) of weight {self.weight:.6g}, {self._describe()}"

    def _state(self) -> dict[str, Any]:
        state = self._fields._asdict() | {"names": tuple(self._fields.names)}
        state["features"] = state_of_features(self._fields.features)
        return state | state_of_sums(self._fields.sums)

    @staticmethod
    def _restore(state: dict[str, Any]) -> object:
        state = {"log_weight": np.nan, "names": (), "features": None, **state}  # For format 1.
        state |= {"sums": restore_sums(state), "names": Names(*state["names"])}
        state["features"] = restore_features(state["features"])
        return _Fields(*(state[name] for name in _Fields._fields))


def moments(
    X: ArrayLike,
    y: ArrayLike,
    *,
    features: Map | None = None,
    precision: Precision = "auto",
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Moments:
    """Reduce rows to their moments, which add across chunks and can be solved for any alpha.

    Parameters
    ----------
    X, y, sample_weight, backend, threads
        As in `fit`.
    features : map, optional
        As in `fit`. For chunks, first bind a map that learns from rows, so that all share it.
    precision : {"auto", "double", "extended"}, default "auto"
        Of the sums. ``"auto"`` takes double-double sums if these rows are few, or if their own fit
        would need them.
    fit_intercept : bool, default True
        The default of `Moments.solve`. The attributes are centred either way.

    Returns
    -------
    Moments

    Examples
    --------
    >>> import fastreg
    >>> chunks = [([0, 1], [0, 1]), ([2, 3], [1, 3])]
    >>> sum(fastreg.moments(X, y) for X, y in chunks).solve().coef
    array([0.9])
    """
    from fastreg._solvers.stored import take_sums

    rows, is_vector = read_rows(X, y, sample_weight)
    names = read_names(X, y)
    bound_map = bind(features, rows, names)
    data = Data.of(rows, backend, threads, bound_map)
    rounding = rounding_of(data.rows.x.dtype)
    options = read_options(0.0, fit_intercept, precision, None, rounding, rows.y.shape[1])
    with np.errstate(all="ignore"):
        sums = take_sums(data, options)
    facts = is_vector, data.backend.NAME, log_weight(data.rows), names, to_keep(bound_map)
    return Moments._of(_Fields(sums, rounding, options.fit_intercept, *facts))


def gram(
    X: ArrayLike,
    *,
    center: bool = False,
    sample_weight: ArrayLike | None = None,
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Floats:
    """Return ``X' diag(w) X``, summed in float64 from one read of X.

    Parameters
    ----------
    X, sample_weight, backend, threads
        As in `fit`.
    center : bool, default False
        Whether to subtract the weighted mean from each column first.

    Returns
    -------
    ndarray of shape (n, n)
        Exactly symmetric. An entry beyond the range of float64 is infinite.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.gram([[1, 2], [3, 4]])
    array([[10., 14.],
           [14., 20.]])
    """
    rows = read_features(X, sample_weight)
    data = Data.of(rows, backend, threads)
    features = np.s_[: rows.x.shape[1]]
    if check_flag("center", center):
        sums = settled(data, plain_sums(data))
        with np.errstate(all="ignore"):
            products = Equations(sums, fit_intercept=True).xx
    else:
        sums = in_range(data, plain_sums(data, Frame.identity(rows)))
        products = symmetric(sums.values[features, features])
    if sums.frame.is_unscaled:
        return rounded(products)
    return _in_user_units(sums.frame, products, (features, None), features)
