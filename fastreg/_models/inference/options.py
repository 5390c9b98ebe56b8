"""Checks of the arguments of a model's `summary`."""

import math
import numbers
from typing import Literal, NamedTuple, get_args

import numpy as np

from fastreg._base.arrays import Integers
from fastreg._data.read.groups import read_dimensions
from fastreg._data.read.indexes import check_index
from fastreg._data.read.labels import number_groups
from fastreg._data.rows import Rows

Covariance = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"]

# Each dimension of clusters doubles the passes over the rows.
_MOST_DIMENSIONS = 8


class CovarianceOptions(NamedTuple):
    """For each dimension, `clusters` numbers the group of each present row, from 0 without gaps.

    If it `uses_least_count`, all terms of a multi-way covariance are corrected for the least count
    of clusters, as in fixest. Otherwise each is for its own, as in statsmodels. `n_nested` absorbed
    effects lie within clusters, and so do not count as parameters in the correction.
    """

    kind: str
    lags: int = 0
    clusters: tuple[Integers, ...] = ()
    uses_least_count: bool = False
    n_nested: int = 0

    @property
    def counts(self) -> list[int]:
        """The number of clusters in each dimension."""
        return [int(groups.max()) + 1 for groups in self.clusters]

    def describe(self) -> str:
        """Name the standard errors."""
        if self.clusters:
            return f"standard errors for {' by '.join(f'{own:,}' for own in self.counts)} clusters"
        return f"{self.kind} standard errors" + f" with {self.lags:,} lag(s)" * (self.kind == "HAC")


def read_use_t(use_t: object, default: bool) -> bool:
    """Return whether tests use t and F, and not the normal and chi-square."""
    if use_t is not None and not isinstance(use_t, bool | np.bool_):
        raise TypeError(f"use_t is {use_t!r}. Pass True, False, or None for the default.")
    return default if use_t is None else bool(use_t)


def df_for_tests(options: CovarianceOptions, df_resid: int, use_t: bool) -> float:
    """Return the df of t, and of F's denominator. They are infinite for the normal."""
    if not use_t:
        return math.inf
    return float(min(options.counts) - 1 if options.clusters else df_resid)


def check_kind(cov: object, lags: object, clusters: object, has_data: bool) -> None:
    """Check what can be checked without the rows."""
    if not isinstance(cov, str) or cov not in get_args(Covariance):
        raise ValueError(
            f"cov is {cov!r}. Pass one of {', '.join(map(repr, get_args(Covariance)))}."
        )
    for name, value, kind in (("lags", lags, "HAC"), ("clusters", clusters, "cluster")):
        if value is not None and cov != kind:
            raise ValueError(f"{name} has no effect with cov={cov!r}. Pass cov={kind!r} with it.")
    if cov == "cluster" and clusters is None:
        raise ValueError("cov='cluster' needs to know the groups. Pass clusters, a label per row.")
    if cov != "classical" and not has_data:
        raise ValueError(f"cov={cov!r} needs the residuals. Call summary(X, y, cov={cov!r}).")


def _read_clusters(clusters: object, rows: Rows, X: object) -> tuple[Integers, ...]:
    check_index(X, "clusters", clusters)
    present, dimensions = rows.present(), list[Integers]()
    for place, labels in read_dimensions("clusters", clusters, len(rows.x), X):
        if len(dimensions) == _MOST_DIMENSIONS:
            raise ValueError(
                f"clusters has more than {_MOST_DIMENSIONS} columns, and each is a dimension. Pass "
                "only the columns of labels."
            )
        dimensions.append(groups := number_groups(place, labels, present))
        if groups.max() == 0:
            raise ValueError(f"{place} has the same label in every row. Pass at least 2 clusters.")
    return tuple(dimensions)


def read_robust_options(
    cov: str, lags: object, clusters: object, rows: Rows, X: object
) -> CovarianceOptions:
    """Check the rest. `X` is the user's, whose columns `clusters` may name."""
    if cov == "cluster":
        return CovarianceOptions(cov, clusters=_read_clusters(clusters, rows, X))
    if cov != "HAC":
        return CovarianceOptions(cov)
    count = rows.count_present()
    if lags is None:
        return CovarianceOptions(
            cov, min(int(4 * (count / 100) ** (2 / 9)), count - 1)
        )  # Newey and West.
    return CovarianceOptions(cov, read_lags(lags, count))


def read_lags(lags: object, count: int) -> int:
    """Check a number of lags for so many rows."""
    if isinstance(lags, bool) or not isinstance(lags, numbers.Integral):
        raise TypeError(f"lags is {lags!r}. Pass a whole number, or None for the default.")
    if not 0 <= int(lags) < count:
        raise ValueError(f"lags is {lags}, but there are {count:,} rows. Pass 0 to {count - 1:,}.")
    return int(lags)
