"""`Summary`, the result of `LinearFit.summary`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._base.arrays import Array, Floats
from fastreg._data.options import read_level
from fastreg._data.to_frame import Library, as_frame
from fastreg._models.inference import tables
from fastreg._models.inference.records import _Contrast, _JointTest
from fastreg._models.inference.statistics import interval_reach, two_sided_p
from fastreg._saving.result import Result, read_only
from fastreg._saving.state import ANY, State, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRINTED_LEVEL = 0.95
_STATISTIC_LABELS = {
    "r2": "R2",
    "r2_within": "within R2",
    "r2_adj": "adjusted R2",
    "fvalue": "F",
    "sigma2": "sigma2",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_NEGATIVE = (
    "With clusters in several dimensions, some variance has come out as not positive, so that "
    "parameter has no standard error. Cluster in fewer dimensions, or with more clusters in each."
)


class SummaryFields(NamedTuple):
    """A target's covariance is its matrix, or the one for all, times its factor and the units.

    A parameter `is_untestable` if both it and its standard error are only rounding. `df_test` are
    the degrees of freedom of t and of F's denominator, and are infinite for the normal.
    `statistics` may lack "r2_within". `absorbed` names the absorbed effects.
    """

    names: tuple[str, ...]
    targets: tuple[str, ...]
    is_vector: bool
    params: Floats
    is_free: Array
    is_untestable: Array
    units: Floats
    matrices: Floats
    factors: Floats
    statistics: dict[str, Floats]
    n_rows: int
    df_resid: int
    covariance: str
    is_classical: bool
    notes: tuple[str, ...]
    df_test: float
    absorbed: tuple[str, ...] = ()

    @property
    def all_statistics(self) -> dict[str, Floats]:
        """The statistics, with NaN for any that the model lacks."""
        return {"r2_within": np.full(len(self.targets), np.nan)} | self.statistics

    @property
    def variances(self) -> Floats:
        """The (k, 1 or p) diagonals of the matrices."""
        return self.matrices.diagonal(axis1=1, axis2=2).T

    @property
    def errors(self) -> Floats:
        """The (k, p) standard errors. That of a negative variance is NaN."""
        with np.errstate(all="ignore"):
            errors: Floats = np.sqrt(self.variances) * np.sqrt(self.factors) * self.units[:, None]
        return errors

    @property
    def all_notes(self) -> tuple[str, ...]:
        """The model's notes, after one on any negative variance."""
        is_negative = (self.variances < 0) & ~np.isnan(self.units[:, None])
        return (_NEGATIVE,) * bool(is_negative.any()) + self.notes


