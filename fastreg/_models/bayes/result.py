"""`BayesFit`, the result of `fit_bayes`."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Array, Floats
from fastreg._base.limits import check_work_matrix
from fastreg._data.options import IntervalKind, Missing, is_observation, read_level
from fastreg._linalg.solution import INTERCEPT, LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.model import LinearModel
from fastreg._models.common.reading import deliver_with_nan
from fastreg._models.linear import fields
from fastreg._saving.result import read_only
from fastreg._saving.state import ANY, State, require

if TYPE_CHECKING:
    from fastreg._models.bayes.posterior import WidePosterior


class BayesFields(NamedTuple):
    """The ridge fit that is the posterior mean, and the rest of the posterior."""

    linear: fields.LinearFields
    sigma2: Floats
    log_evidence: Floats
    wide: "WidePosterior | None"


class BayesFit(LinearModel):
    """The Gaussian posterior of a linear model. It predicts with its mean.

    Values per target are numbers if y was a vector, and otherwise arrays of shape (p,).

    Attributes
    ----------
    coef : ndarray of shape (n,) or (n, p)
    features : map or None
    intercept, alpha, sigma2, log_evidence : float or ndarray
    coef_cov : ndarray of shape (n, n) or (p, n, n)
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 2
    _fields: BayesFields

    def _predictor(self) -> LinearPredictor:
        return self._fields.linear.predictor

    def _metadata(self) -> Metadata:
        return self._fields.linear.metadata

    @property
    def intercept(self) -> Any:
        """The posterior mean of the constant term."""
        return self._per_target(self._fields.linear.solution.table[INTERCEPT])

    @property
    def alpha(self) -> Any:
        """The ridge penalty, which is the noise variance over that of the prior."""
        return self._per_target(self._fields.linear.alphas)

    @property
    def sigma2(self) -> Any:
        """The noise variance at a weight of 1."""
        return self._per_target(self._fields.sigma2)

    @property
    def log_evidence(self) -> Any:
        """The log density of y, with the coefficients and the intercept integrated out."""
        return self._per_target(self._fields.log_evidence)

    @property
    def coef_cov(self) -> Floats:
        """The posterior covariance of the coefficients. It is computed on each access."""
        from fastreg._models.linear.per_row import inverse_for

        linear, sigma2, _, wide = self._fields
        n, (alphas, which) = len(linear.predictor.coef), linear.distinct_alphas
        check_work_matrix(len(sigma2) * n, n, "Use predict_interval, which needs none")

        def covariance(alpha: float) -> Floats:
            if wide:
                return wide.covariance(alpha)
            inverse = inverse_for(linear, alpha)
            _, matrix, units, *_ = inverse.bread
            whole: Floats = matrix * np.outer(units, units) * inverse.scaling.weight_scale
            return whole[-n:, -n:]

        with np.errstate(all="ignore"):
            matrices = np.array([covariance(alpha) for alpha in alphas])[which]
            matrices *= sigma2[:, None, None]
        return read_only(matrices[0] if linear.metadata.is_vector else matrices)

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
        """Return central credible intervals, which take `alpha` and `sigma2` as known.

        Parameters
        ----------
        X, level, kind, sample_weight, missing, backend, threads
            As in `LinearFit.predict_interval`.

        Returns
        -------
        lower, upper : array
            Like the predictions.
        """
        from scipy.special import ndtri

        from fastreg._models.inference.intervals import bounds
        from fastreg._models.inference.leverage import row_statistics
        from fastreg._models.linear import per_row

        linear, sigma2, _, wide = self._fields
        spread = -ndtri((1 - read_level(level)) / 2) * np.sqrt(sigma2)
        has_noise = is_observation(kind)
        problem, missing_rows = self._problem(
            self._read_features(X, sample_weight), missing, backend, threads
        )
        linear.predictor.check_features(problem.rows)
        with np.errstate(all="ignore"):
            if wide:
                statistics = row_statistics(problem, linear.predictor, [])
                statistics = statistics._replace(
                    variances=wide.variances(problem.rows.x, linear.alphas)
                )
            else:
                statistics = per_row.statistics_of(linear, problem)
            ends = bounds(statistics, spread, has_noise, problem.rows, linear.metadata.is_vector)
        lower, upper = (deliver_with_nan(problem.rows, missing_rows, end) for end in ends)
        return lower, upper

    def __repr__(self) -> str:
        words = {"evidence": f"log {self._fields.log_evidence.sum():.6g}"}
        counts = {"row": self._fields.linear.solution.n_rows}
        return self._describe(counts, ["coef", "intercept", "alpha", "sigma2"], words)

    def _state(self) -> dict[str, Any]:
        keys = "axes", "sizes", "x_mean", "intercept_variance"
        linear, sigma2, log_evidence, wide = self._fields
        saved = wide and dict(zip(keys, wide, strict=True))
        own = {"sigma2": sigma2, "log_evidence": log_evidence, "wide": saved}
        return fields.state_of(linear) | own

    @classmethod
    def _restore(cls, state: State) -> object:
        from fastreg._models.bayes.posterior import WidePosterior

        linear, wide = fields.restore(state), None
        n, p = linear.predictor.coef.shape
        if state.has("wide"):
            saved = state.part("wide")
            v = saved.array("axes", n, ANY)
            arrays = v, saved.array("sizes", v.shape[1]), saved.array("x_mean", n)
            wide = WidePosterior(*arrays, saved.number("intercept_variance"))
        require(wide or linear.solution.gram, "wide")
        return BayesFields(linear, state.array("sigma2", p), state.array("log_evidence", p), wide)
