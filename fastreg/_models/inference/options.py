"""Checks of the arguments of `LinearFit.summary`."""

import numbers
from typing import Literal, NamedTuple, get_args

from fastreg._base.arrays import Integers
from fastreg._data.read.groups import read_labels
from fastreg._data.read.labels import number_groups
from fastreg._data.rows import Rows

Covariance = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"]

_ONE_WAY_ONLY = (
    "Two-way clustered errors are not supported, so choose one column. Joining columns into one "
    "label would not give them: that clusters on their intersection."
)


class CovarianceOptions(NamedTuple):
    """`clusters` numbers the group of each present row."""

    kind: str
    lags: int = 0
    clusters: Integers | None = None

    def describe(self) -> str:
        """Name the standard errors."""
        if self.clusters is not None:
            return f"standard errors for {int(self.clusters.max()) + 1:,} clusters"
        return f"{self.kind} standard errors" + f" with {self.lags:,} lag(s)" * (self.kind == "HAC")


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


def read_robust_options(cov: str, lags: object, clusters: object, rows: Rows) -> CovarianceOptions:
    """Check the rest."""
    if cov == "cluster":
        labels = read_labels("clusters", clusters, len(rows.x), _ONE_WAY_ONLY)
        groups = number_groups("clusters", labels, rows.present())
        if groups.max() == 0:
            raise ValueError("clusters has the same label in every row. Pass at least 2 clusters.")
        return CovarianceOptions(cov, clusters=groups)
    if cov != "HAC":
        return CovarianceOptions(cov)
    count = rows.count_present()
    if lags is None:
        return CovarianceOptions(
            cov, min(int(4 * (count / 100) ** (2 / 9)), count - 1)
        )  # Newey and West.
    if isinstance(lags, bool) or not isinstance(lags, numbers.Integral):
        raise TypeError(f"lags is {lags!r}. Pass a whole number, or None for the default.")
    if not 0 <= int(lags) < count:
        raise ValueError(f"lags is {lags}, but there are {count:,} rows. Pass 0 to {count - 1:,}.")
    return CovarianceOptions(cov, int(lags))
