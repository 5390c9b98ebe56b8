"""The results of `Summary.wald_test` and `Summary.contrast`."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.options import read_level
from fastreg._models.inference import tables
from fastreg._models.inference.statistics import interval_reach, two_sided_p
from fastreg._saving.result import Result, read_only
from fastreg._saving.state import State


class JointTestFields(NamedTuple):
    """Arrays have an entry per target. `targets` is empty if y was a vector."""

    title: str
    statistic: Floats
    pvalue: Floats
    df_num: int
    df_denom: float
    targets: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class ContrastFields(NamedTuple):
    """As `JointTestFields`. `value` is the one that was tested, and `df` are those of t."""

    estimate: Floats
    stderr: Floats
    tvalue: Floats
    value: Floats
    df: float
    targets: tuple[str, ...]
    notes: tuple[str, ...]


def _per_target(values: Floats, targets: tuple[str, ...]) -> Any:
    return read_only(values) if targets else float(values[0])


def _as_text(
    title: str, columns: dict[str, Floats], targets: tuple[str, ...], notes: tuple[str, ...]
) -> str:
    rows = [
        [name, *(tables.number(values[at], 6) for values in columns.values())]
        for at, name in enumerate(targets or [""])
    ]
    return tables.as_text([tables.TextTable(title, [["", *columns], *rows], [])], notes)


class _JointTest(Result):
    """A test of several restrictions at once. `Summary.wald_test` describes the entries."""

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1
    _fields: JointTestFields

    @property
    def statistic(self) -> Any:
        """The test statistic of each target."""
        return _per_target(self._fields.statistic, self._fields.targets)

    @property
    def pvalue(self) -> Any:
        """The chance of so large a statistic if the restrictions hold."""
        return _per_target(self._fields.pvalue, self._fields.targets)

    @property
    def df_num(self) -> int:
        """The number of independent restrictions."""
        return self._fields.df_num

    @property
    def df_denom(self) -> float:
        """The degrees of freedom of F's denominator. They are infinite for chi-square."""
        return self._fields.df_denom

    def __repr__(self) -> str:
        title, statistic, pvalue, df_num, df_denom, targets, notes = self._fields
        distribution = f"F with {df_num:,} and {df_denom:,.0f} df"
        if df_denom == np.inf:
            distribution = f"chi-square with {df_num:,} df"
        columns = {"statistic": statistic, "pvalue": pvalue}
        return _as_text(f"{title}: p from {distribution}", columns, targets, notes)

    def _state(self) -> dict[str, Any]:
        return self._fields._asdict()

    @classmethod
    def _restore(cls, state: State) -> object:
        p = len(targets := state.texts("targets")) or 1
        return JointTestFields(
            title=state.of_type("title", str),
            statistic=state.array("statistic", p),
            pvalue=state.array("pvalue", p),
            df_num=state.count("df_num"),
            df_denom=state.number("df_denom"),
            targets=targets,
            notes=state.texts("notes"),
        )


class _Contrast(Result):
    """A weighted sum of parameters. `Summary.contrast` describes the entries."""

    __module__ = "fastreg"
    __slots__ = ()
    _FORMAT = 1
    _fields: ContrastFields

    def _ends(self, level: float) -> Floats:
        reach = interval_reach(self._fields.df, level) * self._fields.stderr
        return np.array([self._fields.estimate - reach, self._fields.estimate + reach])

    @property
    def estimate(self) -> Any:
        """The weighted sum, for each target."""
        return _per_target(self._fields.estimate, self._fields.targets)

    @property
    def stderr(self) -> Any:
        """Its standard error."""
        return _per_target(self._fields.stderr, self._fields.targets)

    @property
    def tvalue(self) -> Any:
        """The estimate less the tested value, over the standard error."""
        return _per_target(self._fields.tvalue, self._fields.targets)

    @property
    def pvalue(self) -> Any:
        """The two-sided p-value."""
        return _per_target(two_sided_p(self._fields.df, self._fields.tvalue), self._fields.targets)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return a confidence interval about the estimate.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        ndarray of shape (2,) or (2, p)
            The lower and upper ends.
        """
        ends = self._ends(read_level(level))
        return read_only(ends if self._fields.targets else ends[:, 0])

    def __repr__(self) -> str:
        estimate, stderr, tvalue, value, df, targets, notes = self._fields
        columns = {"estimate": estimate, "stderr": stderr, "value": value, "tvalue": tvalue}
        lower, upper = self._ends(0.95)
        columns |= {"pvalue": two_sided_p(df, tvalue), "2.5%": lower, "97.5%": upper}
        return _as_text(f"Contrast: p from {tables.distribution(df)}", columns, targets, notes)

    def _state(self) -> dict[str, Any]:
        return self._fields._asdict()

    @classmethod
    def _restore(cls, state: State) -> object:
        p = len(targets := state.texts("targets")) or 1
        return ContrastFields(
            estimate=state.array("estimate", p),
            stderr=state.array("stderr", p),
            tvalue=state.array("tvalue", p),
            value=state.array("value", p),
            df=state.number("df"),
            targets=targets,
            notes=state.texts("notes"),
        )