class Summary(Result):
    """Standard errors, tests and the likelihood of a fit, as statsmodels defines them.

    It prints as a table, with only the first and last rows of a long one. There are k parameters,
    with the intercept first if there is one. If y was a vector, arrays lose their axis of p
    targets. Whatever does not apply is NaN, and the printed table says why.

    Attributes
    ----------
    names : tuple of str
    params, stderr, tvalues, pvalues : ndarray of shape (k, p)
    cov : ndarray of shape (p, k, k)
    sigma2, sigma2_mle, log_likelihood, aic, bic, fvalue, r2, r2_adj : float or ndarray
    n_rows, df_resid : int
    """

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 3
    _fields: SummaryFields

    def _per_parameter(self, values: Floats) -> Floats:
        return read_only(values[:, 0] if self._fields.is_vector else values)

    def _statistic(self, name: str) -> Any:
        values = self._fields.statistics[name]
        return float(values[0]) if self._fields.is_vector else read_only(values)

    @np.errstate(all="ignore")
    def _columns(self, level: float = _PRINTED_LEVEL) -> dict[str, Floats]:
        fields, errors, df = self._fields, self._fields.errors, self._fields.df_test
        ratios = np.where(fields.is_untestable, np.nan, fields.params / errors)
        reach = interval_reach(df, level) * errors
        return {
            "coef": fields.params,
            "stderr": errors,
            "t": ratios,
            "p": two_sided_p(df, ratios),
            "lower": fields.params - reach,
            "upper": fields.params + reach,
        }

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each parameter: that of its column in a data frame, or else x0, x1, ..."""
        return self._fields.names

    @property
    def params(self) -> Floats:
        """The intercept and the coefficients."""
        return self._per_parameter(self._fields.params)

    @property
    def stderr(self) -> Floats:
        """The standard errors."""
        return self._per_parameter(self._fields.errors)

    @property
    def tvalues(self) -> Floats:
        """The parameters over their standard errors."""
        return self._per_parameter(self._columns()["t"])

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values: from Student's t or from the normal, as `use_t` chose."""
        return self._per_parameter(self._columns()["p"])

    @property
    def cov(self) -> Floats:
        """The covariance of the parameters."""
        fields = self._fields
        with np.errstate(all="ignore"):
            matrices = (
                fields.matrices
                * fields.factors[:, None, None]
                * np.outer(fields.units, fields.units)
            )
        matrices[(matrices < 0) & np.eye(len(fields.names), dtype=bool)] = np.nan
        return read_only(matrices[0] if fields.is_vector else matrices)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return confidence intervals, from the same distribution as `pvalues`.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        ndarray of shape (k, 2) or (k, p, 2)
            The lower and upper ends.
        """
        columns = self._columns(read_level(level))
        return self._per_parameter(np.stack([columns["lower"], columns["upper"]], axis=-1))

    @property
    def sigma2(self) -> Any:
        """The unbiased estimate of the noise variance at a weight of 1: ``rss / df_resid``."""
        return self._statistic("sigma2")

    @property
    def sigma2_mle(self) -> Any:
        """Its maximum-likelihood estimate: ``rss / n_rows``."""
        return self._statistic("sigma2_mle")

    @property
    def log_likelihood(self) -> Any:
        """The Gaussian log-likelihood at its maximum."""
        return self._statistic("log_likelihood")

    @property
    def aic(self) -> Any:
        """Akaike's criterion. The noise variance does not count as a parameter."""
        return self._statistic("aic")

    @property
    def bic(self) -> Any:
        """The Bayesian information criterion, counted likewise."""
        return self._statistic("bic")

    @property
    def fvalue(self) -> Any:
        """The F statistic of all slopes. With a robust covariance it is Wald's."""
        return self._statistic("fvalue")

    @property
    def r2(self) -> Any:
        """R². Unlike `LinearFit.r2`, it is not centred if the model cannot fit a constant."""
        return self._statistic("r2")

    @property
    def r2_adj(self) -> Any:
        """R², adjusted for the number of parameters."""
        return self._statistic("r2_adj")

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight that were fitted."""
        return self._fields.n_rows

    @property
    def df_resid(self) -> int:
        """The rows of positive weight, less the rank and the intercept."""
        return self._fields.df_resid

    def wald_test(
        self, restrictions: Iterable[str] | ArrayLike, value: ArrayLike = 0.0
    ) -> _JointTest:
        """Test several linear restrictions at once, under this summary's covariance.

        Parameters
        ----------
        restrictions : str, list of str, or array_like of shape (q, k)
            The names of parameters that each equal `value`, or a matrix whose product with
            `params` does. The columns of a data frame go by name. Redundant rows do not count.
        value : float or array_like of shape (q,) or (q, p), default 0.0

        Returns
        -------
        record
            - `statistic`, in the F form: Wald's chi-square over `df_num`.
            - `pvalue`, from F, or from chi-square if `pvalues` come from the normal.
            - `df_num`: the number of independent restrictions.
            - `df_denom`: the df of t, which are infinite for the normal.

            With a 2-D y, the first two have an entry per target. They are NaN if a parameter has
            no standard error or the covariance is singular, and the printed record says why.

        Examples
        --------
        >>> import fastreg
        >>> summary = fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3]).summary()
        >>> test = summary.wald_test(["intercept", "x0"], [0, 1])
        >>> round(test.statistic, 4), round(test.pvalue, 4), test.df_num
        (0.4286, 0.7, 2)
        """
        from fastreg._models.inference.hypotheses import wald_test
        from fastreg._models.inference.restrictions import read_restrictions

        read = read_restrictions(restrictions, value, self.names, len(self._fields.targets))
        return _JointTest._of(wald_test(self._fields, read))

    def contrast(
        self, weights: Mapping[str, float] | ArrayLike, value: ArrayLike = 0.0
    ) -> _Contrast:
        """Estimate a weighted sum of the parameters, and test it under this summary's covariance.

        Parameters
        ----------
        weights : dict from names to numbers, or array_like of shape (k,)
            A pandas series with names for its index counts as a dict.
        value : float or array_like of shape (p,), default 0.0
            What `tvalue` and `pvalue` test the sum against.

        Returns
        -------
        record
            Of `estimate`, `stderr`, `tvalue`, `pvalue` and ``conf_int(level=0.95)``. With a 2-D y,
            each has a last axis of targets. What does not apply is NaN, as in `wald_test`.

        Examples
        --------
        >>> import fastreg
        >>> summary = fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3]).summary()
        >>> summary.contrast({"intercept": 1, "x0": 10}).conf_int().round(2)
        array([-0.86, 18.66])
        """
        from fastreg._models.inference.hypotheses import contrast
        from fastreg._models.inference.restrictions import read_contrast

        read = read_contrast(weights, value, self.names, len(self._fields.targets))
        return _Contrast._of(contrast(self._fields, read))

    def plot(self, names: Iterable[str] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw coefficients with their 95% intervals, as for an event study.

        One that is not identified leaves a gap. Each target has its own colour.

        Parameters
        ----------
        names : str or list of str, optional
            The parameters, from left to right. By default, all but the intercept.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from fastreg._base.plotting import axes_or_new
        from fastreg._models.inference.plotting import draw_intervals
        from fastreg._models.inference.restrictions import places_of

        fields, k = self._fields, len(self.names)
        if not k:
            raise ValueError("The model has no parameter to draw. Fit one with a regressor.")
        if names is None:
            places = np.arange(int(k > 1 and self.names[0] == "intercept"), k)
        elif hasattr(names, "errorbar"):  # The other plots take their axes first.
            raise TypeError("The first argument names the parameters. Pass the axes as ax=.")
        elif len(places := places_of("names", names, self.names)) == 0:
            raise ValueError("names is empty. Pass the name of at least one parameter.")
        values = np.where(fields.is_free, np.nan, fields.params)[places]
        reach = interval_reach(fields.df_test, _PRINTED_LEVEL) * fields.errors[places]
        ax = axes_or_new(ax)
        draw_intervals(ax, [self.names[at] for at in places], fields.targets, values, reach)
        return ax

    def to_frame(self, library: Library = "pandas") -> Any:
        """Return the table, with 95% intervals and a row for each parameter of each target.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, default "pandas"

        Returns
        -------
        DataFrame or Table
            With the columns target (unless y was a vector), name, coef, stderr, t, p, lower and
            upper. In pandas the first two are the index.
        """
        fields = self._fields
        keys = {
            "target": [t for t in fields.targets for _ in fields.names],
            "name": list(fields.names) * len(fields.targets),
        }
        if fields.is_vector:
            del keys["target"]
        return as_frame(
            library, keys, {name: values.T.flatten() for name, values in self._columns().items()}
        )

    def _tables(self) -> list[tables.TextTable]:
        fields, columns = self._fields, self._columns()
        header = [
            "",
            "coef",
            "stderr",
            "t" if fields.df_test < np.inf else "z",
            "p",
            "2.5%",
            "97.5%",
        ]
        counts = f"{fields.n_rows:,} rows, {fields.df_resid:,} residual df, {fields.covariance}"

        def cells(target: int, parameter: int) -> list[str]:
            coef, *others = (values[parameter, target] for values in columns.values())
            shown = [
                tables.number(value, digits)
                for value, digits in zip(others, (4, 4, 2, 4, 4), strict=True)
            ]
            if fields.is_free[parameter, target]:
                shown[0] = "not identified"
            return [fields.names[parameter], tables.number(coef, 6), *shown]

        def footer(target: int) -> list[str]:
            statistics = fields.all_statistics
            values = {label: statistics[name][target] for name, label in _STATISTIC_LABELS.items()}
            return [
                f"{label} {value:.6g}" for label, value in values.items() if not np.isnan(value)
            ]

        return [
            tables.TextTable(
                f"Summary of {name}: {counts}",
                [header, *tables.abridged(len(fields.names), partial(cells, target))],
                footer(target),
            )
            for target, name in enumerate(fields.targets)
        ]

    def _notes(self) -> list[str]:
        fields = self._fields
        on_tests = f"Tests and intervals use {tables.distribution(fields.df_test)}."
        return [
            *[f"Absorbed effects: {', '.join(fields.absorbed)}."] * bool(fields.absorbed),
            *[on_tests] * (not np.isnan(fields.errors).all()),
            *tables.notes_on_abridging(len(fields.names)),
            *fields.all_notes,
        ]

    def __repr__(self) -> str:
        return tables.as_text(self._tables(), self._notes())

    def _repr_html_(self) -> str:
        return tables.as_html(self._tables(), self._notes())

    def _state(self) -> dict[str, Any]:
        return self._fields._asdict() | {"statistics": self._fields.all_statistics}

    @classmethod
    def _restore(cls, state: State) -> object:
        k, p = (params := state.array("params", ANY, ANY)).shape
        matrices, is_classical = state.array("matrices", ANY, ANY, ANY), state.flag("is_classical")
        is_absent = matrices.shape == (1, 1, 1) and np.isnan(matrices).all()
        require(is_absent or matrices.shape == (1 if is_classical else p, k, k), "matrices")
        require(p == 1 or not state.flag("is_vector"), "is_vector")
        df_resid = int(state.of_type("df_resid", int | np.integer))
        df_test = df_resid if is_classical else np.inf
        state.fill_in(is_untestable=np.zeros((k, p), bool), df_test=df_test, absorbed=())
        (statistics := state.part("statistics")).fill_in(r2_within=np.full(p, np.nan))
        return SummaryFields(
            names=state.texts("names", k),
            targets=state.texts("targets", p),
            is_vector=state.flag("is_vector"),
            params=params,
            is_free=state.array("is_free", k, p, dtype=bool),
            is_untestable=state.array("is_untestable", k, p, dtype=bool),
            units=state.array("units", k),
            matrices=matrices,
            factors=state.array("factors", p),
            statistics={
                name: statistics.array(name, p) for name in (*_STATISTIC_LABELS, "sigma2_mle")
            },
            n_rows=state.count("n_rows"),
            df_resid=df_resid,
            covariance=state.of_type("covariance", str),
            is_classical=is_classical,
            notes=state.texts("notes"),
            df_test=state.number("df_test"),
            absorbed=state.texts("absorbed"),
        )
