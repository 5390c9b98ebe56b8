"""`LinearFit`, the result of `fit` and of `Moments.solve`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Array, Floats
from fastreg._data.options import IntervalKind, Missing, is_observation, read_level
from fastreg._data.read.lazy import computed, is_dask
from fastreg._linalg.solution import INTERCEPT, LEVEL, R2, RSS, LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.model import LinearModel
from fastreg._models.common.reading import deliver_with_nan
from fastreg._models.inference import tables
from fastreg._models.inference.influence import _Influence
from fastreg._models.inference.options import (
    Covariance,
    CovarianceOptions,
    check_kind,
    read_robust_options,
    read_use_t,
)
from fastreg._models.inference.summary import Summary
from fastreg._models.linear import fields
from fastreg._saving.result import read_only
from fastreg._saving.state import State

_NAMED_COLUMNS = 20


class LinearFit(LinearModel):
    """A fitted linear model, ``X @ coef + intercept``. It is immutable, and keeps no rows.

    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    coef : ndarray of shape (n,) or (n, p)
    features : map or None
    intercept, rss, r2 : float or ndarray
    alpha : float or ndarray
    feature_names, target_names : tuple of str, or None
    rank : int or None
    n_rows, n_dropped : int
    condition : float
    backend, solver : str
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 6
    _fields: fields.LinearFields

    @property
    def coef(self) -> Floats:
        """The coefficients, of shape (n,) if y was a vector, and otherwise (n, p)."""
        # Going through the predictor would add a tenth to a small fit.
        table = self._fields.solution.table
        return read_only(table[:LEVEL, 0] if self._fields.metadata.is_vector else table[:LEVEL])

    @property
    def intercept(self) -> Any:
        """The constant term of each target."""
        return self._per_target(self._fields.solution.table[INTERCEPT])

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals of each target, without the penalty."""
        return self._per_target(self._fields.solution.table[RSS])

    @property
    def r2(self) -> Any:
        """The R² of each target on the fitted rows. It is centred, also without an intercept."""
        return self._per_target(self._fields.solution.table[R2])

    @property
    def alpha(self) -> Any:
        """The penalty: a number, or an array if there was one per target."""
        alpha = self._fields.options.alpha
        return float(alpha[0]) if len(alpha) == 1 else read_only(alpha)

    @property
    def rank(self) -> Any:
        """The number of independent columns of X, centred if there is an intercept.

        It is None if the fit was solved iteratively.
        """
        return self._fields.rank

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._fields.solution.n_rows

    @property
    def condition(self) -> float:
        """An estimate of the condition number of the scaled problem that was factored, or NaN."""
        return self._fields.solution.condition

    @property
    def solver(self) -> str:
        """The steps that were taken, in words."""
        return self._fields.solution.solver

    @property
    def backend(self) -> str:
        """The backend that passed over the data."""
        return self._fields.backend

    def lean(self) -> "LinearFit":
        """Return this fit without its moments, whose size grows with the square of the features.

        It predicts, scores and saves. It has no `summary`, intervals, `leverage` or `influence`.

        Returns
        -------
        LinearFit

        Examples
        --------
        >>> import fastreg
        >>> fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3]).lean().predict([10])
        array([8.9])
        """
        return LinearFit._of(self._fields.lean())

    def summary(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        cov: Covariance = "classical",
        lags: int | None = None,
        clusters: ArrayLike | None = None,
        use_t: bool | None = None,
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> Summary:
        """Return standard errors, tests and the likelihood.

        Parameters
        ----------
        X, y, sample_weight : array_like, optional
            Those of the fit. Only robust covariances read them.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"}, default "classical"
            The HC kinds allow for errors of unequal variance. ``"HAC"`` (Newey and West) also
            allows for correlation between nearby rows, and ``"cluster"`` for any within a group.
        lags : int, optional
            For ``"HAC"``. The default is ``4 * (n_rows / 100) ** (2 / 9)``, rounded down.
        clusters : array_like of shape (m,) or (m, d), str or list of str, optional
            For ``"cluster"``: a label of any type for each row, a frame or an array with a column
            of labels for each of d dimensions, or the names of such columns in the frame X.
        use_t : bool, optional
            Whether tests and intervals use t and F, or the normal and chi-square. By default only
            classical ones use t. Its df are `df_resid`, or the least count of clusters less 1.
        missing, backend, threads
            As in `predict`.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import fastreg
        >>> x, y = [0, 1, 2, 3], [0, 1, 1, 3]
        >>> fastreg.fit(x, y).summary(x, y, cov="HC3").stderr.round(6)
        array([0.385508, 0.425225])
        """
        from fastreg._models.linear import per_row
        from fastreg._models.linear.summarise import summarise

        fields = self._fields
        per_row.require_moments(fields)
        data = X  # Under a formula, this is the frame whose columns `clusters` may name.
        use_t = read_use_t(use_t, default=isinstance(cov, str) and cov == "classical")
        if is_dask(X):
            from fastreg._models.linear.chunked import read_fitted_chunks

            given = (X, y, sample_weight), (cov, lags, clusters), missing, backend, threads
            return Summary._of(summarise(fields, *read_fitted_chunks(self, *given), use_t))
        y, sample_weight, clusters = map(computed, (y, sample_weight, clusters))
        X, y, sample_weight = self._given(data, y, sample_weight, are_fitted=True)
        check_kind(cov, lags, clusters, has_data=X is not None and y is not None)
        if cov == "classical" or X is None or y is None:
            return Summary._of(summarise(fields, None, CovarianceOptions(cov), use_t))
        problem, _ = self._problem(
            self._read_rows(X, y, sample_weight)[0], missing, backend, threads
        )
        fields.predictor.check_targets(problem.rows)
        per_row.check_row_count(fields, problem.rows.count_present())
        settings = read_robust_options(cov, lags, clusters, problem.rows, data)
        return Summary._of(summarise(fields, problem, settings, use_t))

    def predict_interval(
        self,
        X: ArrayLike,
        *,
        level: float = 0.95,
        kind: IntervalKind = "observation",
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> tuple[Array, Array]:
        """Return intervals about the predictions, for Gaussian errors of variance ``sigma2 / w``.

        Parameters
        ----------
        X : array_like of shape (m, n) or (m,)
        level : float, default 0.95
        kind : {"observation", "mean"}, default "observation"
            Whether to cover a new value of y, or its expected value.
        sample_weight : array_like of shape (m,), optional
            The weights of the new observations, 1 by default.
        missing, backend, threads
            As in `predict`.

        Returns
        -------
        lower, upper : array
            Like the predictions. They are NaN, with a warning, in a row that breaks a dependence
            among the fitted columns, and in all rows if the moments were multiplied by a factor.

        Raises
        ------
        ValueError
            For a ridge fit, or one with no residual degrees of freedom. `fit_bayes` serves both.
            Also for a fit that lies on its bounds.
        """
        from fastreg._models.linear.per_row import intervals

        X, _, sample_weight = self._given(X, None, sample_weight)
        problem, missing_rows = self._problem(
            self._read_features(X, sample_weight), missing, backend, threads
        )
        ends = intervals(self._fields, problem, read_level(level), is_observation(kind))
        lower, upper = (deliver_with_nan(problem.rows, missing_rows, end) for end in ends)
        return lower, upper

    def leverage(
        self,
        X: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> Array:
        """Return ``w x' (X'WX + penalty)^-1 x``: for the fitted rows, the hat matrix's diagonal.

        Parameters
        ----------
        X, sample_weight
            As in `fit`. If the fit had more features than rows, they must be the fitted ones.
        missing, backend, threads
            As in `predict`.

        Returns
        -------
        array of shape (m,)
            Or (m, p) if the targets differ in alpha, or only some lie on their bounds. It lies
            where X does.

        Warns
        -----
        UserWarning
            If the fit had weights, and none are given.
        RuntimeWarning
            If a target has a coefficient on its bound. Its leverage is NaN.

        Examples
        --------
        >>> import fastreg
        >>> fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3]).leverage([0, 1, 2, 3])
        array([0.7, 0.3, 0.3, 0.7])
        """
        from fastreg._models.linear import per_row

        X, _, sample_weight = self._given(X, None, sample_weight)
        problem, missing_rows = self._problem(
            self._read_features(X, sample_weight), missing, backend, threads
        )
        leverages = per_row.leverage(self._fields, problem)
        if sample_weight is None:
            per_row.warn_of_forgotten_weights(self._fields)
        return deliver_with_nan(problem.rows, missing_rows, leverages)

    def influence(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> _Influence:
        """Return leverage, leave-one-out and studentised residuals, and Cook's distance.

        Parameters
        ----------
        X, y, sample_weight : array_like
            Those of the fit.
        missing, backend, threads
            As in `predict`.

        Returns
        -------
        record
            Of these arrays, which are shaped like y and lie where X does.

            - `leverage`, as that method gives it.
            - `residuals`: y less its fitted value.
            - `loo_residuals`: y less its prediction by a fit without the row. With `standardize`,
              the columns keep the scales that all rows gave them; `fit_cv` learns those again too.
            - `studentized`: the residual over its standard error, with the noise estimated without
              the row.
            - `cooks_distance`.

            A value that does not exist is NaN: all but the residuals for a fit on its bounds, the
            last three in a row of leverage 1, and the last two for a ridge fit. In a row of weight
            0, the leverage and the last two are 0. If the moments were multiplied by a factor, the
            last two are NaN with a warning, and the rows may be any of the fitted ones.
        """
        from fastreg._models.linear import per_row

        given = self._given(X, y, sample_weight, needs_y=True, are_fitted=True)
        problem, missing_rows = self._problem(self._read_rows(*given)[0], missing, backend, threads)
        arrays = per_row.influence(self._fields, problem).items()
        return _Influence._of(
            {name: deliver_with_nan(problem.rows, missing_rows, a) for name, a in arrays}
        )

    def _predictor(self) -> LinearPredictor:
        return self._fields.predictor

    def _metadata(self) -> Metadata:
        return self._fields.metadata

    def _rank_in_words(self) -> str:
        columns, n = self._fields.solution.dependent, len(self.coef)
        if self.rank == n:
            return f"{n:,} (full)"
        cause = "more features than independent rows"
        if columns:
            known = self._fields.coefficient_names
            names = ", ".join(tables.printable(known[at]) for at in columns[:_NAMED_COLUMNS])
            more = len(columns) - _NAMED_COLUMNS
            cause = f"constant or dependent columns: {names}" + f" and {more:,} more" * (more > 0)
        return f"{self.rank:,} of {n:,}; {cause}"

    def __repr__(self) -> str:
        shown = ["coef", "intercept", "r2", "rss", *["alpha"] * bool(np.any(self.alpha))]
        words = {"solver": f"{self.solver} on {self.backend}"}
        if self.rank is not None:
            solver = f"{words['solver']}, condition {self.condition:.2g}"
            words = {"rank": self._rank_in_words(), "solver": solver}
        text = self._describe({"row": self.n_rows}, shown, words)
        if partly := self._fields.metadata.n_partly_missing:
            text += (
                f"\n  note       {partly:,} of those lack only some targets, but are dropped for "
                "all. fit_batched(X, y.T, missing='drop') keeps each target's own rows."
            )
        return text

    def _state(self) -> dict[str, Any]:
        state = fields.state_of(self._fields) | fields.state_of_penalties(self._fields)
        return state | {"forgets": self._fields.forgets}

    @classmethod
    def _restore(cls, state: State) -> object:
        state.fill_in(forgets=False)
        restored = fields.restore_penalties(state, fields.restore(state))
        return restored._replace(forgets=state.flag("forgets"))
