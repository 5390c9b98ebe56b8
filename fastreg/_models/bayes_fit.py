"""`BayesFit`, the result of `fit_bayes`."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Array, Floats
from fastreg._backends.choice import BackendName
from fastreg._inputs.options import IntervalKind, Missing, is_observation, read_level
from fastreg._limits import check_work_matrix
from fastreg._models import linear_fields
from fastreg._models.plane_model import PlaneModel
from fastreg._models.problem import About, deliver_with_gaps
from fastreg._result import read_only
from fastreg._solvers.solution import INTERCEPT, Plane
from fastreg._state import ANY, State, require

if TYPE_CHECKING:
    from fastreg._solvers.posterior import WidePosterior


class BayesFields(NamedTuple):
    """The ridge fit that is the posterior mean, and the rest of the posterior."""

    linear: linear_fields.LinearFields
    sigma2: Floats
    log_evidence: Floats
    wide: "WidePosterior | None"


class BayesFit(PlaneModel):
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

    def _plane(self) -> Plane:
        return self._fields.linear.plane

    def _about(self) -> About:
        return self._fields.linear.about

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
        from fastreg._models.per_row import inverse_for

        linear, sigma2, _, wide = self._fields
        n, (alphas, which) = len(linear.plane.coef), linear.distinct_alphas
        check_work_matrix(len(sigma2) * n, n, "Use predict_interval, which needs none")

        def covariance(alpha: float) -> Floats:
            if wide:
                return wide.covariance(alpha)
            inverse = inverse_for(linear, alpha)
            _, matrix, units = inverse.response
            slopes: Floats = (matrix * np.outer(units, units) * inverse.frame.weight_scale)[
                -n:, -n:
            ]
            return slopes

        with np.errstate(all="ignore"):
            matrices = (
                np.array([covariance(alpha) for alpha in alphas])[which] * sigma2[:, None, None]
            )
        return read_only(matrices[0] if linear.about.is_vector else matrices)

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

        from fastreg._models import per_row
        from fastreg._models.intervals import bounds

        linear, sigma2, _, wide = self._fields
        spread = -ndtri((1 - read_level(level)) / 2) * np.sqrt(sigma2)
        has_noise = is_observation(kind)
        data, gaps = self._data(self._read_features(X, sample_weight), missing, backend, threads)
        linear.plane.check_features(data.rows)
        with np.errstate(all="ignore"):
            facts = per_row.row_facts(linear, data, [] if wide else per_row.all_inverses(linear))
            if wide:
                facts = facts._replace(variances=wide.variances(data.rows.x, linear.alphas))
            ends = bounds(facts, spread, has_noise, data.rows, linear.about.is_vector)
        lower, upper = (deliver_with_gaps(data.rows, gaps, end) for end in ends)
        return lower, upper

    def __repr__(self) -> str:
        words = {"evidence": f"log {self._fields.log_evidence.sum():.6g}"}
        counts = {"row": self._fields.linear.solution.n_rows}
        return self._describe(counts, ["coef", "intercept", "alpha", "sigma2"], words)

    def _state(self) -> dict[str, Any]:
        linear, sigma2, log_evidence, wide = self._fields
        own = {"sigma2": sigma2, "log_evidence": log_evidence, "wide": wide and wide._asdict()}
        return linear_fields.state_of(linear) | own

    @classmethod
    def _restore(cls, state: State) -> object:
        from fastreg._solvers.posterior import WidePosterior

        linear, wide = linear_fields.restore(state), None
        n, p = linear.plane.coef.shape
        if state.has("wide"):
            saved = state.part("wide")
            axes = saved.array("axes", n, ANY)
            arrays = axes, saved.array("sizes", axes.shape[1]), saved.array("x_mean", n)
            wide = WidePosterior(*arrays, saved.number("intercept_variance"))
        require(wide or linear.solution.sums, "wide")
        return BayesFields(linear, state.array("sigma2", p), state.array("log_evidence", p), wide)
