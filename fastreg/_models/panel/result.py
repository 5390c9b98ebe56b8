"""`FixedEffectsFit` and `IVFit`, the results of `fit_fixed_effects` and `fit_iv`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Array, Floats
from fastreg._data.options import Missing
from fastreg._data.read.arrays import read_rows
from fastreg._data.read.lazy import chunked_or_gathered, computed, is_dask, refusal
from fastreg._data.rows import Rows
from fastreg._linalg.solution import INTERCEPT, R2, RSS, LinearPredictor
from fastreg._models.common.evaluation import ScoreSums
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.model import Model
from fastreg._models.inference import tables
from fastreg._models.inference.options import (
    Covariance,
    CovarianceOptions,
    check_kind,
    read_robust_options,
    read_use_t,
)
from fastreg._models.inference.records import JointTestFields, _JointTest
from fastreg._models.inference.summary import Summary
from fastreg._models.panel import new_rows
from fastreg._models.panel.fields import PanelFields
from fastreg._saving.result import read_only
from fastreg._saving.state import State


class _PanelFit(Model):
    """What the two results share."""

    __slots__ = ()
    _fields: PanelFields

    def _predictor(self) -> LinearPredictor:
        return self._fields.predictor

    def _metadata(self) -> Metadata:
        return self._fields.metadata

    def _fitted_predictor(self) -> LinearPredictor:
        stage = self._fields.first_stage
        return stage.projection.widened(self._predictor()) if stage else self._predictor()

    def _read_rows(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None
    ) -> tuple[Rows, bool]:
        """Read a chunk for a summary, which has no effects but needs the instruments."""
        return read_rows(X, y, weights, self._fields.roles.names)

    def _over_chunks(
        self,
        function: Callable[..., Any],
        data: tuple[Any, Any, Any],
        missing: Missing | None,
        backend: BackendName,
        threads: int | None,
    ) -> Any:
        """Return a function of `new_rows`, `merged` over any of Dask's chunks."""
        data, needs_y = chunked_or_gathered(*data), function is new_rows.errors

        def of_chunk(*chunk: Any) -> Any:
            given = self._given(*chunk, needs_y=needs_y)
            return function(self._fields, given, self._missing(missing), backend, threads)

        if not is_dask(data[0]):
            return of_chunk(*data)
        from fastreg._models.common import chunked

        threads = chunked.task_threads(backend, threads)
        return chunked.chunks_of(*data).reduce(of_chunk, lambda a, b: a.merged(b))

    def _errors(
        self, data: tuple[Any, Any, Any], missing: Missing | None, *options: Any
    ) -> tuple[ScoreSums, bool]:
        errors: new_rows.Errors = self._over_chunks(new_rows.errors, data, missing, *options)
        return errors.checked(self._fields, self._missing(missing)), errors.is_vector

    def _per_row(self, values: Floats) -> Floats:
        return read_only(values[:, 0] if self._fields.metadata.is_vector else values)

    @property
    def coef(self) -> Floats:
        """The coefficients of X's columns, less those absorbed and the instruments."""
        return self._per_row(self._predictor().coef)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The name of each coefficient, or None if X had none."""
        return self._fields.coefficient_names if self._fields.roles.has_names else None

    @property
    def n_rows(self) -> int:
        """The number of fitted rows, which leaves out singletons."""
        return self._fields.slopes.solution.n_rows

    @property
    def n_singletons(self) -> int:
        """The number of rows that were dropped for being alone in some level."""
        return self._fields.effects.n_singletons if self._fields.effects else 0

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals of each target."""
        return self._per_target(self._fields.slopes.solution.table[RSS])

    @property
    def r2(self) -> Any:
        """The centred R² of each target on the fitted rows, with the effects."""
        return self._per_target(self._fields.slopes.solution.table[R2])

    @property
    def r2_within(self) -> Any:
        """The share that the slopes explain of what the effects leave, or NaN without effects."""
        return self._per_target(self._fields.r2_within)

    @property
    def effects(self) -> dict[Any, tuple[Array, Floats]]:
        """For each absorbed column, its sorted levels and their effects.

        A prediction is ``X @ coef`` plus the effects of its levels. Only such sums are determined,
        so the first absorbed column holds the constant, and each other has an effect of 0 at its
        first level. Where levels fall into unconnected components, each of those has such a 0.
        """
        if not (effects := self._fields.effects):
            return {}
        constant = self._predictor().value_at(np.zeros(len(self.coef))).high
        values = effects.values[0] + constant, *effects.values[1:]
        pairs = zip(map(read_only, effects.levels), map(self._per_row, values), strict=True)
        return dict(zip(effects.labels, pairs, strict=True))

    def predict(
        self,
        X: ArrayLike,
        *,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> Array:
        """Return the fitted values, with the effects.

        Parameters
        ----------
        X : array_like of shape (m, k)
            With the columns of the fit. A data frame need not have the instruments.
        missing, backend, threads
            As in `LinearFit.predict`.

        Returns
        -------
        array of shape (m,) or (m, p)

        Warns
        -----
        RuntimeWarning
            If some are NaN, since a level was in no fitted row, or two levels are not connected.
        """
        found = self._over_chunks(new_rows.predictions, (X, None, None), missing, backend, threads)
        found.lacking.warn("Their predictions are NaN.")
        values: Array = found.parts[0] if len(found.parts) == 1 else np.concatenate(found.parts)
        return values

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> Any:
        """Return the centred R² of each target, on the rows that `predict` has a value for.

        Parameters
        ----------
        X, y, sample_weight, missing, backend, threads
            As in `LinearFit.score`.

        Returns
        -------
        float or ndarray of shape (p,)

        Warns
        -----
        RuntimeWarning
            If rows are left out, other than the singletons of the fitted data.
        """
        sums, is_vector = self._errors((X, y, sample_weight), missing, backend, threads)
        return float(sums.scores()[0]) if is_vector else sums.scores()

    def loss(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        missing: Missing | None = None,
        backend: BackendName = "auto",
        threads: int | None = None,
    ) -> float:
        """Return the mean squared residual, summed over targets, on the same rows as `score`."""
        sums, _ = self._errors((X, y, sample_weight), missing, backend, threads)
        return float(sums.mean_squares().sum())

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
        """Return standard errors and tests, with the small-sample corrections of pyfixest.

        Parameters
        ----------
        X, y, sample_weight : array_like, optional
            Those of the fit, singletons included. Only robust covariances read them.
        cov : {"classical", "HC0", "HC1", "cluster", "HAC"}, default "classical"
            ``"HAC"`` is not offered with absorbed effects.
        use_t : bool, default True
            Whether tests and intervals use t and F, or the normal and chi-square.
        lags, clusters, missing, backend, threads
            As in `LinearFit.summary`.

        Returns
        -------
        Summary
        """
        from fastreg._models.panel import summarise

        fields, use_t = self._fields, read_use_t(use_t, default=True)
        if isinstance(cov, str):
            summarise.check_covariance(fields, cov)
        if is_dask(X):
            from fastreg._models.linear.chunked import read_fitted_chunks

            if fields.effects and cov != "classical":
                raise refusal("X", "a robust covariance with absorbed effects")
            given = (X, y, sample_weight), (cov, lags, clusters), missing, backend, threads
            chunks, options = read_fitted_chunks(self, *given)
            options = summarise.with_corrections(fields, np.empty(0), options)
            return Summary._of(summarise.summary_of(fields, chunks, options, use_t))
        y, sample_weight, clusters = map(computed, (y, sample_weight, clusters))
        data = self._given(X, y, sample_weight, are_fitted=True)
        check_kind(cov, lags, clusters, has_data=data[0] is not None and data[1] is not None)
        problem, options = None, CovarianceOptions(cov)
        if cov != "classical":
            problem, codes = summarise.read_fitted(
                fields, data, self._missing(missing), backend, threads
            )
            options = read_robust_options(cov, lags, clusters, problem.rows, X)
            options = summarise.with_corrections(fields, codes, options)
        return Summary._of(summarise.summary_of(fields, problem, options, use_t))

    def _repr(self, shown: list[str]) -> str:
        fields, words = self._fields, {}
        if free := [fields.coefficient_names[at] for at in fields.slopes.solution.dependent]:
            words["free"] = tables.printable(
                f"not identified: {', '.join(free[:20])}"
            ) + ", ..." * (len(free) > 20)
        if effects := fields.effects:
            sizes = zip(fields.roles.absorbed, map(len, effects.levels), strict=True)
            listed = (f"{fields.roles.name(at)} ({size:,} levels)" for at, size in sizes)
            words["absorbed"], shown = tables.printable(", ".join(listed)), [*shown, "r2_within"]
        if self.n_singletons:
            words["singletons"] = f"{self.n_singletons:,} row(s) dropped"
        return self._describe({"row": self.n_rows, "feature": len(self.coef)}, shown, words)

    def _state(self) -> dict[str, Any]:
        return self._fields.state()


class FixedEffectsFit(_PanelFit):
    """A linear model with an effect for each level of the absorbed columns. It keeps no rows.

    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    coef : ndarray of shape (n,) or (n, p)
    effects : dict
    rss, r2, r2_within : float or ndarray
    feature_names : tuple of str, or None
    n_rows, n_dropped, n_singletons : int
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1

    def __repr__(self) -> str:
        return self._repr(["coef", "rss", "r2"])

    @classmethod
    def _restore(cls, state: State) -> object:
        return PanelFields.restore(state, has_instruments=False)


class IVFit(_PanelFit):
    """A linear model fitted by two-stage least squares. It keeps no rows.

    Residuals, and so `rss` and `r2`, are those of the regressors and not of their projections.

    Attributes
    ----------
    coef : ndarray of shape (n,) or (n, p)
    intercept, rss, r2, r2_within : float or ndarray
    first_stage_f : ndarray
    sargan : record or None
    effects : dict
    feature_names : tuple of str, or None
    n_rows, n_dropped, n_singletons : int
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1

    @property
    def intercept(self) -> Any:
        """The constant term of each target. With absorbed effects it is 0, since they hold it."""
        return self._per_target(self._fields.slopes.solution.table[INTERCEPT])

    @property
    def first_stage_f(self) -> Floats:
        """For each endogenous column or dummy, the classical partial F of the instruments."""
        assert self._fields.first_stage
        return read_only(self._fields.first_stage.fvalues)

    @property
    def sargan(self) -> _JointTest | None:
        """Sargan's test that the instruments are exogenous, or None if none is to spare.

        It has the entries of `Summary.wald_test`. Its `statistic` is the rows times the R² of the
        residuals on the instruments, and is chi-square with `df_num` degrees of freedom.
        """
        from scipy.special import chdtrc

        stage = self._fields.first_stage
        assert stage
        if not (count := stage.n_restrictions):
            return None
        metadata, pvalues = self._fields.metadata, chdtrc(count, stage.sargan)
        targets = () if metadata.is_vector else metadata.names.of_targets(len(pvalues))
        note = "There is no test, since the fit is perfect to within rounding."
        notes = (note,) * bool(np.isnan(pvalues).any())
        return _JointTest._of(
            JointTestFields("Sargan's test", stage.sargan, pvalues, count, np.inf, targets, notes)
        )

    def __repr__(self) -> str:
        constant = ["intercept"] * self._fields.slopes.options.fit_intercept
        return self._repr(["coef", *constant, "first_stage_f", "rss", "r2"])

    @classmethod
    def _restore(cls, state: State) -> object:
        return PanelFields.restore(state, has_instruments=True)
